import random
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch.utils.data import IterableDataset

from collatelab import data
from collatelab.exercise import Call, Exercise, Raised, attempt, call
from collatelab_key.lesson_01_datasets.shared import add_text_feature
from collatelab_key.lesson_01_datasets.steps import Steps, steps


class Reference(IterableDataset):
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)

    def __iter__(self) -> Iterator[str]:
        with self.path.open("rb") as file:
            while line := file.readline():
                yield line.decode("utf-8").removesuffix("\n").removesuffix("\r")


def fewer_lines(case: Call) -> Iterator[Call]:
    lines = re.findall(r"[^\n]*\n|[^\n]+", case.kwargs.get("text", ""))
    half = len(lines) // 2
    for kept in (lines[:half], lines[half:]) if half else ():
        yield call(**case.kwargs | {"text": "".join(kept)})


exercise = Exercise(
    "LineStream",
    Reference,
    points=2,
    shrink=fewer_lines,
    hints=[
        "Python calls `__iter__` at the start of every pass. Whatever must be new for each pass "
        "belongs in there, and `__init__` keeps only the path.",
        "`for line in file` reads an open text file one line at a time, and turns `\\r\\n` into "
        "`\\n`. That `\\n` is still on the end of each line, except perhaps the last.",
        'In `__iter__`: `with open(self.path, encoding="utf-8") as file:`, loop over `file`, and '
        '`yield line.removesuffix("\\n")`.',
    ],
    why="Each call of `__iter__` makes a new generator with an open file of its own, so passes "
    "cannot disturb each other. `with` closes the file when the pass ends.",
)

WRITE = 'path = folder / "lines.txt"\npath.write_bytes(text.encode())\n'
BUILD = f"{WRITE}ds = LineStream(path)\n"
PASS = "[line for line in ds]"
LAST_LINE = "[line for line in lines][-1]"

exercise.point("A pass yields every line in order.", PASS)
exercise.point(
    "Every pass starts from the first line, and reads the file as it goes.",
    "second_pass",
    LAST_LINE,
    groups=["more than one pass", "read as it goes"],
)
exercise.clause(
    "For any UTF-8 file, given as a `str` too, only the line endings are removed.",
    groups=["any text"],
)
exercise.clause(
    "Each pass reads the file again, and no pass disturbs another.", groups=["more than one pass"]
)
exercise.clause("The file need not exist until a pass starts.", groups=["read as it goes"])
exercise.clause("It works in a `DataLoader`, beside another stream.", groups=["in a DataLoader"])


class ClosedFile(ValueError):
    """Errors are matched by class, and a wrong mode for `open` raises `ValueError` too."""


def run(code: str, *reads: str) -> Steps:
    """As `steps`, and the error from reading a closed file counts as a `ClosedFile` too."""
    plain = steps("LineStream", code, *reads, in_folder=True)
    plain_probe = plain["probe"]

    def marked(value: Any) -> Any:
        if isinstance(value, Raised) and "closed file" in value.message:
            return replace(value, types=(*value.types, "ClosedFile"))
        return value

    def probe(answer: Any, /, **given: Any) -> Any:
        found = marked(attempt(plain_probe, answer, **given))
        return found if isinstance(found, Raised) else {r: marked(found[r]) for r in reads}

    return {"probe": probe, "paste": plain["paste"]}


@exercise.cases("basics", weight=3, **run(BUILD, PASS))
def basics(rng: random.Random) -> Iterator[Call]:
    yield call(text="one\n")
    yield call(text="red fox\nOwl\nred fox\n")
    yield call(text="".join(f"line {n}\n" for n in rng.sample(range(100), 5)))


@exercise.cases("any text", weight=2, **run(f"{WRITE}ds = LineStream(str(path))", PASS))
def any_text(rng: random.Random) -> Iterator[Call]:
    for text in ("one\ntwo", "one\r\ntwo\r\n", "one\n\ntwo\n\n", " one \n\ttwo\t\n", "café\n", ""):
        yield call(text=text)
    yield call(text="one\ftwo\n")  # `splitlines` would cut here too


@exercise.cases(
    "more than one pass",
    weight=3,
    **run(
        f"{BUILD}first_pass = {PASS}\n"
        f"path.write_bytes((text + added).encode())\nsecond_pass = {PASS}",
        "second_pass",
        "[(a, b) for a, b in zip(ds, ds)]",
        f"(next(iter(ds)), {PASS})",
    ),
)
def passes(rng: random.Random) -> Iterator[Call]:
    yield call(text="one\n", added="")
    yield call(text="one\ntwo\nthree\n", added="")
    yield call(text="one\n", added="two\n").rare()


@exercise.cases(
    "read as it goes",
    weight=1,
    **run(
        """
        path = folder / "lines.txt"
        if file_exists_at_first:
            path.write_text("old\\n" * count)
        ds = LineStream(path)
        path.write_text("old\\n" * count)
        lines = iter(ds)
        next(lines)
        with open(path, "a") as file:
            file.write("new\\n")
        """,
        LAST_LINE,
    ),
)
def lazy(rng: random.Random) -> Iterator[Call]:
    yield call(count=5000, file_exists_at_first=True)
    yield call(count=5000, file_exists_at_first=False).rare()


