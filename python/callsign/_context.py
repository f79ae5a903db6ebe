"""What a running function can ask of its executor."""

import contextlib
import functools
import operator
import threading
from typing import Any, NoReturn, SupportsFloat, SupportsIndex, TypeVar, overload

from . import _core
from ._errors import BadOption
from ._rebuild import rebuild

T = TypeVar("T")


class HandedBack(BaseException):
    """Not an Exception, so that a task's own handlers let it pass."""


class Context:
    """The running task. Outside a task it is harmless, so functions can be called directly."""

    def __init__(self) -> None:
        self._task = _task_of_this_thread()

    def _owner(self) -> int:
        """The number of the task that this speaks for, or 0 for whichever is running."""
        if threading.current_thread() is threading.main_thread():
            return 0
        return self._task or _task_of_this_thread()

    @property
    def attempt(self) -> int:
        """How many times the task may have started before."""
        return _core.attempt(self._owner())

    @property
    def trial(self) -> int | None:
        """The number of the sweep's trial that this is."""
        return _core.trial(self._owner())

    @property
    def seed(self) -> int:
        """The trial's own, below 2**31, and the same in every attempt. 0 outside a sweep."""
        return _core.seed(self._owner())

    @property
    def cpus(self) -> int:
        return _core.cpus(self._owner())

    @property
    def cancelled(self) -> bool:
        """The result is no longer wanted. Return within the call's grace, or be killed."""
        return _core.cancelled(self._owner())

    @property
    def draining(self) -> bool:
        """The worker is about to stop. Finish soon, or checkpoint and hand back."""
        return _core.draining(self._owner())

    def report(self, /, step: SupportsIndex, **metrics: SupportsFloat) -> None:
        """Tells the driver how far the task has come: `report(step=3, loss=0.2)`. A step that is
        reported again replaces the values that it names. If that prunes the trial, `cancelled` is
        true on return, and a further report raises Cancelled."""
        _core.report(self._owner(), *checked_report(step, metrics))

    def checkpoint(self, state: object) -> None:
        """Returns once the driver holds `state`, which may be any value."""
        _core.checkpoint(self._owner(), state)

    @overload
    def restore(self, like: None = None) -> Any: ...
    @overload
    def restore(self, like: T) -> T | None: ...
    def restore(self, like: Any = None) -> Any:
        """The latest checkpoint of an earlier attempt, in the form of `like`, or None."""
        for state in _core.restore(self._owner()):
            return state if like is None else rebuild(state, like)
        return None

    def hand_back(self) -> NoReturn:
        """Ends the task here, so that it runs again elsewhere with no retry spent."""
        if not self.draining:
            raise BadOption("a task can hand back only while its worker drains")
        raise HandedBack


def _task_of_this_thread() -> int:
    thread = threading.current_thread()
    if thread is threading.main_thread():
        return _core.task_number()
    return getattr(thread, "_callsign_task", 0)


def tie_threads_to_tasks() -> None:
    """For an executor. From now on a thread belongs to the task of the thread that starts it, so
    one that outlives its task can't report or checkpoint as a later one."""
    start = threading.Thread.start

    @functools.wraps(start)
    def start_for_task(self: threading.Thread) -> None:
        vars(self)["_callsign_task"] = _task_of_this_thread()
        start(self)

    threading.Thread.start = start_for_task  # type: ignore[method-assign]


def checked_report(
    step: SupportsIndex, metrics: dict[str, SupportsFloat]
) -> tuple[int, dict[str, float]]:
    return _step(step), {name: _metric(name, value) for name, value in metrics.items()}


def _step(step: SupportsIndex) -> int:
    with contextlib.suppress(TypeError):
        if -(2**63) <= (number := operator.index(step)) < 2**63:
            return number
    raise BadOption(f"a report's step must be a whole number of 64 bits, not {step!r}")


def _metric(name: str, value: SupportsFloat) -> float:
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        if not isinstance(value, (str, bytes)):
            return float(value)
    raise BadOption(f"the metric {name} must be one number, not {type(value).__name__}")


def context() -> Context:
    return Context()
