"""`collatelab drill`."""

import nbformat
import pytest
from nbformat.v4 import new_code_cell

from collatelab.cli import app
from collatelab.core.errors import UserError
from collatelab.course import catalog
from collatelab.course.exams.drill import write_drill
from collatelab.course.exams.paper import drill_lesson
from collatelab.notebook.submission.choose import choose
from collatelab.notebook.submission.read import read_submission
from support.notebooks import cell, run, text_of


def test_a_drill_never_overwrites_and_a_seed_repeats_it(tmp_path, capsys):
    command = ["drill", str(tmp_path), "--family", "graphs", "--seed", "5"]
    app(command, standalone_mode=False)
    first = tmp_path / "drill_graphs_5.ipynb"
    assert "collatelab start" in capsys.readouterr().out
    untouched = first.read_bytes()
    first.write_bytes(b"my work")
    app(command, standalone_mode=False)
    assert first.read_bytes() == b"my work"
    assert (tmp_path / "drill_graphs_5-2.ipynb").read_bytes() == untouched
    assert b"sorted(batch" not in untouched


def test_each_drill_is_fresh(tmp_path):
    assert len({write_drill(tmp_path).read_bytes() for _ in range(4)}) > 2


def test_bad_input_writes_nothing(tmp_path):
    with pytest.raises(UserError, match="no family 'audio'"):
        write_drill(tmp_path / "new", "audio")
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="is a file"):
        write_drill(tmp_path / "file")
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_a_drill_that_is_handed_in_is_flagged(tmp_path):
    submission = read_submission("s01", {"a.ipynb": write_drill(tmp_path).read_bytes()})
    [item] = choose(submission, list(catalog.lessons().values()))
    assert "this is a drill" in item.cause


def test_in_a_kernel_beside_another_drill(tmp_path):
    notebook = nbformat.read(write_drill(tmp_path, "text", 1), 4)
    nbformat.validate(notebook)
    other = nbformat.read(write_drill(tmp_path, "text", 2), 4)
    example, check = (cell(notebook, f"{role}-collate_texts") for role in ("example", "check"))
    later = {
        "answer": drill_lesson("text", 1).cell("answer", "collate_texts").source,
        "example": example.source,
        "check": check.source,
        "help": 'hint("collate_texts"); solution("collate_texts")',
        "other": f"{cell(other, 'setup-drill').source}\ncheck(collate_texts).passed",
    }
    notebook.cells += [new_code_cell(source, id=name) for name, source in later.items()]
    run(notebook, tmp_path)

    said = {each.id: text_of(each) for each in notebook.cells}
    assert "will run once you have written" in said[example.id]
    assert "not attempted" in said[check.id].lower() and not said["setup-drill"]
    assert "As expected" in said["example"] and "cases are right" in said["check"]
    assert "hint 1 of 3" in said["help"] and "lengths = torch.tensor" in said["help"]
    assert said["other"].endswith("False")
