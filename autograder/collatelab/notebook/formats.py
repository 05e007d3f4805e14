"""Files that students hand in by mistake, and what to tell them."""

import re

ADVICE = "Hand in the notebook itself, the file that ends in .ipynb."

_KINDS = {
    "a PDF": (".pdf", rb"%PDF-"),
    "a web page": (".html .htm .mhtml .webarchive", rb"(?i:<!doctype html|<html|<head|<\?xml)"),
    "a word-processor document": (
        ".doc .docx .odt .rtf .pages",
        rb"\xd0\xcf\x11\xe0|\{\\rtf|PK\x03\x04.{26}(?:\[Content_Types\]|mimetype|_rels/|word/)",
    ),
    "a picture": (".png .jpg .jpeg .gif .heic .webp", rb"\x89PNG|\xff\xd8\xff|GIF8[79]a"),
    "an archive of a kind other than zip": (
        ".rar .7z .tar .gz .tgz .bz2 .xz",
        rb"Rar!\x1a|7z\xbc\xaf|\x1f\x8b|\xfd7zXZ",
    ),
    "a shortcut to a file that is kept elsewhere": (
        ".lnk .url .webloc .gdoc",
        rb"L\0\0\0\x01\x14\x02|\[InternetShortcut\]|version https://git-lfs",
    ),
}


def cause_by_suffix(suffix: str) -> str | None:
    for kind, (suffixes, _) in _KINDS.items():
        if suffix in suffixes.split():
            return f"It is {kind}. {ADVICE}"
    return None


def cause_by_content(data: bytes) -> str | None:
    head = data[:1000].removeprefix(b"\xef\xbb\xbf").lstrip()
    for kind, (_, signature) in _KINDS.items():
        if re.match(signature, head, re.DOTALL):
            return f"It is {kind}. {ADVICE}"
    return None
