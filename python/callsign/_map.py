"""Streams the calls of a `map`: how far ahead it submits, and what becomes of errors."""

import concurrent.futures
import dataclasses
import itertools
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar, cast

from . import _core, _exceptions
from ._errors import Cancelled, Error, LimitExceeded, NotData, SignatureMismatch, TaskFailed
from ._progress import Progress
from ._signatures import Reading

T = TypeVar("T")

# Enough to keep a CPU busy with short tasks, and to get past one that is slow.
_CALLS_PER_CPU = 256
# Rows that are in memory already may go further ahead: by this much work, up to a limit.
_SECONDS_AHEAD = 0.005
_MOST_CALLS_PER_CPU = 4096
_MAX_RESULT_BYTES = 256 << 20
_ERRORS_OF_A_ROW = (SignatureMismatch, NotData, LimitExceeded)


@dataclasses.dataclass
class Input:
    rows: Iterator[tuple[Any, ...]]
    is_sized: bool
    # Reading it runs none of the user's code, so it can't block.
    is_at_hand: bool


@dataclasses.dataclass
class Settings:
    cpus: int
    buffersize: int | None
    timeout: float | None
    progress: Progress | None
    returns_errors: bool


class Results(itertools.chain[T]):
    """The results of a `map`, in order. If reading ends early, the rest are cancelled."""

    # A method in Python for each row would take longer than the shortest calls do.

    _calls: "MapCalls[T]"

    @classmethod
    def of(cls, calls: "MapCalls[T]") -> "Results[T]":
        results = cast(Results[T], cls.from_iterable(calls))
        results._calls = calls
        return results

    def close(self) -> None:
        """Cancels the rest. If another thread is reading, it gets `Cancelled`."""
        self._calls.closed_by = threading.get_ident()
        self._calls.close()


