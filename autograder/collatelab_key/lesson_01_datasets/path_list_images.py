import os
import random
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from PIL import Image
from torch.utils.data import Dataset

from collatelab.exercise import Call, Exercise, Named, call
from collatelab_key.lesson_01_datasets.shared import (
    add_index_mistakes,
    add_text_feature,
    add_transform_mistakes,
)
from collatelab_key.lesson_01_datasets.steps import steps

Transform = Callable[[Any], Any] | None


class Reference(Dataset):
    def __init__(self, list_file: str | Path, transform: Transform = None) -> None:
        self.folder, self.transform = Path(list_file).parent, transform
        self.names = self.names_in(Path(list_file).read_bytes().decode("utf-8"))

    def names_in(self, text: str) -> list[str]:
        return [line for line in text.replace("\r", "").split("\n") if line.strip()]

    def picture(self, name: str) -> Image.Image:
        with Image.open(self.folder / name) as image:
            return image.convert("RGB")

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> Any:
        image = self.picture(self.names[index])
        return image if self.transform is None else self.transform(image)


def one_image(case: Call) -> Iterator[Call]:
    """Keep one file, with its lines of the list and the blank ones."""
    given = case.kwargs
    for name, picture in given["files"].items():
        lines = [line for line in given["listing"].splitlines(True) if line.strip() in (name, "")]
        smaller = {"files": {name: picture}, "listing": "".join(lines), "i": 0}
        yield call(**{key: smaller.get(key, value) for key, value in given.items()})


exercise = Exercise(
    "PathListImages",
    Reference,
    points=3,
    shrink=one_image,
    hints=[
        "Split the work: `__init__` reads the list and keeps the paths, and `__getitem__` opens "
        "one image.",
        '`Path(list_file).read_text(encoding="utf-8").splitlines()` gives the lines without their '
        "endings. A line is blank if `line.strip()` is empty. `Path(list_file).parent / line` is "
        "the path to open.",
        "In `__getitem__`: `with Image.open(self.paths[index]) as file:`, then "
        '`image = file.convert("RGB")`. After that, apply the transform if there is one.',
    ],
    why="Only the paths are kept, so a million images cost a few megabytes. `convert` reads the "
    "pixels and returns a new image, so the file can be closed at once.",
)
exercise.point(
    "`len(ds)` is the number of paths, and `ds[i]` is image `i` of the list.", "ds[i]", "len(ds)"
)
exercise.point(
    "Each access opens that image's file, and runs the transform on it.",
    groups=["a transform", "opened at each access"],
)
exercise.clause(
    "Each line that is not blank is one path, whatever its ending. Repeats are kept.",
    groups=["basics", "untidy lists"],
)
exercise.clause("An image is in mode `RGB`, whatever the mode of its file.", groups=["always RGB"])
exercise.clause(
    "`list_file` may be a `str`, and a transform gets the `RGB` image.", groups=["a transform"]
)
exercise.clause("A file need not exist until it is asked for.", groups=["opened at each access"])
exercise.clause("Indices work as for a list, which may be empty.", groups=["both ends"])
exercise.clause("It works in a `DataLoader`, beside another dataset.", groups=["in a DataLoader"])

run = partial(steps, "PathListImages", in_folder=True)
LIST = """\
from PIL import Image
list_file = folder / "list.txt"
list_file.write_bytes(listing.encode())
"""
SAVE = """\
for name, (mode, size, colour) in files.items():
    (folder / name).parent.mkdir(exist_ok=True)
    Image.new(mode, size, colour).save(folder / name)
"""
BUILD = f"{LIST}{SAVE}ds = PathListImages(list_file)"
RED = ("RGB", (2, 1), (200, 10, 30))
BLUE = ("RGB", (1, 3), (20, 40, 250))
GREY = ("L", (2, 1), 90)


def two(listing: str, i: int) -> Call:
    return call(files={"b.png": RED, "a.png": BLUE}, listing=listing, i=i)


def one(name: str, picture: tuple[Any, ...]) -> Call:
    return call(files={name: picture}, listing=f"{name}\n", i=0)


@exercise.cases("basics", weight=3, **run(BUILD, "ds[i]", "len(ds)"))
def basics(rng: random.Random) -> Iterator[Call]:
    yield call(files={"a.png": RED}, listing="a.png", i=0)
    yield two("b.png\na.png", 0)
    yield two("b.png\na.png", 1)
    yield two("a.png\nb.png\na.png", 2).rare()
    picture = ("RGB", (rng.randint(2, 4), 5), tuple(rng.sample(range(256), 3)))
    yield call(files={"pets/c.bmp": picture, "d.png": RED}, listing="pets/c.bmp", i=0)


