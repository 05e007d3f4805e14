from collatelab.course import catalog
from collatelab.course.exams.drill import write_drill
from support.grading import collatelab
from support.notebooks import answered, save


def test_start_adds_what_is_missing_and_never_overwrites(tmp_path):
    mine = save(answered(), tmp_path / "04_padding.ipynb")
    before = mine.read_bytes()
    assert collatelab("start", tmp_path, "--no-lab").returncode == 0
    assert sorted(path.stem for path in tmp_path.glob("*.ipynb")) == list(catalog.lessons())
    assert mine.read_bytes() == before
    assert "(0 added" in collatelab("start", "--no-lab", cwd=tmp_path).stdout


def test_progress_says_what_is_solved_and_what_is_next(tmp_path):
    save(answered(masked_mean="def masked_mean(x, mask): ..."), tmp_path / "04_padding.ipynb")
    drill = write_drill(tmp_path, "text", 3)
    done = collatelab("progress", tmp_path)
    assert drill.stem in done.stdout and "0 of 1" in done.stdout
    assert "3 of 4" in done.stdout, done.stderr
    assert "Next: masked_mean, in 04_padding.ipynb" in done.stdout


def test_progress_without_a_workspace_says_how_to_make_one(tmp_path):
    done = collatelab("progress", cwd=tmp_path)
    assert done.returncode == 2
    assert "collatelab start" in done.stderr
