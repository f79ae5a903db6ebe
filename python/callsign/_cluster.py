"""A connection to workers."""

import atexit
import contextlib
import dataclasses
import functools
import os
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Any, TypeVar, overload

from . import _core, _registry
from ._errors import BadOption, BuildMismatch, NotData, UnknownFunction
from ._files import Path
from ._future import Future, watcher
from ._lowering import describe_function
from ._map import Progress, Results
from ._options import checked_count, checked_seconds

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class WorkerInfo:
    address: str
    # Why the driver can't use it. If so, the rest may be empty.
    problem: str
    id: str
    host: str
    pid: int
    cpus: int
    busy_cpus: int
    queued: int
    drivers: int
    finished: int


@dataclasses.dataclass(frozen=True)
class FunctionInfo:
    name: str
    signature: str
    signature_fingerprint: str
    build: str
    module: str
    is_kernel: bool
    workers: list[str]


class Cluster:
    """Made by `local` or `connect`. Any thread may use it. Closing cancels what is unfinished."""

    def __init__(self, core: _core.Cluster, parent: "Cluster | None" = None) -> None:
        self._core = core
        self._root: Cluster | None = parent and (parent._root or parent)
        if parent is None:
            _open[id(self)] = self
            if "joblib" in sys.modules:
                from . import _joblib  # noqa: F401

    @classmethod
    def local(
        cls,
        modules: Path | Iterable[Path] | None = None,
        *,
        workers: int = 1,
        cpus: int | None = None,
        max_calls: int | None = None,
        compiler: str | None = None,
        python: Path | None = None,
        wait_for_worker: float | None = None,
        worker_timeout: float | None = None,
    ) -> "Cluster":
        """Starts private workers on this host, which stop when it closes or this program dies.

        `modules` are Python files or importable names, C++ source files and shared libraries; by
        default, the files whose functions this program has registered. `cpus` is for each worker;
        by default they share out the host's. The workers use this interpreter and its `sys.path`,
        unless `python` names another.
        """
        _refuse_while_importing()
        if isinstance(modules, (str, os.PathLike)):
            modules = [modules]
        core = _core.Cluster.local(
            _registered_files() if modules is None else [os.fsdecode(each) for each in modules],
            checked_count("workers", workers, 1) or 1,
            checked_count("cpus", cpus, 1) or 0,
            checked_count("max_calls", max_calls, 0) or 0,
            compiler or "",
            os.fsdecode(python or sys.executable),
            [] if python else [os.path.abspath(folder) for folder in sys.path],
            checked_seconds("wait_for_worker", wait_for_worker, zero_allowed=True),
            checked_seconds("worker_timeout", worker_timeout),
        )
        return cls(core)

    @classmethod
    def connect(
        cls,
        name: Path = "default",
        *,
        addresses: Iterable[str] = (),
        key_file: Path | None = None,
        wait_for_worker: float | None = None,
        worker_timeout: float | None = None,
        allow_mixed_builds: bool = False,
    ) -> "Cluster":
        """Connects to a running cluster, by name or, with a slash or as a Path, by directory."""
        _refuse_while_importing()
        core = _core.Cluster.connect(
            name if isinstance(name, str) else os.path.abspath(name),
            [addresses] if isinstance(addresses, str) else list(addresses),
            os.fsdecode(key_file or ""),
            checked_seconds("wait_for_worker", wait_for_worker, zero_allowed=True),
            checked_seconds("worker_timeout", worker_timeout),
            bool(allow_mixed_builds),
        )
        return cls(core)

    def options(
        self,
        *,
        cpus: int | None = None,
        retries: int | None = None,
        retry_exceptions: bool | None = None,
        timeout: float | None = None,
        run_timeout: float | None = None,
        memory_bytes: int | None = None,
    ) -> "Cluster":
        """The same cluster, with these options changed for the calls made through it."""
        core = self._core.options(
            checked_count("cpus", cpus, 1),
            checked_count("retries", retries, 0),
            None if retry_exceptions is None else bool(retry_exceptions),
            checked_seconds("timeout", timeout),
            checked_seconds("run_timeout", run_timeout),
            checked_count("memory_bytes", memory_bytes, 0, 2**63),
        )
        return Cluster(core, self)

    @overload
    def submit(self, function: str, /, *arguments: Any, **keywords: Any) -> Future[Any]: ...
    @overload
    def submit(
        self, function: Callable[..., T], /, *arguments: Any, **keywords: Any
    ) -> Future[T]: ...
    def submit(self, function: Any, /, *arguments: Any, **keywords: Any) -> Future[Any]:
        """Calls a function, given by its name or as the decorated function itself.

        By name the result is plain data; otherwise it is rebuilt as its annotation says. The
        arguments are checked and copied here.
        """
        if isinstance(function, str):
            try:
                return Future(self._core.submit(function, arguments, keywords, ""), None, self)
            except UnknownFunction as error:
                raise _explain_unknown(error, _registry.by_name.get(function)) from None
        registration = _registration_of(function)
        compiled = registration.compiled
        try:
            task = self._core.submit(registration.name, arguments, keywords, compiled.fingerprint)
        except UnknownFunction as error:
            raise _explain_unknown(error, registration) from None
        except BuildMismatch as error:
            raise BuildMismatch(
                f"this program has {compiled.signature.text}, and {error}\n"
                "  after an edit, call cluster.reload() and import the module again"
            ) from None
        return Future(task, compiled.read_result, self)

    def map(
        self,
        function: str | Callable[..., T],
        /,
        *iterables: Iterable[Any],
        timeout: float | None = None,
        buffersize: int | None = None,
        progress: bool = False,
        **keywords: Any,
    ) -> Iterator[T]:
        """One call for each row of the iterables, with `keywords` added to each; results in order.

        Rows are read as results are taken, at most `buffersize` ahead, so there may be no end to
        them. `timeout` is for the whole map, as in `Executor.map`. An error, or dropping the
        iterator, cancels the rest.
        """
        if not iterables:
            raise BadOption("map needs an iterable for each argument that varies")
        label = function if isinstance(function, str) else _registration_of(function).name
        lengths = [len(each) for each in iterables if isinstance(each, Sized)]
        return Results(
            functools.partial(self.submit, function, **keywords),
            zip(*iterables, strict=False),
            self._cpus(),
            checked_count("buffersize", buffersize, 1),
            checked_seconds("timeout", timeout, zero_allowed=True),
            Progress(label, min(lengths, default=None)) if progress else None,
        )

    def joblib(self, **config: Any) -> contextlib.AbstractContextManager[Any]:
        """Within this, `joblib.Parallel` runs registered functions here. See `parallel_config`."""
        from . import _joblib

        return _joblib.configure(self, config)

    def reload(self) -> None:
        """Moves the workers, and this driver's later calls, to the code now on the workers' disks.

        If that doesn't load, raises BadFile, and the old code keeps serving.
        """
        self._core.reload()

    def workers(self) -> list[WorkerInfo]:
        return [WorkerInfo(**fields) for fields in self._core.workers()]

    def functions(self) -> list[FunctionInfo]:
        return [FunctionInfo(**fields) for fields in self._core.functions()]

    def close(self) -> None:
        """Cancels what is unfinished, stops private workers, and lets callbacks finish."""
        _open.pop(id(self._root or self), None)
        self._core.close()
        watcher.catch_up()

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _cpus(self) -> int:
        return max(1, sum(worker.cpus for worker in self.workers() if not worker.problem))