class MapCalls(Generic[T]):
    """Yields a map's results in lists, each of rows that had all ended."""

    def __init__(
        self,
        rows: _core.MapRows,
        given: Input,
        reading: Reading,
        settings: Settings,
        cluster: object,
    ) -> None:
        self._rows = rows
        self._input: Input | None = given
        self._reading = reading
        self._settings = settings
        # Keeps the cluster open for as long as the map is in use.
        self._cluster = cluster
        self._is_started = False
        self.closed_by: int | None = None
        self._process = os.getpid()
        # Held while rows are read, since a thread that closes the cluster reads them too.
        self._lock = threading.RLock()
        self._most = settings.buffersize or _CALLS_PER_CPU * settings.cpus
        self._least = settings.buffersize or 2 * settings.cpus
        self._deadline = None if settings.timeout is None else time.monotonic() + settings.timeout
        self._progress = settings.progress
        self._input_error: Exception | None = None
        # The errors of rows that couldn't be sent, each with the number of sent rows before it.
        self._refused: deque[tuple[int, Exception]] = deque()
        self._refusals_taken = 0
        self._last_given: list[T] = []
        try:
            self._fill()
        except BaseException:
            self.close()
            raise
        if self._input_error is not None and not self._unread():
            self.close()
            raise self._input_error

    def __iter__(self) -> "MapCalls[T]":
        return self

    def __next__(self) -> list[T]:
        self._is_started = True
        try:
            # Refill in batches, since calls that are submitted together are sent together.
            if self._unread() < (self._settings.buffersize or self._most * 3 // 4):
                self._fill()
            if not self._refused or self._refused[0][0] > self._rows.taken():
                self._await_row()
            if self.closed_by not in (None, threading.get_ident()):
                raise Cancelled("another thread has closed the map")
            if not self._unread():
                raise self._input_error or StopIteration
            self._last_given = self._take()
        except BaseException:
            self.close()
            self._input_error = None
            raise
        if self._progress:
            self._progress.advance(len(self._last_given))
        return self._last_given

    def close(self) -> None:
        self._is_started = True
        self._input = None
        self._rows.cancel()
        self._refused.clear()
        self._last_given.clear()
        if self._progress:
            self._progress.close()
            self._progress = None

    # `is_finalizing` is bound now, since module globals may be cleared at interpreter exit.
    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if is_finalizing() or self._process != os.getpid():
            return
        if self._is_started:
            self.close()
            return
        # Nobody wants the results, but the calls were asked for.
        try:
            self._submit_all(keeps_results=False)
        finally:
            if self._progress:
                self._progress.close()
        if self._input_error is not None and not isinstance(self._input_error, Cancelled):
            raise self._input_error

    def submit_rest(self) -> None:
        """At close, submits the remaining rows, unless a partly read input may be endless."""
        if (self._input and self._input.is_sized) or not self._is_started:
            self._submit_all(keeps_results=True)
        else:
            self.stop_submitting()

    def stop_submitting(self) -> None:
        if self._input is not None:
            self._input_error = Cancelled(
                "the cluster was closed before the map's input ended, or its actor was released"
            )
            self._input = None

    def _unread(self) -> int:
        return self._rows.added() - self._rows.taken() + len(self._refused)

    def _submit_all(self, keeps_results: bool) -> None:
        with self._lock:
            while self._input is not None:
                self._submit(self._rows.submit_all, self._least, keeps_results)

    def _fill(self) -> None:
        if (given := self._input) is None:
            return
        rows, cpus = self._rows, self._settings.cpus
        if given.is_at_hand and not self._settings.buffersize and (seconds := rows.row_seconds()):
            ahead = min(_MOST_CALLS_PER_CPU, int(_SECONDS_AHEAD / seconds))
            self._most = cpus * max(_CALLS_PER_CPU, ahead)
        # Estimate sizes from the next result. If the rest are larger, the core spills them.
        fitting = _MAX_RESULT_BYTES // (rows.next_result_bytes() or 1)
        most = min(self._most, max(self._least, fitting))
        with self._lock:
            while self._unread() < most:
                if not self._submit(rows.submit_some, most - len(self._refused), self._least):
                    return

    def _submit(self, method: Callable[..., bool], *arguments: object) -> bool:
        """Calls a method of the core on the input. Returns whether it stopped at a refused row."""
        if (given := self._input) is None:
            return False
        try:
            if not method(given.rows, *arguments):
                self._input = None
        except Exception as error:
            is_rows = self._rows.has_bad_row() and isinstance(error, _ERRORS_OF_A_ROW)
            if is_rows:
                row = self._rows.added() + self._refusals_taken + len(self._refused)
                _exceptions.add_line(error, _row_line(row))
            if is_rows and self._settings.returns_errors:
                self._refused.append((self._rows.added(), error.with_traceback(None)))
                return True
            # The results before a bad row are still given.
            self._input_error, self._input = error, None
        return False

    def _await_row(self) -> None:
        if not self._rows.wait(self._deadline and self._deadline - time.monotonic()):
            raise concurrent.futures.TimeoutError("the task has not finished in the time given")

    def _take(self) -> list[T]:
        rows, reading = self._rows, self._reading
        taken = rows.taken()
        most = 1 if reading.read else max(1, self._most // 4)
        if self._refused:
            most = min(most, self._refused[0][0] - taken)
        if most == 0:
            self._refusals_taken += 1
            return [cast(T, self._refused.popleft()[1])]
        task = rows.take_task()
        try:
            if task is not None:
                return [reading.result_of(task)]
            values = rows.take_results(most, reading.signature)
            return [reading.read(each) for each in values] if reading.read else values
        except Cancelled:
            raise
        except Error as error:
            return self._failure_of(task, error, taken + self._refusals_taken)

    def _failure_of(self, task: _core.Task | None, error: Error, row: int) -> list[T]:
        """Names the row in its error, and returns or raises that."""
        failure = (
            _exceptions.raised(error, task) if task and isinstance(error, TaskFailed) else error
        )
        _exceptions.add_line(failure, _row_line(row))
        if self._settings.returns_errors:
            return [cast(T, failure.with_traceback(None))]
        raise failure from failure.__cause__


def _row_line(row: int) -> str:
    return f"in row {row} of the map, counting from 0"
