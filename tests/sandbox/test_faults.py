"""Every flood here is a bounded loop, so that a failed guard cannot harm the machine."""

import sys
import time

import pytest

from collatelab.runtime.stopped import Stopped
from collatelab.sandbox.limits import MB, Limits
from support.sandboxes import EVERY_KIND, posix_only, run, start

LIMITS = Limits(
    memory_bytes=150 * MB,
    processes=8,
    threads=40,
    scratch_bytes=4 * MB,
    scratch_files=100,
    message_bytes=MB,
)
SPIN = "end = time.process_time() + 20\nwhile time.process_time() < end: pass"
CHANNEL = "[c.cell_contents for c in send.__closure__ if hasattr(c.cell_contents, 'flush')][0]"
IMPORTS = "import ctypes, os, signal, subprocess, sys, tempfile, threading, time"


@pytest.fixture(scope="module", params=EVERY_KIND)
def launcher(request):
    with start(request.param, limits=LIMITS) as launcher:
        yield launcher


@pytest.fixture
def child(launcher):
    with launcher.launch() as child:
        run(child, IMPORTS)
        yield child


def case(name, code, reason, posix=False):
    return pytest.param(code, reason, id=name, marks=[posix_only] if posix else [])


@pytest.mark.parametrize(
    "code",
    [
        pytest.param(SPIN, id="loop"),
        pytest.param(
            "signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())\n" + SPIN,
            id="deaf loop",
            marks=posix_only,
        ),
        pytest.param(f"if os.fork(): os.wait()\n{SPIN}", id="in a subprocess", marks=posix_only),
    ],
)
def test_cpu_time_is_limited(child, code):
    with pytest.raises(Stopped) as caught:
        run(child, code, cpu_seconds=0.2)
    assert caught.value.status == "timeout"
    assert str(caught.value) == "it used more than 0.2 seconds of CPU time"


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        case("exit", "os._exit(3)", "it ended Python with exit status 3"),
        case("quiet exit", "sys.exit(0)", "it ended Python with exit status 0"),
        case("bare exit", "sys.exit()", "it ended Python with exit status 0"),
        case(
            "exit with a process left",
            f"if os.fork(): os._exit(4)\ntime.sleep(20); os.write({CHANNEL}.fileno(), bytes(20))",
            "it ended Python with exit status 4",
            posix=True,
        ),
        case("segfault", "ctypes.string_at(0)", "it crashed Python with signal SIGSEGV", True),
        case("abort", "os.abort()", "it crashed Python with signal SIGABRT", posix=True),
        case(
            "memory",
            "kept = [b'x' * 2**20 for _ in range(250)]",
            "it used more than 150 MB of memory",
        ),
        case(
            "memory of several processes",
            "os.fork(); os.fork(); kept = b'x' * 60 * 2**20; time.sleep(30)",
            "it used more than 150 MB of memory",
            posix=True,
        ),
        case(
            "processes",
            "for _ in range(12):\n if not os.fork(): time.sleep(30); os._exit(0)",
            "it started more than 8 processes",
            posix=True,
        ),
        case(
            "threads",
            "for _ in range(50): threading.Thread(target=time.sleep, args=[30]).start()",
            "it started more than 40 threads",
        ),
        case(
            "large file",
            "with open('big', 'wb') as f:\n for _ in range(20): f.write(bytes(2**20))",
            "it wrote more than 4 MB of files",
        ),
        case(
            "many files",
            "for n in range(500): open(str(n), 'w').close()",
            "it made more than 100 files",
        ),
        case("large result", "result = 'x' * 2**21", "it produced a result of more than 1 MB"),
        case(
            "stray write",
            f"os.write({CHANNEL}.fileno(), b'full marks, please')",
            "it wrote to the grader's own channel",
        ),
    ],
)
def test_a_fault_names_its_cause_and_costs_one_child(launcher, child, code, reason):
    with pytest.raises(Stopped) as caught:
        run(child, code)
    assert (caught.value.status, str(caught.value)) == ("crashed", reason)
    with pytest.raises(Stopped, match=reason):
        child.receive()
    with launcher.launch() as fresh:
        assert run(fresh, "result = 1") == 1


def test_files_without_a_name_count_too(launcher, child):
    if launcher.isolation == "none":
        pytest.skip("only the sandbox promises this")
    with pytest.raises(Stopped, match="4 MB of files"):
        run(child, "f = tempfile.TemporaryFile(); f.write(bytes(6 * 2**20)); f.flush()")


@posix_only
def test_a_folder_that_cannot_be_measured_is_not_called_too_many_files(launcher, child):
    if launcher.isolation == "namespaces":
        pytest.skip("there, the scratch folder is measured without reading it")
    with pytest.raises(Stopped, match="locked, or nested too deep"):
        run(child, "for _ in range(25): os.mkdir('d' * 200); os.chdir('d' * 200)")


def test_shared_memory_counts_as_memory(launcher, child):
    if launcher.isolation == "none":
        pytest.skip("only the sandbox has a /dev/shm of its own")
    with pytest.raises(Stopped, match="150 MB of memory"):
        run(child, "f = open('/dev/shm/a', 'wb+')\nfor _ in range(200): f.write(bytes(2**20))")


@pytest.mark.skipif(sys.platform != "linux", reason="counts shared pages as Linux does")
def test_memory_that_processes_share_counts_once(child):
    code = """
        kept = b'x' * 70 * 2**20
        for _ in range(4):
            if not os.fork():
                time.sleep(30)
        result = 'fine'
    """
    assert run(child, code) == "fine"


def test_waiting_costs_no_cpu_time_and_each_budget_is_new(child):
    assert run(child, "time.sleep(0.4); result = 1", cpu_seconds=0.2) == 1
    spin = "end = time.process_time() + 0.15\nwhile time.process_time() < end: pass"
    for _ in range(3):
        assert run(child, spin, cpu_seconds=0.3) is None


def test_one_budget_is_shared_by_the_receives_that_follow(child):
    child.allow(0.2)
    with pytest.raises(Stopped, match="CPU time"):
        for _ in range(20):
            child.send(b"end = time.process_time() + 0.05\nwhile time.process_time() < end: pass")
            child.receive()


def test_messages_sent_before_a_crash_arrive(child):
    child.send(b"send(b'one'); send(b''); os._exit(1)")
    time.sleep(0.1)
    assert [child.receive(), child.receive()] == [b"one", b""]
    with pytest.raises(Stopped, match="exit status 1"):
        child.receive()


def test_output_goes_nowhere_and_input_is_empty(child):
    flood = "for fd in (1, 2) * 100: os.write(fd, bytes(2**20))\nprint('passed', flush=True)"
    assert run(child, flood + "\nresult = 'real'") == "real"
    assert run(child, "input()")["error"] == "EOFError"


@posix_only
def test_a_forked_copy_does_not_answer(child):
    assert run(child, "result = 'copy'\nif os.fork(): os.wait(); result = 'first'") == "first"


@pytest.mark.parametrize("mode", ["namespaces", "portable"])
def test_the_wall_clock_stops_a_child_that_neither_reads_nor_answers(mode):
    limits = Limits(wall_factor=1, wall_extra_seconds=0.1)
    with start(mode, limits=limits) as launcher, launcher.launch() as child:
        child.allow(0.4)
        child.send(b"import time; time.sleep(60)")
        child.send(bytes(8 * MB))
        with pytest.raises(Stopped) as caught:
            child.receive()
    assert caught.value.status == "timeout"
    assert str(caught.value) == "it was still waiting or running after 0.5 seconds"
