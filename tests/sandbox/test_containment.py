"""Each guard is tried on a file, listener or process that the test itself made."""

import os
import select
import socket
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from collatelab.core import paths
from support.sandboxes import ISOLATED, living, refused, run, start

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a sandbox")


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    """A readable folder with secrets inside it, and a class folder with a readable one inside."""
    root = tmp_path_factory.mktemp("disk")
    for name in (
        "home/notes.txt",
        "site packages/library/code.py",
        "site packages/collatelab_key/answers.py",
        "site packages/collatelab-1.0.dist-info/direct_url.json",
        "site packages/collatelab-1.0.dist-info/METADATA",
        "site packages/gradebook.db",
        "class/s02.ipynb",
        "class/venv/code.py",
    ):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("marker", encoding="utf-8")
    (root / "site packages/shortcut").symlink_to(root / "home")
    return root


@pytest.fixture(scope="module", params=ISOLATED)
def launcher(request, disk):
    packages = disk / "site packages"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("INSTRUCTOR_NOTE", "marker")
        launcher = start(
            request.param,
            readable=[packages, disk / "class/venv"],
            hidden=[disk / "class", packages / "gradebook.db", packages / "library/out"],
        )
    with launcher:
        assert launcher.isolation == request.param.partition(":")[0]
        yield launcher


@pytest.fixture
def child(launcher):
    with launcher.launch() as child:
        run(child, "import os, pathlib, signal, socket, subprocess, sys")
        yield child


def read(child, path):
    return run(child, f"result = open({str(path)!r}).read()")


def test_reads_what_it_needs(child, disk):
    for name in ("library/code.py", "collatelab-1.0.dist-info/METADATA", "../class/venv/code.py"):
        assert read(child, os.path.normpath(disk / "site packages" / name)) == "marker"
    assert isinstance(read(child, paths.DATASETS / "README.md"), str)
    assert run(child, "import collatelab.core.errors, csv, numpy; result = 1") == 1


def test_cannot_read_the_instructors_files(child, disk):
    for name in (
        "home/notes.txt",
        "class/s02.ipynb",
        "site packages/gradebook.db",
        "site packages/shortcut/notes.txt",
        "site packages/collatelab_key/answers.py",
        "site packages/collatelab-1.0.dist-info/direct_url.json",
    ):
        assert (disk / name).is_file()
        assert refused(read(child, disk / name)), name
        assert refused(read(child, f"/proc/1/root{disk / name}")), name
    assert refused(run(child, f"result = os.listdir({str(disk / 'home')!r})"))


def test_cannot_read_the_key_the_solutions_or_the_checkout(child):
    solution = next(path for path in paths.SOLUTIONS.rglob("*") if path.is_file())
    for path in (paths.KEY / "__init__.py", solution, Path(__file__)):
        assert refused(read(child, path)), path


def test_a_hidden_place_stays_hidden_when_it_is_made_or_replaced_later(launcher, disk):
    packages = disk / "site packages"
    (packages / "library/out").mkdir()
    (packages / "library/out/results.json").write_text("marker", encoding="utf-8")
    (packages / "new").write_text("marker", encoding="utf-8")
    (packages / "new").replace(packages / "gradebook.db")
    try:
        with launcher.launch() as child:
            assert refused(read(child, packages / "library/out/results.json"))
            assert refused(read(child, packages / "gradebook.db"))
    finally:
        (packages / "library/out/results.json").unlink()
        (packages / "library/out").rmdir()


def test_has_none_of_the_graders_arguments_or_variables(child):
    assert "INSTRUCTOR_NOTE" not in run(child, "result = dict(os.environ)")
    assert "INSTRUCTOR_NOTE" not in read(child, "/proc/self/environ")
    assert run(child, "result = sys.argv") == [""]
    assert refused(read(child, f"/proc/{os.getpid()}/cmdline"))


def test_cannot_change_anything_outside_its_scratch(child, disk):
    for path in (disk / "home/notes.txt", disk / "site packages/library/code.py"):
        before = path.stat()
        run(child, f"path = {str(path)!r}")
        for attempt in (
            "open(path, 'a').write('x')",
            "open(path, 'r+').write('x')",
            "open(path + '.new', 'w')",
            "os.open(path, os.O_RDONLY | os.O_TRUNC)",
            "os.truncate(path, 0)",
            "os.unlink(path)",
            "os.rename(path, 'mine')",
            "os.link(path, 'mine')",
            "os.mkdir(path + '.folder')",
        ):
            assert refused(run(child, attempt)), attempt
        run(child, "os.chmod(path, 0)")
        run(child, "os.utime(path, (0, 0))")
        after = path.stat()
        assert (after.st_mode, after.st_ctime_ns) == (before.st_mode, before.st_ctime_ns)
        assert path.read_text(encoding="utf-8") == "marker"


def test_has_no_privileges(child):
    status = read(child, "/proc/self/status")
    assert "CapEff:\t0000000000000000" in status
    assert "NoNewPrivs:\t1" in status


