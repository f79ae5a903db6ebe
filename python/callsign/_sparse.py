"""SciPy's sparse arrays and matrices, as the members that `scipy.sparse.save_npz` writes."""

import math
from typing import Any

import numpy as np

from ._frameworks import Array, loaded
from ._tagged import Tagged, library, require

_COMPRESSED = ("csr", "csc", "bsr")
# These have no arrays of their own, so they travel as coo.
_CONVERTED = ("dok", "lil")


def is_sparse_class(kind: type) -> bool:
    return issubclass(kind, (loaded("scipy.sparse", "sparray"), loaded("scipy.sparse", "spmatrix")))


def lower(matrix: Any) -> Tagged:
    stored = matrix.tocoo() if matrix.format in _CONVERTED else matrix
    members: dict[str, Any] = {
        "format": np.array(stored.format.encode()),
        "shape": np.array(stored.shape, np.int64),
        "data": stored.data,
    }
    if stored.format in _COMPRESSED:
        used = stored.indptr[-1]
        members.update(data=stored.data[:used], indices=stored.indices[:used], indptr=stored.indptr)
    elif stored.format == "dia":
        members["offsets"] = stored.offsets
    elif stored.ndim == 2:
        members.update(row=stored.row, col=stored.col)
    else:
        members["coords"] = np.array(stored.coords)
    if isinstance(matrix, loaded("scipy.sparse", "sparray")):
        members["_is_array"] = np.array(True)
    converted = {} if stored is matrix else {"convert": matrix.format}
    return Tagged("sparse", {"members": members} | converted)


def open_sparse(content: dict[str, Any]) -> Any:
    """SciPy's native code trusts the indexes, so all are checked first."""
    members = content["members"]
    layout, data = members["format"].item().decode(), members["data"]
    shape = tuple(_integers(members["shape"]).tolist())
    require(shape and min(shape) >= 0, "its shape is impossible")
    require(type(data) is np.ndarray and data.dtype.kind in "biufc", "its data is not numbers")
    parts: tuple[Any, ...]
    if layout in _COMPRESSED:
        parts = (data, _integers(members["indices"]), _integers(members["indptr"]))
        _check_compressed(layout, shape, *parts)
    elif layout == "coo":
        listed = members["coords"] if "coords" in members else (members["row"], members["col"])
        require(len(listed) == len(shape) and data.ndim == 1, "its indexes don't match its shape")
        for indexes, extent in zip(listed, shape, strict=True):
            _check_indexes(_integers(indexes), len(data), extent)
        parts = (data, tuple(listed))
    else:
        require(layout == "dia", f"it has the unknown format {layout!r}")
        offsets = _integers(members["offsets"])
        require(data.ndim == 2 and len(offsets) == len(data), "its offsets don't match its data")
        # SciPy narrows offsets to the index type that the shape needs, and adds extents to them.
        require(np.all(np.abs(offsets, dtype=float) <= max(2**30, *shape)), "an offset is too far")
        parts = (data, offsets)
    kind = "array" if members.get("_is_array") else "matrix"
    matrix = getattr(library("scipy.sparse"), f"{layout}_{kind}")(parts, shape=shape)
    require(content.get("convert", "dok") in _CONVERTED, "it has an unknown format")
    return matrix.asformat(content.get("convert"))


def _integers(array: Any) -> Array:
    require(type(array) is np.ndarray and array.dtype.kind in "iu", "its indexes are not integers")
    require(array.ndim == 1, "its indexes are not a vector")
    checked: Array = array
    return checked


def _check_indexes(indexes: Array, count: int, extent: int) -> None:
    require(len(indexes) == count, "it has the wrong number of indexes")
    require(not count or 0 <= indexes.min() <= indexes.max() < extent, "an index is out of range")


def _check_compressed(
    layout: str, shape: tuple[int, ...], data: Array, indices: Array, indptr: Array
) -> None:
    require(data.ndim == (3 if layout == "bsr" else 1), "its data has the wrong rank")
    extents = (1, *shape) if len(shape) == 1 else shape
    block = data.shape[1:] or (1, 1)
    require(len(extents) == 2 and math.prod(block) > 0, "its shape is impossible")
    require(not any(e % b for e, b in zip(extents, block, strict=True)), "its blocks don't fit")
    major, minor = (extents[0] // block[0], extents[1] // block[1])[:: -1 if layout == "csc" else 1]
    require(
        len(indptr) == major + 1
        and (indptr[0], indptr[-1]) == (0, len(data))
        and np.all(indptr[:-1] <= indptr[1:]),
        "its index pointers don't rise from 0 to the end of its data",
    )
    _check_indexes(indices, len(data), minor)
