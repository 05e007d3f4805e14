import random
from collections.abc import Iterator

import torch
from torch import Tensor

from collatelab.exercise import Call, Exercise, Named, call, fewer_rows


def reference(lengths: Tensor, window: int, hop: int) -> Tensor:
    return torch.tensor([len(range(0, length - window + 1, hop)) for length in lengths.tolist()])


def room(given: Named) -> Tensor:
    """The steps after the first window."""
    return given["lengths"] - given["window"]


def left_over(given: Named) -> Tensor:
    return room(given) % given["hop"]


exercise = Exercise(
    "frame_counts",
    reference,
    points=2,
    shrink=fewer_rows(0),
    hints=[
        "Start with the first window. How many steps are left after it, and how many hops fit in "
        "those?",
        "After the first window there are `lengths - window` steps, and each whole `hop` of them "
        "gives one more frame. Then see what your formula makes of a length of 0.",
        "`(lengths - window) // hop + 1` is right whenever a window fits. For a very short "
        "recording it goes below 0, which `.clamp(min=0)` fixes.",
    ],
    why="The first window takes `window` steps, and each further one takes `hop` more. Floor "
    "division keeps the counts exact and in int64. The same formula gives the length after a "
    "convolution with no padding, whose kernel size is `window` and whose stride is `hop`.",
)
exercise.point("Each count is the number of whole windows that fit, starting `hop` steps apart.")
exercise.clause("If no window fits, the count is 0.", groups=["short recordings"])
exercise.clause(
    "The count is exact, for any `window` and `hop` and for hours of audio.", groups=["edges"]
)
exercise.feature(
    "a recording is shorter than the window",
    lambda given: bool((given["lengths"] < given["window"]).any()),
    lambda given: [{"lengths": given["lengths"].clamp(min=given["window"])}],
)
exercise.feature(
    "steps are left over after a recording's last window",
    lambda given: bool(left_over(given).any()),
    lambda given: [{"lengths": given["lengths"] - left_over(given)}],
)
exercise.feature(
    "a recording ends just where a window does",
    lambda given: not left_over(given).all(),
    lambda given: [{"lengths": given["lengths"] + (left_over(given) == 0)}],
)
exercise.feature(
    "`hop` differs from `window`",
    lambda given: given["hop"] != given["window"],
    lambda given: [{"hop": given["window"]}],
)


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call(torch.tensor([11, 4]), 4, 3)
    yield call(torch.tensor([6, 10]), 4, 3)
    yield call(torch.tensor([7, 12, 8]), window=5, hop=2)
    yield call(torch.tensor(rng.sample(range(400, 30_000), 8)), 400, 160)


@exercise.cases("short recordings", weight=2)
def short(rng: random.Random) -> Iterator[Call]:
    yield call(torch.tensor([3, 4]), 4, 3)
    yield call(torch.tensor([0]), 4, 1)
    yield call(torch.tensor([9, 1, 5]), 6, 2)
    yield call(torch.arange(24), rng.randint(7, 12), rng.randint(2, 3))


@exercise.cases("edges", weight=2)
def edges(rng: random.Random) -> Iterator[Call]:
    yield call(torch.tensor([5]), 1, 1)
    yield call(torch.tensor([6, 5, 3]), 3, 3)
    yield call(torch.tensor([7, 2, 6, 12]), 2, 5)
    # An hour at 16 kHz, one step short of another frame: float32 rounds that step away.
    yield call(torch.tensor([57_600_399]), 400, 160)


