"""What the rebuild scripts share."""

import argparse
import hashlib
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from collatelab.core.files import write_whole

DATASETS = Path(__file__).resolve().parent.parent

T = TypeVar("T")


def source_argument(description: str | None) -> Path:
    """The one argument of every script: where its source package is."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("source", type=Path)
    source: Path = parser.parse_args().source
    if not source.exists():
        parser.error(f"{source} does not exist")
    return source


def shuffled(items: Iterable[T]) -> list[T]:
    """Order by a hash of each item, which no change to a random generator can alter."""
    return sorted(items, key=lambda item: hashlib.sha256(json.dumps(item).encode()).digest())


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Tab-separated, without quoting."""
    write_whole(path, "".join("\t".join(map(str, row)) + "\n" for row in [header, *rows]))


def write_json(path: Path, content: Any) -> None:
    write_whole(path, json.dumps(content, separators=(",", ":")) + "\n")


def debian_licence(source: Path, package: str, name: str) -> str:
    """The main copyright notice and one licence's text, from a Debian package's own record."""
    text = (source / "usr/share/doc" / package / "copyright").read_text(encoding="utf-8")
    paragraphs = text.split("\n\n")
    notice = next(part for part in paragraphs if part.startswith("Files: *\n"))
    terms = next(part for part in paragraphs if part.startswith(f"License: {name}\n"))
    lines = [*notice.splitlines()[1:], "", *terms.splitlines()[1:]]
    return "".join("\n" if line.strip() == "." else line.rstrip() + "\n" for line in lines)
