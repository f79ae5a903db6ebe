"""Converts pandas' arrays to and from columns. Only Arrow-backed ones need pyarrow.

Where Arrow's type doesn't say which dtype a column had, its "pandas" part does.
"""

from typing import Any

import numpy as np

from . import _arrays, _core, _times
from ._columns import (
    LETTERS,
    UNIT_LETTERS,
    Parts,
    from_pyarrow,
    nulls_of,
    pack_bits,
    to_pyarrow,
    unpack_bits,
    with_nulls,
)
from ._errors import NotData
from ._frameworks import Array
from ._tagged import Missing, library, require

_UNITS = {letter: unit for unit, letter in UNIT_LETTERS.items()}
_NAT = np.iinfo(np.int64).min
_ORDERED, _NULLABLE = 1, 2


def lower(values: Any) -> Parts:
    """`values` is a Series or an Index."""
    pandas, dtype, array = library("pandas"), values.dtype, values.array
    if isinstance(dtype, np.dtype):
        return _from_numpy(values.to_numpy())
    if isinstance(dtype, pandas.CategoricalDtype):
        return lower_codes(array.codes, dtype.categories, bool(dtype.ordered))
    if isinstance(dtype, pandas.DatetimeTZDtype):
        parts = _from_numpy(array.asi8.view(f"M8[{dtype.unit}]"))
        return parts | {"format": parts["format"] + _times.zone_name(dtype.tz)}
    if isinstance(dtype, pandas.StringDtype):
        hint = {"dtype": "str" if dtype.na_value is not pandas.NA else "string"}
        hint["storage"] = dtype.storage
        if dtype.storage != "python":
            return _from_arrow(array) | {"pandas": hint}
        items = array.to_numpy(object, na_value="").tolist()
        return with_nulls(_strings(items), array.isna()) | {"pandas": hint}
    if isinstance(dtype, pandas.ArrowDtype):
        return _from_arrow(array) | {"pandas": {"dtype": "arrow"}}
    if isinstance(array, _masked_classes()):
        plain = array.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        return with_nulls(_from_numpy(plain), array.isna()) | {"pandas": {"dtype": "masked"}}
    if isinstance(dtype, pandas.PeriodDtype):
        parts = with_nulls(_from_numpy(array.asi8), array.isna())
        return parts | {"pandas": {"dtype": "period", "freq": array.freqstr}}
    if isinstance(dtype, pandas.IntervalDtype):
        ends = [lower(getattr(array, end)) | {"name": end} for end in ("left", "right")]
        parts = with_nulls({"format": "+s", "length": len(array), "children": ends}, array.isna())
        return parts | {"pandas": {"dtype": "interval", "closed": array.closed}}
    if isinstance(dtype, pandas.SparseDtype):
        parts = _from_numpy(np.asarray(array, dtype.subtype))
        return parts | {"pandas": parts.get("pandas", {}) | {"fill": dtype.fill_value}}
    raise NotData(f"has a column of dtype {dtype}\n  convert it with .astype()")


def lower_codes(codes: Array, categories: Any, is_ordered: bool) -> Parts:
    """A code of -1 means that the value is missing."""
    parts = with_nulls(_from_numpy(np.maximum(codes, 0)), codes < 0)
    return parts | {"dictionary": lower(categories), "flags": _NULLABLE | _ORDERED * is_ordered}


def open_codes(parts: Parts) -> tuple[Array, Any]:
    """Returns the codes and the categories."""
    codes = parts["values"]
    codes = codes if codes.dtype.kind == "i" else codes.astype(np.int64)
    codes = np.where(nulls_of(parts), -1, codes) if "valid" in parts else codes
    return codes, as_index(open_column(parts["dictionary"]))


def as_index(array: Any) -> Any:
    return library("pandas").Index(array, dtype=array.dtype, copy=False, tupleize_cols=False)


def open_column(parts: Parts) -> Any:
    """Returns an array of NumPy or of pandas."""
    hint = parts.get("pandas", {})
    array = _open_dense(parts, hint)
    if "fill" in hint:
        return library("pandas").arrays.SparseArray(array, fill_value=hint["fill"])
    return array


def _open_dense(parts: Parts, hint: dict[str, Any]) -> Any:
    pandas, layout, dtype = library("pandas"), parts["format"], hint.get("dtype")
    if dtype == "arrow":
        return pandas.arrays.ArrowExtensionArray(to_pyarrow(parts)[1])
    if "dictionary" in parts:
        return _open_categorical(parts)
    if layout == "objects":
        return _arrays.object_array(parts["objects"])
    if layout in ("u", "U", "vu"):
        return _open_strings(parts, hint)
    if layout.startswith(("ts", "tD")):
        return _open_times(parts)
    if dtype == "numpy":
        shape = [parts["length"]]
        return _arrays.open_array({"descr": hint["descr"], "shape": shape, "data": parts["values"]})
    if dtype == "period":
        require(layout == "l", "its periods are not integers")
        return pandas.arrays.PeriodArray(parts["values"], dtype=pandas.PeriodDtype(hint["freq"]))
    if dtype == "interval":
        ends = map(open_column, parts["children"])
        return pandas.arrays.IntervalArray.from_arrays(*ends, closed=hint["closed"])
    if layout == "b" or layout in LETTERS.values():
        return _open_numbers(parts, dtype == "masked")
    if layout == "n":
        return np.full(parts["length"], None)
    return _arrays.object_array(to_pyarrow(parts)[1].to_pylist())


