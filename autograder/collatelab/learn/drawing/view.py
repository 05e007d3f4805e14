"""What `show` is asked for, what it produces, and how that reaches the screen."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch


@dataclass(frozen=True)
class Options:
    vocabulary: Any = None
    names: Any = None
    time_first: bool | None = None
    limit: int = 8


@dataclass(frozen=True)
class View:
    """Plain text, and a function that makes the richer forms, by MIME type, for a notebook."""

    text: str
    rich: Callable[[], dict[str, str]] = dict


def publish(view: View) -> None:
    ipython = sys.modules.get("IPython")
    if ipython is not None and hasattr(ipython.get_ipython(), "kernel"):
        from IPython.display import display

        display({"text/plain": view.text, **view.rich()}, raw=True)
    else:
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        print(view.text.encode(encoding, "backslashreplace").decode(encoding) + "\n")


def shorten(text: str, width: int) -> str:
    """One line of at most `width` characters, with control characters spelled out."""
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text[: width + 1])
    return text if len(text) <= width else text[: width - 3] + "..."


def cell_text(value: Any) -> str:
    if isinstance(value, torch.Tensor) and value.numel() == 1:
        value = value.item()
    return f"{value:.4g}" if isinstance(value, float) else shorten(str(value), 110)


def name_of(names: Any, index: Any) -> str | None:
    """Look `index` up in a list or a dict. A negative index names nothing."""
    if names is None or not isinstance(index, int) or isinstance(index, bool):
        return None
    known = index in names if isinstance(names, Mapping) else 0 <= index < len(names)
    return shorten(str(names[index]), 24) if known else None


def counted(number: int, noun: str) -> str:
    plural = noun + ("es" if noun.endswith("x") else "s")
    return f"{number:,} {noun if number == 1 else plural}"


def cut_note(shown: int, total: int, noun: str) -> list[str]:
    return [f"Showing the first {shown} of {counted(total, noun)}."] if shown < total else []
