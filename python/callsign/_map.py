"""Streams the calls of a `map`, and shows their progress."""

import itertools
import operator
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Any, Generic, TypeVar, cast

from . import _core, _exceptions
from ._errors import Cancelled, Error, LimitExceeded, NotData, SignatureMismatch, TaskFailed
from ._future import await_task
from ._signatures import AS_SENT, Reading

T = TypeVar("T")

# Enough to keep a CPU busy with the shortest tasks, and to get past one that is slow.
_CALLS_PER_CPU = 256
# How long reading input rows may delay a result that is ready.
_PATIENCE_SECONDS = 0.002
_MAX_ARGUMENT_BYTES = 256 << 20
_MAX_RESULT_BYTES = 256 << 20
# The most unfinished calls when all rows are submitted with no reader to set the pace.
_MAX_UNPACED_CALLS = 65536
_ERRORS_OF_A_ROW = (SignatureMismatch, NotData, LimitExceeded)


def length_of(column: Iterable[Any]) -> int | None:
    if isinstance(column, itertools.repeat):
        return length if (length := operator.length_hint(column, -1)) >= 0 else None
    return len(column) if isinstance(column, Sized) else None


def share_if_constant(column: Iterable[Any], share: Callable[[Any], object]) -> Iterable[Any]:
    """If `column` is `itertools.repeat(x)` or `[x] * n`, repeats `share(x)` instead."""
    length = length_of(column)
    if isinstance(column, itertools.repeat) and length != 0:
        value = share(next(column))
        return itertools.repeat(value) if length is None else itertools.repeat(value, length)
    if isinstance(column, (list, tuple)) and column[1:2] and all(x is column[0] for x in column):
        return itertools.repeat(share(column[0]), len(column))
    return column


