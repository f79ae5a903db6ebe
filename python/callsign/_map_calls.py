"""Turns the arguments of a `map`, on a cluster or an actor, into the call for each row."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from . import _core
from ._calls import explained, name_of, start
from ._errors import BadOption
from ._map import Progress, Results, length_of, share_if_constant
from ._options import checked_count, checked_seconds
from ._registry import Registration

NOT_GIVEN: Any = ...


class Caller(Protocol):
    """What a map or an actor needs of its Cluster."""

    _core: _core.Cluster
    _returns_errors: bool

    def _cpus(self) -> int: ...
    def _keep_map(self, results: Results[Any]) -> None: ...


def start_map(
    cluster: Caller,
    target: str | Registration,
    actor: _core.Actor | None,
    iterables: Sequence[Iterable[Any]],
    options: dict[str, Any],
    keywords: dict[str, Any],
) -> Results[Any]:
    """`options` are the map's own, each NOT_GIVEN unless its caller gave it."""
    if not iterables:
        raise BadOption("map needs an iterable for each argument that varies")
    core = cluster._core
    own = {name: value for name, value in options.items() if value is not NOT_GIVEN}
    parameters = explained(target, lambda name, _: core.parameters(name))
    for name in parameters[len(iterables) :]:
        if name in own:
            raise BadOption(
                f"{name}= could be for map or for the parameter of {name_of(target)}\n"
                "  give the function's by position, as itertools.repeat(value)"
            )

    def share(place: int | str, value: object) -> _core.Shared:
        return explained(target, lambda name, _: core.share(name, place, value))

    lengths = [length for length in map(length_of, iterables) if length is not None]
    columns = [
        share_if_constant(each, functools.partial(share, at)) for at, each in enumerate(iterables)
    ]
    shared = {name: share(name, value) for name, value in keywords.items()}
    results: Results[Any] = Results(
        # This keeps the cluster open for as long as the map is in use.
        lambda row: start(cluster._core, target, row, shared, actor, False, True),
        zip(*columns, strict=False),
        bool(lengths),
        cluster._cpus(),
        checked_count("buffersize", own.get("buffersize"), 1),
        checked_seconds("timeout", own.get("timeout"), zero_allowed=True),
        Progress(name_of(target), min(lengths, default=None)) if own.get("progress") else None,
        cluster._returns_errors,
    )
    cluster._keep_map(results)
    return results
