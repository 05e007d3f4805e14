"""A table as people save it: find its header, read its numbers, and rewrite one column."""

import codecs
import csv
import io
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
_HEADER_WITHIN_ROWS = 50
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\0\x1a"))

# Moodle's feedback cell may hold a whole picture.
csv.field_size_limit(MAX_BYTES)


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    last_line: int  # a cell in quotes may hold line breaks
    values: tuple[str, ...]

    def __getitem__(self, column: int | None) -> str:
        return self.values[column] if column is not None and column < len(self.values) else ""


@dataclass(frozen=True)
class Table:
    file: str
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

    def with_cells(self, values: Mapping[Row, Mapping[int, str]]) -> bytes:
        """The file with new values, given by row and column, and every other byte as it was."""
        data, encoding = self.decoded.data, self.decoded.encoding
        if data.startswith(codecs.BOM_UTF16_BE):
            encoding = "utf-16-be"  # Python's "utf-16" would swap the bytes
        try:
            lines = _lines(data.decode(encoding))
        except UnicodeDecodeError:
            raise UserError(
                f"{self.file} has bytes that are not valid {encoding.upper()}, so it "
                "cannot be written back as it was. Download it again."
            ) from None
        for row in sorted(values, key=lambda row: -row.line):
            cells, line_end = _cells_as_written(lines, row, self.delimiter)
            for column, value in values[row].items():
                cells += [""] * (column + 1 - len(cells))
                quoted = cells[column].lstrip().startswith('"') or {*value} & {self.delimiter, '"'}
                cells[column] = '"{}"'.format(value.replace('"', '""')) if quoted else value
            lines[row.line - 1 : row.last_line] = [self.delimiter.join(cells) + line_end]
        # Only a comment can hold a character that the encoding lacks, and a comment is HTML.
        return "".join(lines).encode(encoding, "xmlcharrefreplace")


def read_table(path: Path, header_score: Callable[[Sequence[str]], int]) -> Table | None:
    """The header is the row, under any delimiter, that `header_score` rates highest.

    None if it rates no row above 0. Rows above the header and blank rows are left out.
    """
    decoded = decode(_read_bytes(path))
    if not decoded.text.translate(_INVISIBLE).strip():
        raise UserError(f"{path} is empty.")
    if re.match(r"\s*<(\?xml|!doctype|html|table)", decoded.text, re.IGNORECASE):
        raise UserError(f"{path} is a web page or XML, not a table. Download or save it as CSV.")
    lines = _lines(decoded.text)
    declared = re.match(r'"?sep=([^\w"\r\n])"?\W*?[\r\n]', lines[0], re.IGNORECASE)
    headers = [
        ((score, sum(map(bool, row.values)), -row.line), delimiter, row)
        for delimiter in (declared[1] if declared else _DELIMITERS)
        for row in islice(_rows(lines, delimiter), _HEADER_WITHIN_ROWS)
        if (score := header_score(row.values))
    ]
    if not headers:
        return None
    _, delimiter, header = max(headers, key=lambda found: found[0])
    below = (row for row in _rows(lines, delimiter) if row.line > header.line)
    rows = tuple(row for row in below if row.values != header.values)
    for row in rows:
        # Either fault would put cells under the wrong heading, or hide the rows below.
        if any(map(_is_left_open, _cells_as_written(lines, row, delimiter)[0])):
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
    return Table(str(path), decoded, delimiter, header, rows)


def _read_bytes(path: Path) -> bytes:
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


def _lines(text: str) -> list[str]:
    """Unlike `splitlines`, this breaks only where CSV does."""
    return io.StringIO(text, newline="").readlines()


def _rows(lines: Sequence[str], delimiter: str) -> Iterator[Row]:
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
    for cells in reader:
        if any(values := tuple(map(_clean, cells))):
            yield Row(line, reader.line_num, values)
        line = reader.line_num + 1


def _cells_as_written(lines: Sequence[str], row: Row, delimiter: str) -> tuple[list[str], str]:
    """The row's cells with their quotes and spaces, and its line end."""
    own_lines = lines[row.line - 1 : row.last_line]
    whole = "".join(own_lines)
    text = whole.rstrip("\r\n")
    pieces = iter(text.split(delimiter))
    cells = next(csv.reader(own_lines, delimiter=delimiter, skipinitialspace=True))
    written = [delimiter.join(islice(pieces, cell.count(delimiter) + 1)) for cell in cells]
    return written, whole[len(text) :]


def _is_left_open(cell: str) -> bool:
    cell = cell.strip()
    ends_badly = cell.count('"') % 2 == 1 or ("\n" in cell and not cell.endswith('"'))
    return cell.startswith('"') and ends_badly


def _clean(value: str) -> str:
    """The text without the guards that keep a spreadsheet from reading it as a formula."""
    if not value.isascii() or not value.isprintable():
        value = unicodedata.normalize("NFC", value.translate(_INVISIBLE)).replace("\xa0", " ")
    value = value.strip()
    if len(value) > 2 and value.startswith('="') and value.endswith('"'):
        return value[2:-1].replace('""', '"')
    return value[1:] if re.match(r"'[-=+@\d]", value) else value
