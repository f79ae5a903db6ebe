"""A connection to workers."""

import atexit
import contextlib
import dataclasses
import functools
import inspect
import operator
import os
import sys
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, overload

import numpy as np

from . import _core, _dtypes, _own_code, _registry, _study
from ._calls import Actor, Stream, explained, name_of, resolve, start
from ._core import Ref
from ._errors import BadOption, Cancelled
from ._files import Path
from ._frameworks import Array
from ._future import Future, watcher
from ._launch import (
    Kubernetes,
    Slurm,
    Ssh,
    as_list,
    as_paths,
    checked_launcher,
    cluster_name,
    driver_options,
    worker_options,
)
from ._map import Progress, Results, length_of, share_if_constant
from ._options import (
    checked_amount,
    checked_bytes,
    checked_count,
    checked_resources,
    checked_seconds,
)

T = TypeVar("T")

_NOT_GIVEN: Any = ...


@dataclasses.dataclass(frozen=True)
class WorkerInfo:
    address: str
    # Why the driver can't use it. If so, the rest may be empty.
    problem: str
    id: str
    host: str
    pid: int
    cpus: int
    # "memory" in bytes, "gpus", and custom ones.
    resources: dict[str, float]
    is_local: bool
    # Of arguments, results and objects, between this driver and it.
    bytes_sent: int
    bytes_received: int
    # The rest are at most about a second old.
    busy_cpus: int
    queued: int
    drivers: int
    finished: int
    objects: int
    stored_bytes: int
    spilled_bytes: int
    bytes_from_peers: int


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
    """From `local`, `up` or `connect`. Any thread may use it. Closing waits for its work."""

    def __init__(self, core: _core.Cluster, parent: "Cluster | None" = None) -> None:
        self._core = core
        self._root: Cluster | None = parent and (parent._root or parent)
        # The functions whose code the workers have, each with the count of reloads at that check.
        self._compared: dict[_registry.Registration, int] = parent._compared if parent else {}
        if parent is None:
            self._loaded_at = time.time()
            self._maps: weakref.WeakSet[Results[Any]] = weakref.WeakSet()
            self._process = os.getpid()
            _open[id(self)] = self
            if "joblib" in sys.modules:
                from . import _joblib  # noqa: F401

    @classmethod
    def local(
        cls,
        modules: Path | Iterable[Path] | None = None,
        *,
        programs: str | Iterable[str] = (),
        metric_patterns: Mapping[str, str] | None = None,
        workers: int = 1,
        cpus: int | None = None,
        gpus: int | None = None,
        memory_bytes: int | None = None,
        resources: Mapping[str, float] | None = None,
        store_bytes: int | None = None,
        spill_directory: Path | None = None,
        max_calls: int | None = None,
        compiler: str | None = None,
        compile_timeout: float | None = None,
        python: Path | None = None,
        wait_for_worker: float | None = None,
        worker_timeout: float | None = None,
        show_output: bool = True,
        timeline: Path | None = None,
    ) -> "Cluster":
        """Starts private workers on this host, which stop when it closes or this program dies.

        `modules` are Python files or importable names, C++ source files and shared libraries; by
        default, the files whose functions this program has registered. `programs` are as
        "train(rate: float)=python train.py". `cpus`, `gpus` and the other resources are for each
        worker; by default they share out the host's. The workers use this interpreter and its
        `sys.path`, unless `python` names another. What tasks print goes to standard error, unless
        `show_output` is off. `timeline` is a file to write, for Perfetto to open.
        """
        _refuse_while_importing()
        return cls(_core.Cluster.local(worker_options(locals(), has_this_interpreter=True)))

    @classmethod
    def up(
        cls,
        modules: Path | Iterable[Path] | None = None,
        *,
        on: Ssh | Slurm | Kubernetes | None = None,
        cluster: Path = "",
        sync: Path = "",
        sync_include: Path | Iterable[Path] = (),
        setup: str | Iterable[str] = (),
        env: Mapping[str, object] | None = None,
        listen: str = "",
        advertise: str = "",
        build_id: str = "",
        drain_time: float | None = None,
        idle_timeout: float | None = None,
        timeout: float | None = None,
        **workers: Any,
    ) -> "Cluster":
        """Starts workers `on` a launcher, or else on this host, and connects once they all answer.

        They stop when the cluster closes or this program dies, unless they join a named `cluster`,
        which lasts until `Cluster.down`. `sync` is a folder to send them, as the launcher's is.
        The further keywords are those of `local`.
        """
        _refuse_while_importing()
        given = inspect.signature(cls.local).bind(modules, **workers)
        given.apply_defaults()
        core = _core.Cluster.up(
            worker_options(given.arguments, not isinstance(on, (Ssh, Kubernetes)) and not setup),
            checked_launcher(on, sync, sync_include),
            cluster_name(cluster),
            as_list(setup),
            {name: str(value) for name, value in (env or {}).items()},
            listen,
            advertise,
            build_id,
            checked_seconds("drain_time", drain_time, zero_allowed=True),
            checked_seconds("idle_timeout", idle_timeout),
            checked_seconds("timeout", timeout),
        )
        return cls(core)

    @staticmethod
    def down(name: Path = "default") -> None:
        """Stops a cluster's workers and jobs."""
        _core.Cluster.down(cluster_name(name))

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
        show_output: bool = True,
        timeline: Path | None = None,
    ) -> "Cluster":
        """Connects to a running cluster, by name or, with a slash or as a Path, by directory."""
        _refuse_while_importing()
        core = _core.Cluster.connect(
            cluster_name(name),
            as_list(addresses),
            os.fsdecode(key_file or ""),
            driver_options(locals()),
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
        gpus: float | None = None,
        resources: Mapping[str, float] | None = None,
        restarts: int | None = None,
        grace: float | None = None,
    ) -> "Cluster":
        """The same cluster, with these options changed for the calls made through it."""
        core = self._core.options(
            checked_count("cpus", cpus, 1),
            checked_count("retries", retries, 0),
            None if retry_exceptions is None else bool(retry_exceptions),
            checked_seconds("timeout", timeout),
            checked_seconds("run_timeout", run_timeout),
            checked_bytes("memory_bytes", memory_bytes),
            checked_amount("gpus", gpus),
            checked_resources(resources),
            checked_count("restarts", restarts, 0),
            checked_seconds("grace", grace, zero_allowed=True),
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
        arguments are checked and copied here. A Ref or a future can stand for any, or a part.
        """
        task, read = start(self._core, self._resolve(function), arguments, keywords)
        return Future(task, read, self)

    @overload
    def stream(self, function: str, /, *arguments: Any, **keywords: Any) -> Stream[Any]: ...
    @overload
    def stream(
        self, function: Callable[..., Iterable[T]], /, *arguments: Any, **keywords: Any
    ) -> Stream[T]: ...
    def stream(self, function: Any, /, *arguments: Any, **keywords: Any) -> Stream[Any]:
        """Calls a function that yields."""
        return Stream(
            *start(self._core, self._resolve(function), arguments, keywords, as_stream=True), self
        )

    def actor(self, kind: str | type, /, *arguments: Any, **keywords: Any) -> Actor:
        """Builds an actor on some worker. This doesn't wait; if that fails, its calls do."""
        target = self._resolve(kind)
        made = explained(
            target, lambda name, mark: self._core.actor(name, arguments, keywords, mark)
        )
        registration = None if isinstance(target, str) else target
        return Actor(made, name_of(target), registration, self._core, self)

    def put(self, value: object) -> Ref:
        """A reference to a copy of `value`, which each worker gets once, when it first needs it."""
        return self._core.put(value)

    def allocate(self, shape: int | Sequence[int], dtype: Any = np.float64) -> Array:
        """As `np.zeros`, in shared memory. Filled and then passed, it reaches this host's workers
        with no copy. Changed after that, it is copied as any array is."""
        number = _dtypes.NUMBERS[np.dtype(dtype)]
        if number is None:
            raise BadOption(f"an array of {np.dtype(dtype)} can't be sent")
        extents = shape if isinstance(shape, Iterable) else [shape]
        array: Array = self._core.allocate(number, [operator.index(each) for each in extents])
        return array

    def map(
        self,
        function: str | Callable[..., T],
        /,
        *iterables: Iterable[Any],
        timeout: float | None = _NOT_GIVEN,
        buffersize: int | None = _NOT_GIVEN,
        progress: bool = _NOT_GIVEN,
        **keywords: Any,
    ) -> Iterator[T]:
        """One call for each row of the iterables, with `keywords` added to each; results in order.

        Rows are read as results are taken, at most `buffersize` ahead, so there may be no end to
        them. `timeout` is for the whole map, as in `Executor.map`. An error, or dropping the
        iterator once it has been read from, cancels the rest. What all the calls share goes to each
        worker once.
        """
        if not iterables:
            raise BadOption("map needs an iterable for each argument that varies")
        target = self._resolve(function)
        options: dict[str, Any] = {
            "timeout": timeout,
            "buffersize": buffersize,
            "progress": progress,
        }
        own = {name: value for name, value in options.items() if value is not _NOT_GIVEN}
        parameters = explained(target, lambda name, _: self._core.parameters(name))
        for name in parameters[len(iterables) :]:
            if name in own:
                raise BadOption(
                    f"{name}= could be for map or for the parameter of {name_of(target)}\n"
                    "  give the function's by position, as itertools.repeat(value)"
                )

        def share(place: int | str, value: object) -> _core.Shared:
            return explained(target, lambda name, _: self._core.share(name, place, value))

        lengths = [length for length in map(length_of, iterables) if length is not None]
        columns = [
            share_if_constant(each, functools.partial(share, at))
            for at, each in enumerate(iterables)
        ]
        shared = {name: share(name, value) for name, value in keywords.items()}
        results: Results[T] = Results(
            lambda row: start(self._core, target, row, shared, None, False, True),
            zip(*columns, strict=False),
            bool(lengths),
            self._cpus(),
            checked_count("buffersize", own.get("buffersize"), 1),
            checked_seconds("timeout", own.get("timeout"), zero_allowed=True),
            Progress(name_of(target), min(lengths, default=None)) if own.get("progress") else None,
        )
        (self._root or self)._maps.add(results)
        return results

    def sweep(
        self,
        config: _study.Config,
        study: Path | None = None,
        *,
        function: str | Callable[..., Any] | None = None,
        trials: int | None = None,
        seed: int | None = None,
        sampler: object = None,
        accept_changes: bool = False,
        retry_failed: bool = False,
        progress: bool | None = None,
        wait: bool = True,
    ) -> _study.Study:
        """Runs a sweep, given as a file or a dict. It is kept in the directory `study`, and the
        same call resumes it; by default, in a new one under $CALLSIGN_HOME. With `retry_failed`,
        the study's failed trials run again.

        `sampler` is one of Optuna's, to use instead of the `method`. Progress is shown on a
        terminal unless `progress` says otherwise. With `wait=False` this returns once the settings
        are checked; the study fills as trials end.
        """
        named = (
            config.get("function") if function is None and isinstance(config, Mapping) else function
        )
        if callable(named):
            self._resolve(named)
        shown = os.isatty(2) and wait if progress is None else progress
        settings = (config, study, function, trials, seed, sampler, accept_changes, retry_failed)
        return _study.sweep(self._core, self._root or self, wait, *settings, bool(shown))

    def joblib(self, **config: Any) -> contextlib.AbstractContextManager[Any]:
        """Within this, `joblib.Parallel` runs registered functions here. See `parallel_config`."""
        from . import _joblib

        return _joblib.configure(self, config)

    def reload(self, *, sync: Path = "", sync_include: Path | Iterable[Path] = ()) -> None:
        """Moves the workers, and this driver's later calls, to the code now on the workers' disks.

        With `sync`, the folder that they were started with is first sent again. If the code doesn't
        load, raises BadFile, and the old code keeps serving.
        """
        self._core.reload(os.path.expanduser(os.fsdecode(sync)), as_paths(sync_include))
        _own_code.take_files_from_disk()
        self._compared.clear()
        (self._root or self)._loaded_at = time.time()

    def workers(self) -> list[WorkerInfo]:
        return [WorkerInfo(**fields) for fields in self._core.workers()]

    def functions(self) -> list[FunctionInfo]:
        return [FunctionInfo(**fields) for fields in self._core.functions()]

    def close(self, *, cancel: bool = False) -> None:
        """Waits for the calls, maps, callbacks and sweeps, unless told to `cancel` them, and stops
        private workers. Futures that are done keep their results. Ctrl-C cancels the rest."""
        (self._root or self)._close(cancel, keep_results=True)

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, kind: object, error: BaseException | None, frames: object) -> None:
        self.close(cancel=_is_failure(error))

    # By the time Python finalizes, it may have cleared the modules' names.
    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_finalizing() and self._root is None and self._process == os.getpid():
            self.close()

    def _close(self, cancel: bool, keep_results: bool) -> None:
        _open.pop(id(self), None)
        is_finished = False
        try:
            if not cancel:
                self._finish_work()
                is_finished = True
        finally:
            for results in list(self._maps):
                results.stop_submitting()
            try:
                _study.stop_sweeps_of(self)
            finally:
                self._core.close(not is_finished, keep_results)
                watcher.catch_up()

    def _finish_work(self) -> None:
        # It is raised if the cluster is closed already.
        with contextlib.suppress(Cancelled):
            # A callback may submit more.
            callbacks_done = None
            while callbacks_done != watcher.actions_done:
                callbacks_done = watcher.actions_done
                for results in list(self._maps):
                    results.submit_rest()
                self._core.finish_work()
                watcher.catch_up()

    def _resolve(self, function: object) -> str | _registry.Registration:
        target = resolve(function)
        if not isinstance(target, str) and self._compared.get(target) != _own_code.reloads.count:
            theirs = explained(target, lambda name, _: self._core.sources(name, ""))
            file, loaded_at = str(target.place.file), (self._root or self)._loaded_at
            _own_code.require_same_files(target.name, file, theirs, loaded_at)
            # This compares the signatures, which says more than the last check does.
            explained(target, self._core.sources)
            _own_code.require_same_definition(target.name, file, theirs)
            self._compared[target] = _own_code.reloads.count
        return target

    def _submit_by_value(
        self, function: object, arguments: Any, keywords: dict[str, Any]
    ) -> Future[Any]:
        task, read = start(self._core, self._resolve(function), arguments, keywords, by_value=True)
        return Future(task, read, self)

    def _cpus(self) -> int:
        return max(1, sum(worker.cpus for worker in self.workers() if not worker.problem))


# In the order of opening.
_open: weakref.WeakValueDictionary[int, Cluster] = weakref.WeakValueDictionary()
os.register_at_fork(after_in_child=_open.clear)


def newest_open() -> Cluster | None:
    return next(reversed(list(_open.values())), None)


@atexit.register
def _close_all() -> None:
    # Python leaves here the exception that ended the program; at a prompt, any earlier one.
    cancel = _is_failure(getattr(sys, "last_value", None)) and not hasattr(sys, "ps1")
    try:
        while cluster := newest_open():
            cluster._close(cancel, keep_results=False)
    finally:
        # After Ctrl-C, the others are not waited for.
        while cluster := newest_open():
            cluster._close(True, keep_results=False)
        watcher.catch_up()


def _is_failure(error: BaseException | None) -> bool:
    if isinstance(error, SystemExit):
        return error.code not in (None, 0)
    return error is not None and not isinstance(error, GeneratorExit)


def _refuse_while_importing() -> None:
    if _registry.collecting is not None:
        raise BadOption(
            "this module opens a cluster when it is imported, and every worker imports it\n"
            '  put the driver\'s code under `if __name__ == "__main__":`'
        )
