import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from collatelab.exercise import Call, Exercise, Named, call, fewer_rows
from collatelab_key.lesson_01_datasets.shared import add_index_mistakes
from collatelab_key.lesson_01_datasets.steps import Steps, steps


class Reference:
    def __init__(self, path: Path, length: int) -> None:
        self.path, self.length, self.size = path, length, path.stat().st_size // 2

    def starts(self) -> range:
        return range(0, self.size - self.length, self.length)

    def read(self, start: int) -> Tensor:
        tokens = np.fromfile(self.path, np.uint16, self.length, offset=2 * start)
        return torch.tensor(tokens.tolist())

    def __len__(self) -> int:
        return len(self.starts())

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        start = self.starts()[index]
        return self.read(start), self.read(start + 1)


exercise = Exercise(
    "TokenWindows",
    Reference,
    points=3,
    shrink=fewer_rows("tokens"),
    hints=[
        "Keep the path, the length and the number of windows, and no array. The file has "
        "`path.stat().st_size // 2` tokens.",
        "A window needs `length + 1` tokens, and shares its last with the next window. So `n` "
        "tokens make `(n - 1) // length` windows.",
        "In `__getitem__`, `range(len(self))[index]` deals with negative indices and raises "
        '`IndexError`. Open `np.memmap(self.path, dtype=np.uint16, mode="r")` there, slice it, and '
        "convert each slice with `torch.from_numpy(part.astype(np.int64))`.",
    ],
    why="The map is opened for each read and never kept, so the pickle holds only a path and two "
    "numbers. Slicing comes before `astype`, so only the window is copied.",
)
SMALL = "allocated < 1_000_000"
exercise.point(
    "`ds[i]` is the tokens from position `i * length`, and those from one position later.",
    "ds[i][0]",
    "ds[i][1]",
)
exercise.point("It does not load the file.", SMALL, groups=["a large file"])
exercise.clause("`len(ds)` is the number of windows that lie wholly in the file.", "len(ds)")
exercise.clause("It can be pickled, and the pickle does not hold the tokens.", groups=["pickled"])
exercise.clause("A token may be as large as 65,535.", groups=["large tokens"])
exercise.clause(
    "A negative `i` counts from the end, and one past either end raises `IndexError`.",
    groups=["both ends"],
)

WRITE = """import numpy as np
path = folder / "tokens.bin"
np.array(tokens, dtype=np.uint16).tofile(path)
ds = TokenWindows(path, length)"""


def reading(*reads: str) -> Steps:
    return steps("TokenWindows", WRITE, *reads, in_folder=True)


def counted(count: int) -> list[int]:
    return list(range(10, 10 + count))


@exercise.cases("basics", weight=4, **reading("ds[i][0]", "ds[i][1]", "len(ds)"))
def basics(rng: random.Random) -> Iterator[Call]:
    yield call(tokens=counted(8), length=3, i=1)
    yield call(tokens=counted(7), length=2, i=0)
    yield call(tokens=counted(11), length=2, i=3)
    yield call(tokens=rng.sample(range(999), 23), length=4, i=rng.randint(1, 4))


@exercise.cases("counts", **reading("len(ds)"))
def counts(rng: random.Random) -> Iterator[Call]:
    for count, length in ((6, 3), (7, 3), (3, 3), (4, 3), (1, 4), (2, 1), (1, 1)):
        yield call(tokens=counted(count), length=length, i=0)


@exercise.cases("large tokens", **reading("ds[i][0]", "ds[i][1]"))
def large_tokens(rng: random.Random) -> Iterator[Call]:
    yield call(tokens=[65_535, 0, 40_000], length=2, i=0)
    yield call(tokens=[7, 32_768, 9], length=1, i=1)


@exercise.cases("both ends", **reading("ds[i]"))
def ends(rng: random.Random) -> Iterator[Call]:
    for i in (-1, -2, 2, -3, 5):
        yield call(tokens=counted(8), length=3, i=i)


@exercise.cases(
    "a large file",
    weight=3,
    **steps(
        "TokenWindows",
        """
        import numpy as np
        from collatelab.runtime import counting
        path = folder / "tokens.bin"
        np.ones(size, dtype=np.uint16).tofile(path)
        def read():
            ds = TokenWindows(path, 8)
            return len(ds), ds[1000]
        read()
        work = counting.torch_work(read)
        is_mapped_by_torch = "from_file" in work.operations or "set_" in work.operations
        allocated = counting.heap_peak(read) + (0 if is_mapped_by_torch else work.bytes)
        """,
        SMALL,
        in_folder=True,
    ),
)
def large_file(rng: random.Random) -> Iterator[Call]:
    yield call(size=2_000_000)


