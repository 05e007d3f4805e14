import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from collatelab.notebook import limits
from collatelab.notebook.model import Cell
from collatelab.notebook.submission.read import read_submission
from support.handins import notebook_bytes, notebook_json, zip_bytes

SOURCE = "def f(x):\n    return x  # “café”"
CLEAN = notebook_bytes(SOURCE)
TEXT = CLEAN.decode()


def document(data, name="lab.ipynb"):
    submission = read_submission("s01", {name: data})
    assert submission.unreadable == ()
    (found,) = submission.documents
    return found


def cause(data, name="lab.ipynb"):
    submission = read_submission("s01", {name: data})
    assert submission.documents == ()
    (found,) = submission.unreadable
    return found.cause


def with_cells(*cells, **rest):
    return json.dumps({"cells": cells, **rest}).encode()


def test_a_clean_notebook_has_no_notes():
    found = document(CLEAN)
    assert (found.file, found.cells, found.notes) == (
        "s01/lab.ipynb",
        (Cell(SOURCE, True, "c0"),),
        (),
    )


@pytest.mark.parametrize(
    ("data", "note"),
    [
        (TEXT.encode("utf-8-sig"), "byte order mark"),
        (TEXT.encode("utf-16"), "UTF-16"),
        (TEXT.encode("utf-16-be"), "UTF-16"),
        (TEXT.encode("utf-32"), "UTF-32"),
        (TEXT.encode("cp1252"), "CP1252"),
        (CLEAN.replace(b'"metadata": {}', b'"metadata": {"a": "\xff"}', 1), "not UTF-8"),
        (TEXT.encode("utf-16") + b"\n", "UTF-16"),
        (TEXT.encode("utf-8-sig") + b"\xe9t\xe9\n", "Stray text"),
        (CLEAN + b"\n}\n", "Stray text"),
        (b"```json\n" + CLEAN + b"\n```", "Stray text before"),
        (CLEAN + b"\0\0\0", ""),
        (CLEAN.replace(b"\n", b"\r\n").replace(b"\\n", b"\\r\\n"), ""),
        (notebook_bytes(SOURCE.splitlines(keepends=True)), ""),
        (notebook_bytes(SOURCE.splitlines()), ""),
    ],
    ids=range(14),
)
def test_the_same_cells_however_it_was_saved(data, note):
    found = document(data)
    assert found.cells == (Cell(SOURCE, True, "c0"),)
    assert note in " ".join(found.notes)


@pytest.mark.parametrize(
    "name", ["lab.ipynb.txt", "lab.json", "lab", "LAB.IPYNB", "lab.py", "a.txt"]
)
def test_a_notebook_is_known_by_its_content(name):
    found = document(CLEAN, name)
    assert (found.cells[0].source, found.is_script) == (SOURCE, False)


@pytest.mark.parametrize("name", ["größe", "λ", "长度"])
def test_a_stray_byte_spoils_no_name_in_the_code(name):
    found = document(f"{name} = 1\n".encode() + b"x = 2  # caf\xe9 noir\n", "lab.py")
    assert [cell.source for cell in found.cells] == [f"{name} = 1", "x = 2  # café noir"]


def test_ids_come_from_nbgrader_then_the_format_then_colab():
    found = document(
        with_cells(
            {"source": "a", "id": "x", "metadata": {"nbgrader": {"grade_id": "pad"}}},
            {"source": "b", "id": "y", "metadata": {"nbgrader": None, "tags": ["skip-execution"]}},
            {"source": "c", "metadata": {"id": "colab"}},
            {"source": "d", "id": 7, "metadata": [], "cell_type": "markdown"},
        )
    )
    assert found.cells == (
        Cell("a", True, "pad"),
        Cell("b", True, "y"),
        Cell("c", True, "colab"),
        Cell("d", False, ""),
    )


def test_duplicate_ids_and_cells_without_source_are_noted():
    found = document(with_cells({"source": "a", "id": "x"}, None, {"source": "b", "id": "x"}))
    assert [cell.source for cell in found.cells] == ["a", "b"]
    assert "Left out 1" in found.notes[0] and "share an id (x)" in found.notes[1]


def test_format_3():
    cells = [{"cell_type": "heading", "source": ["T"]}, {"cell_type": "code", "input": ["x = 1"]}]
    found = document(json.dumps({"nbformat": 3, "worksheets": [{"cells": cells}]}).encode())
    assert found.cells == (Cell("T", False), Cell("x = 1"))
    assert "format 3" in found.notes[0]


def test_a_million_lines_of_output_are_dropped_even_from_a_zip():
    notebook = notebook_json(SOURCE)
    notebook["cells"][0]["outputs"] = [{"output_type": "stream", "text": ["hello\n"] * 10**6}]
    found = document(zip_bytes({"lab.ipynb": json.dumps(notebook, indent=1)}), "work.zip")
    assert found.cells == (Cell(SOURCE, True, "c0"),)
    assert "outputs were left out" in found.notes[0]