# In the order of opening.
_open: weakref.WeakValueDictionary[int, Cluster] = weakref.WeakValueDictionary()
os.register_at_fork(after_in_child=_open.clear)


def newest_open() -> Cluster | None:
    return next(reversed(list(_open.values())), None)


@atexit.register
def _close_all() -> None:
    while cluster := newest_open():
        cluster.close()
    watcher.catch_up()


def _refuse_while_importing() -> None:
    if _registry.collecting is not None:
        raise BadOption(
            "this module opens a cluster when it is imported, and every worker imports it\n"
            '  put the driver\'s code under `if __name__ == "__main__":`'
        )


_NO_FILE = (
    "was defined in a notebook or at a prompt, so no worker can import it\n"
    "  put it in a file, or in a cell that starts with `%%callsign_module tasks.py`, and give that "
    "to the workers as a module"
)


def _registered_files() -> list[str]:
    files = [each.module or each.file for each in _registry.by_name.values() if each.file]
    if not files:
        first = next(iter(_registry.by_name), None)
        raise BadOption(
            f"{first} {_NO_FILE}"
            if first
            else "no function is registered here yet; name the workers' files with modules=[...]"
        )
    return list(dict.fromkeys(files))


def _registration_of(function: object) -> _registry.Registration:
    registration = _registry.find(function)
    if registration is None and not callable(function):
        raise BadOption(f"expected a function or its name, got {type(function).__name__}")
    inner = getattr(function, "__func__", None) or getattr(function, "func", None)
    if registration is None and _registry.find(inner):
        raise NotData(
            "a partial or a bound method holds values that would not be sent\n"
            "  submit the registered function, with those as arguments"
        )
    if registration is None:
        raise NotData(
            f"{describe_function(function)} is not registered, and code is never sent\n"
            '  put @callsign.function("its.name") on it, above any other decorator, in a module '
            "that the workers load"
        )
    if registration.file is None:
        raise UnknownFunction(f"{registration.name} {_NO_FILE}")
    if registration.is_repeat:
        raise NotData(
            f"{registration.name} is one of several closures that "
            f"{registration.file}:{registration.line} has made, and the workers have their own\n"
            "  pass what it captures as an argument"
        )
    return registration


def _explain_unknown(
    error: UnknownFunction, registration: _registry.Registration | None
) -> UnknownFunction:
    if registration is None:
        return error
    if registration.file is None:
        return UnknownFunction(f"{error}\n{registration.name} {_NO_FILE}")
    return UnknownFunction(
        f"{error}\nthis program registers it at {registration.file}:{registration.line}\n"
        "  workers know what their modules register when imported: that file must be one of them, "
        'and the function not inside another or under `if __name__ == "__main__":`\n'
        "  if it is newer than the workers, call cluster.reload()"
    )
