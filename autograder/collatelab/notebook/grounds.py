"""What an answer rests on, and whether a run of only some cells can have changed it.

The short cut leaves cells out and moves the set-up. That cannot matter to an answer if all that it
reaches is imports, definitions and constants, each of which ran, or failed for a cause of the same
kind, and if no statement of the student's can reach it unseen. Anything else is a doubt.
"""

import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from collatelab.core.values.plain import Raised
from collatelab.notebook.effects import Effect, effects_in
from collatelab.notebook.outline import Outline
from collatelab.notebook.plan import Plan, PlannedCell
from collatelab.notebook.runner import CellRun

_ALWAYS_INSTALLED = {"collatelab", "IPython", "matplotlib", "numpy", "PIL", "torch", "torchvision"}
_ONLY_FOR_SHOW = {"matplotlib", "mpl", "plt", "sns"}  # whose settings change no result
_QUOTED = re.compile(r"'([^']+)'")


@dataclass(frozen=True, eq=False)
class Ground:
    """One statement of a notebook, and what became of it."""

    effect: Effect
    cell: PlannedCell
    position: int
    run: CellRun | None  # None if its cell was left out

    @property
    def error(self) -> Raised | None:
        return self.run.errors.get(self.position) if self.run else None

    @property
    def has_run(self) -> bool:
        return self.run is not None and self.run.has_run(self.position)


class Grounds:
    def __init__(self, plan: Plan, runs: Sequence[CellRun]) -> None:
        self._plan = plan
        self._given, self.packages = _lessons_own(plan.lesson)
        first_runs = {run.cell.number: run for run in reversed(runs)}
        self._by_cell = {
            cell.number: [
                Ground(effect, cell, position, first_runs.get(cell.number))
                for position, effect in enumerate(effects_in(cell.source))
            ]
            for cell in plan.cells
            if cell.is_code and not (cell.untouched and cell.is_a("setup"))
        }
        self._all = [ground for grounds in self._by_cell.values() for ground in grounds]
        self._setup = _setup_effects(plan.lesson)
        effects = [*self._setup, *(ground.effect for ground in self._all)]
        self._modules = {name for effect in effects if effect.is_import for name in effect.binds}
        self._touching: dict[str, list[Ground]] = {}
        for ground in self._all:
            for name in ground.effect.binds | (ground.effect.alters - self._modules):
                self._touching.setdefault(name, []).append(ground)
        self.unseen = [ground for ground in self._all if self._may_act_unseen(ground)]

    def of(self, name: str) -> list[Ground]:
        """Each statement that gives a value to the answer, or to whatever it reaches."""
        found: dict[Ground, None] = {}
        seen, waiting = set(), [name]
        while waiting:
            if (wanted := waiting.pop()) in seen:
                continue
            seen.add(wanted)
            waiting += [use for each in self._setup if wanted in each.binds for use in each.uses]
            for ground in self._touching.get(wanted, ()):
                if ground not in found and not self._is_stub(ground, name):
                    for each in (ground, *self._obstacle(ground)):
                        found[each] = None
                        waiting += each.effect.uses
        return sorted(found, key=lambda ground: (ground.cell.number, ground.position))

    def is_in_doubt(self, name: str, places: Sequence[int], errors: Iterable[Raised]) -> bool:
        """`places` are where a run from the top examines it. `errors` came from its calls."""
        grounds = self.of(name)
        if self.unseen or not all(map(self._is_certain, grounds)):
            return True
        examined = self._plan.places.get(name, 0)
        if any(min(places) < ground.cell.number <= examined for ground in grounds):
            return True
        return any(named_file(error, grounds) for error in errors)

    def foreign_packages(self, name: str) -> set[str]:
        """Those that the answer imports, and that grading need not have or stand in for."""
        imported = {package for ground in self.of(name) for package in ground.effect.imports}
        return imported - self.packages - {"tqdm"}

    def lacks_a_left_out_name(self, run: CellRun) -> bool:
        """Whether the cell's error is only for want of a variable from a cell that was not run."""
        if run.error is None or "NameError" not in run.error.types:
            return False
        return any(
            name in ground.effect.binds and not ground.has_run and ground.cell.untouched
            for name in _QUOTED.findall(run.error.message)[:1]
            for ground in self._touching.get(name, ())
            if ground.cell.number < run.cell.number
        )

    def _is_stub(self, ground: Ground, name: str) -> bool:
        """An untouched starter is no answer, and one that only raises is no help to another."""
        is_starter = ground.cell.untouched and ground.cell.is_a("answer")
        effect = ground.effect
        return is_starter and (name in effect.binds or "raise NotImplementedError" in effect.text)

    def _obstacle(self, ground: Ground) -> list[Ground]:
        """The earlier statement whose error ended the cell."""
        if ground.has_run or ground.error or not (ground.run and ground.run.errors):
            return []
        last = max(ground.run.errors)
        return self._by_cell[ground.cell.number][last : min(last + 1, ground.position)]

    def _is_certain(self, ground: Ground) -> bool:
        effect, run = ground.effect, ground.run
        if effect.uses_gpu or not effect.imports <= self.packages:
            return effect.text in self._given and ground.has_run
        if run is None:  # harmless only as one more copy of an import
            others = [each.effect for each in self._all if each.has_run] + list(self._setup)
            return effect.is_import and any(other.text == effect.text for other in others)
        if not ground.has_run and (run.stopped or not run.errors):
            return False
        if ground.error and "OSError" in ground.error.types:  # another cell may write the file
            return False
        is_fixed = effect.is_fixed and not effect.writes_into
        return is_fixed or effect.text in self._given or (bool(ground.error) and not effect.binds)

    def _may_act_unseen(self, ground: Ground) -> bool:
        """The lesson's own statements are trusted to leave the libraries as they find them."""
        effect = ground.effect
        if ground.cell.untouched or effect.text in self._given:
            return False
        changed = (effect.writes_into | effect.configures) & self._modules
        # Such as `os.environ["NAME"] = "1"`, which did here just what it does from the top.
        is_alike = ground.has_run and effect.uses <= self._modules
        if is_alike and not (effect.is_definition or effect.uses_gpu):
            changed = frozenset()
        return effect.is_unreadable or bool(changed - _ONLY_FOR_SHOW)


def named_file(error: Raised, grounds: Iterable[Ground]) -> str:
    """The path of a missing file, if the student's own code names it."""
    if "FileNotFoundError" not in error.types or not (quoted := _QUOTED.findall(error.message)):
        return ""
    name = re.split(r"[/\\]+", quoted[-1].rstrip("/\\"))[-1]
    is_named = name and any(f"{name}'" in ground.effect.text for ground in grounds)
    return quoted[-1] if is_named else ""


@lru_cache(maxsize=128)
def _setup_effects(lesson: Outline) -> tuple[Effect, ...]:
    sources = (cell.source for cell in lesson.cells if cell.role == "setup")
    return tuple(effect for source in sources for effect in effects_in(source))


@lru_cache(maxsize=128)
def _lessons_own(lesson: Outline) -> tuple[frozenset[str], frozenset[str]]:
    """The statements that its set-up and starters give, and the packages that grading has."""
    starters = [e for c in lesson.cells if c.role == "answer" for e in effects_in(c.source)]
    given = [*_setup_effects(lesson), *(e for e in starters if not e.binds & lesson.points.keys())]
    imported = {name for effect in given for name in effect.imports}
    packages = imported | _ALWAYS_INSTALLED | sys.stdlib_module_names
    return frozenset(effect.text for effect in given), frozenset(packages)
