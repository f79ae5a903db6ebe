"""Each system's Python driver, used as its own manual advises. A constructor does the imports."""

import concurrent.futures
import logging
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import tasks

Task = Callable[..., Any]


class System:
    submit: Callable[..., Any]

    def start(self, workers: int) -> None:
        raise NotImplementedError

    def stop(self) -> None:
        raise NotImplementedError

    def remote(self, task: Task) -> Any:
        """What `submit` takes for this task."""
        return task

    def gather(self, futures: list[Any]) -> list[Any]:
        return [future.result() for future in futures]

    def call(self, function: Any, argument: Any) -> Any:
        return self.submit(function, argument).result()

    def call_with_array(self, function: Any, array: Any) -> Any:
        return self.call(function, array)

    def submit_all(self, function: Any, arguments: Sequence[int]) -> list[Any]:
        return self.gather([self.submit(function, each) for each in arguments])

    def map(self, function: Any, arguments: Sequence[int]) -> Iterable[Any]:
        return self.submit_all(function, arguments)

    def chain(self, function: Any, links: int) -> Any:
        last = 0
        for _ in range(links):
            last = self.submit(function, last)
        return self.gather([last])[0]


class Callsign(System):
    def __init__(self) -> None:
        import registered

        import callsign

        self._registered, self._open = registered, callsign.Cluster.local

    def start(self, workers: int) -> None:
        self._cluster = self._open([self._registered.__file__], workers=workers, cpus=1)
        self.submit = self._cluster.submit
        if self._cluster.workers()[0].is_local == ("CALLSIGN_TRANSPORT" in os.environ):
            raise RuntimeError("the cluster is not on the transport that is being measured")

    def stop(self) -> None:
        self._cluster.close()

    def remote(self, task: Task) -> Any:
        return getattr(self._registered, task.__name__, task)

    def map(self, function: Any, arguments: Sequence[int]) -> Iterable[Any]:
        return self._cluster.map(function, arguments)

    def hold_back(self, function: Any, arguments: Sequence[int]) -> None:
        cluster: Any = self._cluster.options(grace=0)
        sleeps = [cluster.submit("bench.sleep", 10**8) for _ in cluster.workers()]
        rows = cluster.map(function, arguments, buffersize=len(arguments))
        # This waits for the driver's loop to take the rows.
        cluster.workers()
        rows.close()
        for each in sleeps:
            each.cancel()

    def largest_share(self) -> float:
        """Of the tasks so far, the part that went to the busiest worker."""
        sent = [worker.bytes_sent for worker in self._cluster.workers()]
        return max(sent) / sum(sent)


class Ray(System):
    def __init__(self) -> None:
        os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
        import ray

        self._ray = ray
        self._functions: dict[Task, Any] = {}

    def start(self, workers: int) -> None:
        self._ray.init(
            "local", num_cpus=workers, include_dashboard=False, logging_level=logging.ERROR
        )
        self.submit = lambda function, argument: function.remote(argument)

    def stop(self) -> None:
        self._ray.shutdown()

    def remote(self, task: Task) -> Any:
        if task not in self._functions:
            self._functions[task] = self._ray.remote(task)
        return self._functions[task]

    def gather(self, futures: list[Any]) -> list[Any]:
        return list(self._ray.get(futures))

    def call(self, function: Any, argument: Any) -> Any:
        return self._ray.get(function.remote(argument))


class Dask(System):
    def __init__(self) -> None:
        import distributed

        self._open = distributed.Client

    def start(self, workers: int) -> None:
        self._client = self._open(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            silence_logs=logging.ERROR,
        )
        self.submit = lambda function, argument: self._client.submit(function, argument, pure=False)

    def stop(self) -> None:
        self._client.shutdown()

    def gather(self, futures: list[Any]) -> list[Any]:
        return list(self._client.gather(futures))

    def call_with_array(self, function: Any, array: Any) -> Any:
        return self.call(function, self._client.scatter(array, direct=True, hash=False))

    def map(self, function: Any, arguments: Sequence[int]) -> Iterable[Any]:
        return self.gather(self._client.map(function, arguments, pure=False))


class ProcessPool(System):
    def start(self, workers: int) -> None:
        self._pool = concurrent.futures.ProcessPoolExecutor(workers)
        self._workers = workers
        self.submit = self._pool.submit

    def stop(self) -> None:
        self._pool.shutdown()

    def map(self, function: Any, arguments: Sequence[int]) -> Iterable[Any]:
        # As `multiprocessing.Pool.map` chooses. A chunk is then one task.
        chunk = max(1, len(arguments) // (4 * self._workers))
        return self._pool.map(function, arguments, chunksize=chunk)

    def chain(self, function: Any, links: int) -> Any:
        last = 0
        for _ in range(links):
            last = self.call(function, last)
        return last


class HyperQueue(System):
    """It runs programs, and a result is a file. A Python function would cost it a new interpreter
    for each task, so only the one that takes an array is one."""

    def __init__(self) -> None:
        import hyperqueue
        import hyperqueue.cluster

        self._hq = hyperqueue

    def start(self, workers: int) -> None:
        self._folder = tempfile.TemporaryDirectory()
        self._cluster = self._hq.LocalCluster(f"{self._folder.name}/server")
        for _ in range(workers):
            self._cluster.start_worker(self._hq.cluster.WorkerConfig(cores=1))
        self._client = self._cluster.client(python_env=self._hq.client.PythonEnv(sys.executable))

    def stop(self) -> None:
        self._cluster.stop()
        self._folder.cleanup()

    def call(self, function: Any, argument: Any) -> Any:
        return self.submit_all(function, [argument])[0]

    def call_with_array(self, function: Any, array: Any) -> Any:
        job = self._job()
        job.function(lambda x: print(function(x)), args=(array,), stdout="0", stderr=None)
        return self._run(job, [0])[0]

    def submit_all(self, function: Any, arguments: Sequence[int]) -> list[Any]:
        assert function is tasks.increment
        job = self._job()
        for at, each in enumerate(arguments):
            job.program(["expr", str(each), "+", "1"], stdout=str(at), stderr=None)
        return self._run(job, range(len(arguments)))

    def chain(self, function: Any, links: int) -> Any:
        job = self._job()
        last = job.program(["echo", "1"], stdout="0", stderr=None)
        for at in range(1, links):
            command = ["sh", "-c", f"read x < {at - 1}; echo $((x + 1))"]
            last = job.program(command, stdout=str(at), stderr=None, deps=[last])
        return self._run(job, [links - 1])[0]

    def _job(self) -> Any:
        return self._hq.Job(default_workdir=tempfile.mkdtemp(dir=self._folder.name))

    def _run(self, job: Any, outputs: Iterable[int]) -> list[int]:
        """Its own `wait_for_jobs` looks once a second, so this watches the files."""
        self._client.submit(job)
        deadline, answers = time.monotonic() + 120, []
        for at in outputs:
            path = Path(job.default_workdir) / str(at)
            while not (path.exists() and path.stat().st_size):
                if time.monotonic() > deadline:
                    raise TimeoutError(f"HyperQueue has not written {path}")
                time.sleep(0.0005)
            answers.append(int(path.read_text()))
        return answers


SYSTEMS = {each.__name__: each for each in (Callsign, Ray, Dask, ProcessPool, HyperQueue)}
