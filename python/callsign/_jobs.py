"""Handles to detached jobs."""

import codecs
import concurrent.futures
import dataclasses
import datetime
from collections.abc import Iterator
from typing import Generic, Literal, TypeVar

from . import _core, _exceptions, _registry
from ._errors import BadOption, TaskFailed
from ._signatures import AS_SENT

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class JobStatus:
    # A job is waiting while no worker hosts its driver: at its start, and after a worker's loss.
    state: Literal["waiting", "running", "done", "failed", "cancelled"]
    function: str
    # How many drivers it has had, and the last one's host.
    attempts: int
    host: str
    submitted_at: datetime.datetime
    ended_at: datetime.datetime | None
    # The message of a job that has failed or was cancelled.
    error: str
    # The folder that holds its files, and a host that sees that folder.
    kept_in: str
    kept_on: str
    # For a sweep, its study's directory on that host.
    study: str


class Job(Generic[T]):
    """A call or a sweep that a cluster runs whether or not this program stays. The handle works
    even once its cluster is closed, and dropping it changes nothing."""

    def __init__(self, core: _core.Job) -> None:
        self._core = core
        self._first = core.first_status()
        self.name: str = self._first["name"]

    def result(self, timeout: float | None = None) -> T:
        """Waits, and returns the call's result or raises its error. After `timeout` it raises
        concurrent.futures.TimeoutError, and the job carries on.

        If this program has the function too, the result is rebuilt as its annotation says.
        """
        if not self._core.wait(timeout):
            raise concurrent.futures.TimeoutError("the job has not finished in the time given")
        own = _registry.by_name.get(self._first["function"])
        is_own = own is not None and own.compiled.fingerprint == self._first["signature"]
        reading = own.compiled.reading if own and is_own and not self.status().study else AS_SENT
        try:
            result: T = reading.result_of(self._core)
        except TaskFailed as error:
            failure = _exceptions.raised(error, self._core)
            raise failure from failure.__cause__
        return result

    def done(self) -> bool:
        return self.status().ended_at is not None

    def cancel(self) -> bool:
        """Stops the job. False if it had ended already."""
        return self._core.cancel()

    def status(self) -> JobStatus:
        fields = self._core.status()
        for key in ("submitted_at", "ended_at"):
            if fields[key] is not None:
                fields[key] = datetime.datetime.fromtimestamp(fields[key]).astimezone()
        return JobStatus(**{each.name: fields[each.name] for each in dataclasses.fields(JobStatus)})

    def logs(self) -> str:
        """What its tasks have printed so far, and its driver's notices."""
        return self._core.logs().decode(errors="replace")

    def follow(self) -> Iterator[str]:
        """Yields the lines of `logs` as they come, until the job has ended."""
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        position, rest = 0, ""
        while True:
            piece, position = self._core.read_log(position)
            *lines, rest = (rest + decoder.decode(piece, final=not piece)).split("\n")
            yield from lines
            if not piece:
                break
        if rest:
            yield rest

    def remove(self) -> None:
        """Deletes the files of a job that has ended."""
        self._core.remove()

    def __repr__(self) -> str:
        return f"<callsign.Job {self.name}>"


def checked_job_name(name: object) -> str:
    if not isinstance(name, str):
        raise BadOption(f"a job's name comes first, and must be a str, not {type(name).__name__}")
    return name
