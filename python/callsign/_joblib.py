"""A joblib backend. Importing this registers it as "callsign"."""

import contextlib
import sys
import threading
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import Future as LocalFuture
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import joblib
from joblib.parallel import ParallelBackendBase

from . import _registry, _sklearn_jobs
from ._errors import BadOption, NotData
from ._future import Future, watcher
from ._open_clusters import OpenCluster, newest_open
from ._sources import is_installed

# What joblib passes as `n_jobs` when its caller gave none.
_UNSPECIFIED = -(2**31)


def _is_a_librarys(function: Any) -> bool:
    """Whether `function` is an unregistered library function. User code must be registered."""
    if _registry.find(function) is not None:
        return False
    module = getattr(getattr(function, "func", function), "__module__", None)
    spec = getattr(sys.modules.get(module or ""), "__spec__", None)
    return spec is not None and (not spec.has_location or is_installed(spec))


class _LocalBatch:
    """A batch of a library's own calls, which runs on a thread of this process."""

    def __init__(self, threads: ThreadPoolExecutor, calls: Callable[[], list[Any]]) -> None:
        self._threads = threads
        self._calls = calls
        self._outcome: LocalFuture[list[Any]] = LocalFuture()

    def when_done(self, callback: Callable[["_LocalBatch"], object]) -> None:
        """Starts the batch. The callback runs on its thread, so that quick jobs don't recurse."""
        self._threads.submit(self._run, callback)

    def _run(self, callback: Callable[["_LocalBatch"], object]) -> None:
        if self._outcome.set_running_or_notify_cancel():
            try:
                self._outcome.set_result(self._calls())
            except BaseException as error:
                self._outcome.set_exception(error)
            callback(self)

    def get(self, timeout: float | None = None) -> list[Any]:
        return self._outcome.result(timeout)

    def cancel(self) -> None:
        self._outcome.cancel()


class _Batch:
    """The calls of one of joblib's jobs. Its callback runs once they are all done."""

    def __init__(self, cluster: OpenCluster, calls: Iterable[Any]) -> None:
        self._futures: list[Future[Any]] = []
        self._refusal: Exception | None = None
        try:
            for function, arguments, keywords in calls:
                self._futures.append(cluster._submit_by_value(function, tuple(arguments), keywords))
        except Exception as error:
            # joblib submits from callbacks too, where an exception would be lost.
            self._refusal = error

    def when_done(self, callback: Callable[["_Batch"], object]) -> None:
        """Defers joblib's callback, which submits the next batch, or quick calls would recurse
        without end. If nothing was submitted, the callback submits no more, so it runs here."""
        if self._futures:
            watcher.after(self._futures[-1], lambda: self._call_back_or_wait(callback))
        else:
            callback(self)

    def _call_back_or_wait(self, callback: Callable[["_Batch"], object]) -> None:
        for future in self._futures:
            if not future.done():
                watcher.after(future, lambda: self._call_back_or_wait(callback))
                return
        callback(self)

    def get(self, timeout: float | None = None) -> list[Any]:
        if self._refusal is not None:
            raise self._refusal
        return [future.result(timeout) for future in self._futures]

    def why_not_data(self) -> NotData | None:
        return self._refusal if isinstance(self._refusal, NotData) else None

    def cancel(self) -> None:
        for future in self._futures:
            future.cancel()


class Backend(ParallelBackendBase):  # type: ignore[misc]
    default_n_jobs = _UNSPECIFIED
    supports_retrieve_callback = True
    supports_sharedmem = False
    uses_threads = False

    def __init__(self, cluster: OpenCluster | None = None, **settings: Any) -> None:
        super().__init__(**settings)
        cluster = cluster or newest_open()
        if cluster is None:
            raise BadOption("the callsign backend needs an open cluster; use cluster.joblib()")
        self._cluster = cluster
        self._unfinished: set[_Batch | _LocalBatch] = set()
        self._lock = threading.Lock()
        self._runs_sklearn: bool | None = None
        self.start_call()

    def start_call(self) -> None:
        # The caller may change its data between calls, so what was sent serves only one.
        self._packer = _sklearn_jobs.Packer(self._cluster.put)
        self._has_warned = False

    stop_call = start_call

    def configure(self, n_jobs: int = 1, parallel: Any = None, **settings: Any) -> int:
        # Use as many threads as joblib would locally. They start only for a library's calls.
        count = 1 if n_jobs == _UNSPECIFIED else n_jobs
        self._threads = ThreadPoolExecutor(
            max(1, count if count > 0 else joblib.cpu_count() + 1 + count)
        )
        slots: int = super().configure(n_jobs, parallel, **settings)
        return slots

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        if n_jobs == 0:
            raise ValueError("n_jobs == 0 in Parallel has no meaning")
        if n_jobs is None or n_jobs == _UNSPECIFIED:
            n_jobs = -1
        # With 1, joblib would run the calls in this process.
        return max(2, n_jobs if n_jobs > 0 else self._cluster._cpus() + 1 + n_jobs)

    def submit(
        self, func: Any, callback: Callable[[Any], object] | None = None
    ) -> _Batch | _LocalBatch:
        def finish(batch: _Batch | _LocalBatch) -> None:
            with self._lock:
                self._unfinished.discard(batch)
            if callback is not None:
                callback(batch)

        batch: _Batch | _LocalBatch
        if all(_is_a_librarys(function) for function, _, _ in func.items):
            batch = self._sklearn_batch(func.items) or _LocalBatch(self._threads, func)
        else:
            batch = _Batch(self._cluster, func.items)
        with self._lock:
            self._unfinished.add(batch)
        batch.when_done(finish)
        return batch

    # `submit` had this name before joblib 1.5.
    apply_async = submit

    def _sklearn_batch(self, calls: list[Any]) -> _Batch | None:
        """Returns None if the calls must run in this process."""
        if not all(_sklearn_jobs.job_name(function) for function, _, _ in calls):
            return None
        if self._runs_sklearn is None:
            self._runs_sklearn = self._cluster._offers(_sklearn_jobs.FUNCTION)
        if not self._runs_sklearn:
            return None
        batch = _Batch(
            self._cluster,
            ((_sklearn_jobs.FUNCTION, self._packer.pack(*call), {}) for call in calls),
        )
        if (reason := batch.why_not_data()) is None:
            return batch
        batch.cancel()
        if not self._has_warned:
            self._has_warned = True
            warnings.warn(
                f"scikit-learn's jobs run in this process, since one {reason}", stacklevel=1
            )
        return None

    def retrieve_result_callback(self, out: _Batch | _LocalBatch) -> list[Any]:
        return out.get()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        with self._lock:
            batches, self._unfinished = self._unfinished, set()
        for batch in batches:
            batch.cancel()


def configure(
    cluster: OpenCluster, config: dict[str, Any]
) -> contextlib.AbstractContextManager[Any]:
    manager: contextlib.AbstractContextManager[Any] = joblib.parallel_config(
        backend=Backend(cluster), **config
    )
    return manager


joblib.register_parallel_backend("callsign", Backend)
