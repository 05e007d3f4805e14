"""Text from bytes, in the encodings that editors and spreadsheets save."""

from dataclasses import dataclass
from functools import cached_property

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# A few names are too little to tell code pages apart. Offered others, every detector takes some
# Western files for Czech or Turkish.
_WESTERN = ("cp1252", "iso8859-1")


@dataclass(frozen=True)
class Decoded:
    data: bytes
    encoding: str

    @property
    def is_guess(self) -> bool:
        """Whether it is in a code page, which no file names."""
        return self.encoding in _WESTERN and not self.data.isascii()

    @cached_property
    def text(self) -> str:
        text = self.data.decode(self.encoding, "replace")
        if not self.is_guess:
            return text
        import ftfy

        # One stray byte makes a guess of a file whose other letters are all UTF-8.
        lines = (line if line.isascii() else ftfy.fix_encoding(line) for line in text.split("\n"))
        return "\n".join(lines).removeprefix("\ufeff")


def decode(data: bytes) -> Decoded:
    import chardet

    found = chardet.detect(
        data,
        include_encodings=("ascii", *_UNICODE, *_WESTERN),
        max_bytes=len(data) + 1,
        prefer_superset=False,
        compat_names=False,
    )
    # Binary data has no encoding, and Latin-1 has a character for every byte.
    return Decoded(data, found["encoding"] or "iso8859-1")
