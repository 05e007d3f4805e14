"""A person's Markdown as HTML that can run nothing and fetch nothing."""

from functools import cache
from typing import Any

from markupsafe import Markup


def markdown(text: str, keeps_lines: bool = True) -> Markup:
    """Someone typing in a box means each line break. A lesson's text is only wrapped."""
    return Markup(_parser(keeps_lines).render(text))


@cache
def _parser(keeps_lines: bool) -> Any:
    from markdown_it import MarkdownIt

    # With no HTML, tags are escaped. The parser itself refuses a link to a script or a file.
    parser = MarkdownIt("commonmark", {"html": False, "breaks": keeps_lines})
    for rule in ("strong_open", "strong_close"):
        parser.add_render_rule(rule, _bold_but_for_dunders)
    return parser.enable("table").disable("image")


def _bold_but_for_dunders(renderer: Any, tokens: Any, index: int, *rest: Any) -> str:
    """In a comment on Python, __len__ is a name."""
    return "__" if tokens[index].markup == "__" else renderer.renderToken(tokens, index, *rest)