@exercise.cases(
    "in a DataLoader",
    weight=1,
    **run(
        f'from torch.utils.data import DataLoader\n{BUILD}(folder / "more.txt").write_text("x")\n'
        'other = LineStream(folder / "more.txt")',
        "[batch for batch in DataLoader(ds, 2)]",
    ),
)
def loaded(rng: random.Random) -> Iterator[Call]:
    yield call(text="one\ntwo\nthree\n")
    lines = data.text_file().read_text(encoding="utf-8").splitlines(keepends=True)
    yield call(text="".join(rng.sample(lines, 21)))


@exercise.also_right
class WithHelperGenerator(IterableDataset):
    def __init__(self, path: str | Path) -> None:
        self._name = str(path)

    def _raw_lines(self) -> Iterator[str]:
        with open(self._name, encoding="utf-8", newline="") as file:
            yield from file

    def __iter__(self) -> Iterator[str]:
        return (line.rstrip("\r\n") for line in self._raw_lines())


for feature in [
    ("a line ends in `\\r\\n`", r"\r\n", "\n"),
    ("the last line has no ending", r"([^\n])\Z", "\\1\n"),
    ("a line is empty", r"(?m)^\r?\n", ""),
    ("a line starts or ends with a space or a tab", r"(?m)^[ \t]+|[ \t]+$", ""),
    ("the text is not all ASCII", r"[^\x00-\x7f]", "e"),
]:
    add_text_feature(exercise, "text", *feature)


@exercise.mistake(
    "stream-read-once",
    "The first pass exhausts the stream, so the second is empty: training would do nothing "
    "after one epoch. Each call of `__iter__` needs to open the file for itself.",
    "misses",
)
class OwnIterator(Reference):
    def __init__(self, path: str | Path) -> None:
        super().__init__(path)
        self.lines = super().__iter__()

    def __iter__(self) -> Iterator[str]:
        return self.lines


@exercise.mistake(
    "passes-share-a-position",
    "Two passes at the same time take lines from each other. Is the open file kept on `self`? In a "
    "local variable of `__iter__`, each pass has its own.",
    "slip",
)
class Rewinds(Reference):
    def __iter__(self) -> "Rewinds":
        self.lines = super().__iter__()
        return self

    def __next__(self) -> str:
        return next(self.lines)


@exercise.mistake(
    "line-ending-kept",
    "Each line still ends in `\\n`, as Python's files give them. Take that off, and nothing else.",
    "slip",
    form=True,
)
class KeepsEndings(Reference):
    def __iter__(self) -> Iterator[str]:
        with self.path.open(encoding="utf-8") as file:
            yield from file


@exercise.mistake(
    "spaces-stripped-too",
    "Spaces and tabs at the ends of a line are lost, as they are after `strip()`. They are data, "
    "such as an empty last column. Remove only the line ending.",
    "slip",
)
class Strips(Reference):
    def __iter__(self) -> Iterator[str]:
        return map(str.strip, super().__iter__())


@exercise.mistake(
    "last-character-cut",
    "A last line that has no line ending loses a real character, as it does after `line[:-1]`. "
    "Remove the ending only where there is one.",
    "slip",
)
class Chops(KeepsEndings):
    def __iter__(self) -> Iterator[str]:
        return (line[:-1] for line in super().__iter__())


@exercise.mistake(
    "blank-lines-dropped",
    "Empty lines are left out. That was right for a list of paths, but this stream yields every "
    "line, and an empty one is an empty string.",
    "slip",
)
class SkipsBlanks(Reference):
    def __iter__(self) -> Iterator[str]:
        return filter(None, super().__iter__())


@exercise.mistake(
    "whole-file-read-at-once",
    "A line that is added during a pass is not yielded. Do you read the whole file first, as "
    "`read` and `readlines` do? A huge file would fill the memory. Loop over the open file itself.",
    "misses",
)
class Slurps(Reference):
    def __iter__(self) -> Iterator[str]:
        return iter(list(super().__iter__()))


@exercise.mistake(
    "trailing-spaces-stripped",
    "Spaces and tabs at the end of a line are lost, as they are after a bare `rstrip()`. They are "
    "data, such as an empty last column. Remove only the line ending.",
    "slip",
)
class StripsRight(Reference):
    def __iter__(self) -> Iterator[str]:
        return map(str.rstrip, super().__iter__())


@exercise.mistake(
    "file-needed-up-front",
    "Making the stream fails if the file is not there yet. Keep only the path in `__init__`.",
    "slip",
)
class NeedsFile(Reference):
    def __init__(self, path: str | Path) -> None:
        super().__init__(path)
        self.path.stat()


@exercise.mistake(
    "file-read-up-front",
    "Every pass gives the lines that the file had when the stream was made, so they are all held "
    "in memory. Keep only the path in `__init__`, and read in `__iter__`.",
    "misses",
)
class Stores(Reference):
    def __init__(self, path: str | Path) -> None:
        self.lines = list(Reference(path))

    def __iter__(self) -> Iterator[str]:
        return iter(self.lines)


@exercise.mistake(
    "generator-over-a-closed-file",
    "A pass reads from a file that is already closed. Do you `return` a generator from inside "
    "`with`? That closes the file before any line is read. With `yield` there, it stays open.",
    "no-work",
)
class ClosedEarly(Reference):
    def __iter__(self) -> Iterator[str]:
        raise ClosedFile


@exercise.mistake(
    "file-closed-up-front",
    "The file is needed when the stream is made, and is closed by the time that a pass reads it. "
    "Is your `with` in `__init__`? Keep only the path there, and open the file in `__iter__`.",
    "no-work",
)
class ClosedAtOnce(ClosedEarly, NeedsFile):
    pass
