"""Finds the paths among a function's defaults, whose files are part of a cached call's key."""

import contextlib
import dataclasses
import inspect
import os
import pathlib
import typing
from collections.abc import Iterator, Mapping
from typing import Any

_DEEPEST = 8


def default_paths(parameters: list[inspect.Parameter], namespace: dict[str, Any]) -> list[str]:
    """A parameter that is a dataclass may also get the defaults of its fields."""
    found: list[str] = []
    for each in parameters:
        found += [*_in_value(each.default, 0), *_in_type(each.annotation, namespace, 0)]
    return list(dict.fromkeys(found))


def _in_value(value: Any, depth: int) -> Iterator[str]:
    if isinstance(value, pathlib.PurePath):
        yield os.fspath(value)
    elif depth < _DEEPEST and not isinstance(value, type):
        for part in _parts_of(value):
            yield from _in_value(part, depth + 1)


def _parts_of(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return list(value.values())
    if isinstance(value, (set, frozenset)):
        return sorted(value, key=repr)
    if isinstance(value, (list, tuple)):
        return list(value)
    return [getattr(value, name, None) for name in _fields_of(type(value))]


def _fields_of(kind: type) -> Mapping[str, Any]:
    """Those of a dataclass, or of a pydantic model."""
    fields: Mapping[str, Any] = (
        getattr(kind, "__dataclass_fields__", None)
        or getattr(kind, "__pydantic_fields__", None)
        or {}
    )
    return fields


def _in_type(annotation: Any, namespace: dict[str, Any], depth: int) -> Iterator[str]:
    if depth >= _DEEPEST:
        return
    if isinstance(annotation, str):
        with contextlib.suppress(Exception):
            yield from _in_type(eval(annotation, dict(namespace)), namespace, depth + 1)
        return
    for argument in (
        typing.get_args(annotation) if typing.get_origin(annotation) is not typing.Literal else ()
    ):
        if not isinstance(argument, str):
            yield from _in_type(argument, namespace, depth + 1)
    if not isinstance(annotation, type):
        return
    yield from _in_value(getattr(annotation, "_field_defaults", None), depth)
    own = vars(inspect.getmodule(annotation) or annotation)
    for field in _fields_of(annotation).values():
        kind = field.type if isinstance(field, dataclasses.Field) else field.annotation
        yield from _in_value(field.default, depth)
        yield from _in_type(kind, dict(own), depth + 1)
        # Other factories are left alone, since they may be slow or have effects.
        if callable(field.default_factory) and "Path" in str(kind):
            with contextlib.suppress(Exception):
                yield from _in_value(field.default_factory(), depth)
