"""What a running function can ask of its executor."""

import functools
import os
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NoReturn, SupportsIndex, TypeVar, overload

from . import _core
from ._cluster import Cluster
from ._errors import BadOption
from ._rebuild import restored
from ._reports import Metrics, checked_report
from ._task_cluster import cluster_for

T = TypeVar("T")


class HandedBack(BaseException):
    """Raised by `hand_back`. Not an Exception, so that `except Exception` doesn't catch it."""


class Context:
    """The running task's context. It also works outside a task, so direct calls are fine."""

    def __init__(self) -> None:
        self._made_in = _core.task_number()
        self._made_for = _task_of_this_thread()

    def _subject(self) -> int:
        """The number of the task that this describes, or 0 for whichever is running."""
        return 0 if _is_main_thread() else self._made_in

    def _owner(self) -> int:
        """Like `_subject`, but the task that this thread may report or checkpoint for."""
        return 0 if _is_main_thread() else max(self._made_for, _task_of_this_thread())

    @property
    def attempt(self) -> int:
        """How many times the task may have started before."""
        return _core.attempt(self._subject())

    @property
    def trial(self) -> int | None:
        """This task's trial number, or None outside a sweep."""
        return _core.trial(self._subject())

    @property
    def seed(self) -> int:
        """The trial's seed, below 2**31, and the same in every attempt. 0 outside a sweep."""
        return _core.seed(self._subject())

    @property
    def cpus(self) -> int:
        return _core.cpus(self._subject())

    @property
    def rank(self) -> int:
        """This process's place in its gang, from 0."""
        return _core.rank(self._subject())

    @property
    def ranks(self) -> int:
        """The size of its gang, or 1."""
        return _core.ranks(self._subject())

    @property
    def cluster(self) -> Cluster:
        """The cluster that this task runs on, whose calls are the task's children. Outside a task,
        the one that this program has opened last."""
        return cluster_for(self._owner())

    @property
    def cancelled(self) -> bool:
        """The result is no longer wanted. Return within the call's grace, or be killed."""
        return _core.cancelled(self._subject())

    @property
    def draining(self) -> bool:
        """The worker or the sweep is about to stop. Finish soon, or checkpoint and hand back."""
        return _core.draining(self._subject())

    def report(self, /, *given: SupportsIndex | Metrics, **metrics: Any) -> None:
        """Reports progress to the driver: `report(step=3, loss=0.2)`, or `report({"loss": 0.2})`,
        which uses the step after the last. Reporting a step again replaces the metrics named. If
        the report prunes the trial, `cancelled` is true on return, and a further report raises
        Cancelled."""
        _core.report(self._owner(), *checked_report(given, metrics))

    def checkpoint(self, state: object) -> None:
        """Returns once the driver holds `state`, which may be any value."""
        _core.checkpoint(self._owner(), state)

    @overload
    def restore(self, like: None = None) -> Any: ...
    @overload
    def restore(self, like: T) -> T | None: ...
    def restore(self, like: Any = None) -> Any:
        """Returns an earlier attempt's latest checkpoint in the form of `like`, or None. Without
        `like`, each array has the type that it was saved with."""
        return restored(_core.restore(self._subject()), like)

    def hand_back(self) -> NoReturn:
        """Ends the task here, so that it runs again elsewhere with no retry spent."""
        if not self.draining:
            raise BadOption("a task can hand back only while it is draining")
        raise HandedBack


class _SpawnedContext(Context):
    """The context in a process that a task has spawned, which has no link to the worker."""

    def __init__(self, facts_path: str) -> None:
        super().__init__()
        self._facts_path = facts_path

    def _fact(self, position: int) -> int:
        with open(self._facts_path, "rb") as file:
            return int(struct.unpack("6q", file.read())[position])

    @property
    def attempt(self) -> int:
        return self._fact(0)

    @property
    def trial(self) -> int | None:
        return number if (number := self._fact(1)) >= 0 else None

    @property
    def seed(self) -> int:
        return self._fact(2)

    @property
    def cpus(self) -> int:
        return self._fact(3)

    @property
    def rank(self) -> int:
        return self._fact(4)

    @property
    def ranks(self) -> int:
        return self._fact(5)

    @property
    def cluster(self) -> Cluster:
        raise BadOption("only a task's own process can make calls on its cluster")

    def _refuse(self, /, *arguments: Any, **keywords: Any) -> NoReturn:
        raise BadOption(
            "a process that a task has spawned can't report, checkpoint or restore; "
            "do that in the task itself"
        )

    report = checkpoint = restore = _refuse


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _task_of_this_thread() -> int:
    if _is_main_thread():
        return _core.task_number()
    return getattr(threading.current_thread(), "_callsign_task", 0)


def tie_threads_to_tasks() -> None:
    """Makes each new thread, and each ThreadPoolExecutor job, belong to the task that starts it, so
    that one that outlives its task can't report or checkpoint as a later task."""
    start = threading.Thread.start
    submit: Any = ThreadPoolExecutor.submit

    @functools.wraps(start)
    def start_for_task(self: threading.Thread) -> None:
        vars(self)["_callsign_task"] = _task_of_this_thread()
        start(self)

    @functools.wraps(submit)
    def submit_for_task(self: ThreadPoolExecutor, job: Any, /, *given: Any, **named: Any) -> Any:
        task = _task_of_this_thread()

        def run_for_task() -> Any:
            vars(threading.current_thread())["_callsign_task"] = task
            return job(*given, **named)

        # A subclass may send its jobs elsewhere, where a closure can't go.
        if type(self) is not ThreadPoolExecutor:
            return submit(self, job, *given, **named)
        return submit(self, run_for_task)

    threading.Thread.start = start_for_task  # type: ignore[method-assign]
    ThreadPoolExecutor.submit = submit_for_task  # type: ignore[method-assign,assignment]


def context() -> Context:
    # The variable may have been passed on to a container or another host.
    path = "" if _core.task_number() else os.environ.get("CALLSIGN_TASK_FACTS", "")
    is_spawned = (
        (
            os.path.islink(path)
            and not path.startswith(f"/proc/{os.getpid()}/")
            and os.readlink(path).startswith("/memfd:callsign-task")
        )
        if path
        else False
    )
    return _SpawnedContext(path) if is_spawned else Context()