def _masked_classes() -> tuple[Any, Any, Any]:
    arrays = library("pandas").arrays
    return arrays.BooleanArray, arrays.IntegerArray, arrays.FloatingArray


def _from_arrow(array: Any) -> Parts:
    chunked = array.__arrow_array__()
    return from_pyarrow(library("pyarrow").field("", chunked.type), chunked)


def _from_numpy(array: Array) -> Parts:
    dtype, length = array.dtype, len(array)
    if dtype.kind == "O":
        return _from_objects(array)
    if dtype.kind == "b":
        return {"format": "b", "length": length, "values": pack_bits(array)}
    if letter := LETTERS.get(f"{dtype.kind}{dtype.itemsize}"):
        return {"format": letter, "length": length, "values": array}
    if dtype.kind in "Mm":
        unit = UNIT_LETTERS[np.datetime_data(dtype)[0]]
        parts = {"format": f"ts{unit}:" if dtype.kind == "M" else f"tD{unit}", "length": length}
        return with_nulls(parts | {"values": array.view(np.int64)}, np.isnat(array))
    return {
        "format": f"w:{dtype.itemsize}",
        "length": length,
        "values": np.ascontiguousarray(array).view(np.uint8),
        "pandas": {"dtype": "numpy", "descr": _arrays.describe_dtype(dtype)},
    }


def _from_objects(array: Array) -> Parts:
    """Strings are packed, if those that are missing are all None or all NaN."""
    items = array.tolist()
    if parts := _core.pack_strings(items):
        return parts | {"pandas": {"dtype": "object"}}
    nulls = library("pandas").isna(array)
    if set(map(type, array[nulls])) in ({type(None)}, {float}) and (
        parts := _core.pack_strings(np.where(nulls, "", array).tolist())
    ):
        hint = {"dtype": "object", "missing": array[nulls][0]}
        return with_nulls(parts, nulls) | {"pandas": hint}
    return {"format": "objects", "length": len(items), "objects": items}


def _strings(items: list[str]) -> Parts:
    parts = _core.pack_strings(items) or _core.pack_strings([str.__str__(each) for each in items])
    if parts is None:
        raise NotData("has a str with a lone surrogate, which is not text\n  pass it as bytes")
    return parts


def _open_numbers(parts: Parts, is_masked: bool) -> Any:
    values = parts["values"]
    values = unpack_bits(values, parts["length"]) if parts["format"] == "b" else values
    if not is_masked and "valid" not in parts:
        return values
    if not is_masked and values.dtype.kind == "f":
        return np.where(nulls_of(parts), values.dtype.type("nan"), values)
    kind = _masked_classes()[{"b": 0, "f": 2}.get(values.dtype.kind, 1)]
    return kind(values, nulls_of(parts))


def _open_times(parts: Parts) -> Any:
    layout, counts = parts["format"], parts["values"]
    counts = np.where(nulls_of(parts), _NAT, counts) if "valid" in parts else counts
    times = counts.view(f"{'M' if layout[1] == 's' else 'm'}8[{_UNITS[layout[2]]}]")
    if not layout[4:]:
        return times
    return (
        library("pandas").array(times).tz_localize("UTC").tz_convert(_times.zone_named(layout[4:]))
    )


def _open_categorical(parts: Parts) -> Any:
    pandas = library("pandas")
    codes, categories = open_codes(parts)
    if categories.hasnans or not categories.is_unique:
        # Arrow allows these in a dictionary, and pandas doesn't.
        renumbered, categories = pandas.factorize(categories)
        codes = np.where(codes < 0, -1, renumbered[codes])
    dtype = pandas.CategoricalDtype(categories, bool(parts.get("flags", 0) & _ORDERED))
    return pandas.Categorical.from_codes(codes, dtype=dtype)


def _open_strings(parts: Parts, hint: dict[str, Any]) -> Any:
    pandas = library("pandas")
    dtype = _string_dtype(hint)
    if getattr(dtype, "storage", "python") != "python":
        arrow = library("pyarrow")
        return dtype.__from_arrow__(to_pyarrow(parts)[1].cast(arrow.large_string()))
    items = _arrays.object_array(_core.unpack_strings(parts))
    items[nulls_of(parts)] = hint.get("missing")
    return items if isinstance(dtype, np.dtype) else pandas.array(items, dtype=dtype)


def _string_dtype(hint: dict[str, Any]) -> Any:
    pandas = library("pandas")
    if hint.get("dtype") == "object":
        return np.dtype(object)
    storage = "python" if hint.get("storage") == "python" or not _has_pyarrow() else "pyarrow"
    if hint.get("dtype") == "string":
        return pandas.StringDtype(storage)
    # Before pandas 3, strings are objects by default.
    default = pandas.Series([""]).dtype
    return default if isinstance(default, np.dtype) else pandas.StringDtype(storage, np.nan)


def _has_pyarrow() -> bool:
    try:
        library("pyarrow")
    except Missing:
        return False
    return True
