"""A result as plain text, which needs no colour and no character beyond ASCII."""

import itertools
import re
import textwrap

from collatelab.core.result import Evidence, Excerpt, ExerciseResult
from collatelab.learn.cards import words

WIDTH = 96


def exercise_text(result: ExerciseResult) -> str:
    groups = "\n".join(f"{name}: {verdict}" for name, verdict in words.group_lines(result))
    marks = [words.band(result)]
    marks += [_wrap(f"{state + ':':8}{text}") for state, text in words.clause_lines(result)]
    when = _wrap(words.when(result))
    parts = [
        *("\n".join(filter(None, [label, _wrap(text)])) for label, text in words.diagnosis(result)),
        *map(_wrap, result.notes),
        *evidence_parts(result.evidence, words.symptom_of_named(result)),
        _block(words.where(result), result.line.text if result.line else ""),
        _block(when, result.passing_call or "") or when,
        "\n".join(filter(None, [*marks, groups])),
    ]
    return titled(words.headline(result), parts)


def titled(title: str, parts: list[str]) -> str:
    body = textwrap.indent("\n\n".join(filter(None, parts)), "  ")
    return printable(f"{title}\n{body}".rstrip())


def printable(text: str) -> str:
    """Students' text must not steer the terminal that shows it."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "?", text)


def evidence_parts(evidence: Evidence, symptom: str = "") -> list[str]:
    return [
        _block("Try it:", evidence.call),
        "\n".join(map(_wrap, filter(None, [symptom, evidence.difference]))),
        _side_by_side([_grid(excerpt) for excerpt in evidence.excerpts]),
        _block("Your code raised an error:", evidence.traceback),
        _block("It printed:", evidence.printed),
    ]


def _block(title: str, text: str) -> str:
    return f"{title}\n{textwrap.indent(text.rstrip(), '    ')}" if text else ""


def _wrap(text: str) -> str:
    return textwrap.fill(text, WIDTH, break_long_words=False, break_on_hyphens=False)


def _grid(excerpt: Excerpt) -> list[str]:
    rows = [
        [f">{cell}<" if (r, c) in excerpt.marked else f" {cell} " for c, cell in enumerate(row)]
        for r, row in enumerate(excerpt.cells)
    ]
    labels = [f"{label} |" for label in excerpt.row_labels] or [""] * len(rows)
    if excerpt.column_labels:
        rows, labels = [[f"{label} " for label in excerpt.column_labels], *rows], ["", *labels]
    table = [[label, *row] for label, row in zip(labels, rows)]
    widths = [max(map(len, column)) for column in zip(*table)]
    align = str.rjust if excerpt.column_labels else str.ljust
    lines = [" ".join(map(align, row, widths)).rstrip() for row in table]
    part = f", showing {excerpt.part}" if excerpt.part else ""
    return [f"{excerpt.title}: {excerpt.caption}{part}", *lines]


def _side_by_side(grids: list[list[str]]) -> str:
    widths = [max(map(len, grid)) + 4 for grid in grids]
    if sum(widths) > WIDTH + 4:
        return "\n\n".join("\n".join(grid) for grid in grids)
    rows = itertools.zip_longest(*grids, fillvalue="")
    return "\n".join("".join(map(str.ljust, row, widths)).rstrip() for row in rows)
