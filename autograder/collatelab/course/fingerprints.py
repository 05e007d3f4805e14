"""Digests of what a verdict depends on: the release, and what an instructor can change."""

import ast
import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path

from collatelab.core import paths

VERSION = "0.2.0"

_READS_FILES = re.compile(rb"\b(__file__|__path__|importlib|__import__)\b")
_DEFINES_EXERCISE = re.compile(rb"^exercise\b", re.MULTILINE)
_NOT_FOR_GRADING = ("predictions.toml", "survivors.toml")


@cache
def release() -> str:
    """The version, and a digest that tells apart any two engines, built-in keys or lessons."""
    code = [path for top in (paths.PACKAGE, paths.KEY) for path in _files(top, "*.py")]
    parts = [
        _contents(paths.PACKAGE.parent, (path for path in code if "_bundled" not in path.parts)),
        _contents(paths.SOLUTIONS, paths.SOLUTIONS.glob("*.ipynb")),
        _contents(paths.DATASETS, _files(paths.DATASETS)),
    ]
    return f"{VERSION}+{digest(parts)[:12]}"


def own_exercise_fingerprint(
    key: Path, file: Path | None, lesson_code: Iterable[str], data: Mapping[str, bytes]
) -> str:
    """Of an exercise's file in `key`, what that can use, and the lesson's code and data."""
    used = _used_by(file, key) if file else ()
    return digest([_contents(key, used), list(lesson_code), *([dict(data)] if data else [])])


def files_in(folder: Path, top: Path) -> dict[str, bytes]:
    """By their paths from `top`."""
    return _contents(top, _files(folder))


def contract_fingerprint(family: str, number: int | None) -> str:
    return f"{family}/{number}"


def digest(value: object) -> str:
    """Of plain data, in which bytes stand for their own digest."""
    text = json.dumps(value, sort_keys=True, default=lambda data: hashlib.sha256(data).hexdigest())
    return hashlib.sha256(text.encode()).hexdigest()


def _used_by(file: Path, key: Path) -> set[Path]:
    used, waiting = set(), {file}
    while waiting:
        used.add(path := waiting.pop())
        if path.suffix == ".py":
            source = path.read_bytes()
            waiting |= {found for found in _imports(path, source) if found.is_relative_to(key)}
            if _READS_FILES.search(source):
                waiting |= {found for found in _files(key) if _is_shared(found)}
        waiting -= used
    return used


def _imports(path: Path, source: bytes) -> Iterator[Path]:
    """The files that importing `path` runs. A key's files know each other by relative names."""
    try:
        nodes = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.ImportFrom)]
    except (SyntaxError, ValueError):
        nodes = []  # grading will say what is wrong with it
    modules = [path.parent]
    for node in nodes:
        if 0 < node.level < len(path.parents):
            module = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            modules += [module.parent, module, *(module / alias.name for alias in node.names)]
    for module in modules:
        yield from filter(Path.is_file, [Path(f"{module}.py"), module / "__init__.py"])


def _is_shared(path: Path) -> bool:
    if path.suffix == ".py":
        return not _DEFINES_EXERCISE.search(path.read_bytes())
    return path.name not in _NOT_FOR_GRADING


def _files(folder: Path, pattern: str = "*") -> Iterator[Path]:
    """Without what Python, editors and file managers leave about."""
    for path in folder.rglob(pattern):
        parts = path.relative_to(folder).parts
        is_clutter = any(p.startswith(".") or p.endswith("~") or p == "__pycache__" for p in parts)
        if path.is_file() and not is_clutter:
            yield path


def _contents(top: Path, files: Iterable[Path]) -> dict[str, bytes]:
    return {path.relative_to(top).as_posix(): path.read_bytes() for path in files}
