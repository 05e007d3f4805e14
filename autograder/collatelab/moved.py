"""Import paths that users' notebooks, keys and configuration files hold, and where they lead."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

# The longest match wins, and what follows it is kept: `running.state` is `runtime.state`.
HOMES = {
    "auditing": "learn.auditing",
    "authoring.notebooks": "notebook.builder",
    "catalog": "course.catalog",
    "data": "learn.data",
    "drawing": "learn.drawing",
    "errors": "core.errors",
    "exam": "course.exams",
    "files": "core.files",
    "handout": "classroom.handout",
    "handout.precheck": "learn.precheck",
    "learner": "learn",
    "lms": "classroom.lms",
    "paths": "core.paths",
    "processes": "runtime.processes",
    "result": "core.result",
    "running": "runtime",
    "stand_ins": "runtime.stand_ins",
    "values": "core.values",
}


class _Finder:
    """Gives the very same module under both names, so that classes and state exist once."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        package, *parts = name.split(".")
        if package != "collatelab":
            return None
        if parts == ["handout"]:  # its modules have gone to two packages, and a student has one
            return ModuleSpec(name, None, is_package=True)
        for length in range(len(parts), 0, -1):
            if home := HOMES.get(".".join(parts[:length])):
                target = [*home.split("."), *parts[length:]]
                path = Path(__file__).parent.joinpath(*target)
                if not (path.is_dir() or path.with_suffix(".py").is_file()):
                    return None
                return ModuleSpec(name, self, loader_state=".".join([package, *target]))  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        sys.modules[module.__name__] = importlib.import_module(module.__spec__.loader_state)


sys.meta_path.insert(0, _Finder())