@exercise.cases(
    "pickled",
    weight=2,
    **steps(
        "TokenWindows",
        """
        import pickle, cloudpickle, numpy as np
        def pickled(size):
            path = folder / f"{size}.bin"
            np.arange(size).astype(np.uint16).tofile(path)
            ds = TokenWindows(path, 2)
            ds[0]
            return ds, cloudpickle.dumps(ds)
        (_, small), (ds, large) = pickled(10), pickled(size)
        def as_lists(window):
            return [[int(token) for token in part] for part in window]
        """,
        "len(large) - len(small) < 10_000",
        "as_lists(pickle.loads(large)[3]) == as_lists(ds[3])",
        in_folder=True,
    ),
)
def pickled(rng: random.Random) -> Iterator[Call]:
    yield call(size=100_000)


@exercise.also_right
class OpenedOnce:
    """Keeps its map, as a tensor, and leaves it out of the pickle."""

    def __init__(self, path: Path, length: int) -> None:
        self.path, self.length = path, length
        self.tokens = torch.from_numpy(np.memmap(path, np.uint16, "c"))

    def __reduce__(self) -> Any:
        return type(self), (self.path, self.length)

    def __len__(self) -> int:
        return (len(self.tokens) - 1) // self.length

    def __getitem__(self, index: int) -> list[Tensor]:
        rows = (self.tokens[shift:][: len(self) * self.length] for shift in (0, 1))
        return [each.view(len(self), self.length)[index].long() for each in rows]


@exercise.also_right
class MappedByTorch(Reference):
    def read(self, start: int) -> Tensor:
        tokens = torch.from_file(str(self.path), size=self.size, dtype=torch.uint16)
        return tokens[start : start + self.length].long()


def windows(given: Named) -> int:
    return (len(given["tokens"]) - 1) // given["length"]


add_index_mistakes(exercise, windows)


@exercise.mistake(
    "file-loaded",
    "The whole file is read into memory, and kept. `np.fromfile` does that, and so does `astype` "
    "or `torch.tensor` on a whole memory map. Slice first, and convert only the window.",
    "misses",
)
class Loaded(Reference):
    def __init__(self, path: Path, length: int) -> None:
        super().__init__(path, length)
        self.tokens = np.fromfile(path, np.uint16)


@exercise.mistake(
    "memory-map-pickled",
    "The pickle holds all the tokens, so each spawned worker would get a copy of the file. Do you "
    "keep the memory map in an attribute? Keep the path, and open the map in `__getitem__`.",
    "slip",
)
class KeepsTheMap(Reference):
    def __init__(self, path: Path, length: int) -> None:
        super().__init__(path, length)
        self.tokens = np.memmap(path, np.uint16, "r")


@exercise.mistake(
    "target-not-shifted",
    "`y` equals `x`, so the model would learn to copy. Each target is the next token of the file.",
    "misses",
)
class Unshifted(Reference):
    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        x, _ = super().__getitem__(index)
        return x, x


@exercise.mistake(
    "windows-start-at-i",
    "Window `i` starts at token `i`, so the windows overlap, and most of the file is never read. "
    "Where does the second window start?",
    "misses",
)
class Overlapping(Reference):
    def starts(self) -> range:
        return range(len(super().starts()))


@exercise.mistake(
    "last-target-missing",
    "`len(ds)` is one too many when `length` divides the number of tokens. That window's `y` would "
    "need one more token than the file has.",
    "slip",
)
class OneTooMany(Reference):
    def __len__(self) -> int:
        return self.size // self.length


@exercise.mistake(
    "tokens-read-as-signed",
    "A token above 32,767 comes back negative. The file holds `uint16`. Do you read it as `int16`?",
    "slip",
)
class Signed(Reference):
    def read(self, start: int) -> Tensor:
        return super().read(start).short().long()


@exercise.mistake(
    "tokens-left-as-uint16",
    "The tensors are still `uint16`. That saves space in the file, but an embedding and the loss "
    "refuse it. Convert each window to `int64`.",
    "slip",
)
class Unconverted(Reference):
    def read(self, start: int) -> Tensor:
        return super().read(start).to(torch.uint16)
