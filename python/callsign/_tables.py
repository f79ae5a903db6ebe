"""Tables of pandas, pyarrow and Polars. All travel as columns, so any can arrive as another."""

import contextlib
import importlib.util
from typing import Any

import numpy as np

from . import _columns, _core, _pandas
from ._columns import Parts
from ._errors import NotData, SignatureMismatch
from ._frameworks import loaded
from ._tagged import Missing, Tagged, library, require

# The name of each kind of table in a signature, and its class.
_KINDS = {
    "pandas": ("pandas", "DataFrame"),
    "pandas_series": ("pandas", "Series"),
    "pyarrow": ("pyarrow", "Table"),
    "pyarrow_batch": ("pyarrow", "RecordBatch"),
    "polars": ("polars", "DataFrame"),
    "polars_series": ("polars", "Series"),
}


def kind_of(kind: type) -> str | None:
    return next((name for name, place in _KINDS.items() if kind is loaded(*place)), None)


def lower(table: Any, kind: str) -> Tagged:
    lowerers = {"pandas": _pandas.lower, "pyarrow": _from_pyarrow, "polars": _from_polars}
    return Tagged("table", {"kind": kind} | lowerers[_KINDS[kind][0]](table))


def open_table(content: dict[str, Any], kind: str) -> Any:
    """The core has checked the columns. An empty `kind` means the one that was sent."""
    kind = kind or content.get("kind") or _default_kind()
    require(kind in _KINDS, f"it is of the unknown kind {kind!r}")
    is_series = kind.endswith("_series")
    if is_series and len(content["columns"]) != 1:
        raise SignatureMismatch(
            f"expected a Series, got a table of {len(content['columns'])} columns"
        )
    if kind.startswith("pandas"):
        return _pandas.open_table(content, is_series)
    columns = content["columns"]
    if "pandas" in content:
        taken = {"", *(each["name"] for each in columns)}
        levels = (
            [] if is_series else [each for each in content["index"] if each["name"] not in taken]
        )
        columns = [_without_pandas(parts) for parts in [*columns, *levels]]
    if kind.startswith("pyarrow"):
        return _to_pyarrow(content, columns, kind == "pyarrow_batch")
    listed = [_to_polars(parts) for parts in columns]
    return listed[0] if is_series else library("polars").DataFrame(listed)


def _default_kind() -> str:
    for kind in ("pandas", "pyarrow", "polars"):
        if importlib.util.find_spec(kind):
            return kind
    raise Missing("a table needs pandas, pyarrow or Polars, and none is installed here")


def _without_pandas(parts: Parts) -> Parts:
    """As in the other libraries' own conversions, NaN means null."""
    if parts.get("pandas", {}).get("dtype") in ("period", "numpy"):
        raise _untyped(parts)
    if parts["format"] in ("e", "f", "g") and "pandas" not in parts:
        return _columns.with_nulls(parts, np.isnan(parts["values"]))
    if parts["format"] == "objects":
        return parts | {"objects": [None if _is_null(each) else each for each in parts["objects"]]}
    return parts


def _is_null(item: object) -> bool:
    missing = (loaded("pandas", "NA"), loaded("pandas", "NaT"))
    return (isinstance(item, float) and item != item) or any(
        item is each for each in missing if type(each) is not tuple
    )


def _untyped(parts: Parts) -> SignatureMismatch:
    name = parts.get("name", "")
    return SignatureMismatch(f"only pandas has a type for the values of column {name}; convert it")


def _from_pyarrow(table: Any) -> dict[str, Any]:
    arrow = library("pyarrow")
    table = arrow.Table.from_batches([table]) if isinstance(table, arrow.RecordBatch) else table
    columns = list(map(_columns.from_pyarrow, table.schema, table.columns))
    metadata = list((table.schema.metadata or {}).items())
    return {"rows": table.num_rows, "columns": columns, "metadata": metadata}


def _to_pyarrow(content: dict[str, Any], columns: list[Parts], as_batch: bool) -> Any:
    arrow = library("pyarrow")
    pairs = [_pyarrow_column(parts) for parts in columns]
    schema = arrow.schema([field for field, _ in pairs], dict(content.get("metadata", ())) or None)
    kind = arrow.RecordBatch if as_batch else arrow.Table
    if not pairs:
        rows = kind.from_arrays([arrow.nulls(content["rows"])], [""])
        return rows.replace_schema_metadata(schema.metadata).select([])
    return kind.from_arrays([array for _, array in pairs], schema=schema)


def _from_polars(table: Any) -> dict[str, Any]:
    polars = library("polars")
    listed = [table] if isinstance(table, polars.Series) else table.get_columns()
    for column in listed:
        if column.dtype == polars.Object:
            raise NotData(f"has the column {column.name!r} of Python objects\n  cast it")
    streams = (column.rechunk().__arrow_c_stream__() for column in listed)
    return {"rows": len(table), "columns": [_core.import_column(each, None) for each in streams]}


def _to_polars(parts: Parts) -> Any:
    polars, name = library("polars"), parts.get("name", "")
    if parts["format"] != "objects":
        return polars.Series(name, _columns.Exported(parts))
    is_numeric = set(map(type, parts["objects"])) <= {int, float, type(None)}
    with contextlib.suppress(TypeError, ValueError):
        column = polars.Series(name, parts["objects"], strict=not is_numeric)
        if column.dtype != polars.Object:
            return column
    raise _untyped(parts)


def _pyarrow_column(parts: Parts) -> tuple[Any, Any]:
    if parts["format"] != "objects":
        return _columns.to_pyarrow(parts)
    arrow = library("pyarrow")
    try:
        array = arrow.array(parts["objects"])
    except (TypeError, ValueError):
        raise _untyped(parts) from None
    return arrow.field(parts.get("name", ""), array.type), array
