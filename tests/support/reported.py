"""Every set of faults restated from public reports, by the name that the docs give it."""

from support import (
    blind2_collate_faults,
    blind2_loading_faults,
    blind3_collate_faults,
    blind3_loading_faults,
    blind_collate_faults,
    blind_loading_faults,
)
from support.further_faults import FURTHER
from support.held_out_faults import HELD_OUT

_HALVES = {
    "blind": (blind_collate_faults, blind_loading_faults),
    "blind2": (blind2_collate_faults, blind2_loading_faults),
    "blind3": (blind3_collate_faults, blind3_loading_faults),
}
SETS = {"further": FURTHER, "held_out": HELD_OUT}
SETS |= {name: first.FAULTS | second.FAULTS for name, (first, second) in _HALVES.items()}
NEEDS_INTENTION = {
    name: first.NEEDS_INTENTION | second.NEEDS_INTENTION
    for name, (first, second) in _HALVES.items()
}
