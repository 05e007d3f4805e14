"""A table as people save it, with the place of every cell so that one can be rewritten alone."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from collatelab.core.decoding import Decoded, decode
from collatelab.core.errors import UserError

MAX_BYTES = 20_000_000
_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50
_LINE_END = re.compile(r"\r\n|\r|\n")
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\0\x1a"))


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    values: tuple[str, ...]
    # Where each cell starts and ends in the text, quotes included.
    spans: tuple[tuple[int, int], ...]

    def __getitem__(self, column: int | None) -> str:
        return self.values[column] if column is not None and column < len(self.values) else ""


@dataclass(frozen=True)
class Table:
    name: str
    decoded: Decoded
    delimiter: str
    header: Row
    rows: tuple[Row, ...]

    @cached_property
    def decimal_mark(self) -> str | None:
        """The mark that the file's own numbers use, if they show one."""
        numbers = (re.fullmatch(r"-?\d[\d., ]*([.,])\d\d?", v) for r in self.rows for v in r.values)
        marks = [found[1] for found in numbers if found]
        return max(".,", key=marks.count) if marks else None

    def number(self, text: str) -> float | None:
        """None for text, and for a number such as 1,000 in a file that does not settle it."""
        text = re.sub(r"[\s'’]", "", unicodedata.normalize("NFKC", text))
        if re.fullmatch(r"\d[.,]\d+[Ee][+-]\d\d", text):
            return float(text.replace(",", "."))
        if not re.fullmatch(r"-?\d[\d.,]{0,20}", text):
            return None
        mark = self.decimal_mark
        if last := re.search(r"([.,])(\d{1,2}|\d{4,})$", text):
            mark = last[1]
        elif mark is None and re.search("[.,]", text):
            return None
        try:
            return float(text.replace("." if mark == "," else ",", "").replace(",", "."))
        except ValueError:
            return None

    def with_cells(self, column: int, values: Mapping[Row, str]) -> bytes:
        """The file with new values in one column, and every other byte as it was."""
        if self.decoded.damaged:
            raise UserError(
                f"{self.name} has bytes that are not valid {self.decoded.encoding.upper()}, so it "
                "cannot be written back as it was. Download it again."
            )
        text, pieces, done = self.decoded.text, [], 0
        for row in sorted(values, key=lambda row: row.spans[0]):
            start, end = row.spans[min(column, len(row.spans) - 1)]
            absent = max(0, column + 1 - len(row.spans))
            quoted = text[start:end].lstrip().startswith('"') or self.delimiter in values[row]
            value = f'"{values[row]}"' if quoted else values[row]
            pieces += [text[done : end if absent else start], self.delimiter * absent, value]
            done = end
        return self.decoded.mark + "".join([*pieces, text[done:]]).encode(self.decoded.encoding)


def read_table(path: Path, header_score: Callable[[Sequence[str]], int]) -> Table | None:
    """The header is the row, and the delimiter the one, that `header_score` rates highest.

    None if it rates no row above 0. Rows above the header and blank rows are left out.
    """
    decoded = decode(_read(path))
    text = decoded.text
    if not text.translate(_INVISIBLE).strip():
        raise UserError(f"{path} is empty.")
    if re.match(r"\s*<(\?xml|!doctype|html|table)", text, re.IGNORECASE):
        raise UserError(f"{path} is a web page or XML, not a table. Download or save it as CSV.")
    declared = re.match(r'"?sep=([^\w"\r\n])"?\W*?[\r\n]', text, re.IGNORECASE)
    candidates = [
        ((header_score(row.values), sum(map(bool, row.values)), -row.line), delimiter, row)
        for delimiter in (declared[1] if declared else _DELIMITERS)
        for row in islice(_rows(text, delimiter), _HEADER_WITHIN)
    ]
    best = max((found for found in candidates if found[0][0]), key=lambda c: c[0], default=None)
    if best is None:
        return None
    _, delimiter, header = best
    rows = tuple(
        row
        for row in _rows(text, delimiter)
        if row.line > header.line and row.values != header.values
    )
    for row in rows:
        _check(path, text, header, row, delimiter)
    return Table(str(path), decoded, delimiter, header, rows)


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"{path} could not be read: {error.strerror}.") from error
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise UserError(
            f"{path} is a workbook or a zip, not a text table. Use the CSV file as it was "
            "downloaded, or save the sheet as 'CSV UTF-8'."
        )
    if len(data) > MAX_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_BYTES // 1_000_000} MB for a table.")
    return data


def _check(path: Path, text: str, header: Row, row: Row, delimiter: str) -> None:
    """Either fault would put cells under the wrong heading, or hide the rows below."""
    for (start, end), value in zip(row.spans, row.values):
        cell = text[start:end].strip()
        unclosed = cell.startswith('"') and cell.count('"') % 2
        if unclosed or (cell.startswith('"') and "\n" in value and not cell.endswith('"')):
            raise UserError(
                f"{path}, line {row.line}: a quotation mark is never closed. "
                "The file may be cut off; download it again."
            )
    if any(row.values[len(header.values) :]) and not row.values[0].startswith("#"):
        raise UserError(
            f"{path}, line {row.line}: there are {len(row.values)} cells under "
            f"{len(header.values)} headings. Put double quotes round a cell that holds "
            f"{delimiter!r}."
        )


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    # The csv module does not say where a cell lies, and rewriting one in place needs that.
    stop = re.escape(delimiter)
    cell = re.compile(rf'(?: *"((?:[^"]++|"")*+)")?([^{stop}\r\n]*)')
    position, line = 0, 1
    while position < len(text):
        first, values, spans = position, [], []
        while True:
            found = cell.match(text, position)
            assert found is not None
            values.append(_clean((found[1] or "").replace('""', '"') + found[2]))
            spans.append(found.span())
            position = found.end()
            if not text.startswith(delimiter, position):
                break
            position += 1
        position += 2 if text.startswith("\r\n", position) else 1
        if any(values):
            yield Row(line, tuple(values), tuple(spans))
        line += len(_LINE_END.findall(text, first, position))


def _clean(value: str) -> str:
    """The text without the guards that keep a spreadsheet from reading it as a formula."""
    if not value.isascii() or not value.isprintable():
        value = unicodedata.normalize("NFC", value.translate(_INVISIBLE)).replace("\xa0", " ")
    value = value.strip()
    if len(value) > 2 and value.startswith('="') and value.endswith('"'):
        return value[2:-1].replace('""', '"')
    return value[1:] if re.match(r"'[-=+@\d]", value) else value
