"""Workers and ranks from a notebook.

SpawnByValue()        a `multiprocessing_context` that can send a notebook's code to workers
notebook_context()    fork where that is usual, and otherwise SpawnByValue()
on_ranks(function)    run a function on real `torch.distributed` ranks
worker_errors()       show why a worker died
"""

import contextlib
import gc
import importlib
import io
import multiprocessing
import os
import pickle
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from multiprocessing.connection import wait
from multiprocessing.context import BaseContext, SpawnContext, SpawnProcess
from pathlib import Path
from types import ModuleType
from typing import IO, Any

import cloudpickle
import psutil
import torch
import torch.distributed as dist

from collatelab.runtime.errors import raised

__all__ = ["RankError", "SpawnByValue", "notebook_context", "on_ranks", "worker_errors"]

_LOOPBACK = {"linux": "lo", "darwin": "lo0"}


class RankError(RuntimeError):
    """A rank raised an error, died, or did not finish."""


def is_shared(value: object) -> bool:
    """Whether this is meant to be one object in all processes, and not copied."""
    if isinstance(value, torch.Tensor):
        return value.is_shared()
    # The second test finds RawValue and RawArray, which are ctypes objects.
    kind = type(value)
    return kind.__module__.startswith("multiprocessing.") or (
        hasattr(kind, "from_buffer") and hasattr(value, "_wrapper")
    )


def pickle_except(value: object, set_aside: Callable[[object], bool]) -> tuple[bytes, list[Any]]:
    """Pickle by value, apart from some objects, which are returned as they are."""
    aside: list[Any] = []

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, part: object) -> int | None:
            if not set_aside(part):
                return None
            aside.append(part)
            return len(aside) - 1

        def reducer_override(self, part: Any) -> Any:
            # cloudpickle sends `torch.classes` along with any function that mentions `torch` and
            # `classes`, and then cannot pickle it, because it is a module of a special type.
            if isinstance(part, ModuleType) and type(part) is not ModuleType:
                for name, module in list(sys.modules.items()):
                    if module is part:
                        return importlib.import_module, (name,)
            return super().reducer_override(part)

    file = io.BytesIO()
    Pickler(file).dump(value)
    return file.getvalue(), aside


def unpickle_with(pickled: bytes, aside: list[Any]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, position: int) -> Any:
            return aside[position]

    return Unpickler(io.BytesIO(pickled)).load()


class _ByValueProcess(SpawnProcess):
    def __getstate__(self) -> tuple[bytes, list[Any], dict[str, Any]]:
        # What is set aside is left to multiprocessing, which knows how to share it.
        state = dict(vars(self))
        job = {name: state.pop(name) for name in ("_target", "_args", "_kwargs")}
        return *pickle_except(job, is_shared), state

    def __setstate__(self, sent: tuple[bytes, list[Any], dict[str, Any]]) -> None:
        pickled, aside, state = sent
        vars(self).update(state | unpickle_with(pickled, aside))


class SpawnByValue(SpawnContext):
    """Spawn, but send a notebook's functions and classes whole, and not just their names.

        DataLoader(dataset, num_workers=2, multiprocessing_context=SpawnByValue())

    Each worker gets its own copy of them, and of the notebook's variables that they mention.
    What is already in shared memory stays shared. Batches come back by ordinary pickling, so
    they cannot hold instances of the notebook's own classes.
    """

    Process = _ByValueProcess


def notebook_context() -> BaseContext:
    """A `multiprocessing_context` that works in any notebook, and starts quickly where it can."""
    if multiprocessing.get_start_method() == "spawn":
        return SpawnByValue()
    return multiprocessing.get_context("fork")


@contextlib.contextmanager
def worker_errors() -> Iterator[None]:
    """Print the last line that workers started in this block wrote, such as why they died."""
    with tempfile.TemporaryFile() as file:
        try:
            with _redirected(file, 2):
                yield
        finally:
            gc.collect()  # or a worker forked later would find the dead loader, and complain
            file.seek(0)
            if lines := file.read().decode(errors="replace").strip().splitlines():
                print("The worker's last words:", re.sub(r"\x1b\[[\d;]*m", "", lines[-1]))


