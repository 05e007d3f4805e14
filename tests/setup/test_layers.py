"""The import rules in pyproject.toml catch what they are there for."""

import os
import shutil
import subprocess
import sys

from collatelab.core import paths

PLANTED = {
    "learn/help.py": "collatelab.judge.verdict",  # a higher layer
    "grading/layout.py": "collatelab.grading.find",  # a sibling that imports it
    "runtime/shell.py": "collatelab",  # the root, which imports every layer
}


def test_each_rule_is_broken_by_a_lazy_import(tmp_path):
    shutil.copy(paths.CHECKOUT / "pyproject.toml", tmp_path)
    package = shutil.copytree(paths.PACKAGE, tmp_path / "collatelab")
    for file, module in PLANTED.items():
        with (package / file).open("a", encoding="utf-8") as source:
            source.write(f"\ndef planted():\n    import {module}\n")
    done = subprocess.run(
        [sys.executable, "-m", "collatelab_setup.lint_imports"],
        cwd=tmp_path,
        env=os.environ | {"COLUMNS": "200", "PYTHONUTF8": "1"},
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 1 and "0 kept, 3 broken" in done.stdout, done.stdout + done.stderr
    assert "collatelab.learn.help -> collatelab.judge.verdict" in done.stdout
    assert "cycles are allowed in collatelab.grading" in done.stdout
    assert "collatelab.runtime.shell -> collatelab " in done.stdout
