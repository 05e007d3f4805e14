"""The record, kept inside .venv, of what was last installed there."""

import hashlib
import json
import os
from typing import Any

from collatelab_setup.layout import ROOT, VENV

FILE = VENV / "collatelab-setup.json"

Stamp = dict[str, Any]


def wanted_stamp(extras: set[str]) -> Stamp:
    # An editable install points at the checkout, so the checkout's path counts too.
    project = os.fsencode(ROOT) + (ROOT / "pyproject.toml").read_bytes()
    return {
        "location": str(VENV.resolve()),
        "project": hashlib.sha256(project).hexdigest(),
        "extras": sorted(extras),
    }


def extras_in(stamp: Stamp) -> set[str]:
    return set(stamp.get("extras", ["dev"] if stamp.get("dev") else []))  # 0.1.0 wrote "dev"


def read_stamp() -> Stamp:
    try:
        return json.loads(FILE.read_bytes())
    except (OSError, ValueError):
        return {}


def write_stamp(stamp: Stamp) -> None:
    FILE.write_text(json.dumps(stamp), encoding="utf-8")
