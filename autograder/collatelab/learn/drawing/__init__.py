"""`show`: a picture of any batch.

`fields` gives a batch one form. `graphs`, `signals`, `images` and `sequences` each take the
fields that they recognise and return views of them, and `tree` describes what is left.
"""

from collatelab.learn.drawing.dispatch import show

__all__ = ["show"]
