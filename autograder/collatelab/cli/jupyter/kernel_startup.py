"""Run in each new kernel, so that the lessons' cell magics exist straight after a restart."""

__import__("collatelab")
