"""A process killed from outside, or a deadline, is not held against the student."""

import sys
import time
from types import SimpleNamespace

import pytest

from support.grading import grade, statuses
from support.habits import above, inside, without_training
from support.notebooks import answered

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs signals")

# The test cannot aim at the right moment from outside, so it leaves a file that sets off the kill.
KILL = "import os; os.path.exists('doomed') and os.kill(os.getpid(), 9)"
KILL_A_WORKER = (
    "import os; os.path.exists('doomed') and list(DataLoader("
    "[1], num_workers=1, collate_fn=lambda _: os.kill(os.getpid(), 9)))"
)


def dooming(launcher, count):
    """The first `count` processes are killed."""
    doomed = [{"doomed": b""}] * count

    def launch(files, **options):
        return launcher.launch({**files, **(doomed.pop() if doomed else {})}, **options)

    return SimpleNamespace(launch=launch)


@pytest.mark.parametrize(
    ("place", "kill"),
    [(inside, KILL), (above, KILL), pytest.param(inside, KILL_A_WORKER, marks=pytest.mark.full)],
)
def test_one_kill_leaves_no_trace(warm_launcher, place, kill):
    notebook = place(answered(), "pad_batch", kill)
    result = grade(dooming(warm_launcher, 1), notebook, timeout=60)
    assert (result.under("fields").score, result.notes, result.review) == (10, (), ())


def test_a_kill_that_recurs_is_listed(warm_launcher):
    result = grade(dooming(warm_launcher, 99), inside(answered(), "masked_mean", KILL))
    assert statuses(result) == ["passed"] * 3 + ["crashed"]
    [reason] = result.review
    assert "masked_mean may not be at fault" in reason and "out of memory" in reason


@pytest.mark.full
def test_a_blocked_answer_leaves_time_for_the_others(warm_launcher):
    notebook = inside(without_training(answered()), "masked_mean", "import time; time.sleep(999)")
    notebook.cells.reverse()  # so that it is examined first
    result = grade(warm_launcher, notebook, timeout=180, deadline=time.monotonic() + 30)
    assert statuses(result) == ["passed"] * 3 + ["timeout"]
    assert "its share of the time left" in result.review[0]


def test_at_the_deadline_what_is_known_is_kept(warm_launcher):
    def launch(files, deadline):
        started.append(files)
        return warm_launcher.launch(files, deadline=0 if started[1:] else deadline)

    started = []
    notebook = inside(answered(), "text_collate", "import os; os._exit(1)")
    result = grade(SimpleNamespace(launch=launch), notebook)
    assert (result.score, statuses(result)) == (5, ["passed", "passed", "timeout", "timeout"])
    assert "The answer to masked_mean was not tested: time ran out." in result.review
