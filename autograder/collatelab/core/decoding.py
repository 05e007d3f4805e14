"""Text from bytes, in the encodings that editors and spreadsheets save."""

import codecs
from dataclasses import dataclass

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


@dataclass(frozen=True)
class Decoded:
    """Unless `damaged`, `mark + text.encode(encoding)` gives the same bytes back."""

    text: str
    encoding: str
    mark: bytes = b""
    damaged: bool = False


def decode(data: bytes) -> Decoded:
    """Follow a byte order mark; without one, try UTF-16, UTF-8, then Windows' Western code page."""
    mark, encoding = next(
        ((mark, name) for mark, name in _MARKS if data.startswith(mark)), (b"", _unmarked(data))
    )
    body = data[len(mark) :]
    try:
        return Decoded(body.decode(encoding), encoding, mark)
    except UnicodeDecodeError:
        patched = body.decode(encoding, "replace")
    # UTF-8 with a stray byte still has more good characters beyond ASCII than bad ones.
    beyond_ascii = len(patched) - len(patched.encode("ascii", "ignore"))
    if mark or encoding != "utf-8" or beyond_ascii >= 2 * patched.count("\ufffd"):
        return Decoded(patched, encoding, mark, damaged=True)
    try:
        return Decoded(body.decode("cp1252"), "cp1252")
    except UnicodeDecodeError:
        return Decoded(body.decode("latin-1"), "latin-1")


def _unmarked(data: bytes) -> str:
    head = data[:400]
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if abs(odd - even) * 4 > len(head):
        return "utf-16-le" if odd > even else "utf-16-be"
    return "utf-8"
