"""Writing a file so that it is never seen half written."""

import os
import secrets
from pathlib import Path

DRAFTS = ".collatelab-*.part"


def write_whole(path: Path, content: str | bytes) -> None:
    """Replace `path` with `content`, or leave it as it was. Text is written as UTF-8."""
    data = content.encode("utf-8", "backslashreplace") if isinstance(content, str) else content
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(DRAFTS.replace("*", secrets.token_hex(8)))
    try:
        draft.write_bytes(data)
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
