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
from support.reported import NEEDS_INTENTION, SETS


def main() -> None:
    torch.set_num_threads(1)
    faults = SETS[sys.argv[1]]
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
    if meant := NEEDS_INTENTION.get(sys.argv[1]):
        print(f"Of the {len(meant)} that need the intention to be seen: {len(found & meant)}.")


if __name__ == "__main__":
    main()
