"""What a dataset is given, and never reads: a transform, or a switch that is on."""

import dis
import inspect
import re
from collections.abc import Iterator
from typing import Any

from torch.utils.data import default_collate

from collatelab.learn.auditing.findings import Finding
from collatelab.learn.auditing.source import Source

SHUFFLE = "^shuffle$"
AUGMENT = r"^(use_|do_)?(augment(ation)?|aug|random_(crop|flip)|[hv]?flip|mixup|spec_?aug\w*)$"


def never_applied(source: Source) -> Iterator[Finding]:
    """Only where no method could call it, since a switch or a rare sample may be why none did."""
    if source.collate_fn is not default_collate or source.has_its_own_loop:
        return  # Either may apply the transform, to the whole batch.
    dataset = source.dataset
    held = getattr(dataset, "__dict__", {})
    for name in ("transform", "target_transform"):
        # torchvision keeps both of these inside `transforms` too.
        if not callable(held.get(name)) or "transforms" in held or _is_used(dataset, name):
            continue
        message = (
            f"dataset.{name} is set, but {type(dataset).__name__} never applies it. "
            "Call it in __getitem__, or set it on a dataset that does."
        )
        yield Finding("transform-unused", message, field=name)


def idle_switch(source: Source, pattern: str, evidence: str) -> Iterator[Finding]:
    """For a caller that has seen, as `evidence` says, that the thing is not done."""
    dataset = source.dataset
    for name, value in getattr(dataset, "__dict__", {}).items():
        if value is True and re.search(pattern, name) and not _is_used(dataset, name):
            message = (
                f"The dataset has {name}=True, but no method of {type(dataset).__name__} reads "
                f"it, and {evidence}."
            )
            # The collate or the loader may read it from there, and act on the whole batch.
            is_sure = source.collate_fn is default_collate or pattern == SHUFFLE
            is_sure = is_sure and not source.has_its_own_loop
            yield Finding("setting-ignored", message, field=name, level=None if is_sure else "note")


def _is_used(dataset: Any, name: str) -> bool:
    """Whether the dataset's code does more than take it and store it, or an inner one has it."""
    methods = [
        method
        for owner in type(dataset).__mro__
        for member in vars(owner).values()
        if inspect.isfunction(method := inspect.unwrap(getattr(member, "fget", member)))
    ]
    operations = [each for method in methods for each in _operations(method.__code__, name)]
    stores, arguments = operations.count("STORE_ATTR"), sum("FAST" in each for each in operations)
    is_passed_on = getattr(getattr(dataset, "dataset", None), name, None) is getattr(dataset, name)
    return len(operations) > stores + min(arguments, stores) or is_passed_on


def _operations(code: Any, name: str) -> Iterator[str]:
    for each in dis.get_instructions(code):
        if inspect.iscode(each.argval):
            yield from _operations(each.argval, name)
        elif name in (each.argval if isinstance(each.argval, tuple) else (each.argval,)):
            yield each.opname
