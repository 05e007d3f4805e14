"""The learner's helpers, as they behave in a real notebook."""

import nbformat
import pytest

from support.notebooks import cell, run, solved, text_of

STATE = "(random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist())"

CELLS = {
    "setup": "import random, warnings, logging, os\nimport numpy as np, torch\n"
    "from torch import Tensor\n"
    "from collatelab import check, expect, fails, hint, predict, solution",
    "waits": "%%needs pad_batch\nprint('ran')",
    "right": cell(solved(), "answer-pad_batch").source,
    "runs": "%%needs pad_batch\nprint('ran')\n6 * 7",
    "noisy": """\
calls, log = 0, []
logging.basicConfig()
def noisy(sequences, pad_value=0):
    global calls
    calls += 1
    log.append(random.random() + np.random.rand() + torch.rand(1))
    warnings.warn("careful"); logging.warning("careful"); os.write(2, b"careful"); print("hello")
    return pad_batch(sequences, pad_value)""",
    "quiet": f"before = {STATE}\ncheck('pad_batch', noisy).score",
    "state": f"print(calls, log, before == {STATE}, torch.are_deterministic_algorithms_enabled())",
    "alias": "lengths_to_mask = lambda lengths, max_len=None: 1 / 0\ncheck(lengths_to_mask)",
    "blame": "def text_collate(batch, pad_id=0):\n    lengths_to_mask(batch)\ncheck(text_collate)",
    "input": "def masked_mean(x, mask):\n    input()\ncheck(masked_mean)",
    "example": "%%example masked_mean\nmasked_mean(1, 2)",
    "markup": "check('pad_batch', lambda *a, **k: print('<script>') or '<b>')",
    "loop": "def spin(*args, **kwargs):\n    while True: pass\n"
    "import collatelab.grading.self_study as c; c.time_limit = lambda _: 0.3\n"
    "check('pad_batch', spin)",
    "sleep": "import time\nc.time_limit = lambda _: 0.1\n"
    "check('pad_batch', lambda *a, **k: time.sleep(60))\nc.time_limit = lambda _: 10",
    "library": "%%requires json no_such_library\nprint('ran')",
    "both": "%%requires json\n%%needs pad_batch\n6 * 7",
    "helper": "own = pad_batch\ndef pad_batch(*a, **k): return own(*a, **k)\ncheck(pad_batch)",
    "broken": "own = lambda *a, **k: None",
    "again": "%%needs pad_batch\nprint('ran')",
    "expect": "expect({'a': torch.tensor([1, 2])}, {'a': torch.tensor([1, 3])})",
    "hints": "for _ in range(4): hint('pad_batch')",
    "solution": "solution('pad_batch'); solution('04_padding')",
    "predict": "predict('buffer-dtype', ...); predict('buffer-dtype', [0.5, 1.75])",
    "fails": "with fails():\n    torch.zeros(2) + torch.zeros(3)",
    "succeeds": "try:\n    with fails(): pass\nexcept AssertionError as error: print(error)",
}
REFUSED = {
    "hint('pad_bach')": "There is no exercise 'pad_bach'. Is it 'pad_batch'?",
    "check(spin)": "No exercise is called spin.",
    "def stop(*a): raise KeyboardInterrupt\ncheck('pad_batch', stop)": "You stopped the check",
}


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    made = [nbformat.v4.new_code_cell(source, id=name) for name, source in CELLS.items()]
    made += [
        nbformat.v4.new_code_cell(
            source, id=f"refused-{n}", metadata={"tags": ["raises-exception"]}
        )
        for n, source in enumerate(REFUSED)
    ]
    notebook = run(nbformat.v4.new_notebook(cells=made), tmp_path_factory.mktemp("kernel"))
    return {each.id: each for each in notebook.cells}


def test_each_helper_says_what_it_should(cells):
    assert text_of(cells["waits"]).startswith("Skipped until pad_batch passes its check.")
    assert "Run All Above" in text_of(cells["waits"])
    assert text_of(cells["runs"]).split() == ["ran", "42"]
    said = {
        "alias": ["lengths_to_mask: raised an error", "line 1, in <lambda>", "ZeroDivisionError"],
        "blame": ["Mend lengths_to_mask too. Even then, text_collate has a fault of its own."],
        "input": ["input() cannot be used here"],
        "example": ["The example did not run", "in masked_mean"],
        "loop": ["pad_batch: ran out of time", "pad_batch([torch.tensor([7, 3, 2])"],
        "expect": ['result["a"][1] is 2, expected 3.', ">2<"],
        "hints": ["hint 1 of 3", "hint 3 of 3", "That is the last hint"],
        "solution": ["first.new_full(", "Model answer. No."],
        "predict": ["What does this give?", "What happens: [0, 1]", "Not quite"],
        "fails": ["This fails, as it was meant to", "RuntimeError"],
        "succeeds": ["meant to fail"],
        "sleep": ["still waiting after 0.5 seconds"],
        "library": ["Skipped: this cell uses no_such_library,"],
        "both": ["42"],
        "helper": ["pad_batch: passed"],
        "again": ["Skipped until pad_batch"],
    }
    for name, phrases in said.items():
        text = text_of(cells[name])
        assert [phrase for phrase in phrases if phrase not in text] == [], text
        assert "collatelab/" not in text

    # Stock nbgrader scores any stderr as 0, and reads the cell's result as the points.
    assert [output.output_type for output in cells["quiet"].outputs] == [
        "display_data",
        "execute_result",
    ]
    assert cells["quiet"].outputs[1].data["text/plain"] == "3.0"
    assert text_of(cells["state"]) == "0 [] True False\n"

    [shown] = cells["markup"].outputs
    assert "&lt;script&gt;" in shown.data["text/html"]
    assert "<script>" not in shown.data["text/html"]


def test_a_call_that_cannot_be_answered_gets_one_sentence_and_no_frames(cells):
    for n, opening in enumerate(REFUSED.values()):
        [line] = cells[f"refused-{n}"].outputs[-1].traceback
        assert line.startswith(opening)
