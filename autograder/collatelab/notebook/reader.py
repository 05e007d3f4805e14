"""One file's bytes as a document, by its content rather than its name."""

import re

from collatelab.core.decoding import Decoded, decode
from collatelab.notebook import limits
from collatelab.notebook.formats import ADVICE, cause_by_content
from collatelab.notebook.ipynb import notebook_cells
from collatelab.notebook.limits import Refused
from collatelab.notebook.model import Document
from collatelab.notebook.script import parse, script_cells

_NOTEBOOK_START = re.compile(r'\s*\{\s*"(?:cells|metadata|nbformat|nbformat_minor|worksheets)"\s*:')
_DEFINES = re.compile(r"^(?:def|class) \w.*:", re.MULTILINE)


def is_named_as_work(file: str) -> bool:
    """Also `lab.ipynb.txt` and `lab.py.txt`, as browsers and mail programs rename them."""
    return re.search(r"\.(ipynb|py)(\.txt|\.json)?\s*$", file.lower()) is not None


def looks_like_work(data: bytes) -> bool:
    """For a file whose name says nothing."""
    head = decode(data[:200_000]).text
    if _NOTEBOOK_START.match(head):
        return '"cell_type"' in head
    return _is_python(head)


def read_document(file: str, data: bytes) -> Document:
    """Raises Refused with the cause."""
    if cause := cause_by_content(data):
        raise Refused(cause)
    decoded = decode(data)
    text, notes = decoded.text.lstrip("\ufeff"), _encoding_notes(decoded)
    if not text.strip("\0 \t\r\n"):
        raise Refused("The file is empty. It may have been handed in before it was saved.")
    named_script = re.search(r"\.py(\.txt)?\s*$", file.lower()) is not None
    if _NOTEBOOK_START.match(text):
        is_script = False
    elif named_script or _is_python(text):
        is_script = True
    elif "<<<<<<<" not in text[:1000] and (start := re.search(r'\n\{\s*"cells"', text[:1000])):
        is_script, text = False, text[start.start() :]
        notes.append("Stray text before the notebook was left out.")
    elif text.lstrip().startswith(("{", "[", "<<<<<<<")):
        is_script = False
    else:
        raise Refused(f"It is neither a notebook nor a Python script. {ADVICE}")
    if is_script:
        _check_size(len(text))
        if "\0" in text.rstrip("\0"):
            raise Refused(f"It holds binary data, not Python. {ADVICE}")
    cells = script_cells(text.rstrip("\0\x1a")) if is_script else notebook_cells(text, notes)
    _check_size(sum(len(cell.source) for cell in cells))
    if not file.lower().endswith(".py" if is_script else ".ipynb"):
        notes.append(f"Despite its name, the file is a {'script' if is_script else 'notebook'}.")
    return Document(file, tuple(cells), is_script, tuple(notes))


def _is_python(text: str) -> bool:
    small = len(text) <= limits.SOURCE_CHARACTERS
    return small and _DEFINES.search(text) is not None and parse(text) is not None


def _check_size(characters: int) -> None:
    if characters > limits.SOURCE_CHARACTERS:
        raise Refused(
            f"Its code and text run to {characters:,} characters, "
            f"and the limit is {limits.SOURCE_CHARACTERS:,}."
        )


def _encoding_notes(decoded: Decoded) -> list[str]:
    if decoded.encoding == "utf-8-sig":
        return ["The file starts with a byte order mark, which was left out."]
    if decoded.is_guess:
        return ["The file is not UTF-8, and was read as Western European (CP1252)."]
    if decoded.encoding.startswith(("utf-16", "utf-32")):
        return [f"The file is not UTF-8, and was read as {decoded.encoding.upper()}."]
    return []
