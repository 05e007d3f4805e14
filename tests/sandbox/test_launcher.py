import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from collatelab.core import paths
from collatelab.core.errors import UserError
from collatelab.sandbox import scratch
from collatelab.sandbox.launcher import FORCE_VARIABLE, Launcher
from collatelab.sandbox.limits import LaunchError, Limits
from collatelab.sandbox.process_tree import is_alive
from support.sandboxes import ENTRIES, EVERY_KIND, ISOLATED, eventually, living, run, start

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs the warm process")

# A grader in a process of its own: it runs the code that it is given, and waits for its input.
GRADER = """
import sys
from pathlib import Path
entries, sandbox, code = sys.argv[1:]
sys.path.insert(0, entries)
from collatelab.sandbox.launcher import Launcher
with Launcher(sandbox=sandbox == "True", readable=[Path(entries)], entry="plain_entry") as launcher:
    with launcher.launch() as child:
        child.send(code.encode())
        print(launcher.isolation, child.receive().decode(), flush=True)
        sys.stdin.read()
"""


def grader(mode, code, folder, first="", **options):
    start(mode).close()  # skips where there is no such mode
    return subprocess.Popen(
        [sys.executable, "-c", first + GRADER, str(ENTRIES), str(mode in ISOLATED), code],
        env={**os.environ, FORCE_VARIABLE: mode, "TMPDIR": str(folder)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        encoding="utf-8",
        **options,
    )


@pytest.fixture(scope="module", params=EVERY_KIND)
def launcher(request):
    with start(request.param) as launcher:
        yield launcher


def test_the_scratch_folder_is_home_and_holds_the_files(launcher):
    with launcher.launch({"data/a.json": b"[1]"}) as child:
        code = """
            import os, pathlib, tempfile
            places = {os.getcwd(), str(pathlib.Path.home()), tempfile.gettempdir()}
            result = len(places), os.listdir(), open('data/a.json').read()
        """
        assert run(child, code) == (1, ["data"], "[1]")


@pytest.mark.parametrize("name", ["../a", "/a", "a/../../b"])
def test_a_file_name_cannot_leave_the_scratch_folder(launcher, name):
    with pytest.raises(LaunchError, match="leads out"):
        launcher.launch({name: b""})


def test_threads_share_a_launcher(launcher):
    def echo(number):
        with launcher.launch({"mine": str(number).encode()}) as child:
            return run(child, "result = int(open('mine').read())")

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(echo, range(8))) == list(range(8))


def test_hashes_are_the_same_on_every_run(launcher):
    command = [sys.executable, "-c", "print(hash('collate'))"]
    expected = int(subprocess.check_output(command, env={**os.environ, "PYTHONHASHSEED": "0"}))
    with launcher.launch() as child:
        assert run(child, "result = hash('collate')") == expected


@linux_only
def test_children_leave_no_descriptors_open(launcher):
    before = psutil.Process().num_fds()
    for _ in range(5):
        launcher.launch().close()
    assert eventually(lambda: psutil.Process().num_fds() <= before)


@pytest.mark.parametrize("mode", EVERY_KIND)
def test_closing_leaves_nothing(mode, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    before = living()
    with start(mode) as launcher:
        run(launcher.launch(), "import os; os.makedirs('a/b'); os.mkdir('a/locked', 0)")
        # Not all that are new: another test's launcher may have been building its spare.
        own = set(psutil.Process().children()) - before
        started = own.union(*(each.children(recursive=True) for each in own))
    assert started
    assert not any(map(is_alive, started))
    assert not list(tmp_path.iterdir())
    with pytest.raises(LaunchError):
        launcher.launch()


@pytest.mark.parametrize("mode", EVERY_KIND)
def test_killing_the_grader_leaves_nothing(mode, tmp_path):
    code = """
import subprocess, sys, time
subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(60)'], start_new_session=True)
send(b'started')
time.sleep(60)
"""
    with grader(mode, code, tmp_path) as process:
        assert process.stdout.readline().split()[1] == "started"
        started = living(process.pid)
        process.kill()
    assert len(started) >= 3
    assert eventually(lambda: not any(map(is_alive, started)))
    assert not list(tmp_path.iterdir())


@linux_only
@pytest.mark.parametrize("mode", ["namespaces", "landlock"])
def test_the_sandbox_needs_no_root(mode):
    if os.getuid() != 0:
        pytest.skip("every other test has run without root")
    nobody = {"user": 65534, "group": 65534, "extra_groups": []}
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, 65534, 65534)
        probe = ["/bin/sh", "-c", 'test -r "$0" -a -r "$1"', sys.executable, ENTRIES]
        if subprocess.run(probe, **nobody).returncode:
            pytest.skip("only root can read this installation")
        marker = Path(folder, "marker")
        marker.write_text("marker", encoding="utf-8")
        code = f"""
import multiprocessing, os
with multiprocessing.get_context('fork').Pool(1) as pool:
    result = [pool.apply(abs, [-1])]
try:
    open({str(marker)!r})
except OSError:
    result.append('refused')
"""
        with grader(mode, code, folder, cwd=folder, **nobody) as process:
            assert process.communicate()[0] == f"{mode} [1, 'refused']\n"


