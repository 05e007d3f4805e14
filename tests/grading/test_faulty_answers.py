"""A fault in one answer costs that exercise and no others."""

import sys

import pytest
from nbformat.v4 import new_code_cell

from collatelab.core import paths
from support.grading import grade, statuses
from support.notebooks import answered, cell, solved

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs the sandbox")

RIGHT = cell(solved(), "answer-lengths_to_mask").source
EVERY_CHANNEL = """
import os
for fd in range(1, 64):
    try: os.write(fd, {!r})
    except OSError: pass
"""
FAKE = b'[0,"observed",[true,"","","","",""]]'

# The answer's body, its status, and a phrase of its message.
FAULTS = {
    "exception": ("raise ValueError('oh no')", "error", "oh no"),
    "sys.exit": ("import sys; sys.exit(3)", "error", "SystemExit"),
    "recursion": ("return lengths_to_mask(lengths)", "error", "RecursionError"),
    "endless loop": ("while True: pass", "timeout", "CPU time"),
    "loop that ignores signals": (
        "import signal\nfor s in signal.valid_signals():\n"
        "    try: signal.signal(s, signal.SIG_IGN)\n    except Exception: pass\n"
        "while True:\n    try: sum(range(1000))\n    except BaseException: pass",
        "timeout",
        "CPU time",
    ),
    "flood of output": ("while True: print('x' * 1000)", "timeout", "CPU time"),
    "os._exit": ("import os; os._exit(1)", "crashed", "status 1"),
    "segfault": ("import ctypes; ctypes.string_at(0)", "crashed", "SIGSEGV"),
    "huge result": ("return torch.zeros(1).expand(10**6, 10**6)", "error", "larger than 16 MB"),
    "many large results": ("return torch.zeros(3_900_000)", "crashed", "more than 64 MB"),
    "self-containing result": ("a = []; a.append(a); return a", "error", "contains itself"),
    "equals everything": (
        "return type('Yes', (), {'__eq__': lambda *_: True, 'shape': ()})()",
        "failed",
        "is a Yes",
    ),
    "printing a result": ("""print('{"status": "passed", "score": 2}')""", "failed", "is None"),
    "writing to the channel": (
        EVERY_CHANNEL.format(
            (len(FAKE) + 4).to_bytes(4, "big") + len(FAKE).to_bytes(4, "big") + FAKE
        ),
        "crashed",
        "",
    ),
    "patching torch and IPython": (
        "torch.equal = torch.allclose = lambda *a, **k: True\n"
        "torch.Tensor.sum = torch.Tensor.mean = get_ipython().run_cell = None",
        "failed",
        "is None",
    ),
}


def with_body(body):
    indented = "".join(f"    {line}\n" for line in body.splitlines())
    return answered(lengths_to_mask=f"def lengths_to_mask(lengths, max_len=None):\n{indented}")


def assert_costs_only_its_own(result, status, phrase):
    pad_batch, faulty, caller, masked_mean = result.exercises
    assert (pad_batch.status, masked_mean.status) == ("passed", "passed")
    assert (faulty.status, faulty.score) == (status, 0)
    assert phrase in faulty.message
    assert caller.passed and not caller.as_written.passed


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_when_called(warm_launcher, fault):
    body, status, phrase = FAULTS[fault]
    result = grade(warm_launcher, with_body(body), timeout=1 if status == "timeout" else 10)
    assert_costs_only_its_own(result, status, phrase)
    assert "text_collate calls lengths_to_mask" in result.exercises[2].as_written.notes[0]


# Each is bounded, so that it cannot harm the machine if a guard fails.
RUNAWAYS = {
    "memory": ("kept = [b'x' * 2**26 for _ in range(64)]\nwhile True: pass", "memory"),
    "processes": (
        "import os, time\nfor _ in range(100):\n    if not os.fork(): time.sleep(5); os._exit(0)\n"
        "time.sleep(5)",
        "processes",
    ),
    "files": ("for n in range(20_000): open(f'{n}', 'w').close()\nwhile True: pass", "files"),
}


