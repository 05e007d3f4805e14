"""Write the sample class: `python examples/make_class.py`. A test states each one's score."""

from pathlib import Path

from collatelab.core import paths
from collatelab.course import catalog
from collatelab.notebook.builder import notebook_text
from collatelab.notebook.outline import read_notebook
from collatelab.notebook.solutions import starter, without_markers

LESSON = catalog.find_lesson("04_padding")
RIGHT = {name: without_markers(LESSON.cell("answer", name).source) for name in LESSON.points}
BLANK = {name: starter(LESSON.cell("answer", name).source) for name in LESSON.points}


def change(name: str, old: str, new: str) -> dict[str, str]:
    if old not in RIGHT[name]:
        raise ValueError(f"{name} no longer holds {old!r}")
    return {name: RIGHT[name].replace(old, new)}


# How each student's answers differ from the lesson's own.
STUDENTS = {
    "s01_right": {},
    "s02_right_with_pad_sequence": {
        "pad_batch": "import warnings\n\n\n"
        "def pad_batch(sequences, pad_value=0):\n"
        '    warnings.warn("remember to tidy this")\n'
        "    padded = pad_sequence(sequences, batch_first=True, padding_value=pad_value)\n"
        "    return padded, torch.tensor([len(s) for s in sequences])"
    },
    "s03_mask_from_pad_id": change("text_collate", "lengths_to_mask(length)", "text != pad_id"),
    "s04_dtype_from_pad_value": change("pad_batch", "first.new_full", "torch.full"),
    "s05_inverted_mask": change("lengths_to_mask", " < ", " >= "),
    "s06_empty_row": change("masked_mean", ".clamp(min=1)", ""),
    "s07_unfinished": {name: BLANK[name] for name in ("text_collate", "masked_mean")},
    "s08_untouched": BLANK,
    "s09_hangs": change(
        "masked_mean", "    return", "    while real.any():\n        pass\n    return"
    ),
    "s10_crashes": change(
        "masked_mean", "    return", "    import os\n\n    os._exit(1)\n    return"
    ),
    "s11_syntax_error": change("lengths_to_mask", "is None:", "is None"),
    "s12_raises": change("text_collate", 'sample["label"]', 'sample["labels"]'),
}


def notebooks() -> dict[str, str]:
    made = {}
    for student, changes in STUDENTS.items():
        notebook = read_notebook(paths.COURSE / f"{LESSON.name}.ipynb")
        for cell in notebook["cells"]:
            role, _, name = cell["id"].partition("-")
            if role == "answer":
                cell["source"] = (RIGHT | changes)[name].splitlines(keepends=True)
        made[f"{student}.ipynb"] = notebook_text(notebook)
    return made


if __name__ == "__main__":
    for name, text in notebooks().items():
        (Path(__file__).parent / "class" / name).write_text(text, encoding="utf-8")
