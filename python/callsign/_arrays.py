"""NumPy arrays that are not plain tensors: of strings, dates, records or objects, or masked."""

import math
from typing import Any

import numpy as np
from numpy.lib import format as npy

from . import _dtypes
from ._errors import NotData
from ._frameworks import Array, loaded
from ._tagged import Tagged, require


def lower(array: Array) -> Array | Tagged:
    if isinstance(array, loaded("numpy.ma", "MaskedArray")):
        return _lower_masked(array)
    native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    if _dtypes.name_of(native) is not None:
        return np.asarray(array, dtype=native)
    content: dict[str, Any] = {"shape": list(array.shape)}
    if isinstance(array, np.recarray):
        content["recarray"] = True
    array = np.asarray(array)
    if array.dtype.kind == "T":
        has_missing = hasattr(array.dtype, "na_object")
        content["strings"] = {"na_object": array.dtype.na_object} if has_missing else {}  # type: ignore[attr-defined]
    if array.dtype.kind in "OT":
        return Tagged("objects", content | {"items": array.ravel().tolist()})
    content["descr"] = describe_dtype(array.dtype)
    if array.dtype.hasobject:
        fields = {name: array[name] for name in array.dtype.names or ()}
        return Tagged("objects", content | {"fields": fields})
    return Tagged("array", content | {"data": _bytes_of(array)})


def lower_scalar(scalar: np.generic) -> Tagged:
    """For a scalar that no builtin type holds exactly, such as a datetime64."""
    lowered = lower(np.asarray(scalar))
    assert isinstance(lowered, Tagged)
    lowered["data"]["scalar"] = True
    return lowered


def describe_dtype(dtype: np.dtype[Any]) -> Any:
    """A dtype as the header of an .npy file gives it, or the name of a float8."""
    if name := _dtypes.float8_name(dtype):
        return name
    try:
        descr: Any = dtype.descr if dtype.names is not None else dtype.str
        is_exact = npy.descr_to_dtype(descr) == dtype
    except (TypeError, ValueError):
        is_exact = False
    if not is_exact:
        raise NotData(f"is an array of {dtype}\n  convert it to a standard dtype with .astype()")
    return descr


def dtype_from(descr: Any) -> np.dtype[Any]:
    dtype: np.dtype[Any] = (
        _dtypes.float8(descr) if descr in _dtypes.FLOAT8_NAMES else npy.descr_to_dtype(descr)
    )
    return dtype


def open_array(content: dict[str, Any]) -> Any:
    dtype, shape, data = dtype_from(content["descr"]), _shape_of(content), content["data"]
    # Bytes from a message must never become pointers.
    require(not dtype.hasobject and dtype.subdtype is None, f"its dtype is {dtype}")
    require(type(data) is np.ndarray and data.dtype == np.uint8, "its data is not bytes")
    require(data.size == math.prod(shape) * dtype.itemsize, "its shape doesn't match its bytes")
    return _finished(np.ndarray(shape, dtype, data), content)


def open_objects(content: dict[str, Any]) -> Any:
    shape = _shape_of(content)
    if "fields" in content:
        dtype, fields = dtype_from(content["descr"]), content["fields"]
        require(fields and tuple(fields) == dtype.names, "its fields don't match its dtype")
        for name, field in fields.items():
            require(field.shape == shape + dtype[name].shape, "a field has the wrong shape")
        require(dtype.itemsize <= 4096 + 16 * sum(dtype[n].itemsize for n in fields), "it has gaps")
        records = np.zeros(shape, dtype)
        for name, field in fields.items():
            require(field.dtype == dtype[name].base, "a field has the wrong dtype")
            records[name] = field
        return _finished(records, content)
    require(len(content["items"]) == math.prod(shape), "its shape doesn't match its items")
    array = object_array(content["items"]).reshape(shape)
    if "strings" in content:
        return array.astype(np.dtypes.StringDType(**content["strings"]))
    return array


def open_masked(content: dict[str, Any]) -> Any:
    data, mask = content["data"], content["mask"]
    require(data.shape == _shape_of(content), "its shape doesn't match its data")
    require(mask is None or mask.shape == data.shape, "its mask has another shape")
    if content.get("constant"):
        return np.ma.masked
    masked: Any = np.ma.MaskedArray(data, np.ma.nomask if mask is None else mask)
    if "fill" in content:
        masked.fill_value = content["fill"][()]
    return masked.harden_mask() if content.get("hard") else masked


def object_array(items: list[Any]) -> Array:
    """Unlike `np.array`, this never looks inside the items."""
    return np.fromiter(items, object, len(items))


def _lower_masked(array: Any) -> Tagged:
    mask = None if array.mask is np.ma.nomask else np.asarray(array.mask)
    content = {"shape": list(array.shape), "data": np.asarray(array.data), "mask": mask}
    if array is np.ma.masked:
        return Tagged("masked", content | {"constant": True})
    # The default fill value, 999999, doesn't fit a small dtype, so it can't be set.
    default = np.ma.MaskedArray(np.empty(0, array.dtype)).fill_value
    if repr(array.fill_value) != repr(default):
        content["fill"] = np.asarray(array.fill_value, array.dtype)
    return Tagged("masked", content | {"hard": bool(array.hardmask)})


def _bytes_of(array: Array) -> Array:
    if array.dtype.names is not None and _has_gaps(array.dtype):
        # Gaps between fields hold whatever was in memory, which must not leave the process.
        cleared = np.zeros(array.shape, array.dtype)
        _copy_fields(array, cleared)
        array = cleared
    flat = np.ascontiguousarray(array).reshape(-1)
    return flat.view(np.uint8) if flat.nbytes else np.zeros(0, np.uint8)


def _has_gaps(dtype: np.dtype[Any]) -> bool:
    fields = [dtype[name] for name in dtype.names or ()]
    return bool(fields) and (
        sum(field.itemsize for field in fields) != dtype.itemsize
        or any(_has_gaps(field.base) for field in fields)
    )


def _copy_fields(source: Array, target: Array) -> None:
    if source.dtype.names is None:
        target[...] = source
    for name in source.dtype.names or ():
        _copy_fields(source[name], target[name])


def _shape_of(content: dict[str, Any]) -> tuple[int, ...]:
    shape = tuple(content["shape"])
    require(all(type(extent) is int and extent >= 0 for extent in shape), "its shape is impossible")
    return shape


def _finished(array: Array, content: dict[str, Any]) -> Any:
    array = array.view(np.recarray) if content.get("recarray") else array
    return array[()] if content.get("scalar") else array
