"""Feedback in the zip that an LMS takes back."""

import io
import zipfile
from collections.abc import Mapping

# Canvas shows feedback under the name of the student's own attachment, so it must be of that
# type. These are the types that it can be written in, the best first.
CANVAS_TYPES = (".ipynb", ".html", ".zip", ".py", ".txt")


def pack_feedback(
    pages: Mapping[str, str | bytes], upload_names: Mapping[str, str]
) -> tuple[bytes, list[str]]:
    """Both are by student id. Returns the zip, and the students whose page it cannot carry.

    With no upload names at all (Blackboard has no bulk upload), each page is `ID.html`.
    """
    names = upload_names if any(upload_names.values()) else {s: f"{s}.html" for s in pages}
    files = {names[student]: pages[student] for student in sorted(filter(names.get, pages))}
    return zipped(files), sorted(student for student in pages if not names.get(student))


def zipped(files: Mapping[str, str | bytes]) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in files.items():
            info = zipfile.ZipInfo(name)
            info.external_attr = 0o644 << 16
            if isinstance(content, str):
                content = content.encode("utf-8", "backslashreplace")
            archive.writestr(info, content, zipfile.ZIP_DEFLATED)
    return packed.getvalue()
