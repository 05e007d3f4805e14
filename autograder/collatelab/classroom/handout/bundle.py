"""A set of files by relative path, gathered from disk and written as a folder or a zip."""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path

from collatelab.core.files import write_whole

Files = dict[str, bytes]


def files_under(folder: Path, prefix: str, pattern: str = "*") -> Files:
    """Less what tools leave behind, and less the `_bundled` folders of an installed package."""
    found = {}
    for path in sorted(folder.rglob(pattern)):
        parts = path.relative_to(folder).parts
        if path.is_file() and not any(
            p[0] == "." or p in ("__pycache__", "_bundled") for p in parts
        ):
            found["/".join([prefix, *parts])] = path.read_bytes()
    return found


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        path = folder / name
        if not path.is_file() or path.read_bytes() != content:
            write_whole(path, content)


def zipped(files: Mapping[str, bytes], prefix: str = "") -> bytes:
    """The same files always give the same bytes. A file that starts with #! is executable."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in sorted(files.items()):
            member = zipfile.ZipInfo(prefix + name, date_time=(2000, 1, 1, 0, 0, 0))
            member.create_system = 3  # Unix, so that the mode counts even if Windows wrote it
            member.external_attr = (0o100755 if content.startswith(b"#!") else 0o100644) << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
