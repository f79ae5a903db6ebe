"""Carries a task's exception to the driver as data, where it is raised as its own class too.

The class is found among those that the driver has already. Its constructor is never run.
"""

import concurrent.futures
import contextlib
import functools
import traceback
import types
from collections.abc import Iterator
from typing import Any

from . import _core, _names
from ._errors import Error, TaskFailed

_MAX_CAUSES = 8
_MAX_GROUPED = 32
_MAX_TEXT = 32_768
# Raised in the driver, these would end a loop or pass for the driver's own errors.
_NEVER_RAISED = (StopIteration, StopAsyncIteration, concurrent.futures.CancelledError, Error)


def encode(error: BaseException) -> bytes:
    """Leaves out what isn't data or doesn't fit. Returns no bytes if all else fails."""
    with contextlib.suppress(Exception):
        encoded = _core.encode(_Describer().describe(error, _MAX_CAUSES))
        if len(encoded) <= _core.max_exception_bytes:
            return encoded
    return b""


def raised(failure: TaskFailed, task: _core.Task | _core.Job) -> TaskFailed:
    """Returns the exception to raise for a task that ended with `failure`."""
    if encoded := task.exception():
        with contextlib.suppress(Exception):
            return _rebuild(_core.decode(encoded), str(failure))
    return failure


def add_line(error: Exception, line: str) -> None:
    if isinstance(error, _Raised):
        vars(error)["_message"] += "\n" + line
    else:
        error.args = (f"{error}\n{line}",)


class _Describer:
    def __init__(self) -> None:
        self._room = _core.max_exception_bytes * 3 // 4

    def describe(self, error: BaseException, depth: int) -> dict[str, Any]:
        frames = error.__traceback__
        while frames and is_machinery(frames.tb_frame.f_globals.get("__name__")):
            frames = frames.tb_next
        if isinstance(error, _Raised):
            # A child's exception, which its parent has let through, stays what it was.
            lines = traceback.format_exception(type(error), error, frames)
            return {**vars(error)["_described"], "traceback": self._text(lines)}
        classes = [kind for kind in type(error).__mro__ if issubclass(kind, BaseException)]
        described: dict[str, Any] = {
            "classes": [_names.class_name(kind) for kind in classes],
            "text": self._text(traceback.format_exception_only(type(error), error)),
            "traceback": self._text(traceback.format_exception(type(error), error, frames)),
            "args": [self._data(each) or self._text([_shown(each)]) for each in error.args],
        }
        attributes = {name: self._data(value) for name, value in _attributes(error)}
        described["attributes"] = {name: data for name, data in attributes.items() if data}
        if depth and error.__cause__ is not None:
            described["cause"] = self.describe(error.__cause__, depth - 1)
        if depth and _is_group(type(error)):
            grouped = error.exceptions[:_MAX_GROUPED]  # type: ignore[attr-defined]
            described["grouped"] = [self.describe(each, depth // 4) for each in grouped]
        return described

    def _data(self, value: object) -> bytes | None:
        """Each value is encoded apart, so that one that the driver can't open spoils no other."""
        with contextlib.suppress(Exception):
            encoded = _core.encode(value)
            if len(encoded) <= self._room:
                self._room -= len(encoded)
                return encoded
        return None

    def _text(self, lines: list[str]) -> str:
        encoded = "".join(lines).rstrip().encode(errors="backslashreplace")
        kept = encoded[-max(200, min(_MAX_TEXT, self._room)) :]
        self._room -= len(kept)
        return kept.decode(errors="ignore")


def is_machinery(module: object) -> bool:
    """Whether a frame of this module, at the top of a traceback, is only how we ran user code."""
    return str(module).partition(".")[0] in ("callsign", "importlib")


def _shown(value: object) -> str:
    try:
        return repr(value)[:_MAX_TEXT]
    except Exception:
        return f"<{type(value).__name__}>"


def _is_group(kind: type) -> bool:
    return any(_names.class_name(base) == "builtins:BaseExceptionGroup" for base in kind.__mro__)


def _slots(kind: type) -> dict[str, Any]:
    """The attributes that lie outside `__dict__`, such as an OSError's errno."""
    return {
        name: member
        for base in kind.__mro__
        for name, member in vars(base).items()
        if isinstance(member, types.MemberDescriptorType)
        and not name.startswith("__")
        and (base, name) != (AttributeError, "obj")
    }


def _attributes(error: BaseException) -> Iterator[tuple[str, Any]]:
    for name, member in _slots(type(error)).items():
        with contextlib.suppress(AttributeError):
            yield name, member.__get__(error)
    yield from vars(error).items()


class _Raised(TaskFailed):
    """A TaskFailed whose `args` are the original's, so that its message lies apart."""

    def __str__(self) -> str:
        return str(vars(self)["_message"])

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (vars(self)["_described"], str(self))


@functools.cache
def _combined(kind: Any) -> type[_Raised]:
    bases = (_Raised,) if kind is Exception else (_Raised, kind)
    # A traceback shows this name. The message starts with the original's.
    return type("TaskFailed", bases, {"__module__": "callsign"})


def _instance(described: dict[str, Any]) -> _Raised:
    """An instance of the nearest class that exists here and can be combined with TaskFailed."""
    found = (_names.find_class(name, BaseException) for name in described["classes"][:32])
    classes: list[Any] = [kind for kind in found if kind is not None]
    if not any(issubclass(kind, _NEVER_RAISED) for kind in classes):
        for kind in (each for each in classes if issubclass(each, Exception)):
            builtin: Any = next(base for base in kind.__mro__ if base.__module__ == "builtins")
            grouped = [_rebuild(each, each["text"]) for each in described.get("grouped", ())]
            title = _opened(described["args"][0]) if grouped else ""
            with contextlib.suppress(Exception):
                made: _Raised = builtin.__new__(
                    _combined(kind), *([title, grouped] * bool(grouped))
                )
                return made
    return _combined(Exception)()


def _opened(item: bytes | str) -> Any:
    try:
        return _core.decode(item) if isinstance(item, bytes) else item
    except Error as error:
        return f"<{error}>"


def _rebuild(described: dict[str, Any], message: str) -> _Raised:
    error = _instance(described)
    kind, slots = type(error), _slots(type(error))
    BaseException.args.__set__(error, tuple(map(_opened, described["args"])))  # type: ignore[attr-defined]
    for name, encoded in described["attributes"].items():
        with contextlib.suppress(Error, AttributeError, TypeError):
            if name in slots:
                slots[name].__set__(error, _core.decode(encoded))
            elif not name.startswith("__") and not callable(getattr(kind, name, None)):
                vars(error)[name] = _core.decode(encoded)
    traced = str(described["traceback"])
    vars(error).update(_message=message, _described=described, remote_traceback=traced)
    if cause := described.get("cause"):
        BaseException.__cause__.__set__(error, _rebuild(cause, cause["text"]))  # type: ignore[union-attr]
    return error
