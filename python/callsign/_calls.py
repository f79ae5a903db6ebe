"""Starts calls and streams, by name or by decorated object, and explains failures."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from . import _core, _exceptions, _registry
from ._errors import BadOption, BuildMismatch, Error, NotData, TaskFailed, UnknownFunction
from ._lowering import describe_function
from ._registry import Registration
from ._signatures import AS_SENT, Reading

T = TypeVar("T")

NO_FILE = (
    "was defined in a notebook or at a prompt, so no worker can import it\n"
    "  put it in a file, or in a cell that starts with `%%callsign_module tasks.py`, and give that "
    "to the workers as a module"
)


class Stream(Generic[T]):
    """The items that a function yields, as they arrive. The function blocks while too many are
    unread. Closing or dropping the stream cancels the task."""

    def __init__(self, task: _core.Task, reading: Reading, cluster: object) -> None:
        self._task = task
        self._reading = reading
        self._cluster = cluster

    def __iter__(self) -> "Stream[T]":
        return self

    def __next__(self) -> T:
        signature, read = self._reading.signature, self._reading.read
        try:
            items = self._task.next_item(signature) if self._cluster else []
        except TaskFailed as error:
            self.close()
            failure = _exceptions.raised(error, self._task)
            raise failure from failure.__cause__
        except Error:
            self.close()
            raise
        if not items:
            self.close()
            raise StopIteration
        item: T = read(items[0]) if read else items[0]
        return item

    def close(self) -> None:
        self._cluster = None
        self._task.cancel()

    def __enter__(self) -> "Stream[T]":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        # A forked child gets BadOption, since the task is its parent's to cancel.
        try:  # noqa: SIM105
            self.close()
        except BadOption:
            pass


def resolve(function: object) -> str | Registration:
    if isinstance(function, str):
        return function
    registration = _registry.find(function)
    if registration is None:
        raise _explain_unregistered(function)
    if registration.place.file is None:
        raise UnknownFunction(f"{registration.name} {NO_FILE}")
    if registration.is_repeat:
        raise NotData(
            f"{registration.name} is one of several closures that {registration.place.file}:"
            f"{registration.place.line} has made, and the workers have their own\n"
            "  pass what it captures as an argument"
        )
    return registration


def name_of(target: str | Registration) -> str:
    return target if isinstance(target, str) else target.name


def start(
    core: _core.Cluster,
    target: str | Registration,
    arguments: tuple[Any, ...],
    keywords: dict[str, Any],
    actor: _core.Actor | None = None,
    as_stream: bool = False,
    by_value: bool = False,
) -> tuple[_core.Task, Reading]:
    """With `by_value`, only the caller will use the result."""
    if isinstance(target, str):
        name, fingerprint, reading = target, "", AS_SENT
    else:
        compiled = target.compiled
        name, fingerprint, reading = target.name, compiled.fingerprint, compiled.reading
    try:
        task = core.submit(name, arguments, keywords, fingerprint, actor, as_stream, by_value)
    except (UnknownFunction, BuildMismatch) as error:
        raise _explain(error, target) from None
    return task, reading


def explained(target: str | Registration, action: Callable[[str, str], T]) -> T:
    """Calls `action(name, fingerprint)`, and adds advice to lookup and build errors."""
    try:
        return action(
            name_of(target), "" if isinstance(target, str) else target.compiled.fingerprint
        )
    except (UnknownFunction, BuildMismatch) as error:
        raise _explain(error, target) from None


def _explain_unregistered(function: object) -> Error:
    if not callable(function):
        return BadOption(f"expected a function or its name, got {type(function).__name__}")
    if _registry.find(getattr(function, "__func__", None) or getattr(function, "func", None)):
        return NotData(
            "a partial or a bound method holds values that would not be sent\n"
            "  submit the registered function, with those as arguments"
        )
    what, decorator = (
        (function.__name__, "actor")
        if isinstance(function, type)
        else (describe_function(function), "function")
    )
    return NotData(
        f"{what} is not registered, and code is never sent\n"
        f'  put @callsign.{decorator}("its.name") on it, above any other decorator, in a module '
        "that the workers load"
    )


def _explain(error: Error, target: str | Registration) -> Error:
    if isinstance(error, BuildMismatch):
        return (
            error
            if isinstance(target, str)
            else BuildMismatch(
                f"this program has {target.compiled.signature.text}, and {error}\n"
                "  after an edit, call cluster.reload() and import the module again"
            )
        )
    registration = _registry.by_name.get(target) if isinstance(target, str) else target
    if registration is None:
        return error
    place = registration.place
    if place.file is None:
        return UnknownFunction(f"{error}\n{registration.name} {NO_FILE}")
    return UnknownFunction(
        f"{error}\nthis program registers it at {place.file}:{place.line}\n"
        "  workers know what their modules register when imported: that file must be one of them, "
        'and the function not inside another or under `if __name__ == "__main__":`\n'
        "  if it is newer than the workers, call cluster.reload()"
    )
