"""What each lesson's handout holds, and what it must never hold."""

import ast
import json
import re
import shutil
import sys
import zipfile

import nbformat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from IPython.core.inputtransformer2 import TransformerManager
from nbgrader.converters import GenerateAssignment
from nbgrader.utils import compute_checksum
from typer.testing import CliRunner

import collatelab
from collatelab import data
from collatelab.classroom.create import create_class
from collatelab.classroom.handout.notebook import student_notebook
from collatelab.cli import app
from collatelab.core import paths
from collatelab.core.errors import UserError
from collatelab.course import catalog
from collatelab.notebook.builder import new_cell, notebook_of
from collatelab.notebook.names import unwrapped
from collatelab.notebook.solutions import starter
from support.grading import collatelab as command
from support.handouts import stored_in, unzipped_handout
from support.notebooks import cell

LESSONS = catalog.lessons()
TEXT_SUFFIXES = {".py", ".md", ".html"}


def release(root, *arguments):
    done = CliRunner().invoke(app, ["class", "release", str(root), *arguments])
    assert done.exit_code == 0, done.exception
    return done.output


@pytest.fixture(scope="module")
def classroom(tmp_path_factory):
    classroom = create_class(tmp_path_factory.mktemp("class"), zone="UTC")
    settings = classroom.root / "class.toml"
    text = settings.read_text(encoding="utf-8")
    with_questions = re.sub(r"(?m)^question_points = 0", "question_points = 2", text)
    assert with_questions != text
    settings.write_text(with_questions, encoding="utf-8")
    release(classroom.root)
    return classroom


def squeezed(text):
    return " ".join(text.split())


def strings_in(value):
    if isinstance(value, dict):
        return [text for item in value.values() for text in strings_in(item)]
    if isinstance(value, list):
        return [text for item in value for text in strings_in(item)]
    return [value] if isinstance(value, str) else []


def all_text(folder):
    notebook = json.loads(next(folder.glob("*.ipynb")).read_bytes())
    texts = strings_in([notebook, stored_in(folder)])
    files = [path for path in sorted(folder.rglob("*")) if path.suffix in TEXT_SUFFIXES]
    return squeezed(" ".join([*texts, *(path.read_text(encoding="utf-8") for path in files)]))


def secrets_of(lesson):
    """Pieces of text that belong to the instructor. What the lesson itself shows is no secret."""
    shown = squeezed(" ".join(starter(c.source) for c in lesson.cells if c.role != "check"))
    found = []
    for each in lesson.cells:
        for region in re.findall(r"BEGIN SOLUTION(.*?)#* ?END SOLUTION", each.source, re.DOTALL):
            found += [region, *(line for line in region.splitlines() if len(line.strip()) > 60)]
    for name in lesson.points:
        exercise = lesson.exercise(name)
        found += [exercise.why, *exercise.hints[1:], *(m.explanation for m in exercise.mistakes)]
    found = [text for text in map(squeezed, found) if len(text) > 30 and text not in shown]
    return [*found, *(f'check("{name}", {name})' for name in lesson.points)]


@pytest.mark.parametrize("name", LESSONS)
def test_a_handout_holds_no_secret(classroom, name):
    folder, secrets = classroom.root / "release" / name, secrets_of(LESSONS[name])
    text = all_text(folder)
    assert len(secrets) > 3 * len(LESSONS[name].points)
    assert [secret for secret in secrets if secret in text] == []

    key = [*paths.KEY.rglob("*.py"), *paths.KEY.rglob("*.toml"), *paths.SOLUTIONS.rglob("*.*")]
    private = {path.read_bytes() for path in key if path.is_file()}
    files = {
        p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()
    }
    assert not private & set(files.values())
    assert not any(str(classroom.settings.seed).encode() in content for content in files.values())
    with zipfile.ZipFile(folder.with_name(f"{name}.zip")) as archive:
        assert {n: archive.read(n) for n in archive.namelist()} == {
            f"{name}/{file}": content for file, content in files.items()
        }

    notebook = nbformat.read(folder / f"{name}.ipynb", 4)
    nbformat.validate(notebook)
    assert [c.id for c in notebook.cells if c.id not in ("hosted", "text-handout")] == [
        c.id for c in LESSONS[name].cells
    ]
    code = "\n".join(c.source for c in notebook.cells if c.cell_type == "code")
    assert not re.search("BEGIN (SOLUTION|HIDDEN)", code)
    guesses = dict(re.findall(r'(?m)^\s*predict\("([^"]+)", (.*)', code))
    assert set(guesses.values()) <= {"...)"}
    assert guesses.keys() == stored_in(folder)["predictions"].keys()