@exercise.cases("untidy lists", weight=2, **run(BUILD, "ds[i]", "len(ds)"))
def untidy(rng: random.Random) -> Iterator[Call]:
    yield two("b.png\na.png\n", 1)
    yield two("b.png\r\na.png\r\n", 0)
    yield two("\nb.png\n\na.png\n\n", 1)
    yield two("b.png\r\n \t\r\n\r\na.png", 1)
    yield one("My cat.png", RED)
    yield one("old pets/café,  1.png", BLUE)


@exercise.cases("always RGB", weight=2, **run(BUILD, "ds[i]"))
def modes(rng: random.Random) -> Iterator[Call]:
    yield one("a.png", GREY)
    yield one("a.png", ("RGBA", (2, 1), (*rng.sample(range(256), 3), 255)))
    yield one("a.png", ("P", (2, 1), (200, 10, 30)))
    yield one("a.jpg", ("CMYK", (2, 1), (0, 90, 200, 10)))


@exercise.cases(
    "a transform",
    weight=2,
    **run(
        LIST
        + SAVE
        + "seen = []\n"
        + "def noted(image):\n"
        + "    seen.append(image.mode)\n"
        + "    return image.mode, image.size, len(seen)\n"
        + "ds = PathListImages(str(list_file) if as_str else list_file, transform=noted)",
        "[ds[i], ds[i]]",
    ),
)
def transformed(rng: random.Random) -> Iterator[Call]:
    yield call(**two("b.png\na.png", 1).kwargs, as_str=False)
    yield call(files={"a.png": GREY}, listing="a.png", i=0, as_str=True).rare()


@exercise.cases(
    "opened at each access",
    weight=2,
    **run(
        LIST
        + "for name in made_first:  # the others do not exist yet\n"
        + '    Image.new("RGB", (1, 1)).save(folder / name)\n'
        + "ds = PathListImages(list_file)\n"
        + SAVE
        + "before = ds[i].size\n"
        + "for name in files:\n"
        + '    Image.new("RGB", (4, 5)).save(folder / name)',
        "(before, ds[i].size)",
    ),
)
def lazy(rng: random.Random) -> Iterator[Call]:
    files = {"b.png": RED, "a.png": BLUE}
    yield call(files={"a.png": RED}, listing="a.png", i=0, made_first=[]).rare()
    yield call(files=files, listing="gone.png\nb.png\na.png", i=2, made_first=[]).rare()
    yield call(files=files, listing="b.png\na.png", i=1, made_first=list(files))


@exercise.cases("both ends", weight=1, **run(BUILD, "ds[i]", "len(ds)"))
def ends(rng: random.Random) -> Iterator[Call]:
    for i in (-1, -2, 2, -3):
        yield two("b.png\na.png", i)
    yield call(files={}, listing="", i=0)


@exercise.cases(
    "in a DataLoader",
    weight=1,
    **run(
        f"import numpy as np\nfrom torch.utils.data import DataLoader\n{LIST}{SAVE}"
        'ds = PathListImages(list_file, np.array)\n(folder / "more.txt").write_text("a.png")\n'
        'other = PathListImages(folder / "more.txt")',
        "list(DataLoader(ds, 2))",
    ),
)
def loaded(rng: random.Random) -> Iterator[Call]:
    yield call(files={"a.png": RED, "b.png": GREY}, listing="b.png\na.png\nb.png")


@exercise.also_right
class WithOsPath(Dataset):
    def __init__(self, list_file: str | Path, transform: Transform = None) -> None:
        root = os.path.dirname(os.path.abspath(list_file))
        with open(list_file, encoding="utf-8") as lines:
            self._files = [os.path.join(root, name) for name in map(str.strip, lines) if name]
        self._transform = transform

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, index: int) -> Any:
        image: Image.Image = Image.open(self._files[index])
        if image.mode != "RGB":
            image = image.convert("RGB")
        return self._transform(image) if self._transform else image


def all_rgb(given: Named) -> list[Named]:
    return [{"files": dict.fromkeys(given["files"], RED)}]


add_index_mistakes(exercise, lambda given: len(re.findall(r"\S.*", given["listing"])))
add_transform_mistakes(exercise)
add_text_feature(exercise, "listing", "the list has a blank line", r"(?m)^[ \t\r]*\n", "")
add_text_feature(exercise, "listing", "a line of the list ends in `\\r\\n`", r"\r\n", "\n")
add_text_feature(exercise, "listing", "the list's last line has an ending", r"[\r\n]+\Z", "")
exercise.feature(
    "an image's file is not in mode `RGB`",
    lambda given: any(mode != "RGB" for mode, _, _ in given["files"].values()),
    all_rgb,
)


