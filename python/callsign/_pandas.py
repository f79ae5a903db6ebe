"""Converts a pandas DataFrame or Series, with its index and labels, to and from a table."""

from typing import Any

from . import _pandas_columns as columns
from ._columns import Parts
from ._tagged import library, require

# Past this many columns that lie apart in memory, pandas warns at every new one.
_MAX_SEPARATE_COLUMNS = 90


def lower(table: Any) -> dict[str, Any]:
    is_series = table.ndim == 1
    listed = [(table.name, table)] if is_series else table.items()
    index, levels = _lower_index(table.index)
    hint: dict[str, Any] = {"index": index}
    if is_series:
        hint["name"] = table.name
    else:
        hint["labels"], hint["label_levels"] = _lower_index(table.columns)
    if table.attrs:
        hint["attrs"] = dict(table.attrs)
    if not table.flags.allows_duplicate_labels:
        hint["unique"] = True
    return {
        "rows": len(table),
        "columns": [columns.lower(values) | {"name": _text(label)} for label, values in listed],
        "index": levels,
        "pandas": hint,
    }


def open_table(content: dict[str, Any], as_series: bool) -> Any:
    pandas, hint = library("pandas"), content.get("pandas", {})
    index = _open_index(hint.get("index", {}), content.get("index", []), content["rows"])
    labels = _open_labels(hint, [parts.get("name", "") for parts in content["columns"]])
    arrays = map(columns.open_column, content["columns"])
    # With its dtype given, pandas doesn't guess another for a column of objects.
    listed = [pandas.Series(array, dtype=array.dtype, copy=False) for array in arrays]
    if as_series:
        table = listed[0]
        table.name = hint.get("name", labels[0])
    else:
        rows = pandas.RangeIndex(content["rows"])
        table = pandas.DataFrame(dict(enumerate(listed)), index=rows, copy=False)
        table = table.copy() if len(listed) > _MAX_SEPARATE_COLUMNS else table
        table.columns = labels
    table.index = index
    table.attrs = hint.get("attrs", {})
    table.flags.allows_duplicate_labels = not hint.get("unique")
    return table


def _text(label: object) -> str:
    return "" if label is None else str(label)


def _lower_index(index: Any) -> tuple[dict[str, Any], list[Parts]]:
    pandas = library("pandas")
    hint: dict[str, Any] = {"names": list(index.names)}
    if isinstance(index, pandas.RangeIndex):
        hint["range"] = [index.start, index.stop, index.step]
    if isinstance(index, (pandas.DatetimeIndex, pandas.TimedeltaIndex)) and index.freq is not None:
        hint["freq"] = index.freqstr
    if isinstance(index, pandas.MultiIndex):
        hint["multi"] = True
        pairs = zip(index.codes, index.levels, strict=True)
        levels = [columns.lower_codes(codes, level, False) for codes, level in pairs]
    else:
        levels = [] if "range" in hint and index.name is None else [columns.lower(index)]
    named = zip(levels, index.names, strict=False)
    return hint, [parts | {"name": _text(name)} for parts, name in named]


def _open_index(hint: dict[str, Any], levels: list[Parts], rows: int) -> Any:
    pandas = library("pandas")
    if hint.get("multi"):
        codes, values = zip(*map(columns.open_codes, levels), strict=True)
        return pandas.MultiIndex(values, codes, names=hint["names"], verify_integrity=True)
    if "range" in hint or not levels:
        index = pandas.RangeIndex(*hint.get("range", [rows]))
    else:
        index = columns.as_index(columns.open_column(levels[0]))
    if "freq" in hint:
        require(isinstance(hint["freq"], str), "its frequency is not text")
        try:
            index = type(index)(index, freq=hint["freq"])
        except ValueError:
            # A frequency's text leaves out some settings, such as the holidays of business days.
            index = type(index)(index, freq=None)
    index.name = hint.get("names", [None])[0]
    return index


def _open_labels(hint: dict[str, Any], names: list[str]) -> Any:
    pandas = library("pandas")
    if "name" in hint and len(names) == 1:
        return pandas.Index([0 if hint["name"] is None else hint["name"]])
    if "labels" not in hint:
        return pandas.Index(names)
    labels = _open_index(hint["labels"], hint["label_levels"], len(names))
    if len(labels) == len(names):
        return labels
    # A C++ function has added columns.
    return pandas.Index([*labels[: len(names)], *names[len(labels) :]], tupleize_cols=False)
