"""A joblib backend. Importing this registers it as "callsign"."""

import contextlib
import threading
from collections.abc import Callable
from typing import Any

import joblib
from joblib.parallel import ParallelBackendBase

from ._calls import resolve
from ._cluster import Cluster, newest_open
from ._errors import BadOption
from ._future import Future, watcher


class _Batch:
    """The calls of one of joblib's jobs. Its callback runs once they are all done."""

    def __init__(self, cluster: Cluster, calls: Any) -> None:
        self._futures: list[Future[Any]] = []
        self._refusal: Exception | None = None
        try:
            for function, arguments, keywords in calls.items:
                self._futures.append(
                    cluster._submit_by_value(resolve(function), tuple(arguments), keywords)
                )
        except Exception as error:
            # joblib submits from callbacks too, where an exception would be lost.
            self._refusal = error

    def when_done(self, callback: Callable[["_Batch"], object]) -> None:
        """joblib's callback submits the next batch. If it ran here, quick calls would nest without
        end. After a refusal it submits nothing."""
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

    def cancel(self) -> None:
        for future in self._futures:
            future.cancel()


class Backend(ParallelBackendBase):  # type: ignore[misc]
    default_n_jobs = -1
    supports_retrieve_callback = True
    supports_sharedmem = False
    uses_threads = False

    def __init__(self, cluster: Cluster | None = None, **settings: Any) -> None:
        super().__init__(**settings)
        cluster = cluster or newest_open()
        if cluster is None:
            raise BadOption("the callsign backend needs an open cluster; use cluster.joblib()")
        self._cluster = cluster
        self._unfinished: set[_Batch] = set()
        self._lock = threading.Lock()

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        if n_jobs == 0:
            raise ValueError("n_jobs == 0 in Parallel has no meaning")
        wanted = n_jobs if n_jobs and n_jobs > 0 else self._cluster._cpus() + 1 + (n_jobs or -1)
        # With 1, joblib would run the calls in this process.
        return max(2, wanted)

    def submit(self, func: Any, callback: Callable[[_Batch], object] | None = None) -> _Batch:
        def finish(batch: _Batch) -> None:
            with self._lock:
                self._unfinished.discard(batch)
            if callback is not None:
                callback(batch)

        batch = _Batch(self._cluster, func)
        with self._lock:
            self._unfinished.add(batch)
        batch.when_done(finish)
        return batch

    # Its name before joblib 1.5.
    apply_async = submit

    def retrieve_result_callback(self, out: _Batch) -> list[Any]:
        return out.get()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        with self._lock:
            batches, self._unfinished = self._unfinished, set()
        for batch in batches:
            batch.cancel()


def configure(cluster: Cluster, config: dict[str, Any]) -> contextlib.AbstractContextManager[Any]:
    manager: contextlib.AbstractContextManager[Any] = joblib.parallel_config(
        backend=Backend(cluster), **config
    )
    return manager


joblib.register_parallel_backend("callsign", Backend)
