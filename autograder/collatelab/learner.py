"""A handout of release 0.1, when stock nbgrader grades it, comes in here and skips `__init__`."""

import sys

from collatelab import learn, moved  # noqa: F401 (importing `moved` opens the other old paths)

sys.modules[__name__] = learn
