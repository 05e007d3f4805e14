"""What editors, operating systems and environments leave among a student's files."""

from collections.abc import Iterable

from collatelab.notebook.submission.entry import Entry

_NAMES = {
    "__macosx", "__pycache__", "site-packages", "node_modules", "conda-meta", "venv",
    "thumbs.db", "desktop.ini", "check_before_handing_in.py",
}  # fmt: skip
_ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}
_ENVIRONMENT_PARTS = ("pyvenv.cfg", "bin", "etc", "include", "lib", "lib64", "share", "scripts")


def is_clutter(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _NAMES or name.endswith(".pyc")


def without_clutter(entries: Iterable[Entry]) -> list[Entry]:
    """The rest, sorted. A folder that held only clutter remains, since it may be a student's."""
    found = [entry for entry in entries if entry.parts]
    unwanted = _unwanted_folders(found)
    kept, emptied = [], set()
    for entry in found:
        parts = entry.parts
        for depth, part in enumerate(parts):
            if is_clutter(part) or (parts[:depth], part.lower()) in unwanted:
                emptied.add(parts[:depth])
                break
        else:
            kept.append(entry)
    kept += [Entry(parts) for parts in emptied - {entry.parts for entry in kept} if parts]
    return sorted(kept, key=lambda entry: entry.parts)


def _unwanted_folders(entries: list[Entry]) -> set[tuple[tuple[str, ...], str]]:
    """Environments and the handout's copy of this package, as (parent, name in lower case)."""
    environments = {
        entry.parts[:depth]
        for entry in entries
        for depth, part in enumerate(entry.parts)
        if part in _ENVIRONMENT_MARKS
    }
    # After `python -m venv .` the work and the environment share one folder.
    with_work = {e.parts[:-1] for e in entries if e.parts[-1].lower().endswith((".ipynb", ".py"))}
    whole = environments - with_work - {()}
    whole |= {e.parts[:-1] for e in entries if e.parts[-2:] == ("collatelab", "__init__.py")}
    inside = {(folder, name) for folder in environments for name in _ENVIRONMENT_PARTS}
    return inside | {(folder[:-1], folder[-1].lower()) for folder in whole}