@exercise.mistake(
    "grey-left-grey",
    "An image keeps the mode of its file, so a grey one has one channel and will not stack with "
    "the others. Convert every image as you open it.",
    "slip",
)
class Unconverted(Reference):
    def picture(self, name: str) -> Image.Image:
        with Image.open(self.folder / name) as image:
            return image.copy()


@exercise.mistake(
    "only-grey-converted",
    "Grey files are converted, but files with a palette, transparency or CMYK are not. Ask for "
    "RGB whatever the mode.",
    "slip",
)
class GreyOnly(Unconverted):
    def picture(self, name: str) -> Image.Image:
        image = super().picture(name)
        return image.convert("RGB") if image.mode == "L" else image


@exercise.mistake(
    "images-sought-in-the-wrong-folder",
    "None of the images is found. Print the path that you open. Does it start from the folder that "
    "holds the list file? That need not be the folder where Python runs.",
    "misses",
)
class WrongFolder(Reference):
    def picture(self, name: str) -> Image.Image:
        return super().picture(f"elsewhere/{name}")


@exercise.mistake(
    "blank-lines-counted",
    "Blank lines count as images, so the length is too large and later images move down. Leave "
    "them out when you read the list.",
    "slip",
)
class KeepsBlanks(Reference):
    def names_in(self, text: str) -> list[str]:
        return text.splitlines()


@exercise.mistake(
    "names-split-at-spaces",
    "A name with a space in it counts as several, as it does after `split()`. Split at line "
    "endings only.",
    "slip",
)
class SplitsWords(Reference):
    def names_in(self, text: str) -> list[str]:
        return text.split()


@exercise.mistake(
    "paths-sorted",
    "The images come in alphabetical order. Keep the list's own order: a file of labels would "
    "follow it line by line.",
    "misses",
)
class Sorted(Reference):
    def names_in(self, text: str) -> list[str]:
        return sorted(super().names_in(text))


@exercise.mistake(
    "images-needed-up-front",
    "The images are read when the dataset is made, so they must all exist then, and all fit in "
    "memory. Keep only the paths, and open one file in `__getitem__`.",
    "misses",
)
class Eager(Reference):
    def __init__(self, list_file: str | Path, transform: Transform = None) -> None:
        super().__init__(list_file, transform)
        self.pictures = {name: Reference.picture(self, name) for name in self.names}

    def picture(self, name: str) -> Image.Image:
        return self.pictures[name]


@exercise.mistake(
    "images-checked-up-front",
    "Making the dataset fails if an image's file is not there yet. A file need not exist until its "
    "image is asked for.",
    "slip",
)
class Checks(Reference):
    def names_in(self, text: str) -> list[str]:
        return [name for name in super().names_in(text) if (self.folder / name).stat()]


@exercise.mistake(
    "images-remembered",
    "A second access gives the image that the first one read, even if its file has changed. After "
    "one epoch, every image would be in memory. Open the file each time.",
    "misses",
)
class Remembers(Reference):
    def picture(self, name: str) -> Image.Image:
        return vars(self).setdefault(name, super().picture(name))


@exercise.mistake(
    "line-ending-kept",
    "An image is found only if its line has no ending. Does the path that you open still end in "
    "`\\n`, as the lines from `readlines` do?",
    "misses",
)
class KeepsEndings(Reference):
    def names_in(self, text: str) -> list[str]:
        return [line for line in text.splitlines(keepends=True) if line.strip()]


@exercise.mistake(
    "empty-last-line-counted",
    "Blank lines count as images, and so does the nothing after the last line ending, as with "
    '`split("\\n")`. Leave out each line that is empty after `strip()`.',
    "slip",
)
class SplitsAtEndings(Reference):
    def names_in(self, text: str) -> list[str]:
        return text.replace("\r", "").split("\n")


@exercise.mistake(
    "line-of-spaces-counted",
    "A line that holds only spaces and tabs counts as an image. Test each line after `strip()`.",
    "slip",
)
class SkipsEmptyOnly(Reference):
    def names_in(self, text: str) -> list[str]:
        return list(filter(None, text.splitlines()))


@exercise.mistake(
    "str-path-refused",
    "It raises `AttributeError` when `list_file` is a `str`. Do you make a `Path` of it first?",
    "slip",
)
class PathOnly(Reference):
    def __init__(self, list_file: Any, transform: Transform = None) -> None:
        super().__init__(list_file.absolute(), transform)
