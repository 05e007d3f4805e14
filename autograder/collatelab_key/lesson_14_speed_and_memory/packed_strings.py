import array
import gc
import itertools
import pickle
import random
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

from collatelab import data
from collatelab.exercise import Call, Exercise, Named, attempt, call, smaller_batches, source
from collatelab.runtime import counting


class Reference:
    def __init__(self, strings: list[str]) -> None:
        self.text = "".join(strings).encode()
        self.bounds: Any = np.cumsum([0, *map(self.size, strings)])

    def size(self, string: str) -> int:
        return len(string.encode())

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __getitem__(self, index: int) -> str:
        return self.read(range(len(self))[index])

    def read(self, index: int) -> str:
        return self.text[self.bounds[index] : self.bounds[index + 1]].decode()


def read_all(answer: Callable[..., Any], strings: list[str]) -> dict[str, Any]:
    packed = answer(strings)
    return {
        "[packed[i] for i in range(len(strings))]": attempt(
            lambda: [packed[i] for i in range(len(strings))]
        ),
        "len(packed)": attempt(len, packed),
    }


def built(strings: list[str]) -> str:
    return f"strings = {source(strings)}\npacked = PackedStrings(strings)"


def fewer_strings(case: Call) -> Iterable[Call]:
    return smaller_batches(case, shorten=lambda string: [string[: len(string) // 2]])


exercise = Exercise(
    "PackedStrings",
    Reference,
    points=2,
    probe=read_all,
    paste=lambda strings: (
        f"{built(strings)}\n[packed[i] for i in range(len(strings))], len(packed)"
    ),
    shrink=fewer_strings,
    hints=[
        "Keep two things: all the text in one buffer, and an array that says where each string "
        "starts. It is `ptr` from the graph exercise again.",
        'Encode each string first, and measure the bytes: "é" is one character and two bytes. '
        '`b"".join(...)` is the buffer, and `np.cumsum([0, *sizes])` gives the bounds.',
        "In `__getitem__`, `index = range(len(self))[index]` deals with negative indices and "
        "raises `IndexError` past either end. Then slice from `bounds[index]` to "
        "`bounds[index + 1]`, and `decode`.",
    ],
    why="There are two objects however many strings there are, so a read changes no reference "
    "count among the data, and forked workers go on sharing its pages. The bounds count bytes, "
    "because bytes are what is sliced.",
)
exercise.point("`packed[i]` is string `i`.", "[packed[i] for i in range(len(strings))]")
exercise.point(
    "It keeps to the budget, with no Python object for each string.",
    "within budget",
    groups=["budget"],
)
exercise.clause("`len(packed)` is the number of strings.", "len(packed)")
exercise.clause("A string may be empty or very long, and hold any character.", groups=["any text"])
exercise.clause(
    "Negative indices work as in a list, and an index past either end raises `IndexError`.",
    groups=["both ends"],
)
exercise.clause(
    "It works in a `DataLoader`, survives `pickle`, and depends on no other object.",
    groups=["as a data set"],
)


def in_ascii(given: Named) -> list[Named]:
    return [{"strings": [each.encode("ascii", "replace").decode() for each in given["strings"]]}]


exercise.feature(
    "a string has a character outside ASCII",
    lambda given: not "".join(given["strings"]).isascii(),
    in_ascii,
)


@exercise.cases("basics", weight=2)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call(["cat", "a"])
    yield call(["to", "be", "or not"])
    yield call(rng.sample(_glosses(), 40))


@cache
def _glosses() -> list[str]:
    return data.glosses().texts


@exercise.cases("any text", weight=1)
def any_text(rng: random.Random) -> Iterator[Call]:
    yield call(["é", "ab"])
    yield call(["猫", "a🐈", "b"])
    yield call(["", "a", "", ""])
    yield call([""])
    yield call([])
    yield call(["a\nb", " c ", "d\0", "e,\t|"])
    yield call(["a" * 40_000, "b" * 30_000, "c"])


def read_one(answer: Callable[..., Any], strings: list[str], index: int) -> dict[str, Any]:
    packed = answer(strings)
    return {"packed[index]": attempt(lambda: packed[index])}


@exercise.cases(
    "both ends",
    weight=1,
    probe=read_one,
    paste=lambda strings, index: f"{built(strings)}\npacked[{index}]",
)
def ends(rng: random.Random) -> Iterator[Call]:
    for index in (-1, -2, -3, 3, -4, 4):
        yield call(["ab", "c", "def"], index)
    yield call([], 0)
    yield call([], -1)
    yield call(["ab", "c", "def"], -5)


def use(answer: Callable[..., Any], strings: list[str]) -> dict[str, Any]:
    own = list(strings)
    packed = answer(own)
    own.clear()
    answer(["another"])
    return {
        "in a DataLoader": attempt(lambda: list(DataLoader(packed, 2, collate_fn=list))),
        "after pickling": attempt(lambda: pickle.loads(pickle.dumps(packed))[1]),
    }


@exercise.cases(
    "as a data set",
    weight=1,
    probe=use,
    paste=lambda strings: (
        f'import pickle\n{built(strings)}\nstrings.clear()\nPackedStrings(["another"])\n'
        "list(DataLoader(packed, 2, collate_fn=list)), pickle.loads(pickle.dumps(packed))[1]"
    ),
)
def used(rng: random.Random) -> Iterator[Call]:
    yield call(["ab", "c", "def"])


COUNT = 4_000
# The one long string rules out a table that is as wide as its longest row.
STRINGS = f'[f"word {{i}}" for i in range({COUNT - 1})] + ["long" * 50]'
TEXT_BYTES = sum(map(len, eval(STRINGS)))


def take_count(answer: Callable[..., Any], measure: str, limit: int) -> dict[str, int]:
    answer(["warm", "up"])[1]
    if measure == "bytes held":
        held = counting.bytes_held(lambda: answer(eval(STRINGS)))
        return {measure: held - held % 1_000}
    packed = answer(eval(STRINGS))
    if measure == "strings kept":
        items = gc.get_referents(*getattr(packed, "__dict__", {}).values())
        return {measure: len({id(item) for item in items if isinstance(item, str | bytes)})}

    def read() -> None:
        packed[COUNT - 2]

    if measure == "lines in one read":
        return {measure: counting.python_work(read).lines}
    # The less of two, in case another thread of the notebook allocates meanwhile.
    total = counting.torch_work(read).bytes + min(counting.heap_peak(read) for _ in range(2))
    return {measure: total - total % 1_000}


def within_budget(counted: dict[str, int], measure: str, limit: int) -> str | None:
    if counted[measure] <= limit:
        return None
    if measure == "strings kept":
        return f"Given {COUNT:,} strings, it keeps {counted[measure]:,} `str` or `bytes` objects."
    return (
        f"With {COUNT:,} short strings, the {measure} reached {counted[measure]:,}, "
        f"and the budget is {limit:,}."
    )


def paste_count(measure: str, limit: int) -> str:
    start = "from collatelab.running.counting import bytes_held, count\n"
    if measure in ("bytes held", "strings kept"):
        return f"{start}bytes_held(lambda: PackedStrings({STRINGS}))"
    return f"{start}packed = PackedStrings({STRINGS})\ncount(lambda: packed[{COUNT - 2}])"


@exercise.cases(
    "budget",
    weight=6,
    probe=take_count,
    paste=paste_count,
    properties={"within budget": within_budget},
    last=True,
)
def budget(rng: random.Random) -> Iterator[Call]:
    yield call("bytes held", TEXT_BYTES + 20 * COUNT + 10_000)
    # This tells the list that the lesson rejected from a near miss. Both hold too many bytes.
    yield call("strings kept", COUNT - 1)
    yield call("lines in one read", 200)
    yield call("bytes allocated in one read", 10_000)


@exercise.also_right
class InTensors:
    def __init__(self, strings: list[str]) -> None:
        encoded = [string.encode("utf-8") for string in strings]
        self._bytes = torch.tensor(list(b"".join(encoded)), dtype=torch.uint8)
        self._sizes = torch.tensor([len(each) for each in encoded], dtype=torch.int64)
        self._ends = self._sizes.cumsum(0)

    def __len__(self) -> int:
        return len(self._ends)

    def __getitem__(self, index: int) -> str:
        end = int(self._ends[index])
        return bytes(self._bytes[end - int(self._sizes[index]) : end].tolist()).decode("utf-8")


@exercise.also_right
class InOneString:
    def __init__(self, strings: list[str]) -> None:
        self._text = "".join(strings)
        self._ends = array.array("q", itertools.accumulate(map(len, strings)))

    def __len__(self) -> int:
        return len(self._ends)

    def __getitem__(self, index: int) -> str:
        end = self._ends[index]
        return self._text[self._ends[index - 1] if index % len(self) else 0 : end]


@exercise.mistake(
    "an-object-for-each-string",
    "Each string is still a Python object of its own, as in the list that you were given. Could "
    "they all share one buffer?",
    "no-work",
)
class KeepsTheList(Reference):
    def __init__(self, strings: list[str]) -> None:
        super().__init__(strings)
        self.strings = list(strings)


@exercise.mistake(
    "holds-too-much",
    "Too much memory is held. A list keeps a Python object for "
    "each item, even a list of offsets, and an array of strings is as wide as its longest. Is "
    "everything that you keep one buffer or one array of numbers?",
    "misses",
)
class OffsetsInAList(Reference):
    def __init__(self, strings: list[str]) -> None:
        super().__init__(strings)
        self.bounds = self.bounds.tolist()


@exercise.mistake(
    "read-copies-too-much",
    "One read allocates far more than one string, as when it "
    "decodes the whole buffer or sums all the lengths. What could `__init__` work out once?",
    "misses",
)
class SumsEachTime(Reference):
    def read(self, index: int) -> str:
        sizes = np.diff(self.bounds)
        return self.text[sizes[:index].sum() : sizes[: index + 1].sum()].decode()


@exercise.mistake(
    "read-walks-from-the-start",
    "One read runs too many lines of Python, as when it walks through the strings before it. "
    "Could you store where each string starts?",
    "misses",
)
class Walks(Reference):
    def read(self, index: int) -> str:
        return super().read(next(i for i in range(len(self)) if i == index))


@exercise.mistake(
    "offsets-count-characters",
    "ASCII text works, but other text is cut in the wrong places. UTF-8 takes up to four bytes for "
    "a character. Do your offsets count the same thing that you slice?",
    "slip",
)
class CountsCharacters(Reference):
    def size(self, string: str) -> int:
        return len(string)


@exercise.mistake(
    "negative-index-off-by-one",
    "A negative index gives the wrong string. There is one more bound than there are strings, so "
    "counting from the end is off by one. Can you make the index positive first?",
    "slip",
)
class RawIndex(Reference):
    def __getitem__(self, index: int) -> str:
        return self.read(index)


@exercise.mistake(
    "no-lower-bound",
    "An index below `-len(packed)` does not always raise `IndexError`. What if it is still "
    "negative once the length has been added?",
    "slip",
)
class WrapsTwice(Reference):
    def __getitem__(self, index: int) -> str:
        return self.read(index + len(self) if index < 0 else index)
