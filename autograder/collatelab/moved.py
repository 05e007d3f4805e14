"""Import paths that users' notebooks, keys and configuration files hold, and where they lead."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

# The longest match wins, and what follows it is kept: `running.state` is `runtime.state`.
HOMES = {
    "auditing": "learn.auditing",
    "data": "learn.data",
    "drawing": "learn.drawing",
    "errors": "core.errors",
    "exam": "course.exams",
    "handout": "classroom.handout",
    "handout.precheck": "learn.precheck",
    "learner": "learn",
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
        for length in range(len(parts) if package == "collatelab" else 0, 0, -1):
            if home := HOMES.get(".".join(parts[:length])):
                target = ".".join([package, home, *parts[length:]])
                return ModuleSpec(name, self, loader_state=target)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        sys.modules[module.__name__] = importlib.import_module(module.__spec__.loader_state)


sys.meta_path.insert(0, _Finder())
