"""A concurrent.futures.Future that wraps a task of the C++ core."""

import concurrent.futures
import contextlib
import dataclasses
import itertools
import logging
import os
import sys
import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures._base import CANCELLED_AND_NOTIFIED, FINISHED, PENDING
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from . import _core, _exceptions
from ._errors import Cancelled, Error, TaskFailed
from ._signatures import AS_SENT, Reading

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class TaskRecord:
    """How a task that succeeded was run. Times are in seconds."""

    worker: str
    attempts: int
    run_time: float
    # Where the kernel variant came from. None if the function isn't a kernel.
    kernel: Literal["compiled", "disk", "memory"] | None
    kernel_time: float
    # The result came from the cache, or from an identical call. There is no worker or attempt then.
    cached: bool


class Future(concurrent.futures.Future[T]):
    """The outcome of a call. Works with `concurrent.futures.wait`, `as_completed` and `await`,
    and can stand for any argument of another call."""

    # `result` waits in the core, with no Python thread in between. The base class's state is
    # created only when other code reads it, and from then on mirrors the core's.

    _outcome: tuple[Any, Exception | None] | None = None
    _watched = False

    def __init__(self, task: _core.Task, reading: Reading, cluster: object) -> None:
        self._task = task
        self._reading = reading
        # Keeps the cluster open until the outcome is known.
        self._cluster = cluster

    def result(self, timeout: float | None = None) -> T:
        """Raises concurrent.futures.TimeoutError after `timeout`, and the task carries on.

        A large result stays on its worker until this fetches it, which `timeout` doesn't limit.
        """
        if self._outcome is None:
            # A number has no identity to keep, so it needs none of the steps below.
            is_plain = self._reading is AS_SENT and not self._watched
            if is_plain and (number := self._task.number()) is not None:
                self._cluster = None
                return number  # type: ignore[no-any-return]
            await_task(self._task, timeout)
            if fetch := self._task.fetch():
                await_task(fetch, None)
            self._take_outcome(fetch or self._task)
        if self._watched:
            self._announce()
        value, error = self.__dict__["_outcome"]
        if error is not None:
            try:
                raise error
            finally:
                # Break the traceback's cycle, which would keep the caller's objects alive.
                del self, error
        result: T = value
        return result

    def exception(self, timeout: float | None = None) -> BaseException | None:
        await_task(self._task, timeout)
        self.done()
        error = self._error()
        if isinstance(error, Cancelled):
            raise error
        return error

    def cancel(self) -> bool:
        """Stops the task, even a running one. False if it had finished already."""
        self._task.cancel()
        return self.cancelled()

    def cancelled(self) -> bool:
        return self._task.done() and self.done() and self._task.cancelled()

    def running(self) -> bool:
        """True until the future is done, since a driver isn't told when a task starts."""
        return not self.done()

    def done(self) -> bool:
        done = self._task.poll()
        if done and self._watched:
            self._announce()
        return done

    def record(self) -> TaskRecord:
        """Waits, and says how the task was run. Raises its error, if it failed."""
        if error := self.exception():
            raise error
        return TaskRecord(**self._task.record())

    def reports(self) -> dict[int, dict[str, float]]:
        """What the task has reported so far, by step, in all its attempts. It doesn't wait."""
        return self._task.reports()

    def add_done_callback(self, fn: Callable[["Future[T]"], object]) -> None:
        if getattr(fn, "__module__", None) == "asyncio.tasks":
            # `asyncio.wait` treats this as an asyncio future, so it must be called on its loop.
            fn = _on_running_loop(fn, self)
        self.done()
        super().add_done_callback(fn)  # type: ignore[arg-type]

    def remove_done_callback(self, fn: object) -> int:
        """A no-op for `asyncio.wait`, whose callback is harmless if it runs late."""
        return 0

    def __await__(self) -> Generator[Any, None, T]:
        return self._result_on_loop().__await__()

    def __repr__(self) -> str:
        state = "cancelled" if self.cancelled() else "done" if self._task.done() else "pending"
        return f"<callsign.Future {state}>"

    async def _result_on_loop(self) -> T:
        try:
            await self._done_on_loop()
        except BaseException:
            self.cancel()
            raise
        if fetch := self._task.fetch():
            await Future[T](fetch, AS_SENT, None)._done_on_loop()
        return self.result()

    async def _done_on_loop(self) -> None:
        import asyncio

        done = asyncio.Event()
        self.add_done_callback(_on_running_loop(done.set))
        await done.wait()

    def _error(self) -> Exception | None:
        """Returns the error of a finished task, or None. Doesn't fetch a stored result."""
        with contextlib.suppress(Error):
            if self._outcome is None and self._task.is_stored():
                return None
        return (self._outcome or self._take_outcome(self._task))[1]

    def _take_outcome(self, holder: _core.Task) -> tuple[Any, Exception | None]:
        outcome: tuple[Any, Exception | None]
        try:
            reading = self._reading
            outcome = (holder.value() if reading is AS_SENT else reading.result_of(holder), None)
        except TaskFailed as error:
            outcome = (None, _exceptions.raised(error, holder).with_traceback(None))
        except Exception as error:
            outcome = (None, error.with_traceback(None))
        self._cluster = None
        # If two threads race here, both get the first one's outcome.
        first: tuple[Any, Exception | None] = self.__dict__.setdefault("_outcome", outcome)
        return first

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name not in ("_condition", "_state", "_waiters", "_done_callbacks"):
                raise AttributeError(f"a callsign.Future has no attribute {name!r}")
            watcher.watch(self)
            return self.__dict__[name]

    def _announce(self) -> None:
        """Notifies the waiters once. Any thread may call this, so it runs no callbacks."""
        base: Any = self
        if base._state != PENDING:
            return
        error = self._error()
        with base._condition:
            if base._state != PENDING:
                return
            base._state = CANCELLED_AND_NOTIFIED if isinstance(error, Cancelled) else FINISHED
            for waiter in base._waiters:
                if isinstance(error, Cancelled):
                    waiter.add_cancelled(self)
                elif error is not None:
                    waiter.add_exception(self)
                else:
                    waiter.add_result(self)

    def _call_back(self) -> None:
        self._announce()
        for callback in self.__dict__["_done_callbacks"]:
            with _errors_logged():
                callback(self)
        self.__dict__["_done_callbacks"] = []


