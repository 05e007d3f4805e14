"""A grid of values, as an HTML table and as plain text."""

from dataclasses import dataclass
from html import escape

from collatelab.learn.drawing.view import View

# Text inherits the theme's colour, and the greys are translucent, so both themes work.
# JupyterLab stripes the rows of a table unless told otherwise.
_PLAIN = "background:none;border:none;"
_BOX = "padding:3px 6px;min-width:1.6em;text-align:center;white-space:nowrap;line-height:1.25;"
_REAL = _BOX + "border:1px solid #888;background:rgba(70,140,230,0.16);"
# The dashes and italics remain where a viewer strips the gradient.
_PADDING = _BOX + (
    "border:1px dashed #888;font-style:italic;background:repeating-linear-gradient(135deg,"
    "rgba(128,128,128,0.4) 0 1.5px,transparent 1.5px 6px);"
)
_IGNORED = _BOX + "border:1px solid #888;"
_EDGE = _PLAIN + "padding:3px 8px;font-weight:normal;white-space:nowrap;opacity:0.8;"


@dataclass(frozen=True)
class Cell:
    lines: tuple[str, ...]
    word: str | None = None
    padding: bool = False
    ignored: bool = False


@dataclass(frozen=True)
class Grid:
    """Rows may be of unequal length. `details` are extra columns, with a value for each row."""

    heading: str
    corner: str
    rows: list[list[Cell]]
    details: dict[str, list[str]]
    padding_note: str
    notes: list[str]

    @property
    def width(self) -> int:
        return max(map(len, self.rows), default=0)

    def view(self) -> View:
        return View(self._text(), lambda: {"text/html": self._html()})

    def _footer(self, marking: str) -> str:
        legend = [f"{marking}: {self.padding_note}"] if self.padding_note else []
        return " ".join(legend + self.notes)

    def _text(self) -> str:
        table = [[self.corner, *self.details, *(f"{i} " for i in range(self.width))]]
        for index, row in enumerate(self.rows):
            cells = [_cell_text(cell) for cell in row] + [""] * (self.width - len(row))
            table.append([str(index), *(c[index] for c in self.details.values()), *cells])
        for line in table:
            line.insert(1 + len(self.details), "|")
        widths = [max(map(len, column)) for column in zip(*table)]
        lines = [" ".join(t.rjust(w) for t, w in zip(line, widths)).rstrip() for line in table]
        return "\n".join([self.heading, *lines, self._footer("In brackets")]).rstrip()

    def _html(self) -> str:
        rows = [[_edge(text, "th") for text in (self.corner, *self.details)]]
        rows[0] += [_edge(str(index), "th", "center") for index in range(self.width)]
        for index, row in enumerate(self.rows):
            details = [_edge(column[index], "td") for column in self.details.values()]
            rows.append([_edge(str(index), "th"), *details, *map(_cell_html, row)])
        body = "".join(f'<tr style="{_PLAIN}">{"".join(row)}</tr>' for row in rows)
        # The classes are not for style: they stop MathJax from reading "$" as mathematics.
        return (
            '<div class="tex2jax_ignore mathjax_ignore" style="overflow-x:auto;margin:4px 0">'
            f'<div style="font-family:monospace;font-weight:bold">{escape(self.heading)}</div>'
            '<table style="border-collapse:collapse;border:none;margin:2px 0;color:inherit;'
            f'font-family:monospace;font-size:13px;table-layout:auto;width:auto">{body}</table>'
            f'<div style="font-size:12px">{escape(self._footer("Hatched"))}</div></div>'
        )


def _cell_text(cell: Cell) -> str:
    text = cell.word or ",".join(cell.lines)
    return f"({text})" if cell.padding else f"{text} "


def _cell_html(cell: Cell) -> str:
    content = "<br>".join(map(escape, cell.lines))
    if cell.word is not None:
        content = f'{escape(cell.word)}<br><span style="font-size:10px">{content}</span>'
    if cell.padding:
        return f'<td style="{_PADDING}" title="padding">{content}</td>'
    return f'<td style="{_IGNORED if cell.ignored else _REAL}">{content}</td>'


def _edge(text: str, tag: str, align: str = "right") -> str:
    return f'<{tag} style="{_EDGE}text-align:{align}">{escape(text)}</{tag}>'
