"""Turns the arguments of a `map`, on a cluster or an actor, into the call for each row."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Sequence, Sized
from typing import Any, Protocol

import numpy as np

from . import _core
from ._calls import explained, name_of
from ._errors import BadOption
from ._map import Input, MapCalls, Settings
from ._options import checked_count, checked_seconds
from ._progress import Progress
from ._registry import Registration
from ._signatures import AS_SENT

NOT_GIVEN: Any = ...

_AT_HAND = (list, tuple, range, itertools.repeat, np.ndarray)


class Caller(Protocol):
    """What a map or an actor needs of its Cluster."""

    _core: _core.Cluster
    _returns_errors: bool

    def _cpus(self) -> int: ...
    def _keep_map(self, calls: MapCalls[Any]) -> None: ...


def _length_of(column: Iterable[Any]) -> int | None:
    if isinstance(column, itertools.repeat):
        return length if (length := operator.length_hint(column, -1)) >= 0 else None
    return len(column) if isinstance(column, Sized) else None


def _share_if_constant(column: Iterable[Any], share: Callable[[Any], object]) -> Iterable[Any]:
    """If `column` is `itertools.repeat(x)` or `[x] * n`, repeats `share(x)` instead."""
    length = _length_of(column)
    if isinstance(column, itertools.repeat) and length != 0:
        value = share(next(column))
        return itertools.repeat(value) if length is None else itertools.repeat(value, length)
    if isinstance(column, (list, tuple)) and column[1:2] and all(x is column[0] for x in column):
        return itertools.repeat(share(column[0]), len(column))
    return column


def start_map(
    cluster: Caller,
    target: str | Registration,
    actor: _core.Actor | None,
    iterables: Sequence[Iterable[Any]],
    options: dict[str, Any],
    keywords: dict[str, Any],
) -> MapCalls[Any]:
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

    lengths = [length for length in map(_length_of, iterables) if length is not None]
    columns = [
        _share_if_constant(each, functools.partial(share, at)) for at, each in enumerate(iterables)
    ]
    shared = {name: share(name, value) for name, value in keywords.items()}
    is_at_hand = all(type(each) in _AT_HAND for each in iterables)
    rows = explained(
        target, lambda name, mark: _core.MapRows(core, name, mark, actor, shared, is_at_hand)
    )
    given = Input(zip(*columns, strict=False), bool(lengths), is_at_hand)
    settings = Settings(
        cluster._cpus(),
        checked_count("buffersize", own.get("buffersize"), 1),
        checked_seconds("timeout", own.get("timeout"), zero_allowed=True),
        Progress(name_of(target), min(lengths, default=None)) if own.get("progress") else None,
        cluster._returns_errors,
    )
    reading = AS_SENT if isinstance(target, str) else target.compiled.reading
    calls = MapCalls[Any](rows, given, reading, settings, cluster)
    cluster._keep_map(calls)
    return calls