def await_task(task: _core.Task, timeout: float | None) -> None:
    if not task.wait(timeout):
        raise concurrent.futures.TimeoutError("the task has not finished in the time given")


@contextlib.contextmanager
def _errors_logged() -> Iterator[None]:
    try:
        yield
    except BaseException:
        logging.getLogger("callsign").exception("a future's callback raised an exception")


def _on_running_loop(action: Callable[..., object], *arguments: object) -> Callable[[Any], object]:
    """Returns a thread-safe callback that runs `action` on this thread's asyncio loop."""
    loop = sys.modules["asyncio"].get_running_loop()
    return lambda _: loop.is_closed() or loop.call_soon_threadsafe(action, *arguments)


class _Watcher:
    """One lazily started thread that notifies the waiters and callbacks of finished futures."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Condition()
        self._queue = _core.CompletionQueue()
        self._keys = itertools.count()
        self._actions: dict[int, tuple[Future[Any], Callable[[], object]]] = {}
        self._thread: threading.Thread | None = None
        self.actions_done = 0

    def watch(self, future: Future[Any]) -> None:
        with self._lock:
            if future._watched:
                return
            if not future._task.done():
                self._start()
            # Set the state in one update, so that no thread sees only part of it.
            future.__dict__.update(vars(concurrent.futures.Future()), _watched=True)
            if not future._task.done():
                self.after(future, future._call_back)
                return
        future._announce()

    def after(self, future: Future[Any], action: Callable[[], object]) -> None:
        """Runs `action` on the watcher's thread once the future is done, even if it is already."""
        with self._lock:
            self._start()
            key = next(self._keys)
            self._actions[key] = (future, action)
            self._queue.watch(future._task, key)

    def catch_up(self) -> None:
        """Waits for the callbacks of the futures that are done."""
        if threading.current_thread() is not self._thread:
            with self._lock:
                due = [key for key, (future, _) in self._actions.items() if future._task.done()]
                while due:
                    self._lock.wait_for(lambda: due[-1] not in self._actions)
                    due.pop()

    def _start(self) -> None:
        """Starts the thread if needed. That can fail, so call this before changing any state."""
        if self._thread is None:
            thread = threading.Thread(target=self._run, name="callsign", daemon=True)
            thread.start()
            self._thread = thread

    def _run(self) -> None:
        while True:
            key = self._queue.next()
            with _errors_logged():
                self._actions[key][1]()
            with self._lock:
                finished = self._actions.pop(key)
                self.actions_done += 1
                self._lock.notify_all()
            # Drop it outside the lock: releasing the last future closes its cluster, which is slow.
            del finished


watcher = _Watcher()
os.register_at_fork(after_in_child=watcher.reset)
