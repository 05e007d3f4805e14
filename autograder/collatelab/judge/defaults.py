"""What `check` uses, and `grade` too unless it is told otherwise."""

DEFAULT_SEED = 0
DEFAULT_TIMEOUT = 10.0  # CPU seconds for each exercise
