"""This project's licence and requirements, from a checkout or an installed package."""

import re
import tomllib
from importlib import metadata

from collatelab.core import paths


def licence() -> str:
    if paths.CHECKOUT:
        return (paths.CHECKOUT / "LICENSE").read_text(encoding="utf-8")
    return metadata.distribution("collatelab").read_text("licenses/LICENSE") or "MIT licence\n"


def requirements() -> dict[str, str]:
    """Each package's version range, less the extras' packages."""
    if paths.CHECKOUT:
        text = (paths.CHECKOUT / "pyproject.toml").read_text(encoding="utf-8")
        lines = tomllib.loads(text)["project"]["dependencies"]
    else:
        lines = metadata.requires("collatelab") or []
    found = (re.fullmatch(r"([\w.-]+)([^;]*)", line) for line in lines)
    return {match[1]: match[2] for match in found if match}
