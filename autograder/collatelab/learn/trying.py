"""`expect` and `fails`: trying things out, with no points at stake."""

from dataclasses import dataclass
from types import TracebackType

from collatelab.core.result import Evidence
from collatelab.core.values.compare import first_difference
from collatelab.core.values.excerpt import excerpts
from collatelab.core.values.plain import freeze
from collatelab.learn.screen import say
from collatelab.runtime.errors import raised


@dataclass(frozen=True)
class Expectation:
    passed: bool

    def __bool__(self) -> bool:
        return self.passed

    def _ipython_display_(self) -> None:
        """`expect` has already drawn the verdict."""


def expect(got: object, want: object, *, tolerance: float = 0.0) -> Expectation:
    """Compare values, shapes and dtypes, and draw the first difference."""
    difference = first_difference(freeze(want), freeze(got), tolerance)
    if difference is None:
        say("good", "As expected.")
    else:
        sentence = f"result{difference.place} {difference.reason}."
        evidence = Evidence(difference=sentence, excerpts=excerpts(difference, tolerance))
        say("bad", "Not what was expected.", evidence=evidence)
    return Expectation(difference is None)


class fails:
    """`with fails(): ...` shows the error that the block raises, and complains if none comes."""

    def __init__(self, kind: type[Exception] = Exception) -> None:
        self._kind = kind
        self.error: BaseException | None = None

    def __enter__(self) -> "fails":
        return self

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> bool:
        if error is None:
            raise AssertionError("This was meant to fail, but it ran without an error.")
        # A name that is not defined means a cell was not run, which is not the lesson's point.
        is_slip = isinstance(error, NameError) and self._kind is Exception
        if is_slip or not isinstance(error, self._kind):
            return False
        self.error = error
        say("calm", "This fails, as it was meant to:", code=str(raised(error)))
        return True