class Progress:
    """A bar on a terminal or in a notebook; elsewhere a line now and then."""

    def __init__(self, label: str, total: int | None) -> None:
        self._label = label
        self._total = total
        self._count = 0
        self._start = time.monotonic()
        self._redraws = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._shown_at = self._start
        if self._redraws:
            self._show("")

    def advance(self) -> None:
        self._count += 1
        if time.monotonic() - self._shown_at >= (0.1 if self._redraws else 10):
            self._show("" if self._redraws else "\n")

    def close(self) -> None:
        self._show("\n")

    def _show(self, ending: str) -> None:
        self._shown_at = time.monotonic()
        elapsed = self._shown_at - self._start
        rate = self._count / elapsed if elapsed > 0 else 0.0
        line = f"{self._label}: {self._count}"
        if self._total:
            filled = min(20, 20 * self._count // self._total)
            line = f"{self._label}: [{'#' * filled:.<20}] {self._count}/{self._total}"
        line += f", {rate:.1f}/s"
        if self._total and 0 < self._count < self._total:
            line += f", {(self._total - self._count) / rate:.0f} s left"
        sys.stderr.write(f"\r{line:<79}{ending}" if self._redraws else line + ending)
        sys.stderr.flush()


class _Refused:
    """Stands for the task of a row whose arguments couldn't be sent."""

    argument_bytes = 0

    def __init__(self, error: Exception) -> None:
        self._error = error

    def done(self) -> bool:
        return True

    def wait(self, timeout: float | None) -> bool:
        return True

    def cancel(self) -> None:
        pass

    def unread_bytes(self) -> int:
        return 0

    def value(self, signature: object = None) -> None:
        raise self._error

    value_as = value


class Results(Generic[T]):
    """The results of a `map`, in order. If reading ends early, the rest are cancelled."""

    def __init__(
        self,
        submit: Callable[[tuple[Any, ...]], tuple[_core.Task, Reading]],
        rows: Iterator[tuple[Any, ...]],
        is_sized: bool,
        cpus: int,
        buffersize: int | None,
        timeout: float | None,
        progress: Progress | None,
        returns_errors: bool,
    ) -> None:
        self._unread: deque[_core.Task] = deque()
        self._reading = AS_SENT
        self._returns_errors = returns_errors
        self._rows_taken = 0
        self._submit = submit
        self._rows: Iterator[tuple[Any, ...]] | None = rows
        self._is_sized = is_sized
        self._is_started = False
        self._process = os.getpid()
        # Held while rows are read, since a thread that closes the cluster reads them too.
        self._lock = threading.RLock()
        self._most = buffersize or _CALLS_PER_CPU * cpus
        # Refill in batches, since calls that are submitted together are sent together.
        self._refill_below = buffersize or self._most * 3 // 4
        self._least = buffersize or 2 * cpus
        self._bytes = 0
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self._progress = progress
        self._input_error: Exception | None = None
        try:
            self._fill()
        except BaseException:
            self.close()
            raise
        if self._input_error is not None and not self._unread:
            self.close()
            raise self._input_error

    def __iter__(self) -> "Results[T]":
        return self

    def __next__(self) -> T:
        unread = self._unread
        self._is_started = True
        try:
            if len(unread) < self._refill_below:
                self._fill()
                if not unread:
                    raise self._input_error or StopIteration
            task = unread[0]
            if not task.done():
                await_task(task, self._deadline and self._deadline - time.monotonic())
            reading = self._reading
            try:
                value: T = task.value() if reading is AS_SENT else reading.result_of(task)
            except Error as error:
                value = self._failure_of(task, error)
        except BaseException:
            self.close()
            self._input_error = None
            raise
        self._bytes -= unread.popleft().argument_bytes
        self._rows_taken += 1
        if self._progress:
            self._progress.advance()
        return value

    def close(self) -> None:
        self._is_started = True
        self._rows = None
        while self._unread:
            self._unread.pop().cancel()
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
            self._submit_all(keep_results=False)
        finally:
            self._unread.clear()
            self.close()
        if self._input_error is not None and not isinstance(self._input_error, Cancelled):
            raise self._input_error

    def submit_rest(self) -> None:
        """At close, submits the remaining rows, unless a partly read input may be endless."""
        if self._is_sized or not self._is_started:
            self._submit_all(keep_results=True)
        else:
            self.stop_submitting()

    def stop_submitting(self) -> None:
        if self._rows is not None:
            self._input_error = Cancelled(
                "the cluster was closed before the map's input ended, or its actor was released"
            )
            self._rows = None

    def _submit_all(self, keep_results: bool) -> None:
        with self._lock:
            unfinished, held_bytes = self._unread.copy(), self._bytes
            while task := self._submit_next():
                unfinished.append(task)
                held_bytes += task.argument_bytes
                if not keep_results:
                    self._rows_taken += len(self._unread)
                    self._unread.clear()
                while unfinished and (
                    unfinished[0].done()
                    or len(unfinished) > _MAX_UNPACED_CALLS
                    or (held_bytes > _MAX_ARGUMENT_BYTES and len(unfinished) > self._least)
                ):
                    await_task(unfinished[0], None)
                    held_bytes -= unfinished.popleft().argument_bytes

    def _fill(self) -> None:
        unread = self._unread
        patient_until = time.monotonic() + _PATIENCE_SECONDS
        with self._lock:
            # Estimate sizes from the next result. If the rest are larger, the core spills them.
            result_bytes = unread[0].unread_bytes() if unread else 0
            most = min(self._most, max(self._least, _MAX_RESULT_BYTES // (result_bytes or 1)))
            while len(unread) < most:
                if self._bytes >= _MAX_ARGUMENT_BYTES and len(unread) >= self._least:
                    return
                if not self._submit_next():
                    return
                if time.monotonic() > patient_until and unread[0].done():
                    return

    def _submit_next(self) -> _core.Task | None:
        if (rows := self._rows) is None:
            return None
        row = None
        try:
            task, self._reading = self._submit(row := next(rows))
        except Exception as error:
            is_rows = row is not None and isinstance(error, _ERRORS_OF_A_ROW)
            if not (is_rows and self._returns_errors):
                if is_rows:
                    _exceptions.add_line(error, _row_line(self._rows_taken + len(self._unread)))
                # The results before a bad row are still given.
                self._input_error = None if isinstance(error, StopIteration) else error
                self._rows = None
                return None
            task = cast(_core.Task, _Refused(error))
        self._unread.append(task)
        self._bytes += task.argument_bytes
        return task

    def _failure_of(self, task: _core.Task, error: Error) -> T:
        """Names the row in its error, and returns or raises that."""
        if isinstance(error, Cancelled):
            raise error
        failure = _exceptions.raised(error, task) if isinstance(error, TaskFailed) else error
        _exceptions.add_line(failure, _row_line(self._rows_taken))
        if self._returns_errors:
            return cast(T, failure.with_traceback(None))
        raise failure from failure.__cause__


def _row_line(row: int) -> str:
    return f"in row {row} of the map, counting from 0"
