"""Pictures, drawn without pyplot so that the learner's figures and settings are left alone."""

from __future__ import annotations

import base64
import io
import textwrap
import warnings
from collections.abc import Callable
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from collatelab.learn.drawing.view import View

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
COLOURS = ("#56B4E9", "#E69F00", "#009E73", "#F0E442", "#CC79A7", "#0072B2", "#D55E00")
HATCH_COLOUR = "#E69F00"
MAX_NUMBERED_SIDE = 8


def picture(heading: str, notes: list[str], alt: str, draw: Callable[[Figure], None]) -> View:
    """`alt` says what the picture holds. It is all that a terminal shows, and costs no drawing."""

    def render() -> dict[str, str]:
        png = _png(draw)
        html = (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f'<div style="font-family:monospace;font-weight:bold">{escape(heading)}</div>'
            f"{_image(png, alt)}"
            f'<div style="font-size:12px">{escape(" ".join(notes))}</div></div>'
        )
        return {"text/html": html, "image/png": png}

    return View("\n".join([heading, alt, *notes]), render)


def figure_view(figure: Figure, alt: str) -> View:
    """A figure that pyplot has made, which by itself would have no alt text."""
    import matplotlib.pyplot as plt

    plt.close(figure)
    png = _encoded(figure)
    return View(alt, lambda: {"text/html": _image(png, alt), "image/png": png})


def _image(png: str, alt: str) -> str:
    return f'<img src="data:image/png;base64,{png}" alt="{escape(alt)}" style="max-width:100%">'


def _encoded(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=90, bbox_inches="tight")
    return base64.b64encode(buffer.getvalue()).decode("ascii")


def _png(draw: Callable[[Figure], None]) -> str:
    import matplotlib.style
    from matplotlib.figure import Figure

    style: dict[Any, Any] = {"font.size": 9, "axes.titlesize": 9, "text.parse_math": False}
    style |= {"hatch.color": HATCH_COLOUR}
    # A warning, about a missing glyph say, would go to stderr, and nbgrader scores that as 0.
    with matplotlib.style.context(["default", style]), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        figure = Figure(layout="constrained")
        draw(figure)
        return _encoded(figure)


def panels(figure: Figure, count: int, columns: int, size: tuple[float, float]) -> list[Axes]:
    """`count` axes in rows of `columns`, each `size` inches."""
    columns = min(count, columns)
    rows = -(-count // columns)
    figure.set_size_inches(size[0] * columns, size[1] * rows)
    return [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def wrap(*lines: str, width: int = 34) -> str:
    wrapped = [textwrap.fill(line, width, max_lines=4, placeholder=" ...") for line in lines]
    return "\n".join(filter(None, wrapped))


def set_title(axes: Axes, *lines: str, width: int = 34) -> None:
    axes.set_title(wrap(*lines, width=width))


def whole_ticks(axes: Axes) -> None:
    from matplotlib.ticker import MaxNLocator

    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))


def edges_of(pixels: np.ndarray) -> tuple[int, int, int, int]:
    """The extent that makes pixel (0, 0) cover 0 to 1, as box coordinates assume."""
    return 0, pixels.shape[1], pixels.shape[0], 0


def shade(axes: Axes, region: np.ndarray, colour: str, hatch: str = "") -> None:
    """Hatch, or else tint, the pixels where `region [H, W]` is True."""
    from matplotlib.patches import PathPatch
    from matplotlib.path import Path

    # One rectangle for each run of pixels, stretched over the equal rows below it.
    tops = [0, *(np.flatnonzero((region[1:] != region[:-1]).any(1)) + 1)]
    rectangles = []
    for top, bottom in zip(tops, [*tops[1:], len(region)]):
        ends = np.flatnonzero(np.diff(region[top].astype(np.int8), prepend=0, append=0))
        for left, right in ends.reshape(-1, 2):
            rectangles.append([(left, top), (right, top), (right, bottom), (left, bottom)])
    if not rectangles:
        return
    path = Path.make_compound_path_from_polys(np.array(rectangles, float))
    if hatch:
        axes.add_artist(PathPatch(path, fill=False, hatch=hatch, edgecolor=colour, linewidth=0))
    else:
        axes.add_artist(PathPatch(path, facecolor=colour, alpha=0.4, linewidth=0))


def hatch_padding(axes: Axes, real: np.ndarray) -> None:
    shade(axes, ~real, HATCH_COLOUR, "//")


def write_numbers(axes: Axes, values: np.ndarray) -> None:
    """Put each value on its pixel, if there are few enough to read."""
    if max(values.shape) > MAX_NUMBERED_SIDE:
        return
    plate = {"facecolor": "white", "edgecolor": "none", "pad": 1}
    for (row, column), value in np.ndenumerate(values):
        text = f"{float(value):.4g}"
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", size=7, bbox=plate)


def value_range(arrays: list[np.ndarray]) -> tuple[float, float]:
    """The least and greatest finite values; never the same."""
    finite = [part for array in arrays if (part := array[np.isfinite(array)]).size]
    low = min((float(part.min()) for part in finite), default=0.0)
    high = max((float(part.max()) for part in finite), default=1.0)
    return (low, high) if low < high else (low, low + max(1.0, abs(low)))
