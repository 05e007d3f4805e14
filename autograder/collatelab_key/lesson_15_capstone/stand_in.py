"""Right samples in the place of a wrong `MessyScenes`, so that its slip is charged only once.

The judge can swap a function for a table of its results. But a dataset is no result, and a path
means nothing in another process. So this dataset asks that table for the samples of the files as
they are at each access. It travels to the learner's process, and holds nothing of the key.
"""

import contextlib
import inspect
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from torch.utils.data import Dataset

from collatelab.runtime import substitutes

NAME = "MessyScenes"


def contents(folder: Path) -> dict[str, bytes]:
    paths = [folder / "instances.json", folder / "captions.json", *(folder / "images").iterdir()]
    return {path.name: path.read_bytes() for path in sorted(paths)}


class _StandIn(Dataset):
    def __init__(self, ask: Callable[..., list[Any]], folder: str | Path) -> None:
        self._ask, self.folder = ask, Path(folder)
        self._length = len(ask(contents(self.folder)))

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> Any:
        return self._ask(contents(self.folder))[index]


@contextlib.contextmanager
def scenes_stood_in_for(answer: Any) -> Iterator[None]:
    """Does nothing unless the judge has put its table in the place of the learner's class."""
    function = answer.__init__ if isinstance(answer, type) else inspect.unwrap(answer)  # type: ignore[misc]
    notebook = getattr(function, "__globals__", {})
    table: Any = notebook.get(NAME)
    if getattr(table, "__module__", None) != substitutes.__name__:
        yield
        return
    notebook[NAME] = partial(_StandIn, table)
    try:
        yield
    finally:
        notebook[NAME] = table
