"""Paths that notebooks, keys and configuration files written for commit 3203b99 import."""

import subprocess
import sys

PATHS = """
from collatelab import catalog, paths
from collatelab.authoring.notebooks import notebook_text
from collatelab.files import write_whole
from collatelab.lesson import read_notebook, starter, without_markers
from collatelab.classroom.nbgrader_hooks import configure
from collatelab.data import glosses
from collatelab.errors import UserError
from collatelab.exam.drill import use_drill
from collatelab.exam.family import Contract, Family, Fields, Parameter, Rule, Samples, Slip, Task
from collatelab.exercise import Call, Exercise, Property, Raised, attempt, call, smaller_batches
from collatelab.exercise import source, unwatched
from collatelab.handout.precheck import main
from collatelab.handout.release import write_handout
from collatelab.processes import RankError, SpawnByValue, notebook_context, on_ranks, worker_errors
from collatelab.running import counting
from collatelab.running.counting import bytes_held, count
from collatelab.running.state import native_stderr_dropped
from collatelab.stand_ins import StandInWorker, stand_in_rank
from collatelab.values.compare import first_difference
from collatelab.values.plain import freeze
from collatelab.values.text import clip, describe

import collatelab.core.errors, collatelab.running.state, collatelab.runtime.state
assert UserError is collatelab.core.errors.UserError
assert collatelab.running.state is collatelab.runtime.state
"""


def test_each_old_path_gives_the_same_module_as_the_new():
    done = subprocess.run([sys.executable, "-c", PATHS], capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
