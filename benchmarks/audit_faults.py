"""What `audit` reports on faults restated from public bug reports, and on their mended twins.

python benchmarks/audit_faults.py blind3|blind2|blind|further|held_out

It counts a fault as found if there is any failure. Whether that failure is the fault takes a
reader, so each is printed.
"""

import sys
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from collatelab import audit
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


def main() -> None:
    torch.set_num_threads(1)
    halves = {
        "blind3": (blind3_collate_faults, blind3_loading_faults),
        "blind2": (blind2_collate_faults, blind2_loading_faults),
        "blind": (blind_collate_faults, blind_loading_faults),
    }
    sets = {name: first.FAULTS | second.FAULTS for name, (first, second) in halves.items()}
    faults = (sets | {"further": FURTHER, "held_out": HELD_OUT})[sys.argv[1]]
    found, accused = set(), 0
    for name, (_, fault, make_buggy, make_mended) in faults.items():
        print(f"\n=== {name}: {fault}")
        buggy, mended = audit(make_buggy()), audit(make_mended())
        for side, report in (("buggy", buggy), ("mended", mended)):
            for finding in report.findings:
                print(f"  {side}, {'FAILURE' if finding.failure else 'note'}: {finding.kind}")
                if finding.failure:
                    print(f"    {finding.message}")
        found |= set() if buggy.ok else {name}
        accused += not mended.ok
    print(f"\nOf {len(faults)} faults, {len(found)} have a failure, and {accused} of their twins.")
    if sys.argv[1] in halves:
        meant = {name for half in halves[sys.argv[1]] for name in half.NEEDS_INTENTION}
        print(f"Of the {len(meant)} that need the intention to be seen: {len(found & meant)}.")


if __name__ == "__main__":
    main()
