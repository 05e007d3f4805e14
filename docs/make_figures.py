"""Put one figure from each lesson on the map, with the alt text that the lesson gives it.

collatelab build --html site
python docs/make_figures.py site
"""

import base64
import html
import io
import json
import re
import sys
from pathlib import Path

from PIL import Image

from collatelab.core import paths
from collatelab.course import catalog

# Which of each lesson's figures, counted from 0.
CHOSEN = (5, 0, 0, 2, 1, 5, 6, 2, 5, 0, 0, 1, 0, 1, 1, 0, 0)
HEADING = "## One figure from each lesson"
LARGEST = (760, 420)
_FIGURE = re.compile(r'<img src="data:image/png;base64,([^"]*)" alt="([^"]*)"')


def figures_in(notebook: Path) -> list[tuple[str, str]]:
    cells = json.loads(notebook.read_text(encoding="utf-8"))["cells"]
    outputs = (output.get("data", {}) for cell in cells for output in cell.get("outputs", ()))
    return _FIGURE.findall("".join("".join(each.get("text/html", "")) for each in outputs))


def main(site: Path) -> None:
    blocks = [HEADING, "Each is drawn by a cell of its lesson, once the exercises are solved."]
    (paths.COURSE / "figures").mkdir(exist_ok=True)
    for (name, lesson), number in zip(catalog.lessons().items(), CHOSEN, strict=True):
        data, alt = figures_in(site / "_sources" / f"{name}.ipynb.txt")[number]
        picture = Image.open(io.BytesIO(base64.b64decode(data))).convert("RGB")
        picture.thumbnail(LARGEST)
        picture.quantize().save(paths.COURSE / "figures" / f"{name}.png", optimize=True)
        blocks.append(f"**[{lesson.title}]({name}.ipynb)**")
        blocks.append(f"![{html.unescape(alt)}](figures/{name}.png)")
    the_map = paths.COURSE / "README.md"
    text = the_map.read_text(encoding="utf-8").partition(HEADING)[0].rstrip()
    the_map.write_text("\n\n".join([text, *blocks]) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
