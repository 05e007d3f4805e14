"""Folders and zips as lists of files that are read only when asked for.

Nothing is unpacked to disk, and no link is followed.
"""

import io
import os
import re
import stat
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import takewhile
from pathlib import Path

from collatelab.notebook import limits
from collatelab.notebook.limits import Refused
from collatelab.notebook.submission.clutter import is_clutter, without_clutter
from collatelab.notebook.submission.entry import Entry

_LINK = "It is a link to another file, and links are never followed. Hand in the file itself."
_UTF8_FLAG, _ENCRYPTED_FLAG = 0x800, 0x1


def bytes_entry(name: str, data: bytes) -> Entry:
    parts, problem = _split(name)
    return Entry(parts, len(data), lambda: data, problem)


def file_entry(path: Path) -> Entry:
    name = clean_name(path.name)
    # Even a link that the user named: `class/*/*.ipynb` names whatever a student put there.
    if path.is_symlink():
        return Entry((name,), problem=_LINK)
    if not path.is_file():
        return Entry((name,), problem="It is not an ordinary file.")
    return Entry((name,), path.stat().st_size, path.read_bytes)


def folder_entries(folder: Path) -> list[Entry]:
    """Everything under `folder` but clutter, in a fixed order. Raises OSError if it is closed."""
    entries: list[Entry] = []
    for child in _children(folder):
        found = []
        for entry in _walk(child, ()):
            found.append(entry)
            if len(found) > limits.STUDENT_FILES:
                cause = f"It holds more than {limits.STUDENT_FILES:,} files."
                found = [Entry(found[0].parts, problem=cause)]
                break
        entries += found
    return without_clutter(entries)


def zip_entries(source: Path | bytes) -> list[Entry]:
    return without_clutter(zip_members(source))


def zip_members(source: Path | bytes) -> list[Entry]:
    """Every member of a zip, clutter included. The file stays open while they are in use."""
    crowded = f"The zip holds more than {limits.ZIP_MEMBERS:,} files. Zip only the work itself."
    try:
        file = _ZipSource(io.BytesIO(source) if isinstance(source, bytes) else io.FileIO(source))
        archive = zipfile.ZipFile(file)
    except _LongDirectory:
        raise Refused(crowded) from None
    except PermissionError as error:
        raise Refused(f"It could not be read: {error.strerror}.") from None
    # zipfile reports damage with a dozen kinds of error, from struct's to Unicode's.
    except Exception as error:
        raise Refused("The zip is damaged or cut off. Zip the work again.") from error
    file.is_listed = True
    if len(archive.infolist()) > limits.ZIP_MEMBERS:
        raise Refused(crowded)
    return [_member(archive, info) for info in archive.infolist()]


class _LongDirectory(Exception):
    pass


class _ZipSource(io.BufferedReader):
    """zipfile reads a zip's list of members in one go; this refuses a huge one unread."""

    is_listed = False

    def read(self, size: int | None = -1, /) -> bytes:
        if not self.is_listed and (size or 0) > limits.ZIP_DIRECTORY_BYTES:
            raise _LongDirectory
        return super().read(size)

    def __del__(self) -> None:
        self.close()


def clean_name(name: str) -> str:
    """One spelling for accents, and nothing that a terminal or an encoder would trip on."""
    return unicodedata.normalize("NFC", re.sub("[\0-\x1f\x7f-\x9f\ud800-\udfff]", "_", name))


def shared_start(paths: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    """The folders that all of the paths begin with."""
    alike = takewhile(lambda names: len(set(names)) == 1, zip(*paths))
    return tuple(names[0] for names in alike)


def _children(folder: Path | str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as listing:
        return sorted(listing, key=lambda child: child.name)


def _walk(item: os.DirEntry[str], parent: tuple[str, ...]) -> Iterator[Entry]:
    parts, path = (*parent, clean_name(item.name)), Path(item.path)
    try:
        status = item.stat(follow_symlinks=False)
        # A junction is Windows' other kind of link.
        if item.is_symlink() or getattr(status, "st_reparse_tag", 0) == 0xA0000003:
            yield Entry(parts, problem=_LINK)
        elif stat.S_ISREG(status.st_mode):
            yield Entry(parts, status.st_size, path.read_bytes)
        elif not stat.S_ISDIR(status.st_mode):
            yield Entry(parts, problem="It is not an ordinary file.")
        elif is_clutter(item.name):
            yield Entry(parts)
        elif len(parts) >= limits.FOLDER_DEPTH:
            yield Entry(parts, problem=f"Folders are nested more than {limits.FOLDER_DEPTH} deep.")
        else:
            children = _children(path)
            yield Entry(parts)
            for child in children:
                yield from _walk(child, parts)
    except OSError as error:
        yield Entry(parts, problem=f"It could not be read: {error.strerror}.")


def _split(name: str) -> tuple[tuple[str, ...], str]:
    """A path's parts, made harmless, and the reason if the path is refused."""
    name = clean_name(name).replace("\\", "/")
    parts = [part for part in name.split("/") if part not in ("", ".")]
    leaves = name.startswith("/") or ".." in parts or re.match(r"[A-Za-z]:/", name)
    safe = tuple(part[-300:] for part in parts if part != "..")[: limits.FOLDER_DEPTH]
    if leaves:
        return safe, f"Its path, {name[:200]}, leads outside the zip. Zip the work again."
    if len(parts) > limits.FOLDER_DEPTH:
        return safe, f"Folders are nested more than {limits.FOLDER_DEPTH} deep."
    return safe, ""


def _member(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Entry:
    name = info.filename
    if not info.flag_bits & _UTF8_FLAG:
        # macOS writes UTF-8 names without saying so, and zipfile then reads them as cp437.
        try:
            name = name.encode("cp437").decode("utf-8")
        except UnicodeError:
            name = info.filename
    parts, problem = _split(name)
    if name.endswith(("/", "\\")):
        return Entry(() if problem else parts)
    return Entry(parts, info.file_size, partial(_unpack, archive, info), problem or _fault(info))


def _fault(info: zipfile.ZipInfo) -> str:
    if stat.S_ISLNK(info.external_attr >> 16):
        return _LINK
    if info.flag_bits & _ENCRYPTED_FLAG:
        return "The zip is locked with a password. Zip the work again without one."
    # zipfile cannot bound the memory that bzip2 and LZMA use.
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return "The zip uses unusual compression. Zip the work again with the standard settings."
    if info.file_size > max(limits.MB, limits.ZIP_RATIO * info.compress_size):
        return f"It would unpack to more than {limits.ZIP_RATIO:,} times its size in the zip."
    return ""


def _unpack(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> bytes:
    try:
        with archive.open(info) as member:
            # With no size, read() would inflate all of a member whose header understates it.
            return member.read(info.file_size + 1)
    except Exception as error:
        raise Refused("It is damaged inside the zip. Zip the work again.") from error
