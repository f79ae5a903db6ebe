"""The signature type of each class that travels as a tagged value."""

import functools
import pathlib
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _core, _dtypes, _estimators, _everyday, _sparse, _tables, _types
from ._frameworks import Unfit, loaded


def form_of(kind: type) -> tuple[str, Callable[[Any], Any] | None] | None:
    """Returns the type's text, and a function that gives a received value exactly that class."""
    if kind is _core.Ref:
        return "ref", None
    if kind is loaded("callsign", "Actor"):
        return "actor", None
    registered = _types.by_class.get(kind)
    is_estimator = _estimators.is_estimator_class(kind)
    if registered is not None and not (registered.by_attributes and is_estimator):
        return registered.tag, None
    if is_estimator or (kind.__module__ == "sklearn.base" and kind.__name__.endswith("Mixin")):
        return "estimator", functools.partial(_instance_of, kind)
    if table_kind := _tables.kind_of(kind):
        return f"table as {table_kind}", functools.partial(_table, kind, table_kind)
    if _sparse.is_sparse_class(kind):
        return "sparse", functools.partial(_matrix, kind)
    if kind in (np.datetime64, np.timedelta64, np.recarray, loaded("numpy.ma", "MaskedArray")):
        return "tensor", functools.partial(_array, kind)
    if issubclass(kind, np.generic) and kind.__name__ in _dtypes.FLOAT8_NAMES:
        return "tensor", functools.partial(_instance_of, kind)
    if _everyday.pandas_part(kind):
        return "any", functools.partial(_instance_of, kind)
    tag = _everyday.tag_of(kind)
    if tag is None:
        return None
    if tag == "generator":
        return tag, functools.partial(_instance_of, kind)
    is_converted = kind.__module__.startswith("pandas") or issubclass(kind, pathlib.PurePath)
    return tag, functools.partial(_converted, kind) if is_converted else None


def _instance_of(kind: type, value: Any) -> Any:
    if not isinstance(value, kind):
        raise Unfit(f"expected a {kind.__name__}, got a {type(value).__name__}")
    return value


def _converted(kind: type, value: Any) -> Any:
    return value if isinstance(value, kind) else kind(value)


def _table(kind: type, table_kind: str, table: Any) -> Any:
    return table if isinstance(table, kind) else _core.convert_table(table, table_kind)


def _matrix(kind: type, matrix: Any) -> Any:
    # An abstract class, such as sparray, takes any format.
    return _converted(kind, matrix) if hasattr(kind, "_format") and "_" in kind.__name__ else matrix


def _array(kind: type, array: Any) -> Any:
    if issubclass(kind, np.ndarray):
        return array if isinstance(array, kind) else np.asarray(array).view(kind)
    return _instance_of(kind, array[()] if isinstance(array, np.ndarray) else array)
