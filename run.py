"""Set up .venv if need be, then run Collate Lab in it.

python run.py start                          open the course
python run.py ARGS...                        run `collatelab ARGS...`
python run.py shell                          a shell with `collatelab` and `jupyter` on its PATH
python run.py test [--full] [PYTEST ARGS]    lint, types and tests
"""

# Any Python, even 2.7, must be able to read this file, so that it can be told that it is too old.
import os
import sys

OLDEST = (3, 11)

if __name__ == "__main__":
    if sys.version_info[:2] < OLDEST:
        sys.exit(
            "Collate Lab needs Python 3.11 or later, and this is Python "
            + sys.version.split()[0]
            + ".\nTry `python3 run.py` (`py -3 run.py` on Windows), or install a newer Python."
        )
    sys.path.insert(0, os.path.join(os.path.dirname(os.path.realpath(__file__)), "autograder"))
    from collatelab_setup.commands import main

    sys.exit(main(sys.argv[1:]))
