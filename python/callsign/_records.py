"""Makes dataclasses and named tuples from their fields, some of which may be left out."""

import contextlib
import copy
import dataclasses
import functools
import inspect
from collections.abc import Mapping
from typing import Any


def make_record(kind: type, sent: dict[str, Any], default: Any) -> Any:
    """Fields that were not sent come from `default` if that is not None, or else from the class."""
    if not dataclasses.is_dataclass(kind):
        return kind(**{**(default._asdict() if default is not None else {}), **sent})
    missing = [each for each in dataclasses.fields(kind) if each.name not in sent]
    lent = _chosen_fields(default, missing) if missing and default is not None else {}
    return _make_dataclass(kind, lent | sent)


def _chosen_fields(default: Any, fields: list[dataclasses.Field[Any]]) -> dict[str, Any]:
    """Copies the `fields` of `default` that differ from the class's defaults. The others are left
    to the constructor, which may derive them from the fields that were sent."""
    names = [name for name in _required(type(default)) if hasattr(default, name)]
    required = {name: copy.copy(getattr(default, name)) for name in names}
    plain = _make_dataclass(type(default), required)
    chosen = {}
    for name in (each.name for each in fields if each.init):
        value = getattr(default, name)
        if name in required or not _is_equal(value, getattr(plain, name, dataclasses.MISSING)):
            chosen[name] = value
            # A lock or an open file can't be copied, so it is shared.
            with contextlib.suppress(TypeError):
                chosen[name] = copy.deepcopy(value)
    return chosen


def _is_equal(a: Any, b: Any) -> bool:
    try:
        return a is b or (type(a) is type(b) and bool(a == b))
    except (ValueError, RuntimeError):
        # Arrays compare element by element.
        return False


def _make_dataclass(kind: type, fields: dict[str, Any]) -> Any:
    """Runs the constructor if `fields` has all its required arguments, so that it validates and
    sets derived attributes. Then restores the given fields, in case __post_init__ changed them."""
    if any(name not in fields for name in _required(kind)):
        return with_fields(object.__new__(kind), fields)
    arguments = {name: fields[name] for name in _constructor_parameters(kind) if name in fields}
    return with_fields(kind(**arguments), fields)


def _required(kind: type) -> list[str]:
    parameters = _constructor_parameters(kind)
    return [name for name, each in parameters.items() if each.default is each.empty]


@functools.cache
def _constructor_parameters(kind: Any) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(kind).parameters


def with_fields(instance: Any, fields: Mapping[str, Any]) -> Any:
    for name, item in fields.items():
        object.__setattr__(instance, name, item)
    return instance
