"""Show something as HTML in a notebook, and as text anywhere else."""

import sys
from collections.abc import Sequence
from typing import Any, Literal

from collatelab.core.result import Evidence, ExerciseResult
from collatelab.learn.cards.html import exercise_html, part
from collatelab.learn.cards.text import evidence_parts, exercise_text, titled


def ipython() -> Any:
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def show_result(result: ExerciseResult) -> None:
    _display(exercise_text(result), exercise_html(result))


def say(
    tone: Literal["good", "bad", "calm"],
    title: str,
    lines: Sequence[str] = (),
    code: str = "",
    evidence: Evidence | None = None,
) -> None:
    text = titled(title, [code, *(evidence_parts(evidence) if evidence else ()), *lines])
    _display(text, part("message", tone, title, lines, code, evidence))


def _display(text: str, html: str) -> None:
    if ipython() is None:
        encoding = sys.stdout.encoding or "utf-8"
        print(text.encode(encoding, "replace").decode(encoding))
    else:
        from IPython.display import display

        # Display data, never a cell's result: nbgrader reads a result as a score.
        display({"text/plain": text, "text/html": html}, raw=True)
