"""The standard library's small value types, and pydantic's models."""

import datetime
import os
import pathlib
import sys
from collections.abc import Callable
from typing import Any

from . import _generators, _names, _times
from ._frameworks import loaded
from ._tagged import Tagged, library, require

_PURE_PATHS = {"posix": pathlib.PurePosixPath, "windows": pathlib.PureWindowsPath}
# The classes that a signature names by a tag, each with its module.
_TAGS = {
    ("datetime", "datetime"): "datetime",
    ("datetime", "date"): "date",
    ("datetime", "time"): "time",
    ("datetime", "timedelta"): "timedelta",
    ("pandas", "Timestamp"): "datetime",
    ("pandas", "Timedelta"): "timedelta",
    ("pathlib", "Path"): "path",
    ("pathlib", "PosixPath"): "path",
    ("pathlib", "PurePath"): "path",
    ("pathlib", "PurePosixPath"): "path",
    ("pathlib", "PureWindowsPath"): "path",
    ("os", "PathLike"): "path",
    ("decimal", "Decimal"): "decimal",
    ("uuid", "UUID"): "uuid",
    ("builtins", "range"): "range",
    ("builtins", "slice"): "slice",
    ("argparse", "Namespace"): "namespace",
    ("numpy.random", "Generator"): "generator",
    ("numpy.random", "RandomState"): "generator",
}


def tag_of(kind: type) -> str | None:
    return next((tag for place, tag in _TAGS.items() if kind is loaded(*place)), None)


def lower(value: Any) -> Tagged | None:
    """Returns None if `value` has none of these types."""
    if "pandas" in sys.modules and any(value is loaded("pandas", each) for each in ("NA", "NaT")):
        return Tagged("missing", "NA" if value is loaded("pandas", "NA") else "NaT")
    if isinstance(value, (datetime.date, datetime.time, datetime.timedelta)):
        return _times.lower(value)
    if isinstance(value, (range, slice)):
        return Tagged(type(value).__name__, (value.start, value.stop, value.step))
    if isinstance(value, (loaded("decimal", "Decimal"), loaded("uuid", "UUID"))):
        return Tagged("uuid" if hasattr(value, "urn") else "decimal", str(value))
    if type(value) is pathlib.PosixPath:
        text = str(value)
        return Tagged("path", text if text.isprintable() else os.fsencode(text))
    for flavour, kind in _PURE_PATHS.items():
        if type(value) is kind:
            return Tagged("path", (flavour, str(value)))
    if isinstance(value, loaded("argparse", "Namespace")):
        return Tagged("namespace", dict(vars(value)))
    if type(value) in (loaded("numpy.random", "Generator"), loaded("numpy.random", "RandomState")):
        return _generators.lower(value)
    if is_model_class(type(value)):
        return _lower_model(value)
    return None


def is_model_class(kind: type) -> bool:
    return issubclass(kind, loaded("pydantic.main", "BaseModel")) and hasattr(kind, "model_fields")


def _lower_model(model: Any) -> Tagged:
    fields = {name: item for name, item in vars(model).items() if name in type(model).model_fields}
    fields.update(model.model_extra or {})
    content = {
        "class": _names.class_name(type(model)),
        "fields": fields,
        "unset": [name for name in fields if name not in model.model_fields_set],
    }
    private = model.__pydantic_private__
    return Tagged("model", content | ({"private": private} if private else {}))


def _open_path(content: Any) -> pathlib.PurePath:
    if isinstance(content, tuple):
        return _PURE_PATHS[content[0]](content[1])
    return pathlib.Path(os.fsdecode(content))


def _open_decimal(text: str) -> Any:
    import decimal

    require(isinstance(text, str), "it is not text")
    try:
        return decimal.Decimal(text, decimal.Context(traps=[decimal.InvalidOperation]))
    except decimal.InvalidOperation:
        raise ValueError(f"{text[:80]!r} is not a number") from None


def _open_uuid(text: str) -> Any:
    import uuid

    return uuid.UUID(text)


def _open_namespace(attributes: dict[str, Any]) -> Any:
    import argparse

    namespace = argparse.Namespace()
    require(all(isinstance(name, str) for name in attributes), "an attribute has no name")
    vars(namespace).update(attributes)
    return namespace


OPENERS: dict[str, Callable[[Any], Any]] = {
    "set": set,
    "frozenset": frozenset,
    "mapping": dict,
    "range": lambda parts: range(*parts),
    "slice": lambda parts: slice(*parts),
    "path": _open_path,
    "decimal": _open_decimal,
    "uuid": _open_uuid,
    "namespace": _open_namespace,
    "missing": lambda name: {"NA": library("pandas").NA, "NaT": library("pandas").NaT}[name],
    "datetime": _times.open_datetime,
    "date": datetime.date.fromisoformat,
    "time": _times.open_time,
    "timedelta": _times.open_timedelta,
    "generator": _generators.open_generator,
}