@exercise.also_right
def one_at_a_time(lengths: Tensor, window: int, hop: int) -> Tensor:
    return torch.tensor([1 + (n - window) // hop if n >= window else 0 for n in lengths.tolist()])


@exercise.also_right
def with_where(lengths: Tensor, window: int, hop: int) -> Tensor:
    counts = torch.div(lengths - window + hop, hop, rounding_mode="trunc")
    return torch.where(lengths < window, 0, counts)


@exercise.mistake(
    "window-left-out",
    "This is the length divided by `hop`, which ignores `window`. The last frames would reach "
    "into the padding. Where does the last whole window start?",
    "misses",
)
def by_hop(lengths: Tensor, window: int, hop: int) -> Tensor:
    return lengths // hop


@exercise.mistake(
    "every-start-counted",
    "This is the length divided by `hop`, plus one, which ignores `window`. A frame counts "
    "only if all of it fits. Where does the last whole window start?",
    "misses",
)
def every_start(lengths: Tensor, window: int, hop: int) -> Tensor:
    return lengths // hop + 1


@exercise.mistake(
    "fraction-kept",
    "The counts are floats, and keep the fraction of a hop that is left over. Which division "
    "rounds down, and stays in integers?",
    "misses",
)
def fractional(lengths: Tensor, window: int, hop: int) -> Tensor:
    return ((lengths - window) / hop + 1).clamp(min=0)


@exercise.mistake(
    "hop-left-out",
    "This is the length divided by `window`, as if the windows lay end to end. They start `hop` "
    "steps apart.",
    "misses",
)
def by_window(lengths: Tensor, window: int, hop: int) -> Tensor:
    return lengths // window


@exercise.mistake(
    "first-frame-not-counted",
    "The counts are one too few: they count the hops between frames. How many frames does a "
    "recording of exactly one window have?",
    "misses",
)
def hops_only(lengths: Tensor, window: int, hop: int) -> Tensor:
    return (reference(lengths, window, hop) - 1).clamp(min=0)


@exercise.mistake(
    "hops-counted-and-never-clamped",
    "This is the number of hops after the first window, which is one fewer than the frames, "
    "and is negative where no window fits. How many frames does a recording of exactly one "
    "window have?",
    "misses",
)
def unclamped_hops(lengths: Tensor, window: int, hop: int) -> Tensor:
    return (lengths - window) // hop


@exercise.edit(
    "negative-count",
    "A recording that is much shorter than the window gets a negative count. What is the "
    "least that a count can be?",
    "slip",
)
def unclamped(fields: Named, given: Named) -> Named:
    return {
        "result": torch.where(room(given) < 0, room(given) // given["hop"] + 1, fields["result"])
    }


@exercise.edit(
    "truncation-towards-zero",
    "A recording that is a little shorter than the window gets one frame. That is truncation "
    "towards zero: `.long()` and `int()` make 0 of -0.3, where `//` rounds down to -1.",
    "slip",
)
def truncated(fields: Named, given: Named) -> Named:
    # A count that was clamped up to 0 stays there, since its fraction was lost with it.
    is_cut = (room(given) < 0) & (left_over(given) > 0)
    is_unclamped = fields["result"] == room(given) // given["hop"] + 1
    return {"result": fields["result"] + (is_cut & is_unclamped)}


@exercise.edit(
    "at-least-one-frame",
    "Every recording that is shorter than the window gets one frame, which would be partly "
    "padding. If you clamp, look at what is clamped, and to what.",
    "slip",
)
def never_zero(fields: Named, given: Named) -> Named:
    return {"result": fields["result"].clamp(min=1)}


@exercise.edit(
    "counted-in-float32",
    "The count for an hour of audio is one too high, as it is in float32, which cannot hold "
    "every integer above 2**24. `/` turns integers into float32. Which division stays in "
    "integers?",
    "slip",
)
def true_division(fields: Named, given: Named) -> Named:
    error = (room(given) / given["hop"]).floor().long() - room(given) // given["hop"]
    return {"result": fields["result"] + error}


@exercise.edit(
    "truncation-towards-zero-in-float32",
    "A recording that is a little shorter than the window gets one frame, and an hour of "
    "audio gets one too many. `.long()` truncates towards zero, so -0.3 becomes 0, and `/` "
    "works in float32, which cannot hold every integer above 2**24. Which division rounds "
    "down, and stays in integers?",
    "slip",
)
def divided_then_cast(fields: Named, given: Named) -> Named:
    return true_division(truncated(fields, given), given)


@exercise.edit(
    "partial-window-counted",
    "Steps that are left over after the last whole window get a frame of their own, which would "
    "reach into the padding. Do you round up?",
    "misses",
)
def rounded_up(fields: Named, given: Named) -> Named:
    has_more = (left_over(given) > 0) & (room(given) > -given["hop"])
    return {"result": fields["result"] + has_more}


@exercise.edit(
    "last-window-lost",
    "A window that ends exactly at the end of the recording is not counted, though it fits. A "
    "`range` stops before its end, and so does `<`.",
    "misses",
)
def strictly_inside(fields: Named, given: Named) -> Named:
    return {"result": fields["result"] - ((left_over(given) == 0) & (room(given) >= 0)).long()}


@exercise.mistake(
    "lengths-changed-in-place",
    "The call mutates `lengths`, as `-=` and `//=` do. The batch still needs them for its "
    "waveforms, so make a new tensor.",
    "slip",
    manner="inputs",
)
def in_place(lengths: Tensor, window: int, hop: int) -> Tensor:
    lengths -= window
    return (lengths // hop + 1).clamp(min=0)
