"""Run a notebook from the top in a process of its own, with the shell that grading uses."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import collatelab
from collatelab.core import paths
from collatelab.core.values.plain import Raised
from collatelab.learn import magics
from collatelab.learn.handout_guide import WithoutKey
from collatelab.notebook.model import Cell
from collatelab.runtime.shell import Shell

CELL_SECONDS = 300


@dataclass
class Report:
    errors: list[tuple[int, str, bool]] = field(default_factory=list)  # cell, text, is input()
    examples: dict[str, bool | str] = field(default_factory=dict)  # a verdict, or an error
    unwritten: list[str] = field(default_factory=list)  # exercises that still raise the stub
    cell: int = 0  # the last that was started, from 1
    stopped: str = "made Python stop"  # "" once the end is reached


def rehearse(cells: Sequence[Cell], folder: Path, seconds: float = CELL_SECONDS) -> Report:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        log = Path(scratch, "log")
        log.write_text(json.dumps(asdict(Report())) + "\n", encoding="utf-8")
        script = [(cell.id, cell.source if cell.is_code else "") for cell in cells]
        log.with_name("cells").write_text(json.dumps(script), encoding="utf-8")
        start = f"import sys; sys.path.insert(0, sys.argv[1]); import {__name__} as r; r.perform()"
        with subprocess.Popen(
            [sys.executable, "-c", start, str(paths.PACKAGE.parent), str(log)],
            cwd=folder,
            env=os.environ | {"MPLBACKEND": "agg"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ) as process:
            try:
                in_time = _wait(process, log, seconds)
            finally:
                process.kill()
        report = Report(**json.loads(log.read_text(encoding="utf-8").split("\n")[-2]))
    if report.stopped and not in_time:
        report.stopped = f"was still running after {seconds:g} seconds"
    return report


def _wait(process: "subprocess.Popen[bytes]", log: Path, seconds: float) -> bool:
    """False if one cell takes too long. The log grows as each cell starts."""
    size, deadline = log.stat().st_size, time.monotonic() + CELL_SECONDS
    while process.poll() is None:
        if size != (size := log.stat().st_size):
            deadline = time.monotonic() + seconds
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True


def perform() -> None:
    """In the new process."""
    log, report, guide = Path(sys.argv[2]), Report(), WithoutKey()
    cells = json.loads(log.with_name("cells").read_bytes())
    del sys.argv[1:]

    def save() -> None:
        with log.open("a", encoding="utf-8") as file:
            file.write(json.dumps(asdict(report)) + "\n")

    def try_example(name: str) -> None:
        found = (source for _, source in cells if source.split()[:2] == ["%%example", name])
        own = next(found, "") if guide.lesson.is_exam else ""
        outcome = name in shell.namespace and guide.try_example(name, shell.namespace, own)
        report.examples[name] = str(outcome) if isinstance(outcome, Raised) else outcome
        if isinstance(outcome, Raised) and outcome.is_starter:
            report.unwritten.append(name)

    shell = Shell()
    # Grading has no use for the helpers or for `%%needs`, and stands in for them. We have.
    for name in set(collatelab.__all__) - {"data"}:
        vars(collatelab).pop(name, None)
    magics.register()

    examples = {cell.id: cell.exercise for cell in guide.lesson.cells if cell.role == "example"}
    for report.cell, (cell_id, source) in enumerate(cells, 1):
        save()
        if (error := shell.run(source, (), None, lambda _: None)) and not error.is_starter:
            report.errors.append((report.cell, str(error), "NoKeyboard" in error.types))
        if cell_id in examples:
            try_example(examples[cell_id])
    # An example's cell may have been deleted, or may come before the answer.
    for name in examples.values():
        if report.examples.get(name) is not True:
            report.unwritten = [other for other in report.unwritten if other != name]
            try_example(name)
    report.stopped = ""
    save()
