"""Which files a submission may read: a short list of places, less what is hidden inside them."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from collatelab.core import paths

# Parts of an installation, never the whole: its top may hold a package cache, or a class.
_PREFIX_PARTS = (
    *("bin", "lib", "lib32", "lib64", "libexec", "fonts", "pyvenv.cfg"),
    *("share/fonts", "share/fontconfig", "share/locale", "share/zoneinfo"),
)
DEVICES = tuple(Path("/dev", name) for name in ("null", "zero", "random", "urandom"))
_SYSTEM_PREFIXES = ("/", "/usr", "/usr/local")
_SYSTEM_FILES = (
    *("/etc/alternatives", "/etc/fonts", "/etc/ld.so.cache", "/etc/localtime", "/etc/mime.types"),
    "/sys/devices/system/cpu",
)


@dataclass(frozen=True)
class FileView:
    """Of the places above a file, the nearest decides whether it can be read."""

    shown: tuple[Path, ...]
    hidden: tuple[Path, ...]  # only those inside a shown place, as a submission can read this
    links: tuple[tuple[Path, str], ...]  # symbolic links on the way to a shown place
    import_path: tuple[str, ...]


def plan_view(readable: Sequence[Path], hidden: Sequence[Path]) -> FileView:
    wanted = [path.absolute() for path in (*_installation(), *readable) if os.path.exists(path)]
    shown = {path.resolve() for path in wanted}
    secret = {path.resolve() for path in (paths.KEY, paths.SOLUTIONS, *_other_keys(shown))}
    shown = {path for path in shown if not any(map(path.is_relative_to, secret))}
    secret |= {path.resolve() for path in (*hidden, paths.CHECKOUT) if path is not None}
    shown -= secret

    def shows(path: Path) -> bool:
        return _nearest_is_shown(path, shown, secret)

    importable = [entry for entry in sys.path if entry and shows(Path(entry).resolve())]
    links = {link for path in wanted for link in _links_towards(path)}
    # Only a folder stays hidden: a file may be replaced, or not exist yet. So hide the
    # folder around it instead, and show what else that folder holds today.
    for path in [path for path in secret if shows(path.parent) and not path.is_dir()]:
        folder = next(parent for parent in path.parents if parent.is_dir())
        for entry in set(folder.iterdir()) - secret:
            if entry.is_symlink():
                links.add((entry, os.readlink(entry)))
            else:
                shown.add(entry)
        secret.add(folder)
    shown -= secret

    return FileView(
        shown=tuple(sorted(path for path in shown if not shows(path.parent))),
        hidden=tuple(sorted(path for path in secret if shows(path.parent))),
        links=tuple(sorted(links)),
        import_path=tuple(dict.fromkeys([*importable, str(paths.PACKAGE.parent)])),
    )


def _nearest_is_shown(path: Path, shown: Iterable[Path], hidden: Iterable[Path]) -> bool:
    for place in (path, *path.parents):
        if place in hidden:
            return False
        if place in shown:
            return True
    return False


def _installation() -> Iterator[Path]:
    for prefix in (*_SYSTEM_PREFIXES, sys.prefix, sys.base_prefix):
        yield from (Path(prefix, part) for part in _PREFIX_PARTS)
    yield from map(Path, (*_SYSTEM_FILES, sys.executable))
    # Not all of sys.path, which may hold the folder that the grader was started in.
    for entry in map(Path, (*sys.path, *os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep))):
        if entry.is_absolute() and entry.name in ("site-packages", "dist-packages", "lib", "lib64"):
            yield entry
    yield from (paths.PACKAGE, paths.DATASETS)


def _other_keys(shown: Iterable[Path]) -> Iterator[Path]:
    """Other installed copies of the key, and pip's note of where this one came from."""
    for place in shown:
        for packages in (place, *place.glob("python*/*-packages")):
            yield from packages.glob(paths.KEY.name)
            yield from packages.glob("collatelab-*.dist-info/direct_url.json")


def _links_towards(path: Path) -> Iterator[tuple[Path, str]]:
    for step in (*reversed(path.parents), path):
        if step.is_symlink():
            link, target = step.parent.resolve() / step.name, os.readlink(step)
            yield link, target
            yield from _links_towards(link.parent / target)