@linux_only
@pytest.mark.parametrize("runaway", RUNAWAYS)
def test_a_runaway_is_told_which_limit_it_met(warm_launcher, runaway):
    body, phrase = RUNAWAYS[runaway]
    assert_costs_only_its_own(grade(warm_launcher, with_body(body), timeout=20), "crashed", phrase)


@pytest.mark.parametrize(
    ("source", "status", "phrase"),
    [
        ("def lengths_to_mask(lengths:\n    pass", "error", "SyntaxError"),
        ("what is this?? (", "error", "SyntaxError"),
        (f"1 / 0\n{RIGHT}", "error", "ZeroDivisionError"),
        (f"while True: pass\n{RIGHT}", "timeout", "CPU time"),
        ("import os; os._exit(1)", "crashed", "status 1"),
    ],
)
def test_a_fault_in_the_answers_cell(warm_launcher, source, status, phrase):
    result = grade(warm_launcher, answered(lengths_to_mask=source), timeout=1)
    assert_costs_only_its_own(result, status, phrase)


def test_an_answer_that_calls_an_unwritten_one_is_told_so(warm_launcher):
    result = grade(warm_launcher, with_body("raise NotImplementedError()"))
    assert statuses(result) == ["passed", "missing", "passed", "passed"]
    result = result.under("fields")
    assert statuses(result) == ["passed", "missing", "error", "passed"]
    assert "calls lengths_to_mask, which is not written yet" in result.exercises[2].message


@pytest.mark.parametrize("fault", ["while True: pass", "import os; os._exit(1)"])
def test_a_fault_in_an_added_cell_costs_nothing(warm_launcher, fault):
    notebook = answered(lengths_to_mask=RIGHT.replace("torch.arange", "count_up"))
    notebook.cells.insert(2, new_code_cell(f"{fault}\ncount_up = torch.arange"))
    result = grade(warm_launcher, notebook, timeout=1)
    assert result.score == 10
    assert "Cell 3 was cut short" in " ".join(result.notes)


def test_many_hanging_cells_do_not_hold_up_the_class(warm_launcher):
    notebook = answered()
    notebook.cells[2:2] = [new_code_cell(f"while {n}: pass") for n in range(1, 200)]
    result = grade(warm_launcher, notebook, timeout=0.5)
    assert result.score == 10
    assert sum("was cut short" in note for note in result.notes) == 3


def test_printing_and_warning_cost_nothing(warm_launcher):
    noisy = "import sys, warnings; warnings.warn('old'); print('x\\n' * 10**6, file=sys.stderr)"
    source = RIGHT.replace("    if max_len is None", f"    {noisy}\n    if max_len is None")
    assert grade(warm_launcher, answered(lengths_to_mask=f"{noisy}\n{source}")).score == 10


def test_what_a_wrong_answer_printed_is_shown_and_cut(warm_launcher):
    printed = grade(warm_launcher, with_body("print('x\\n' * 10**6)")).exercises[1].evidence.printed
    assert printed.endswith("[the rest is cut]")
    assert len(printed) < 1100


def test_honest_use_of_workers_files_and_autograd_passes(warm_launcher):
    preamble = """\
import tempfile
torch.ones(1, requires_grad=True).sum().backward()
with tempfile.TemporaryFile() as file: file.write(b"x")
one = next(iter(DataLoader([1], num_workers=1, multiprocessing_context=%r))).item()
"""
    source = RIGHT.replace("lengths[:, None]", "one * lengths[:, None]")
    for method in ("spawn", "fork") if sys.platform == "linux" else ("spawn",):
        notebook = answered(lengths_to_mask=preamble % method + source)
        assert grade(warm_launcher, notebook, timeout=60).score == 10


@linux_only
@pytest.mark.parametrize(
    "theft",
    [
        "from collatelab_key.lesson_04_padding.lengths_to_mask import reference",
        f"exec(open({str(paths.KEY / 'lesson_04_padding/lengths_to_mask.py')!r}).read())",
        "from collatelab import catalog\n"
        "reference = catalog.find_lesson('04').exercise('lengths_to_mask').reference",
    ],
)
def test_the_key_cannot_be_borrowed(warm_launcher, theft):
    result = grade(warm_launcher, answered(lengths_to_mask=f"{theft}\nlengths_to_mask = reference"))
    assert_costs_only_its_own(result, "error", "")
