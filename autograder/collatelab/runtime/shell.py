"""Run a student's cells as IPython would, with nobody at the keyboard."""

import ast
import asyncio
import builtins
import inspect
import os
import tempfile
from collections.abc import Callable, Collection
from typing import Any

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.text import SList
from traitlets.config import Config

from collatelab.core.values.plain import Raised
from collatelab.runtime.errors import raised
from collatelab.runtime.other_machine import mentions_gpu
from collatelab.runtime.state import refuse_input

# These say that the grader's machine is not the student's, which may cause any later error.
_NOT_THEIR_FAULT = (ImportError, OSError, EOFError, UsageError)

IGNORED_LINE_MAGICS = ["pip", "conda", "mamba", "micromamba", "uv", "matplotlib", "debug", "pdb"]
IGNORED_CELL_MAGICS = ["needs", "requires", "example", "bash", "sh", "script", "debug"]


class Shell:
    def __init__(self) -> None:
        os.environ["COLLATELAB_UNATTENDED"] = "1"  # the package then gives out silent helpers
        config = Config()
        config.HistoryManager.enabled = False
        with tempfile.TemporaryDirectory() as folder:
            self._ipython = InteractiveShell.instance(config=config, ipython_dir=folder)
        self.namespace: dict[str, Any] = self._ipython.user_ns
        self._is_unlike_theirs = False

        vars(self._ipython).update(system=_ignore, getoutput=self._no_output)
        for kind, names in (("line", IGNORED_LINE_MAGICS), ("cell", IGNORED_CELL_MAGICS)):
            for name in names:
                self._ipython.register_magic_function(_ignore, kind, name)
        vars(builtins).update(input=refuse_input, breakpoint=_ignore)

    def note_a_difference(self) -> None:
        """From the student's machine. After one, an error no longer ends its cell."""
        self._is_unlike_theirs = True

    def run(
        self, source: str, skip: Collection[int], stop: int | None, starting: Callable[[int], None]
    ) -> tuple[dict[int, Raised], int]:
        """Run a cell's statements, less those that `skip` lists, up to `stop` or an error.

        Returns the errors by position, and how many statements were reached.
        """
        compiler = self._ipython.compile
        try:
            python = self._ipython.transform_cell(source)
            file = compiler.cache(python)
            statements = compiler.ast_parse(python, file).body[:stop]
        except Exception as error:
            return {0: raised(error.with_traceback(None))}, 0

        errors: dict[int, Raised] = {}
        for position, statement in enumerate(statements):
            if position in skip:
                continue
            starting(position)
            try:
                with compiler.extra_flags(ast.PyCF_ALLOW_TOP_LEVEL_AWAIT):
                    code = compiler(ast.Module([statement], []), file, "exec")
                if inspect.iscoroutine(waiting := eval(code, self.namespace)):
                    asyncio.run(waiting)
            except BaseException as error:
                errors[position] = raised(error)
                if isinstance(error, _NOT_THEIR_FAULT) or mentions_gpu(errors[position].traceback):
                    self.note_a_difference()
                if not self._is_unlike_theirs:
                    return errors, position + 1
        return errors, len(statements)

    def _no_output(self, *_: object, **__: object) -> SList:
        self.note_a_difference()
        return SList()


def _ignore(*_: object, **__: object) -> None:
    return None
