"""Puts plain data back into the containers and array types of a template."""

import copy
import dataclasses
import enum
from collections import deque
from collections.abc import Mapping, MutableMapping
from typing import Any, TypeVar

import numpy as np

from . import _core, _dtypes, _frameworks
from ._annotations import read_enum, read_inside, with_fields
from ._errors import StructureMismatch
from ._frameworks import Unfit
from ._lowering import is_named_tuple, static_data

T = TypeVar("T")


def rebuild(value: Any, like: T) -> T:
    """Returns `value` in the form of `like`: a TrainState, an nnx.State, a state_dict, any pytree.

    Only the template's types, dtypes, shapes and devices are used, and what it holds that is not
    data. Raises StructureMismatch, with every difference, unless the two have the same structure.
    """
    return fill(_core.match(value, like), like)


def fill(plain: Any, like: T) -> T:
    """As `rebuild`, for builtin containers and NumPy arrays that are known to match."""
    try:
        filled: T = _fill(plain, like)
    except Unfit as error:
        raise StructureMismatch(f"value{error.path}: {error}") from None
    return filled


def _fill(plain: Any, like: Any) -> Any:
    if isinstance(like, enum.Enum):
        return read_enum(type(like), plain)
    if isinstance(plain, (list, tuple)):
        items = list(_fill_each(plain, dict(enumerate(like))).values())
        return deque(items, like.maxlen) if isinstance(like, deque) else type(like)(items)
    if isinstance(plain, dict):
        return _fill_container(plain, like)
    return None if plain is None else _fill_leaf(plain, like)


def _fill_each(plain: Any, children: Mapping[Any, Any]) -> dict[Any, Any]:
    def one(key: Any, child: Any) -> Any:
        plain_key = key.value if isinstance(key, enum.Enum) else key
        return read_inside(lambda item: _fill(item, child), plain[plain_key], plain_key)

    return {key: one(key, child) for key, child in children.items()}


def _fill_container(plain: dict[Any, Any], like: Any) -> Any:
    if is_named_tuple(type(like)):
        return like._make(_fill_each(plain, like._asdict()).values())
    tree = None if isinstance(like, dict) else _frameworks.pytree_children(like)
    if tree is not None:
        children, treedef, are_attributes = tree
        node = treedef.unflatten(_fill_each(plain, children).values())
        static = static_data(like, children) if are_attributes else {}
        return with_fields(node, _fill_each(plain, static))
    if dataclasses.is_dataclass(like):
        fields = {field.name: getattr(like, field.name) for field in dataclasses.fields(like)}
        return with_fields(copy.copy(like), _fill_each(plain, fields))
    entries = _fill_each(plain, like)
    if isinstance(like, dict):
        # A copy keeps a defaultdict's factory, and the metadata of a torch state_dict.
        filled: MutableMapping[Any, Any] = copy.copy(like)
        for key, item in entries.items():
            filled[key] = item
        return filled
    return type(like)(entries)


def _fill_leaf(plain: Any, like: Any) -> Any:
    if _frameworks.is_jax_array(like) or _frameworks.is_jax_outline(like):
        if _frameworks.is_jax_key(like):
            return _frameworks.to_jax_key(plain, like)
        sharding = like.sharding if getattr(like, "committed", False) else None
        return _frameworks.to_jax(_as_array(plain, like), sharding)
    if _frameworks.is_torch_tensor(like):
        tensor = _frameworks.to_torch(_as_array(plain, like))
        tensor = tensor if like.is_meta else tensor.to(like.device)
        parameter = _frameworks.loaded("torch.nn", "Parameter")
        return parameter(tensor, like.requires_grad) if isinstance(like, parameter) else tensor
    if isinstance(like, np.generic) and not isinstance(like, (str, bytes)):
        return _as_array(plain.item() if isinstance(plain, np.ndarray) else plain, like)[()]
    if isinstance(like, np.ndarray):
        return _as_array(plain, like)
    if isinstance(like, (int, float, complex)) and isinstance(plain, np.ndarray):
        return plain.item()
    if isinstance(like, (np.dtype, type)):
        dtype = _dtypes.named(plain)
        return dtype if isinstance(like, np.dtype) else dtype.type
    return plain


def _as_array(plain: Any, like: Any) -> _frameworks.Array:
    """A number, where the template has an array of rank 0, takes that array's dtype."""
    if isinstance(plain, np.ndarray):
        return plain
    outline = _frameworks.to_numpy(like, outline=True)
    dtype = (like if outline is None else outline).dtype
    if dtype.kind in "biu":
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        fits = low <= plain <= high and plain == int(plain)
    else:
        with np.errstate(over="ignore"):
            fits = bool(np.isinf(np.asarray(plain, dtype))) == (abs(plain) == float("inf"))
    if not fits:
        raise Unfit(f"{plain} doesn't fit the template's {dtype}")
    return np.asarray(plain, dtype)
