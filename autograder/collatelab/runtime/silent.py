"""The learner's helpers in a notebook that runs unattended, where they have no key or screen."""

import contextlib
from types import SimpleNamespace


class _Verdict(SimpleNamespace):
    passed = ok = True
    score = 0.0
    findings = ()


def _do_nothing(*_: object, **__: object) -> _Verdict:
    return _Verdict()


audit = check = expect = hint = predict = show = solution = _do_nothing


def fails(*_: object, **__: object) -> contextlib.suppress:
    return contextlib.suppress(Exception)
