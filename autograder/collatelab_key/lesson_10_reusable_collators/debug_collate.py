import pickle
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.data import default_collate

from collatelab.exercise import Call, Exercise, Named, attempt, call, fewer_rows, source
from collatelab_key.lesson_10_reusable_collators import find_misfit
from collatelab_key.lesson_10_reusable_collators.find_misfit import Misfit, Sample, column, shaped


class Reference:
    catches: type[Exception] = Exception

    def __init__(self, collate_fn: Any, ragged: tuple[str, ...] = ()) -> None:
        self.collate_fn, self.ragged = collate_fn, ragged

    def misfit(self, batch: list[Sample]) -> Misfit:
        return find_misfit.reference(batch, self.ragged)

    def complaint(self, misfit: tuple[int, str]) -> Exception:
        return ValueError("sample {}, field '{}' does not fit".format(*misfit))

    def __call__(self, batch: list[Sample]) -> Any:
        try:
            return self.collate_fn(batch)
        except self.catches as error:
            if misfit := self.misfit(batch):
                raise self.complaint(misfit) from error
            raise


def loosely(message: str, batch: list[Sample]) -> str:
    """A message may name the misfit, and only lack the contract's words."""
    number = re.search(r"[sS]ample (\d+)", message) or re.search(r"(\d+)", message)
    keys = [key for key in {**batch[0], **batch[-1]} if re.search(rf"\b{key}\b", message)]
    has = f"with {number[1]} and {keys[0]!r}, but " if number and keys else ""
    return f"{has}without the words sample N, field 'key'"


def outcome(wrapper: Any, batch: list[Sample], original: Exception | None = None) -> str:
    """What a call does, in words, so that only the parts that the contract fixes are compared."""
    try:
        return f"returns {wrapper(batch)!r}"
    except NotImplementedError:
        raise
    except Exception as error:
        if error is original:
            return "raises the first error again"
        found = re.finditer(r"sample (\d+), field ['\"](\w+)['\"]", str(error), re.IGNORECASE)
        # A helpful message may describe sample 0 in the same words.
        named = max(found, key=lambda match: int(match[1]), default=None)
        if not isinstance(error, ValueError):
            if not named:
                raise
            return f"raises an error of another class: sample {named[1]}, field '{named[2]}'"
        if not named:
            return f"raises a new ValueError {loosely(str(error), batch)}"
        return f"raises ValueError: sample {named[1]}, field '{named[2]}'"


def wrapped(answer: Any, batch: list[Sample], error: Any, ragged: Any = ()) -> Sample:
    calls, original = [], error and error("no good")

    def collate_fn(samples: list[Sample]) -> Any:
        calls.append(1)
        if original:
            raise original
        return [sorted(sample) for sample in samples]

    wrapper = answer(collate_fn, ragged) if ragged else answer(collate_fn)
    result = outcome(wrapper, batch, original)
    # One field, so that no credit comes from calling `collate_fn` and doing nothing else.
    return {
        "the call": result
        if len(calls) == 1
        else f"{result}, after {len(calls)} calls of collate_fn"
    }


def paste_wrapped(batch: list[Sample], error: Any, ragged: Any = ()) -> str:
    body = f'raise {error.__name__}("no good")' if error else "return [sorted(s) for s in samples]"
    arguments = f"collate_fn, {source(ragged)}" if ragged else "collate_fn"
    return f"def collate_fn(samples):\n    {body}\n\nDebugCollate({arguments})({source(batch)})"


exercise = Exercise(
    "DebugCollate",
    Reference,
    points=2,
    probe=wrapped,
    shrink=fewer_rows(0),
    paste=paste_wrapped,
    manners=("inputs", "state"),
    hints=[
        "`__init__` stores its two arguments. `__call__` is one `try` with one `except`.",
        "Return `self.collate_fn(batch)` inside the `try`. Look for the misfit only in `except "
        "Exception as error:`. There, a bare `raise` raises the same error again.",
        'With a misfit, `raise ValueError(f"sample {index}, field {key!r} does not fit") from '
        "error`. The `!r` adds the quotation marks.",
    ],
    why="The wrapper only adds to an error, and never hides one: the first error is either the new "
    "one's cause, or raised as it was. A batch that works is not searched at all.",
)
exercise.point(
    "It returns what `collate_fn` returns. If that raises, it raises a `ValueError` that names the "
    "misfit's sample and field.",
    groups=["naming the misfit", "nothing to report"],
)
exercise.clause(
    "Any `Exception` starts the search, which uses `ragged`.",
    groups=["any error, and ragged fields"],
)
exercise.clause("With no misfit, the first error is raised again.", groups=["nothing to report"])
exercise.clause("The first error is the new one's cause.", groups=["the cause"])
exercise.clause("It survives `pickle`, and two wrappers share no settings.", groups=["pickling"])
exercise.clause("It keeps nothing from one call to the next.", groups=["after another batch"])


