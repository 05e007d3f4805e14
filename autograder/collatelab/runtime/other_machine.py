"""Stand-ins for what a student's machine had and the grader's lacks.

Each gives the results that the real thing would, or raises. None guesses.
"""

import builtins
import re
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, NoReturn, Self

import torch
from torch.overrides import TorchFunctionMode

_GPU = re.compile(r"(?i)\b(cuda|mps|nvidia|pin_memory)\b")


def mentions_gpu(text: str) -> bool:
    return _GPU.search(text) is not None


def use_the_cpu_as_a_gpu() -> None:
    """For the rest of this process's life. `torch.cuda.is_available()` stays false."""
    _OnTheCpu().__enter__()  # type: ignore[no-untyped-call]
    for name in ("set_default_device", "set_default_tensor_type"):
        setattr(torch, name, _do_nothing)
    for name in ("set_device", "synchronize"):
        setattr(torch.cuda, name, _do_nothing)


def put_off_missing_imports(missed: Callable[[], None]) -> None:
    """A notebook's import of a missing package then fails only where the package is used."""
    real_import = builtins.__import__

    def import_(name: str, variables: Any = None, *rest: Any, **options: Any) -> Any:
        if not variables or variables.get("__name__") != "__main__":
            return real_import(name, variables, *rest, **options)
        if name.partition(".")[0] == "tqdm":  # even if installed, its widgets may not be
            return _Tqdm("tqdm")
        try:
            return real_import(name, variables, *rest, **options)
        except ModuleNotFoundError as error:
            if str(error.name).partition(".")[0] in sys.modules:  # a misspelt part of a package
                raise
            missed()
            return _Missing(str(error.name))

    builtins.__import__ = import_  # type: ignore[assignment]


class _OnTheCpu(TorchFunctionMode):
    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        # A move to another device makes a copy, so changing the result leaves the input alone.
        if func in (torch.Tensor.cuda, torch.Tensor.pin_memory):
            return args[0].clone()
        options = {name: value for name, value in (kwargs or {}).items() if name != "pin_memory"}
        if is_moved := _is_gpu(options.get("device")):
            options["device"] = "cpu"
        if func is torch.Tensor.to and (is_moved or any(map(_is_gpu, args))):
            moved: list[Any] = ["cpu" if _is_gpu(each) else each for each in args]
            return func(*moved, **options).clone()
        return func(*args, **options)


def _is_gpu(device: object) -> bool:
    return isinstance(device, str | torch.device) and mentions_gpu(str(device))


def _do_nothing(*_: object, **__: object) -> None:
    return None


class _Missing:
    """A missing package, or any part of it. It can be named, as in an annotation, and no more."""

    def __init__(self, package: str) -> None:
        self._package = package

    def __getattr__(self, name: str) -> Self:
        return self._refuse() if name.startswith("__") else self

    def __or__(self, _: object) -> Self:
        return self

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise ModuleNotFoundError(f"No module named {self._package!r}", name=self._package)

    __getitem__ = __ror__ = __or__
    __bool__ = __call__ = __eq__ = __float__ = __hash__ = __index__ = _refuse
    __iter__ = __len__ = __str__ = _refuse


class _ProgressBar:
    def __init__(self, iterable: Any = (), *_: object, **__: object) -> None:
        self.iterable = iterable

    def __iter__(self) -> Iterator[Any]:
        return iter(self.iterable)

    def __len__(self) -> int:
        return len(self.iterable)

    def __enter__(self) -> Self:
        return self

    __exit__ = close = refresh = set_description = set_postfix = update = _do_nothing
    write = staticmethod(_do_nothing)


class _Tqdm(ModuleType):
    tqdm = tqdm_notebook = _ProgressBar
    auto = autonotebook = notebook = std = property(lambda self: self)

    def trange(self, *bounds: int, **_: object) -> _ProgressBar:
        return _ProgressBar(range(*bounds))
