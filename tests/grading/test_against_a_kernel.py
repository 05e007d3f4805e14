"""Generated notebooks get from the grader the scores that `check` gives in a real kernel."""

import pytest
from jupyter_client.manager import start_new_kernel

from support.grading import grade
from support.habits import corpus
from support.slow import full_except

# The modules stay loaded between notebooks, since importing torch is most of a kernel's time.
FORGET = """\
%reset -f
import os, sys, torch
os.chdir({folder!r})
sys.path_importer_cache.clear()
for name in [name for name in sys.modules if name.startswith("three_")]: del sys.modules[name]
for name in [name for name in vars(torch) if name.startswith("size_")]: delattr(torch, name)
%reset -f"""


@pytest.fixture(scope="module")
def kernel():
    manager, client = start_new_kernel(startup_timeout=180)
    yield client
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def scores_in_jupyter(kernel, notebook, folder):
    """Each cell in turn, carrying on after an error, as a student does with Shift+Enter."""

    def execute(source, **asked):
        options = {"user_expressions": asked, "stop_on_error": False, "timeout": 300}
        return kernel.execute(source, reply=True, **options)["content"]

    assert execute(FORGET.format(folder=str(folder)))["status"] == "ok"
    scores = []
    for cell in notebook.cells:
        role, _, name = cell.id.partition("-")
        if role == "check":
            found = execute("", score=f"check({name}).score")["user_expressions"]["score"]
            scores.append(float(found["data"]["text/plain"]))
        elif cell.cell_type == "code":
            execute(cell.source)
    return scores


@pytest.mark.parametrize("seed", full_except(0, range(6)))
def test_the_grader_agrees_with_jupyter(kernel, warm_launcher, tmp_path_factory, seed):
    for habits, notebook in corpus(seed, size=5 if seed else 2):
        in_jupyter = scores_in_jupyter(kernel, notebook, tmp_path_factory.mktemp("jupyter"))
        result = grade(warm_launcher, notebook)
        assert [exercise.score for exercise in result.exercises] == in_jupyter, habits
        assert (sum(in_jupyter) < 10) == any(name == "slips" for name, _ in habits), habits
        assert result.review == (), habits