def nbgraders_cells(solved):
    """What `nbgrader generate_assignment` makes, less its steps that need a course's files."""
    notebook = nbformat.reads(json.dumps(solved), 4)
    for step in GenerateAssignment.preprocessors.default():
        if step.__name__ not in ("IncludeHeaderFooter", "SaveCells", "AddRubric"):
            notebook, _ = step().preprocess(notebook, {})
    return our_cells(notebook)


def our_cells(notebook):
    """Less those that hide a guess or that we add, and less the line that Validate runs."""
    cells = [c for c in notebook.cells if not c.id.startswith(("demo-", "text-handout", "hosted"))]
    for each in (c for c in cells if c.id.startswith("check-")):
        assert each.metadata.nbgrader.pop("checksum") == compute_checksum(each)
        each.source = ""
    return cells


@pytest.mark.parametrize("name", LESSONS)
def test_a_handout_has_the_stubs_and_checksums_that_nbgrader_makes(classroom, name):
    solved = json.loads((classroom.root / f"source/{name}/{name}.ipynb").read_bytes())
    released = nbformat.read(classroom.root / f"release/{name}/{name}.ipynb", 4)
    assert our_cells(released) == nbgraders_cells(solved)


MARKED_LINES = ["### BEGIN SOLUTION", "\t# END SOLUTION", "  x = 1  #BEGIN SOLUTION", "y = 2", ""]


@given(st.lists(st.sampled_from(MARKED_LINES), max_size=6), st.sampled_from(["code", "markdown"]))
@settings(derandomize=True, deadline=None)
def test_any_markers_are_refused_or_give_nbgraders_stub(lines, kind):
    marked = {"grade": True, "points": 1} if kind == "markdown" else {}
    solved = notebook_of([new_cell("answer-f", kind, "\n".join(lines), solution=True, **marked)])
    markers = ["BEGIN" in line for line in lines if "SOLUTION" in line]
    if any(markers) and markers != [True, False] * markers.count(True):
        with pytest.raises(UserError, match="come in pairs"):
            student_notebook(solved, "")
    else:
        assert our_cells(nbformat.from_dict(student_notebook(solved, ""))) == nbgraders_cells(
            solved
        )


def test_a_guess_is_hidden_in_a_cell_with_magics():
    source = '%%needs f\n%time f()\npredict("ints", {})'
    solved = notebook_of([new_cell("demo-1", "code", source.format(3))])
    assert student_notebook(solved, "")["cells"][0]["source"] == source.format("...")


def test_a_source_that_is_only_laid_out_differently_is_left_alone(tmp_path):
    root = create_class(tmp_path, ["04"], zone="UTC").root
    path = root / "source/04_padding/04_padding.ipynb"
    one_line = json.dumps(nbformat.read(path, 4)).encode()
    path.write_bytes(one_line)
    release(root)
    assert path.read_bytes() == one_line and not (root / "replaced").exists()


def test_the_search_finds_a_solution_that_is_there(classroom, tmp_path):
    lesson = LESSONS["04_padding"]
    folder = shutil.copytree(classroom.root / "release/04_padding", tmp_path / "copy")
    (folder / "notes.md").write_text(lesson.cell("answer", "pad_batch").source, encoding="utf-8")
    text = all_text(folder)
    assert any(secret in text for secret in secrets_of(lesson))


def imports_in(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))


def has_module(package, name):
    path = package.joinpath(*name.split(".")[1:])
    return path.with_suffix(".py").is_file() or (path / "__init__.py").is_file()


