"""What can be seen in the samples as they go by: NaN, odd shapes, and repeats."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from collatelab.learn.auditing.findings import Finding, listed
from collatelab.learn.auditing.samples import Fields
from collatelab.learn.auditing.trees import Path, name_of, spell

_RARE = 0.2
_MOST_FIELDS = 64


class Census:
    def __init__(self) -> None:
        self._forms: dict[Path, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
        self._not_finite: dict[tuple[Path, bool], list[Any]] = defaultdict(list)

    def add(self, index: Any, fields: Fields) -> Iterator[str]:
        """Yields what is plainly wrong with the sample."""
        for path, array in list(fields.items())[:_MOST_FIELDS]:
            kind = "" if not array.size else f" and dtype {array.dtype}"
            self._forms[path][f"{array.ndim} dimensions{kind}"].append(index)
            if array.dtype.kind == "f" and not np.isfinite(array).all():
                is_broken = _is_broken(path, array)
                self._not_finite[path, is_broken].append(index)
                if is_broken:
                    yield f"has NaN or infinity in {spell('sample', path)}"

    def findings(self) -> Iterator[Finding]:
        for (path, is_broken), indices in self._not_finite.items():
            name = spell("sample", path)
            message = f"{name} holds NaN or infinity, in samples {listed(indices)}. " + (
                "Is there a division by 0, or a log of 0?"
                if is_broken
                else "If that marks missing values, the loss has to leave them out."
            )
            yield Finding(
                "not-finite", message, tuple(indices[:1]), name, None if is_broken else "note"
            )
        for path, forms in self._forms.items():
            usual, total = (
                max(forms, key=lambda form: len(forms[form])),
                sum(map(len, forms.values())),
            )
            for form, indices in forms.items():
                if len(indices) <= _RARE * total and not usual.startswith(form):
                    name = spell("sample", path)
                    message = f"{name} mostly has {usual}, but {form} in samples {listed(indices)}."
                    yield Finding("odd-sample", message, tuple(indices[:1]), name)


def _is_broken(path: Path, array: np.ndarray) -> bool:
    """NaN here and there may mark missing values, and infinity a mask or a lack of a path."""
    words = ("label", "target", "mask", "bias", "dist", "depth")
    if array.size < 8 or name_of(path) == "y" or any(word in name_of(path) for word in words):
        return False
    finite = array[np.isfinite(array)]
    return not finite.size or (bool(np.isneginf(array).any()) and len(np.unique(finite[:999])) > 8)
