"""Keep one case of a slow test in the default suite."""

import pytest


def full_except(kept, values):
    """Parameters that need --full, but for the one that is kept."""
    assert kept in values, f"{kept} is not among {values}"
    return [pytest.param(v, marks=[] if v == kept else pytest.mark.full) for v in values]
