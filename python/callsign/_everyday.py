"""The small value types of the standard library and of pandas."""

import datetime
import os
import pathlib
import sys
from collections.abc import Callable
from typing import Any

from . import _generators, _models, _times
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
    if sys.modules.get("pandas") and (tagged := _lower_pandas(value)):
        return tagged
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
    return _models.lower(value) if _models.is_model_class(type(value)) else None


def pandas_part(kind: type) -> str | None:
    """What pandas' classes other than tables are to the table that carries one."""
    if issubclass(kind, loaded("pandas", "Index")):
        return "index"
    if issubclass(kind, loaded("pandas.api.extensions", "ExtensionArray")):
        return "array"
    return "item" if kind in (loaded("pandas", "Period"), loaded("pandas", "Interval")) else None


def _lower_pandas(value: Any) -> Tagged | None:
    pandas = sys.modules["pandas"]
    if value is loaded("pandas", "NA") or value is loaded("pandas", "NaT"):
        return Tagged("pandas", ("NA" if value is pandas.NA else "NaT", None))
    if type(value) is loaded("pandas", "Interval"):
        return Tagged("pandas", ("interval", (value.left, value.right, value.closed)))
    part = pandas_part(type(value))
    if part == "index":
        return Tagged("pandas", (part, pandas.DataFrame(index=value)))
    return (
        Tagged("pandas", (part, pandas.Series(value if part == "array" else [value])))
        if part
        else None
    )


def _open_pandas(content: tuple[str, Any]) -> Any:
    part, table = content
    if part == "interval":
        return library("pandas").Interval(*table)
    if part in ("NA", "NaT"):
        return getattr(library("pandas"), part)
    return {
        "index": lambda: table.index,
        "array": lambda: table.array,
        "item": lambda: table.iloc[0],
    }[part]()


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
    "pandas": _open_pandas,
    "model": _models.open_model,
    "datetime": _times.open_datetime,
    "date": datetime.date.fromisoformat,
    "time": _times.open_time,
    "timedelta": _times.open_timedelta,
    "generator": _generators.open_generator,
}
