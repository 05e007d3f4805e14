"""Whole pages, built from the cards that a notebook shows."""

from typing import Any

from collatelab.core.result import SubmissionResult
from collatelab.learn.cards.html import templates


def render(template: str, **values: Any) -> str:
    return templates(__package__).get_template(template).render(**values)


def feedback_page(result: SubmissionResult) -> str:
    return render("feedback.html", result=result)