@exercise.cases("naming the misfit", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call(column(1, 2, None, key="n"), RuntimeError)
    yield call(shaped((2,), (3,)), RuntimeError)
    yield call(column(*range(rng.randint(10, 14)), "cat", 3, key="label"), RuntimeError)


@exercise.cases("any error, and ragged fields", weight=2)
def errors(rng: random.Random) -> Iterator[Call]:
    yield call([{"a": 1}, {}], KeyError)
    for error in (TypeError, ValueError, AssertionError):
        yield call(column(1, None), error)
    yield call(shaped((1,), (2,), (1, 1)), RuntimeError, ("x",))


@exercise.cases("nothing to report", weight=3)
def quiet(rng: random.Random) -> Iterator[Call]:
    yield call(column(1, 2), None)
    yield call(column(1, None, None), None)
    yield call(column(1, 2), RuntimeError).rare()
    yield call(column(1), ValueError).rare()
    yield call(shaped((1,), (2,)), RuntimeError, ("x",)).rare()


def chained(answer: Any, batch: list[Sample], error: Any) -> Sample:
    original = error("no good")

    def collate_fn(samples: list[Sample]) -> Any:
        raise original

    try:
        answer(collate_fn)(batch)
    except NotImplementedError:
        raise
    except Exception as new:
        return {"(its __cause__ is the first error)": new.__cause__ is original}
    return {"(its __cause__ is the first error)": False}


@exercise.cases("the cause", weight=2, probe=chained)
def cause(rng: random.Random) -> Iterator[Call]:
    yield call(column(1, None), RuntimeError)


def travelled(answer: Any, batch: list[Sample]) -> Sample:
    wrapper = answer(default_collate, ragged=("x",))
    answer(len)
    twin = pickle.loads(pickle.dumps(wrapper))
    return {"twin(batch)": outcome(twin, batch), "twin(batch[:1])": twin(batch[:1])}


@exercise.cases(
    "pickling",
    weight=1,
    probe=travelled,
    paste=lambda batch: (
        f'batch = {source(batch)}\nwrapper = DebugCollate(default_collate, ragged=("x",))\n'
        "other = DebugCollate(len)\ntwin = pickle.loads(pickle.dumps(wrapper))\n"
        "with fails(ValueError):\n    twin(batch)\ntwin(batch[:1])"
    ),
)
def pickling(rng: random.Random) -> Iterator[Call]:
    yield call(column(torch.tensor([1]), torch.tensor([2, 3]), torch.tensor([[4]])))


def after(answer: Any, batch: list[Sample], earlier: list[Sample]) -> Sample:
    original = RuntimeError("no good")

    def collate_fn(samples: list[Sample]) -> Any:
        if len(samples) > 1:
            raise original
        return sorted(samples[0])

    wrapper = answer(collate_fn)
    attempt(wrapper, earlier)
    return {"the call": outcome(wrapper, batch, original)}


@exercise.cases(
    "after another batch",
    weight=0,
    probe=after,
    paste=lambda batch, earlier: (
        "def collate_fn(samples):\n    if len(samples) > 1:\n"
        '        raise RuntimeError("no good")\n    return sorted(samples[0])\n\n'
        f"wrapper = DebugCollate(collate_fn)\ntry:\n    wrapper({source(earlier)})\n"
        f"except Exception:\n    pass\nwrapper({source(batch)})"
    ),
)
def after_another(rng: random.Random) -> Iterator[Call]:
    misfit, other = column(1, None), column("a", "b", 3, key="n")
    for one, two in [
        (misfit, other),
        (misfit, column(1, 2)),
        (misfit[:1], other),
        (misfit[:1], other[:1]),
    ]:
        yield call(two, earlier=one)
        yield call(one, earlier=two)


@exercise.also_right
@dataclass
class LooksFirst:
    collate_fn: Any
    ragged: tuple[str, ...] = ()

    def __call__(self, samples: list[Sample]) -> Any:
        found = find_misfit.with_early_returns(samples, self.ragged)
        try:
            result = self.collate_fn(samples)
        except Exception as cause:
            if found is None:
                raise cause
            words = f"sample 0, field {found[1]!r} is unlike sample {found[0]}, field {found[1]!r}"
            raise ValueError(words) from cause
        return result


@exercise.also_right
class OwnError:
    class Unfit(ValueError):
        pass

    def __init__(self, inner: Any, ragged: tuple[str, ...] = ()) -> None:
        self._parts = inner, tuple(ragged)

    def __call__(self, samples: list[Sample]) -> Any:
        try:
            return self._parts[0](list(samples))
        except Exception as caught:
            problem = caught
        where = find_misfit.with_early_returns(samples, self._parts[1])
        if where:
            raise self.Unfit(f'Sample {where[0]}, field "{where[1]}"') from problem
        raise problem


def has_misfit(given: Named) -> bool:
    return find_misfit.reference(given["batch"], given.get("ragged", ())) is not None


exercise.feature(
    "the wrapper was called before, and both batches make `collate_fn` raise",
    lambda given: min(len(given["earlier"]), len(given["batch"])) > 1,
    lambda given: [{"earlier": given["batch"][:1]}],
)
exercise.feature(
    "the error is not a `RuntimeError`",
    lambda given: given["error"] not in (None, RuntimeError),
    lambda _: [{"error": RuntimeError}],
)
exercise.feature(
    "there is no misfit",
    lambda given: not has_misfit(given),
    lambda given: [{"batch": [*given["batch"], {}]}],
)
exercise.feature("there is a misfit", has_misfit, lambda given: [{"batch": given["batch"][:1] * 2}])
exercise.feature(
    "`collate_fn` works", lambda given: given["error"] is None, lambda _: [{"error": RuntimeError}]
)


@exercise.mistake(
    "cause-not-kept",
    "The first error is not the new one's cause. Does your `raise` end with `from`?",
    "slip",
)
class Unchained(Reference):
    def __call__(self, batch: list[Sample]) -> Any:
        try:
            return super().__call__(batch)
        except ValueError as error:
            raise error from None


@exercise.mistake(
    "only-runtime-errors-caught",
    "A `RuntimeError` is explained, but other errors are not, such as the `KeyError` of a missing "
    "field. What does your `except` catch?",
    "slip",
)
class Narrow(Reference):
    catches = RuntimeError


@exercise.mistake(
    "ragged-not-passed-on",
    "A variable-length field is reported because its lengths differ. Does `self.ragged` reach "
    "`find_misfit`?",
    "slip",
)
class Strict(Reference):
    def misfit(self, batch: list[Sample]) -> Misfit:
        return find_misfit.reference(batch)


@exercise.mistake(
    "misfit-refused-before-trying",
    "A batch with a misfit is refused without `collate_fn` being called, though that call might "
    "have worked. Try it first, and search only if it fails.",
    "misses",
)
class RefusesFirst(Reference):
    def __call__(self, batch: list[Sample]) -> Any:
        if misfit := self.misfit(batch):
            raise self.complaint(misfit)
        return self.collate_fn(batch)


@exercise.mistake(
    "error-swallowed",
    "When there is no misfit, the error is lost and the batch is `None`. Do you raise it again?",
    "slip",
)
class Swallows(Reference):
    def __call__(self, batch: list[Sample]) -> Any:
        try:
            return super().__call__(batch)
        except Exception:
            if self.misfit(batch):
                raise
            return None


@exercise.mistake(
    "message-in-other-words",
    "The `ValueError` lacks the words that the contract fixes, as in `sample 2, field 'n'`. Check "
    "the comma, and the quotation marks that `{key!r}` gives.",
    "slip",
    convention=True,
)
class OtherWords(Reference):
    def complaint(self, misfit: tuple[int, str]) -> ValueError:
        return ValueError(f"misfit at {misfit}")


@exercise.mistake(
    "not-a-value-error",
    "The new error names the misfit, but its class is not the contract's. Which do you raise?",
    "slip",
    form=True,
)
class OtherClass(Reference):
    def complaint(self, misfit: tuple[int, str]) -> Exception:
        return RuntimeError(str(super().complaint(misfit)))


@exercise.mistake(
    "misfit-not-named",
    "The `ValueError` does not give both the misfit's index and its key. What does `find_misfit` "
    "return, and does that reach your message?",
    "no-work",
)
class Vague(Reference):
    def complaint(self, misfit: tuple[int, str]) -> ValueError:
        return ValueError("something does not fit")


@exercise.mistake(
    "result-not-returned",
    "When `collate_fn` works, the wrapper gives `None`. Do you return its result?",
    "misses",
)
class Drops(Reference):
    def __call__(self, batch: list[Sample]) -> Any:
        super().__call__(batch)


@exercise.mistake(
    "error-replaced-without-a-misfit",
    "When there is no misfit, a new `ValueError` takes the first error's place. A bare `raise` "
    "raises the first again.",
    "slip",
)
class Replaces(Reference):
    def __call__(self, batch: list[Sample]) -> Any:
        try:
            return self.collate_fn(batch)
        except Exception as error:
            misfit = self.misfit(batch)
            raise (self.complaint(misfit) if misfit else ValueError("it failed")) from error


@exercise.mistake(
    "no-misfit-unpacked",
    "When `collate_fn` fails and there is no misfit, a `TypeError` is raised. Do you unpack the "
    "result of `find_misfit` before you test it for `None`?",
    "slip",
)
class Unpacks(Reference):
    def misfit(self, batch: list[Sample]) -> Misfit:
        index, key = super().misfit(batch)  # type: ignore[misc]
        return index, key


@exercise.mistake(
    "first-misfit-kept",
    "The error for a later batch names the misfit of an earlier one. Does a call store anything on "
    "`self`?",
    "slip",
)
class Remembers(Reference):
    found: Misfit = None

    def misfit(self, batch: list[Sample]) -> Misfit:
        self.found = self.found or super().misfit(batch)
        return self.found