def on_ranks(
    function: Callable[..., Any], *args: Any, world_size: int = 2, timeout: float = 300
) -> list[Any]:
    """Call `function(*args)` on each rank, and return the results, rank 0's first.

    The ranks are spawned on this machine and joined by gloo. The function and its arguments are
    sent by value. Results may hold numbers, strings, tensors, and containers of those. If a rank
    fails, or `timeout` seconds pass, all are stopped and `RankError` says why.
    """
    if world_size < 1:
        raise ValueError(f"world_size must be at least 1, not {world_size}")
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        folder, ranks = Path(name), []
        for rank in range(world_size):
            job = (function, args, rank, world_size, folder, timeout)
            process = _ByValueProcess(target=_be_rank, args=job)
            process.start()
            stack.callback(_stop, process)
            ranks.append(process)
        _wait_for(ranks, folder, timeout)
        return [pickle.loads((folder / f"{r}.result").read_bytes()) for r in range(world_size)]


def _wait_for(ranks: list[_ByValueProcess], folder: Path, timeout: float) -> None:
    deadline = time.monotonic() + timeout
    while True:
        codes = [process.exitcode for process in ranks]
        if any(codes):
            raise RankError(_first_failure(codes, folder))
        running = [rank for rank, code in enumerate(codes) if code is None]
        if not running:
            return
        if time.monotonic() > deadline:
            raise RankError(
                f"Rank {running[0]} had not finished after {timeout:g} seconds. Is it in an "
                "endless loop, or waiting for another rank?"
            )
        # Not for long: a dead rank's workers keep its sentinel open.
        wait([ranks[rank].sentinel for rank in running], timeout=0.2)


def _first_failure(codes: list[int | None], folder: Path) -> str:
    """When one rank fails, those that wait for it fail too. Only the first is of interest."""
    for rank, code in enumerate(codes):
        if code and not (folder / f"{rank}.error").exists():
            return f"Rank {rank} died without an error message (exit code {code})."
    reports = [folder / f"{rank}.error" for rank in range(len(codes))]
    written = [path for path in reports if path.exists() and path.stat().st_size]
    return min(written, key=lambda path: path.stat().st_mtime_ns).read_text(encoding="utf-8")


def _stop(process: _ByValueProcess) -> None:
    if process.is_alive():
        with contextlib.suppress(psutil.Error):
            for worker in psutil.Process(process.pid).children(recursive=True):
                worker.kill()
        process.kill()
    process.join()


def _be_rank(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    rank: int,
    world_size: int,
    folder: Path,
    timeout: float,
) -> None:
    torch.set_num_threads(1)
    if sys.platform in _LOOPBACK:
        os.environ["GLOO_SOCKET_IFNAME"] = _LOOPBACK[sys.platform]
    try:
        with open(os.devnull, "wb") as nowhere, _redirected(nowhere, 1), _redirected(nowhere, 2):
            dist.init_process_group(
                "gloo",
                store=dist.FileStore(str(folder / "store"), world_size),
                rank=rank,
                world_size=world_size,
                timeout=timedelta(seconds=timeout + 60),
            )
            dist.barrier()  # a rank that left early would break the others' set-up
        (folder / f"{rank}.result").write_bytes(pickle.dumps(function(*args)))
        dist.destroy_process_group()
    except Exception as error:
        report = f"Rank {rank} raised {raised(error)}"
        (folder / f"{rank}.error").write_text(report, encoding="utf-8")
        sys.exit(1)


@contextlib.contextmanager
def _redirected(file: IO[bytes], descriptor: int) -> Iterator[None]:
    original = os.dup(descriptor)
    os.dup2(file.fileno(), descriptor)
    try:
        yield
    finally:
        os.dup2(original, descriptor)
        os.close(original)