REFUSED = {
    "empty": b" \n",
    "no cells": with_cells(),
    "a PDF": b"%PDF-1.7\n\xe2\xe3",
    "a web page": b"\n<!DOCTYPE html>\n<html>",
    "word-processor": zip_bytes({"[Content_Types].xml": "<Types/>"}),
    "a picture": b"\x89PNG\r\n",
    "other than zip": b"\x1f\x8b\x08",
    "shortcut": b"version https://git-lfs.github.com/spec/v1\n",
    "cut off": CLEAN[: len(CLEAN) // 2],
    "git conflict": CLEAN.replace(b' "metadata"', b'\n<<<<<<< HEAD\n "metadata"', 1),
    "damaged at line 4": CLEAN.replace(b'"code",', b'"code";'),
    "is damaged at": CLEAN[:-2] + b",\n}",
    "not a notebook": b'{"images": []}',
    "more than one notebook": CLEAN + CLEAN,
    "neither a notebook nor": b"Sorry, my laptop broke.",
    "nested more than 200": b'{"cells": [], "a": ' + b"[" * 200 + b"]" * 200 + b"}",
    "200 deep": b"[" * 200_000,
    "10,000,000 values": b"[" + b"[]," * 5_000_001,
    "the limit is 5,000": notebook_bytes(*["x"] * 5001),
    "the limit is 1,000,000": notebook_bytes("x" * 1_000_001),
}


@pytest.mark.parametrize("words", REFUSED)
def test_what_cannot_be_read_says_why(words):
    assert words in cause(REFUSED[words])


@pytest.mark.parametrize(
    ("name", "words"),
    [("a.pdf", "PDF"), ("a.HTML", "web page"), ("a.docx", "word"), ("a.png", "picture"),
     ("a.tar.gz", "other than zip"), ("a.csv", "only a.csv")],
)  # fmt: skip
def test_other_formats_are_named(name, words):
    assert words in cause(b"x", name)


def test_a_notebook_over_the_size_limit(monkeypatch):
    monkeypatch.setattr(limits, "NOTEBOOK_BYTES", limits.MB)
    assert "is 2 MB, and the limit is 1 MB" in cause(CLEAN + b" " * 2 * limits.MB)


def test_no_cut_off_notebook_is_read_as_whole():
    for length in range(1, len(CLEAN)):
        assert "cut off" in cause(CLEAN[:length])


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(st.characters(), max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(
                ["cells", "worksheets", "source", "input", "id", "metadata", "nbgrader", "grade_id"]
            ),
            inner,
            max_size=4,
        )
    ),
    max_leaves=12,
)


@given(st.lists(JSON, max_size=4) | JSON)
def test_any_json_gives_a_document_or_a_cause(cells):
    submission = read_submission("s01", {"a.ipynb": json.dumps({"cells": cells}).encode()})
    assert len(submission.documents) + len(submission.unreadable) == 1
    for found in submission.documents:
        assert all(b"\r" not in (cell.source).encode() for cell in found.cells)


@settings(max_examples=60)
@given(
    st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\r")), min_size=1),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le"]),
)
def test_source_survives_any_encoding(sources, encoding):
    found = document(notebook_bytes(*sources).decode().encode(encoding))
    assert [cell.source for cell in found.cells] == sources


@settings(max_examples=200)
@given(
    st.sampled_from([("a.ipynb", CLEAN), ("a.py", SOURCE.encode()), ("a.zip", None)]),
    st.lists(st.tuples(st.integers(0, 400), st.binary(max_size=3)), min_size=1, max_size=4),
)
def test_damage_gives_a_document_or_a_cause(sample, edits):
    name, data = sample[0], bytearray(sample[1] or zip_bytes({"a.ipynb": CLEAN}))
    for place, patch in edits:
        data[place % len(data) : place % len(data) + 1] = patch
    submission = read_submission("s01", {name: bytes(data)})
    assert submission.documents or submission.unreadable[0].cause.endswith(".")


def test_the_manual_states_each_limit(request):
    manual = (request.config.rootpath / "docs/submissions.md").read_text(encoding="utf-8")
    for name, value in vars(limits).items():
        if name.isupper() and name != "MB":
            assert f" {limits.megabytes(value) if 'BYTES' in name else f'{value:,}'}" in manual


def test_reading_needs_no_heavy_imports():
    code = (
        "import sys, collatelab.grading.find, collatelab.classroom.lms;"
        "print({'torch', 'nbgrader', 'nbformat', 'dateparser', 'ftfy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
