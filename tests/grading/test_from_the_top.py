"""The short cut costs no point, and an ordinary wrong answer is not run twice."""

import json
from types import SimpleNamespace

import pytest

from collatelab.course import catalog
from collatelab.notebook.from_the_top import places_of
from collatelab.notebook.grounds import Grounds
from collatelab.notebook.plan import Run, make_plan
from collatelab.notebook.reader import read_document
from collatelab.notebook.runner import CellRun
from support.grading import collatelab, grade, results_in, statuses
from support.habits import HABITS, above, add, inside, without_training
from support.notebooks import answered, cell, save, untouched
from support.slow import full_except


def right(**answers):
    return without_training(answered(**answers))


def with_habits(*habits):
    notebook = right()
    for n, (habit, name) in enumerate(habits):
        HABITS[habit](notebook, name, n)
    return notebook


def plan_of(notebook, lesson="04_padding"):
    document = read_document("a.ipynb", json.dumps(notebook).encode())
    return make_plan(document, catalog.find_lesson(lesson))


def counting(launcher):
    started = []

    def launch(*arguments, **options):
        started.append(launcher.launch(*arguments, **options))
        return started[-1]

    return SimpleNamespace(launch=launch, started=started)


def test_a_reset_above_the_set_up_costs_nothing(warm_launcher):
    result = grade(warm_launcher, with_habits(("resets first", "")))
    assert (result.score, result.notes) == (10, ())


def test_a_timed_call_above_a_definition_costs_nothing(warm_launcher):
    notebook = above(right(), "lengths_to_mask", "%time p, n = pad_batch(toy)")
    result = grade(warm_launcher, notebook)
    assert (result.score, result.notes) == (10, ())


def test_a_result_kept_under_the_answers_name_is_no_definition(warm_launcher):
    trial = "x, mask = torch.ones(1, 2, 3), torch.ones(1, 2) > 0\n"
    result = grade(warm_launcher, add(right(), trial + "masked_mean = masked_mean(x, mask)"))
    assert result.score == 10 and result.exercises[3].code.startswith("def masked_mean")
    [note] = result.notes
    assert "gives the name masked_mean to something else" in note


@pytest.mark.full
@pytest.mark.parametrize("last", ["{hang}\nfrom math import inf", "from math import *\n{hang}"])
def test_four_cells_that_hang_cost_nothing(warm_launcher, last):
    notebook = inside(right(), "pad_batch", "assert inf")
    for source in ["{hang}"] * 3 + [last]:
        add(notebook, source.format(hang="while True: pass"), "answer-pad_batch")
    assert grade(warm_launcher, notebook, timeout=0.5).score == 10


@pytest.mark.full
def test_a_notebook_with_too_many_hangs_to_confirm_is_listed(warm_launcher):
    notebook = inside(right(), "masked_mean", "assert inf")
    for source in ["while True: pass"] * 8 + ["from math import *"]:
        add(notebook, source, notebook.cells[2].id)
    [reason] = grade(warm_launcher, notebook, timeout=0.5).review
    assert "masked_mean may pass when the whole notebook is run" in reason


@pytest.mark.full
def test_a_wrong_answer_after_a_reset_gets_its_own_score_and_words(warm_launcher):
    slip = ("slips", "masked_mean")
    plain, reset = (with_habits(slip, *more) for more in ([], [("resets first", "")]))
    first, second = (grade(warm_launcher, each).exercises[3] for each in (plain, reset))
    assert first == second and 0 < first.score < 2


def test_an_ordinary_wrong_answer_in_an_ordinary_notebook_starts_one_process(warm_launcher):
    notebook = answered()
    for habit in ("slips", "tries it", "times it", "runs commands", "has an error in a cell"):
        HABITS[habit](notebook, "masked_mean", 0)
    add(notebook, "device = 'cuda' if torch.cuda.is_available() else 'cpu'", "answer-pad_batch")
    add(notebook, "import no_such_plots\nplt.rcParams['font.size'] = 9", "answer-masked_mean")
    add(notebook, "import os\nos.environ['KMP_DUPLICATE_LIB_OK'] = 'TRUE'", "answer-pad_batch")
    above(notebook, "masked_mean", "import math\nZERO = 0\ndef helper(x): return math.ceil(x)")
    inside(notebook, "masked_mean", "helper(ZERO)")
    cell(notebook, "answer-pad_batch").source += "\nprint(pad_batch(toy))"
    launcher = counting(warm_launcher)
    result = grade(launcher, notebook)
    assert statuses(result) == ["passed"] * 3 + ["failed"]
    assert (len(launcher.started), result.notes, result.review) == (1, (), ())


def test_an_answer_that_hangs_is_not_waited_for_at_each_trial(warm_launcher):
    notebook = inside(answered(), "masked_mean", "while True: pass")
    trial = "masked_mean(torch.ones(1, 1, 1), torch.ones(1, 1) > 0)"
    cell(notebook, "answer-masked_mean").source += f"\n{trial}"
    for source in (trial, f"mean = {trial}", f"print({trial})"):
        add(notebook, source, "example-masked_mean")
    launcher = counting(warm_launcher)
    result = grade(launcher, notebook, timeout=1)
    assert (result.score, len(launcher.started)) == (8, 2)  # the first trial, and the tests


