"""A handout of release 0.1, when stock nbgrader grades it, comes in here and skips `__init__`."""

import sys

from collatelab import guides, learn, moved  # noqa: F401 (these two set up what `__init__` would)

sys.modules[__name__] = learn
