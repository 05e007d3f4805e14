"""Where a CPU build of torch comes from, on each platform."""

import platform
import sys
import sysconfig

from collatelab_setup.steps import SetupError


def needs_conda_forge() -> bool:
    """PyPI's torch is a CUDA build of several gigabytes on Linux, and too old on an Intel Mac."""
    machine = platform.machine()
    if sysconfig.get_platform() == "win-amd64" or (sys.platform, machine) == ("darwin", "arm64"):
        return False
    if (sys.platform, machine) == ("darwin", "x86_64"):
        return True
    if sys.platform == "linux" and machine in ("x86_64", "aarch64"):
        if platform.libc_ver()[0] == "glibc":
            return True
        raise SetupError(_unsupported("a Linux without glibc, such as Alpine"))
    message = _unsupported(sysconfig.get_platform())
    if sys.platform == "win32":
        message += " On Windows, use WSL, or run this with the 64-bit (x64) Python from python.org."
    raise SetupError(message)


def _unsupported(name: str) -> str:
    return (
        f"Neither PyPI nor conda-forge has the PyTorch that the course needs for {name}. "
        "A hosted notebook needs no install: see docs/installing.md."
    )
