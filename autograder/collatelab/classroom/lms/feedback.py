"""Feedback pages in the zip that an LMS takes back."""

import io
import zipfile
from collections.abc import Mapping


def pack_feedback(
    pages: Mapping[str, str], upload_names: Mapping[str, str]
) -> tuple[bytes, list[str]]:
    """Both are by student id. Returns the zip, and the students whose page it cannot carry.

    With no upload names at all (Blackboard has no bulk upload), each page is `ID.html`.
    """
    names = upload_names if any(upload_names.values()) else {s: f"{s}.html" for s in pages}
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for student in sorted(filter(names.get, pages)):
            info = zipfile.ZipInfo(names[student])
            info.external_attr = 0o644 << 16
            page = pages[student].encode("utf-8", "backslashreplace")
            archive.writestr(info, page, zipfile.ZIP_DEFLATED)
    return packed.getvalue(), sorted(student for student in pages if not names.get(student))
