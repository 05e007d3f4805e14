"""Run a student's cells as IPython would, with nobody at the keyboard."""

import ast
import builtins
import os
import tempfile
from collections.abc import Callable, Collection
from typing import Any

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from collatelab.core.values.plain import Raised
from collatelab.runtime.errors import raised
from collatelab.runtime.state import refuse_input

# These say that the grader's machine is not the student's, so the rest of the cell still runs.
_NOT_THEIR_FAULT = (ImportError, OSError, EOFError, UsageError)

_IGNORED_LINE_MAGICS = ["pip", "conda", "mamba", "micromamba", "uv", "matplotlib", "debug", "pdb"]
_IGNORED_CELL_MAGICS = ["needs", "requires", "example", "bash", "sh", "script", "debug"]


class Shell:
    def __init__(self) -> None:
        os.environ["COLLATELAB_UNATTENDED"] = "1"  # the package then gives out silent helpers
        config = Config()
        config.HistoryManager.enabled = False
        with tempfile.TemporaryDirectory() as folder:
            self._ipython = InteractiveShell.instance(config=config, ipython_dir=folder)
        self.namespace: dict[str, Any] = self._ipython.user_ns

        vars(self._ipython).update(system=_ignore, getoutput=lambda *_, **__: [])
        for kind, names in (("line", _IGNORED_LINE_MAGICS), ("cell", _IGNORED_CELL_MAGICS)):
            for name in names:
                self._ipython.register_magic_function(_ignore, kind, name)
        vars(builtins).update(input=refuse_input, breakpoint=_ignore)

    def run(
        self, source: str, skip: Collection[int], stop: int | None, starting: Callable[[int], None]
    ) -> Raised | None:
        """Run a cell's statements, less those that `skip` lists, up to `stop` or an error."""
        compiler = self._ipython.compile
        try:
            python = self._ipython.transform_cell(source)
            file = compiler.cache(python)
            statements = compiler.ast_parse(python, file).body
        except Exception as error:
            return raised(error.with_traceback(None))

        first_error = None
        for position, statement in enumerate(statements[:stop]):
            if position in skip:
                continue
            starting(position)
            try:
                exec(compiler(ast.Module([statement], []), file, "exec"), self.namespace)
            except BaseException as error:
                if first_error is None and not isinstance(error, _NOT_THEIR_FAULT):
                    return raised(error)
                first_error = first_error or raised(error)
        return first_error


def _ignore(*_: object, **__: object) -> None:
    return None