@pytest.mark.parametrize("name", catalog.lessons())
def test_no_lesson_puts_its_own_answers_in_doubt(name):
    """Or else each wrong answer to it would cost a run of the whole lesson."""
    plan = plan_of(answered(name), name)
    grounds = Grounds(plan, [CellRun(s, reached=1000) for s in plan.steps if isinstance(s, Run)])
    assert [e for e in plan.code if grounds.is_in_doubt(e, places_of(plan, e), [])] == []


# What goes above pad_batch, and what goes inside it.
SAVED = {
    "a call of cuda": ("", "sequences = [each.cuda() for each in sequences]"),
    "a device": ("gpu = torch.device('cuda:0')", "torch.zeros(1, device=gpu).to('mps').to(gpu)"),
    "a default device": ("torch.set_default_device('cuda')", "pass"),
    "a question to the GPU": ("print(torch.cuda.get_device_name(0))", "pass"),
    "a command's output": ("lines = !nvidia-smi\nprint(lines[0], lines.n)", "pass"),
    "a progress bar": ("from tqdm.notebook import tqdm", "sequences = list(tqdm(sequences))"),
    "an unused package": ("", "import no_such_frames as pd"),
    "a package in an annotation": (
        "import no_such_frames as pd\ndef helper(x: pd.Frame | None): pass",
        "helper(1)",
    ),
    "a package in a subscripted annotation": (
        "from no_such_typing import Float\ndef helper(x: Float[Tensor, 'b l']): pass",
        "helper(1)",
    ),
}


@pytest.mark.parametrize("difference", full_except("a call of cuda", list(SAVED)))
def test_another_machine_costs_nothing_where_that_is_sound(warm_launcher, difference):
    before, line = SAVED[difference]
    result = grade(warm_launcher, inside(above(right(), "pad_batch", before), "pad_batch", line))
    assert (result.under("fields").score, result.review) == (10, ())


LISTED = {
    "a package": ("import no_such_frames as pd", "pd.Frame()", "imports no_such_frames, which"),
    "a module left behind": ("from myutils import SIZE", "assert SIZE", "imports myutils, which"),
    "all of a module": ("from myutils import *", "helper()", "imports myutils, which"),
    "a script left behind": ("%run myutils.py", "helper()", "myutils.py"),
    "a file": ("", "open('/Users/s01/sizes.txt')", "opens /Users/s01/sizes.txt, which"),
    "a command's output": ("said = !echo 3", "assert said == ['3']", "`!command`"),
    "a GPU's own": ("", "torch.cuda.get_device_name(0)", "uses a GPU"),
    "typing": ("size = int(input())", "assert size", "input()"),
}


@pytest.mark.parametrize("difference", full_except("a module left behind", list(LISTED)))
def test_and_otherwise_a_person_is_asked(warm_launcher, difference):
    before, line, phrase = LISTED[difference]
    notebook = inside(above(right(), "masked_mean", before), "masked_mean", line)
    result = grade(warm_launcher, notebook)
    [reason] = result.review
    assert result.score == 8 and reason.startswith("The answer to masked_mean") and phrase in reason


@pytest.mark.full
def test_a_slip_on_a_gpu_is_a_slip_and_needs_nobody(warm_launcher):
    plain = grade(warm_launcher, with_habits(("slips", "masked_mean")))
    notebook = inside(with_habits(("slips", "masked_mean")), "masked_mean", "x = x.cuda()")
    result = grade(warm_launcher, notebook)
    assert (result.score, result.review) == (plain.score, ())


@pytest.mark.full
def test_the_command_says_whom_to_review_and_grades_both_lessons_of_a_script(tmp_path):
    save(inside(right(), "masked_mean", "import myutils; myutils.go()"), tmp_path / "in/s01.ipynb")
    notebooks = answered("02_loader"), answered()
    code = [each.source for n in notebooks for each in n.cells if each.id.startswith("answer")]
    (tmp_path / "in/s02.py").write_text("\n\n".join(code), encoding="utf-8")
    done = collatelab("grade", tmp_path / "in", "--out", tmp_path / "out")
    [reason] = results_in(tmp_path / "out")["s01"]["review"]
    assert "myutils" in reason and f"Review s01: {reason}" in done.stdout
    assert reason in (tmp_path / "out/grades.csv").read_text(encoding="utf-8")
    entries = json.loads((tmp_path / "out/results.json").read_bytes())["submissions"]
    both = {e["lesson"]: e["score"] / e["max_score"] for e in entries if e["student"] == "s02"}
    assert both == {"02_loader": 1, "04_padding": 1}


def test_a_demonstration_of_an_earlier_edition_is_not_the_students_code():
    notebook = untouched()
    add(notebook, "print('reworded since')").cells[-1].id = "demo-520a1830"
    assert not plan_of(notebook).cells[-1].is_own
    notebook.cells[-1].source += "\nmine = 1"
    assert plan_of(notebook).cells[-1].is_own


def test_an_answer_under_timeit_is_graded(warm_launcher):
    notebook = right()
    home = cell(notebook, "answer-lengths_to_mask")
    home.source = f"%%timeit -n 1\n{home.source}"
    assert grade(warm_launcher, notebook).score == 10


def test_a_wrong_definition_after_a_right_one_is_listed(warm_launcher):
    notebook = right()
    add(notebook, "def masked_mean(x, mask): return x.mean(1)", "check-masked_mean")
    [reason] = grade(warm_launcher, notebook).review
    assert reason.startswith("The answer to masked_mean fails as cell") and "has another" in reason
