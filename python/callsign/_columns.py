"""A column's parts, which hold its values in Arrow's layout. docs/values.md lists them."""

from typing import Any

import numpy as np

from . import _core
from ._frameworks import Array
from ._tagged import library, require

Parts = dict[str, Any]

# Arrow's letters for NumPy's dtypes, and for its units of time.
LETTERS = dict(
    zip(
        ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"],
        "csilCSILefg",
        strict=True,
    )
)
UNIT_LETTERS = {"s": "s", "ms": "m", "us": "u", "ns": "n"}


class Exported:
    """Offers a column to any library that speaks Arrow's C data interface."""

    def __init__(self, parts: Parts) -> None:
        _check_maps(parts)
        self._parts = parts

    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]:
        return _core.export_column(self._parts)


def from_pyarrow(field: Any, chunked: Any) -> Parts:
    arrow = library("pyarrow")
    if chunked.num_chunks > 1 and chunked.nbytes >= 2**31:
        # One chunk of these types can't hold more than 2 GiB.
        wider = {arrow.string(): arrow.large_string(), arrow.binary(): arrow.large_binary()}
        field = field.with_type(wider.get(field.type, field.type))
        chunked = chunked.cast(field.type)
    array = chunked.chunk(0) if chunked.num_chunks == 1 else chunked.combine_chunks()
    return _core.import_column(field.__arrow_c_schema__(), array.__arrow_c_array__()[1])


def to_pyarrow(parts: Parts) -> tuple[Any, Any]:
    """Returns the field and the array."""
    arrow = library("pyarrow")
    schema, data = Exported(parts).__arrow_c_array__()
    field = arrow.Field._import_from_c_capsule(schema)
    return field, arrow.Array._import_from_c_capsule(field.__arrow_c_schema__(), data)


def pack_bits(bools: Array) -> Array:
    return np.packbits(bools, bitorder="little")


def unpack_bits(bits: Array, length: int) -> Array:
    return np.unpackbits(bits, count=length, bitorder="little").view(bool)


def with_nulls(parts: Parts, nulls: Array) -> Parts:
    return parts | {"valid": pack_bits(~nulls)} if nulls.any() else parts


def nulls_of(parts: Parts) -> Array:
    if "valid" not in parts:
        return np.zeros(parts["length"], bool)
    return ~unpack_bits(parts["valid"], parts["length"])


def _check_maps(parts: Parts) -> None:
    """Arrow's library ends the process if it is given a map with a null entry or key."""
    children = parts.get("children", [])
    if parts["format"] == "+m":
        keys = children[0]["children"][0]
        has_nulls = nulls_of(children[0]).any() or nulls_of(keys).any()
        require(not has_nulls and keys["format"] != "n", "a map has a null key")
    for child in [*children, *([parts["dictionary"]] if "dictionary" in parts else [])]:
        _check_maps(child)
