"""Check a notebook before you hand it in: python check_before_handing_in.py [FILE]"""

import sys
from pathlib import Path

if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036 (this runs on whatever Python a student has)
        sys.exit("This needs Python 3.11 or later. Use the Python that runs your notebook.")
    sys.path.insert(0, str(Path(__file__).resolve().parent))
    try:
        from collatelab.learn.precheck import main

        sys.exit(main())
    except ModuleNotFoundError as error:
        sys.exit(
            f"This Python has no {error.name}. Keep the handout's folder together, and use the "
            "Python that runs your notebook, or run: python -m pip install -r requirements.txt"
        )
