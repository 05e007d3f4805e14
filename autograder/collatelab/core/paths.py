"""Where the lessons, data and key are, in a checkout and in an installed package."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent
KEY = PACKAGE.parent / "collatelab_key"

# None when installed from a wheel, which carries the checkout's folders inside the packages.
CHECKOUT = None if (PACKAGE / "_bundled").is_dir() else PACKAGE.parent.parent

COURSE = (CHECKOUT or PACKAGE / "_bundled") / "course"
DATASETS = (CHECKOUT or PACKAGE / "_bundled") / "datasets"
SOLUTIONS = (CHECKOUT or KEY / "_bundled") / "solutions"

# Only a handout's copy of the package has this file, which it uses in place of the key.
HANDOUT = PACKAGE / "_bundled" / "handout.json"
