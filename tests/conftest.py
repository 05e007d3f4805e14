import os
import sys

import pytest
from hypothesis import settings

for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the slow tests")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    # A file's tests share costly fixtures, so one worker takes them all. The lessons' share none.
    for item in items:
        if item.path.parent.name != "lessons":
            item.add_marker(pytest.mark.xdist_group(item.path.stem))
    if not config.getoption("--full"):
        slow = [item for item in items if item.get_closest_marker("full")]
        config.hook.pytest_deselected(items=slow)
        items[:] = [item for item in items if not item.get_closest_marker("full")]


@pytest.fixture(scope="session")
def shared(request):
    """Outside data in a folder beside the checkout. Tests that need it skip without it."""
    folder = request.config.rootpath.parent / "shared"
    if not folder.is_dir():
        pytest.skip("no ../shared folder")
    return folder


@pytest.fixture(scope="session")
def warm_launcher():
    """One warm process for all the tests that grade, sandboxed where the system can be."""
    from collatelab.sandbox.launcher import Launcher

    with Launcher(sandbox=sys.platform == "linux", libraries=["torchvision"]) as launcher:
        yield launcher
