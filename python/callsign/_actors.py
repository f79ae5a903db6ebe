"""The handle of an actor, or of a pool of them."""

import weakref
from collections.abc import Iterable, Iterator
from typing import Any

from . import _core
from ._calls import Stream, start
from ._errors import BadOption
from ._future import Future
from ._map import MapCalls, Results
from ._map_calls import NOT_GIVEN, Caller, start_map
from ._registry import Registration


class Actor:
    """An object on a worker. Its calls run one at a time, in the order of their submission. With
    `replicas` it is a pool, and each call goes to a copy that is free. A task can be given one."""

    def __init__(
        self, actor: _core.Actor, name: str, registration: Registration | None, cluster: Caller
    ) -> None:
        self._actor = actor
        self._name = name
        self._methods = registration.methods if registration else {}
        self._cluster = cluster
        self._maps: weakref.WeakSet[MapCalls[Any]] = weakref.WeakSet()

    def submit(self, method: str, /, *arguments: Any, **keywords: Any) -> Future[Any]:
        started = start(self._cluster._core, self._target(method), arguments, keywords, self._actor)
        return Future(*started, self._cluster)

    def stream(self, method: str, /, *arguments: Any, **keywords: Any) -> Stream[Any]:
        core, target = self._cluster._core, self._target(method)
        return Stream(*start(core, target, arguments, keywords, self._actor, True), self._cluster)

    def map(
        self,
        method: str,
        /,
        *iterables: Iterable[Any],
        timeout: float | None = NOT_GIVEN,
        buffersize: int | None = NOT_GIVEN,
        progress: bool = NOT_GIVEN,
        **keywords: Any,
    ) -> Iterator[Any]:
        """Calls a method for each row, and yields the results in order, as `Cluster.map` does."""
        options = {"timeout": timeout, "buffersize": buffersize, "progress": progress}
        target = self._target(method)
        calls = start_map(self._cluster, target, self._actor, iterables, options, keywords)
        self._maps.add(calls)
        return Results.of(calls)

    def release(self) -> None:
        """This handle makes no more calls. The actor ends once its pending calls are done, and so
        are the tasks that were given it. Dropping it, or leaving its `with` block, does the same.
        """
        for calls in list(self._maps):
            calls.submit_rest()
        self._actor.release()

    def __enter__(self) -> "Actor":
        return self

    def __exit__(self, kind: object, error: BaseException | None, frames: object) -> None:
        if error is not None:
            for calls in list(self._maps):
                calls.stop_submitting()
        self.release()

    def __repr__(self) -> str:
        return f"<callsign.Actor {self._name}>"

    def _target(self, method: str) -> str | Registration:
        if not isinstance(method, str):
            raise BadOption(f"expected the name of a method, got {type(method).__name__}")
        return self._methods.get(method) or f"{self._name}.{method}"
