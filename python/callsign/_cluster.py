"""A connection to workers."""

import atexit
import contextlib
import dataclasses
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
from ._actors import Actor
from ._calls import Stream, explained, name_of, resolve, start
from ._core import Ref
from ._errors import BadOption, Cancelled
from ._files import Path
from ._frameworks import Array
from ._future import Future, watcher
from ._jobs import Job, checked_job_name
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
from ._map import MapCalls, Results
from ._map_calls import NOT_GIVEN, start_map
from ._notebook import LaterModules, later_modules
from ._open_clusters import newest_open, open_clusters
from ._options import (
    checked_amount,
    checked_bytes,
    checked_count,
    checked_cpus,
    checked_flag,
    checked_resources,
    checked_seconds,
)
from ._signatures import AS_SENT

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class WorkerInfo:
    address: str
    # Why the driver can't use this worker. If it is set, the other fields may be empty.
    problem: str
    id: str
    host: str
    pid: int
    cpus: int
    # Maps "memory" (in bytes), "gpus" and each custom resource to its amount.
    resources: dict[str, float]
    is_local: bool
    # Bytes of arguments, results and objects exchanged between this driver and the worker.
    bytes_sent: int
    bytes_received: int
    # The fields below are at most about a second old.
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
    """A thread-safe connection, from `local`, `up` or `connect`. Closing waits for its work."""

    def __init__(self, core: _core.Cluster, parent: "Cluster | None" = None) -> None:
        self._core = core
        self._root: Cluster | None = parent and (parent._root or parent)
        # Maps each function known to match the workers' code to the reload count at that check.
        self._compared: dict[_registry.Registration, int] = parent._compared if parent else {}
        self._returns_errors: bool = parent is not None and parent._returns_errors
        if parent is None:
            self._loaded_at = time.time()
            self._maps: weakref.WeakSet[MapCalls[Any]] = weakref.WeakSet()
            self._process = os.getpid()
            self._later_modules: LaterModules | None = None
            open_clusters[id(self)] = self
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
        results: Path | None = None,
    ) -> "Cluster":
        """Starts private local workers, which stop when the cluster closes or this program dies.

        `modules` are Python files or importable names, C++ source files and shared libraries; by
        default, the files whose functions this program has registered. `programs` look like
        "train(rate: float)=python train.py". `cpus`, `gpus` and the other resources are per worker;
        by default the host's are divided evenly. The workers use this interpreter and its
        `sys.path`, unless `python` names another. Tasks' output goes to standard error, unless
        `show_output` is off. `timeline` is a trace file to write, for Perfetto. `results` is the
        folder of cached results, by default under $CALLSIGN_HOME.
        """
        _refuse_while_importing()
        options = worker_options(locals(), has_this_interpreter=True)
        later = later_modules(options["modules"])
        options["modules"] += [later.as_module] if later else []
        cluster = cls(_core.Cluster.local(options))
        cluster._later_modules = later
        return cluster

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
        which lasts until `Cluster.down`. `sync` is a folder to send them, and overrides the
        launcher's `sync`. Other keywords are the same as for `local`.
        """
        _refuse_while_importing()
        given = inspect.signature(cls.local).bind(modules, **workers)
        given.apply_defaults()
        core = _core.Cluster.up(
            worker_options(given.arguments, not isinstance(on, (Ssh, Kubernetes)) and not setup),
            checked_launcher(on, sync, sync_include),
            cluster=cluster_name(cluster),
            setup=as_list(setup),
            env={name: str(value) for name, value in (env or {}).items()},
            listen=listen,
            advertise=advertise,
            build_id=build_id,
            drain_time=checked_seconds("drain_time", drain_time, zero_allowed=True),
            idle_timeout=checked_seconds("idle_timeout", idle_timeout),
            timeout=checked_seconds("timeout", timeout),
        )
        return cls(core)

    @staticmethod
    def down(name: Path = "default") -> None:
        """Cancels a cluster's jobs and stops its workers."""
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
        results: Path | None = None,
    ) -> "Cluster":
        """Connects to a running cluster. A Path, or a `name` with a slash, is its directory."""
        _refuse_while_importing()
        core = _core.Cluster.connect(
            cluster_name(name),
            addresses=as_list(addresses),
            key_file=os.fsdecode(key_file or ""),
            **driver_options(locals()),
        )
        return cls(core)

    def options(
        self,
        *,
        cpus: float | None = None,
        retries: int | None = None,
        retry_exceptions: bool | None = None,
        timeout: float | None = None,
        run_timeout: float | None = None,
        memory_bytes: int | None = None,
        gpus: float | None = None,
        resources: Mapping[str, float] | None = None,
        restarts: int | None = None,
        grace: float | None = None,
        priority: int | None = None,
        fresh_process: bool | None = None,
        ranks: int | None = None,
        replicas: int | None = None,
        cache: bool | None = None,
        return_exceptions: bool | None = None,
    ) -> "Cluster":
        """The same cluster, with these options changed for the calls made through it.

        Calls of a higher `priority` leave the driver first. `fresh_process` gives each call a new
        process. `ranks` runs each as a gang of that many, and `replicas` makes an actor a pool.
        With `cache`, a call whose code and arguments are unchanged returns its stored result.
        With `return_exceptions`, `map` yields a failed row's error in its place, and goes on.
        """
        core = self._core.options(
            cpus=checked_cpus(cpus),
            retries=checked_count("retries", retries, 0),
            retry_exceptions=None if retry_exceptions is None else bool(retry_exceptions),
            timeout=checked_seconds("timeout", timeout),
            run_timeout=checked_seconds("run_timeout", run_timeout),
            memory_bytes=checked_bytes("memory_bytes", memory_bytes),
            gpus=checked_amount("gpus", gpus),
            resources=checked_resources(resources),
            restarts=checked_count("restarts", restarts, 0),
            grace=checked_seconds("grace", grace, zero_allowed=True),
            priority=checked_count("priority", priority, -(2**31)),
            fresh_process=None if fresh_process is None else bool(fresh_process),
            ranks=checked_count("ranks", ranks, 0),
            replicas=checked_count("replicas", replicas, 1),
            cache=checked_flag("cache", cache),
        )
        changed = type(self)(core, self)
        if return_exceptions is not None:
            changed._returns_errors = bool(return_exceptions)
        return changed

    @overload
    def submit(self, function: str, /, *arguments: Any, **keywords: Any) -> Future[Any]: ...
    @overload
    def submit(
        self, function: Callable[..., T], /, *arguments: Any, **keywords: Any
    ) -> Future[T]: ...
    def submit(self, function: Any, /, *arguments: Any, **keywords: Any) -> Future[Any]:
        """Calls a function, given by its name or as the decorated function itself.

        By name the result is plain data; otherwise it is rebuilt as its annotation says. Arguments
        are checked and copied now. A Ref or a future can be an argument, or be nested in one.
        """
        target: Any = _registry.find_by_id(id(function))
        if self._compared.get(target) != _own_code.reloads.count:
            target = self._resolve(function)
        task, reading = start(self._core, target, arguments, keywords)
        return Future(task, reading, self)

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
        """Creates an actor on some worker, without waiting. If that fails, so do its calls."""
        target = self._resolve(kind)
        made = explained(
            target, lambda name, mark: self._core.actor(name, arguments, keywords, mark)
        )
        registration = None if isinstance(target, str) else target
        return Actor(made, name_of(target), registration, self)

    @overload
    def detach(self, name: str, function: str, /, *arguments: Any, **keywords: Any) -> Job[Any]: ...
    @overload
    def detach(
        self, name: str, function: Callable[..., T], /, *arguments: Any, **keywords: Any
    ) -> Job[T]: ...
    def detach(self, name: str, function: Any, /, *arguments: Any, **keywords: Any) -> Job[Any]:
        """Hands a call to the cluster as a job of this name, which outlives this program."""
        job = checked_job_name(name)
        return Job(
            explained(
                self._resolve(function),
                lambda called, mark: self._core.detach(job, called, arguments, keywords, mark),
            )
        )

    def job(self, name: str) -> Job[Any]:
        """The job of this name, whoever detached it."""
        return Job(_core.Job.find(self._core, checked_job_name(name)))

    def jobs(self) -> list[Job[Any]]:
        """The cluster's jobs, the oldest first."""
        return [Job(each) for each in _core.Job.all(self._core)]

    def put(self, value: object) -> Ref:
        """A reference to a copy of `value`, which each worker gets once, when it first needs it."""
        return self._core.put(value)

    def get(self, ref: Ref) -> Any:
        """The value that a reference stands for."""
        if not isinstance(ref, Ref):
            raise BadOption(f"get takes a Ref, not {type(ref).__name__}; a future has result()")
        return Future[Any](self._core.task_of(ref), AS_SENT, self).result()

    def allocate(self, shape: int | Sequence[int], dtype: Any = np.float64) -> Array:
        """Like `np.zeros`, but in shared memory, so it reaches this host's workers with no copy. If
        it is modified after it was first passed, it is copied like any other array."""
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
        timeout: float | None = NOT_GIVEN,
        buffersize: int | None = NOT_GIVEN,
        progress: bool = NOT_GIVEN,
        **keywords: Any,
    ) -> Iterator[T]:
        """Makes a call for each row of the iterables, plus `keywords`. Yields results in order.

        Rows are read lazily, at most `buffersize` ahead of the results, so the iterables may be
        endless. `timeout` is for the whole map, as in `Executor.map`. An error, or dropping the
        iterator once it has been read from, cancels the rest. Arguments that all the calls share
        are sent to each worker once.
        """
        options = {"timeout": timeout, "buffersize": buffersize, "progress": progress}
        return Results.of(
            start_map(self, self._resolve(function), None, iterables, options, keywords)
        )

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
        on_trial: Callable[[_study.Trial], object] | None = None,
    ) -> _study.Study:
        """Runs a sweep, given as a file or a dict. It is stored in the directory `study`, by
        default a new one under $CALLSIGN_HOME. Passing the same `study` again resumes it, and
        `retry_failed` reruns its failed trials.

        `sampler` is an Optuna sampler to use instead of the `method`. Progress is shown on a
        terminal unless `progress` says otherwise. With `wait=False` this returns once the settings
        are checked, and the study fills as trials end. `on_trial` is called with each trial that
        has ended; an exception from it stops the sweep.
        """
        named = (
            config.get("function") if function is None and isinstance(config, Mapping) else function
        )
        if callable(named):
            self._resolve(named)
        shown = os.isatty(2) and wait if progress is None else progress
        settings = (config, study, function, trials, seed, sampler, accept_changes, retry_failed)
        return _study.sweep(self._core, self._root or self, wait, on_trial, *settings, bool(shown))

    def joblib(self, **config: Any) -> contextlib.AbstractContextManager[Any]:
        """Makes `joblib.Parallel` run registered functions here, and scikit-learn's own jobs if the
        workers have the module "callsign.sklearn". See `joblib.parallel_config` for `config`."""
        from . import _joblib

        return _joblib.configure(self, config)

    def reload(self, *, sync: Path = "", sync_include: Path | Iterable[Path] = ()) -> None:
        """Moves the workers, and this driver's later calls, to the code now on the workers' disks.

        With `sync`, the folder that they were started with is first sent again. If the code doesn't
        load, raises BadFile, and the old code keeps serving.
        """
        folder = os.path.expanduser(os.fsdecode(sync))
        self._core.reload(sync=folder, sync_include=as_paths(sync_include))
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

    # `is_finalizing` is bound now, since module globals may be cleared at interpreter exit.
    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_finalizing() and self._root is None and self._process == os.getpid():
            self.close()

    def _close(self, cancel: bool, keep_results: bool) -> None:
        open_clusters.pop(id(self), None)
        is_finished = False
        try:
            if not cancel:
                self._finish_work()
                is_finished = True
        finally:
            for calls in list(self._maps):
                calls.stop_submitting()
            try:
                _study.stop_sweeps_of(self)
            finally:
                self._core.close(not is_finished, keep_results)
                watcher.catch_up()

    def _finish_work(self) -> None:
        # Cancelled is raised if the cluster is already closed.
        with contextlib.suppress(Cancelled):
            # Repeat until no callback ran, since a callback may submit more work.
            callbacks_done = None
            while callbacks_done != watcher.actions_done:
                callbacks_done = watcher.actions_done
                for calls in list(self._maps):
                    calls.submit_rest()
                self._core.finish_work()
                watcher.catch_up()

    def _resolve(self, function: object) -> str | _registry.Registration:
        target = resolve(function)
        if not isinstance(target, str) and self._compared.get(target) != _own_code.reloads.count:
            theirs = explained(target, lambda name, _: self._core.sources(name, ""))
            file, loaded_at = str(target.place.file), (self._root or self)._loaded_at
            _own_code.require_same_files(target.name, file, theirs, loaded_at)
            # Compare signatures first, since that error says more than the next check's.
            explained(target, self._core.sources)
            _own_code.require_same_definition(target.name, file, theirs)
            self._compared[target] = _own_code.reloads.count
        return target

    def _submit_by_value(
        self, function: object, arguments: Any, keywords: dict[str, Any]
    ) -> Future[Any]:
        task, reading = start(
            self._core, self._resolve(function), arguments, keywords, by_value=True
        )
        return Future(task, reading, self)

    def _keep_map(self, calls: MapCalls[Any]) -> None:
        (self._root or self)._maps.add(calls)

    def _offers(self, name: str) -> bool:
        return any(function.name == name for function in self.functions())

    def _cpus(self) -> int:
        return max(1, self._core.count_cpus())


@atexit.register
def _close_all() -> None:
    # sys.last_value is the exception that ended the program; at a prompt, it may be any old one.
    cancel = _is_failure(getattr(sys, "last_value", None)) and not hasattr(sys, "ps1")
    try:
        while cluster := newest_open():
            cluster._close(cancel, keep_results=False)
    finally:
        # After Ctrl-C, cancel the remaining clusters instead of waiting for them.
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