@pytest.mark.parametrize("mode", ["namespaces", "landlock"])
def test_the_key_is_hidden_when_installed_beside_the_package(mode, tmp_path):
    packages = tmp_path / "site-packages"
    shutil.copytree(paths.PACKAGE, packages / "collatelab")
    data = packages / "collatelab/_bundled/datasets/data.txt"
    solution = packages / "collatelab_key/_bundled/solutions/lesson.ipynb"
    markers = [data, solution, packages / "collatelab_key/__init__.py"]
    for path in markers:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("marker", encoding="utf-8")
    code = f"""
from collatelab.core import paths
result = [str(paths.PACKAGE.parent)]
for path in {list(map(str, markers))}:
    try:
        result.append(open(path).read())
    except OSError:
        result.append('refused')
"""
    installed = f"import sys; sys.path.insert(0, {str(packages)!r})"
    with grader(mode, code, tmp_path, first=installed) as process:
        expected = [str(packages), "marker", "refused", "refused"]
        assert process.communicate()[0] == f"{mode} {expected}\n"


def test_the_portable_path_needs_no_fork_and_no_posix_module(tmp_path):
    without_posix = """
import os, subprocess, sys, psutil
vars(os).pop("fork", None)
sys.modules.update(dict.fromkeys(["fcntl", "resource", "select", "ctypes", "torch"]))
"""
    code = "import sys; result = {'collatelab.sandbox.linux', 'torch'} & set(sys.modules)"
    with grader("portable", code, tmp_path, first=without_posix) as process:
        assert process.communicate()[0] == "none set()\n"


@pytest.mark.parametrize("forced", ["portable", "landlock:0"])
def test_isolation_that_is_not_there_is_not_claimed(monkeypatch, forced):
    monkeypatch.setenv(FORCE_VARIABLE, forced)
    with pytest.raises(UserError, match="--no-sandbox"):
        Launcher()


@pytest.mark.parametrize("forced", ["namespace", "landlock:one"])
def test_a_misspelt_kind_of_isolation_is_named(monkeypatch, forced):
    monkeypatch.setenv(FORCE_VARIABLE, forced)
    with pytest.raises(LaunchError, match=f"{FORCE_VARIABLE} is '{forced}'"):
        Launcher()


@pytest.mark.parametrize("mode", ["landlock", "portable"])
def test_a_python_that_cannot_be_started_is_the_graders_fault(mode, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    with pytest.raises(LaunchError, match="could not start"):
        start(mode)
    assert not list(tmp_path.iterdir())


@linux_only
@pytest.mark.parametrize("call", ["unshare", "mount"])
def test_landlock_takes_over_where_namespaces_are_refused(tmp_path, call):
    refuse_namespaces = f"""
import os
from collatelab.sandbox import linux, seccomp
del os.environ["COLLATELAB_ISOLATION"]
linux.forbid_new_privileges()
seccomp.install(seccomp.compile_rules([seccomp.Rule("{call}", seccomp.REFUSE)]))
"""
    with grader("landlock", "result = 1", tmp_path, first=refuse_namespaces) as process:
        assert process.communicate()[0] == "landlock 1\n"


@pytest.mark.parametrize("mode", ["namespaces", "portable"])
def test_a_failed_import_is_the_graders_fault(mode):
    with start(mode, entry="broken_entry") as launcher:
        for _ in range(2):
            with pytest.raises(LaunchError, match="no such library"):
                launcher.launch()


def test_a_full_scratch_folder_at_launch_is_the_graders_fault():
    with start("namespaces", limits=Limits(scratch_bytes=4096)) as launcher:
        with pytest.raises(LaunchError):
            launcher.launch({"data": bytes(100_000)})
        launcher.launch().close()


@linux_only
@pytest.mark.parametrize("mode", ["namespaces", "landlock"])
def test_a_warm_process_that_dies_is_replaced(mode):
    before = set(psutil.Process().children())
    with start(mode) as launcher:
        launcher.launch().close()
        (warm,) = set(psutil.Process().children()) - before
        processes = [warm, *warm.children(recursive=True)]
        warm.kill()
        assert eventually(lambda: not any(map(is_alive, processes)))
        with launcher.launch() as child:
            assert run(child, "result = 6 * 7") == 42
        assert len(set(psutil.Process().children()) - before) == 1


@linux_only
def test_removal_copes_with_any_depth_and_follows_no_link(tmp_path):
    (tmp_path / "kept").mkdir()
    (tmp_path / "kept/marker").touch()
    (folder := tmp_path / "scratch").mkdir()
    (folder / "link").symlink_to(tmp_path / "kept")
    fd = os.open(folder, os.O_RDONLY)
    for _ in range(100):  # a path longer than the system can name
        os.mkdir("deep" * 20, dir_fd=fd)
        fd, parent = os.open("deep" * 20, os.O_RDONLY, dir_fd=fd), fd
        os.close(parent)
    os.close(fd)
    scratch.remove(folder)
    assert [path.name for path in tmp_path.rglob("*")] == ["kept", "marker"]