@pytest.mark.parametrize("name", LESSONS)
def test_a_handout_carries_what_its_cells_need(classroom, name):
    folder = classroom.root / "release" / name
    cells = [c.source for c in LESSONS[name].cells if c.role not in ("text", "question")]
    cells = [cell for cell in cells if "%%requires" not in cell]  # they skip without a library
    cells += [f"{p['setup']}\n{p['code']}" for p in stored_in(folder)["predictions"].values()]
    sources = [TransformerManager().transform_cell(unwrapped(source)) for source in cells]
    loaders = set(re.findall(r"\bdata\.(\w+)\(", "\n".join(sources))) & data.FOLDERS.keys()
    sources += [path.read_text(encoding="utf-8") for path in folder.rglob("*.py")]
    needed = {module for source in sources for module in imports_in(source)}
    needed |= {f"collatelab.{home}" for home in collatelab._HOMES.values()}

    ours = {n for n in needed if n.split(".")[0] == "collatelab" and has_module(paths.PACKAGE, n)}
    missing = {module for module in ours if not has_module(folder / "collatelab", module)}
    assert missing == {"collatelab.grading.self_study"}  # imported only where there is a key

    others = {n.split(".")[0] for n in needed} - sys.stdlib_module_names - {"collatelab"}
    others -= set(re.findall(r"(\w+)\.py\b", "\n".join(cells)))  # modules that the lesson writes
    packages = {"PIL": "pillow", "IPython": "ipython", "traitlets": "ipython"}
    listed = re.findall(r"(?m)^[\w-]+", (folder / "requirements.txt").read_text(encoding="utf-8"))
    assert {packages.get(other, other) for other in others} <= set(listed)

    carried = sorted(folder.glob("collatelab/_bundled/datasets/*"))
    assert {f for loader in loaders for f in data.FOLDERS[loader]} <= {p.name for p in carried}
    readme = (folder / "README.md").read_text(encoding="utf-8")
    assert all((p / "LICENCE.txt").is_file() and f"**{p.name}.** " in readme for p in carried)
    assert "Image ids" not in readme  # the list of the capstone's faults


@pytest.mark.parametrize(("hints", "points"), [(0, 0), (2, 3)])
def test_the_settings_decide_the_hints_and_the_question(tmp_path, hints, points):
    lesson = LESSONS["04_padding"]
    folder = unzipped_handout(lesson, tmp_path, hints=hints, question_points=points)
    assert stored_in(folder)["hints"]["pad_batch"] == [*lesson.exercise("pad_batch").hints[:hints]]
    assert [path.name for path in folder.glob("collatelab/_bundled/datasets/*")] == ["glosses"]
    notebook = nbformat.read(folder / "04_padding.ipynb", 4)
    question = cell(notebook, "question")
    assert question.metadata.get("nbgrader", {}).get("points", 0) == points
    assert question.source == "YOUR ANSWER HERE" if points else "no points" in question.source
    assert cell(notebook, "check-pad_batch").metadata.nbgrader.points == 3
    assert ("Hints are switched off" in cell(notebook, "text-handout").source) == (not hints)


def test_only_files_declared_public_are_released(tmp_path):
    root = create_class(tmp_path, ["04"], zone="UTC").root
    release(root)
    first = (root / "release/04_padding.zip").read_bytes()
    (root / "source/04_padding/reference.py").write_bytes(b"answer = 1")
    (root / "release/04_padding/marks").mkdir()
    (root / "release/04_padding/marks/scheme.txt").write_bytes(b"private")
    release(root, "padding")
    assert (root / "release/04_padding.zip").read_bytes() == first
    assert sorted(path.name for path in (root / "release/04_padding").iterdir()) == [
        *("04_padding.ipynb", "README.md", "check_before_handing_in.py"),
        *("collatelab", "requirements.txt"),
    ]
    assert [path.read_bytes() for path in root.glob("replaced/scheme-*.txt")] == [b"private"]


def test_an_instructors_own_lesson_is_released(tmp_path, monkeypatch):
    monkeypatch.setenv(catalog.COURSES_VARIABLE, "")
    assert command("new", tmp_path / "own").returncode == 0
    catalog.use_course(tmp_path / "own")
    lesson = catalog.find_lesson("my_lesson")
    root = create_class(tmp_path / "class", ["my_lesson"], zone="UTC").root
    release(root)
    text = all_text(root / "release/my_lesson")
    assert [secret for secret in secrets_of(lesson) if secret in text] == []
    assert all(squeezed(lesson.exercise(name).hints[0]) in text for name in lesson.points)