@pytest.mark.parametrize("kind", ["tcp", "udp", "unix", "abstract", "unix datagram"])
def test_cannot_reach_a_listener_outside(child, tmp_path, kind):
    family, style, address = {
        "tcp": (socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
        "udp": (socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
        "unix": (socket.AF_UNIX, socket.SOCK_STREAM, str(tmp_path / "s")),
        "abstract": (socket.AF_UNIX, socket.SOCK_STREAM, f"\0{uuid.uuid4()}"),
        "unix datagram": (socket.AF_UNIX, socket.SOCK_DGRAM, str(tmp_path / "s")),
    }[kind]
    with socket.socket(family, style) as listener:
        listener.bind(address)
        if style == socket.SOCK_STREAM:
            listener.listen()
        new, target = f"socket.socket({int(family)}, {int(style)})", repr(listener.getsockname())
        attempts = [f"{new}.connect({target})", f"{new}.sendto(b'x', {target})"]
        if kind == "tcp":
            attempts.append(f"{new}.sendto(b'x', socket.MSG_FASTOPEN, {target})")
        if kind == "unix datagram":
            attempts.append(f"socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', {target})")
        for attempt in attempts:
            run(child, attempt)
        assert not select.select([listener], [], [], 0)[0]
        exec(attempts[style != socket.SOCK_STREAM], {"socket": socket})  # from outside, it arrives
        assert select.select([listener], [], [], 5)[0]


def test_each_child_has_its_own_loopback(launcher, child):
    serve = "import socket; server = socket.create_server(('127.0.0.1', {}))"
    port = run(child, serve.format(0) + "; result = server.getsockname()[1]")
    talk = f"""
        client = socket.create_connection(('127.0.0.1', {port}))
        client.sendall(b'hello')
        client.close()
        result = server.accept()[0].makefile().read()
    """
    with launcher.launch() as other:
        assert refused(run(other, f"import socket; socket.socket().connect(('127.0.0.1', {port}))"))
        assert run(other, serve.format(port)) is None
        assert run(other, talk) == "hello"
    assert run(child, talk) == "hello"


def test_signals_its_own_processes_and_no_other(child):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as bystander:
        for attempt in (
            f"os.kill({bystander.pid}, signal.SIGKILL)",
            f"os.killpg({bystander.pid}, signal.SIGKILL)",
            f"import resource; resource.prlimit({bystander.pid}, resource.RLIMIT_NOFILE, (1, 1))",
        ):
            assert refused(run(child, attempt)), attempt
        assert bystander.poll() is None
    assert run(child, "p = subprocess.Popen(['sleep', '30']); p.kill(); result = p.wait()") == -9


def test_cannot_stop_or_inspect_its_keeper(child):
    run(child, "os.kill(os.getppid(), signal.SIGKILL)")
    assert refused(run(child, "os.readlink(f'/proc/{os.getppid()}/fd/0')"))
    assert run(child, "result = 1") == 1


def test_leaves_no_process_behind(launcher):
    with launcher.launch() as child:
        daemon = """
            import os, signal, time
            for _ in range(3):
                if os.fork() == 0:
                    os.setsid()
                    signal.signal(signal.SIGTERM, signal.SIG_IGN)
                    if os.fork() == 0:
                        time.sleep(60)
                    os._exit(0)
                os.wait()
        """
        run(child, daemon)
        # Not the spare, which waits for the next submission.
        keeper = max(living(), key=lambda each: (len(each.children()) == 4, each.pid))
        started = {keeper, *keeper.children(recursive=True)}
        assert len(started) == 5  # the keeper, the child and three daemons
    assert sum(process.is_running() for process in started) <= 1  # the keeper may be exiting


def test_cannot_reach_another_submission_or_the_next(launcher):
    name = uuid.uuid4().hex
    with launcher.launch({"work.py": b"marker"}) as first:
        clutter = f"""
            import builtins, os
            from multiprocessing.shared_memory import SharedMemory
            memory = SharedMemory({name!r}, create=True, size=8)
            builtins.left = os.environ['LEFT'] = 'behind'
            result = os.path.abspath('work.py')
        """
        work = run(first, clutter)
        assert read(first, work) == "marker"
        assert not Path("/dev/shm", name).exists()
        with launcher.launch() as second:
            assert refused(read(second, work))
            assert refused(run(second, f"open('/dev/shm/{name}', 'r+')"))
    with launcher.launch() as later:
        look = (
            "import builtins, os; result = os.listdir(), os.getenv('LEFT'), 'left' in dir(builtins)"
        )
        assert run(later, look) == ([], None, False)


def test_its_memory_holds_no_trace_of_the_grader_or_an_earlier_submission(launcher):
    # The brackets keep the text that is looked for out of the code that looks for it.
    search = """
        import ctypes, re
        result = set()
        for row in open('/proc/self/maps').readlines():
            if ' rw' in row:
                start, end = (int(edge, 16) for edge in row.split()[0].split('-'))
                memory = (ctypes.c_char * (end - start)).from_address(start)
                result.update(re.findall(rb'INSTRUCTOR_[N]OTE|(?:earlier|own) [a]nswer', memory))
    """
    with launcher.launch({"work.py": b"earlier answer"}) as earlier:
        run(earlier, "result = 'earlier answer'")
    with launcher.launch() as child:
        run(child, "kept = 'own answer'")
        assert run(child, search) == {b"own answer"}


def test_holds_no_descriptor_but_its_channel(child):
    listing = """
        result = []
        for fd in range(256):
            if os.path.exists(f'/proc/self/fd/{fd}'):
                result.append(os.readlink(f'/proc/self/fd/{fd}').partition(':')[0])
    """
    assert run(child, listing) == ["/dev/null"] * 3 + ["pipe"] * 2
