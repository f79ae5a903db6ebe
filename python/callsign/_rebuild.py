"""Puts plain data back into the containers and array types of a template."""

import copy
import dataclasses
import enum
from collections import deque
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any, TypeVar

import numpy as np

from . import _core, _dtypes, _frameworks, _models, _tables, _types
from ._annotations import read_enum, read_inside
from ._errors import StructureMismatch
from ._frameworks import Unfit, loaded
from ._lowering import is_named_tuple, static_data
from ._records import with_fields

T = TypeVar("T")


def rebuild(value: Any, like: T) -> T:
    """Returns `value` in the form of `like`: a TrainState, an nnx.State, a state_dict, any pytree.

    The template supplies only types, dtypes, shapes, devices and parts that aren't data. If the two
    structures differ, raises StructureMismatch with every difference. An empty dict or list in the
    template accepts any contents.
    """
    return fill(_core.match(value, like), like)


def restored(saved: list[Any], like: Any) -> Any:
    """Rebuilds a checkpoint from the core in the form of `like`, or else as it was saved."""
    if not saved:
        return None
    state, libraries = saved
    by_array = dict(zip(map(id, _arrays_in(state) if libraries else ()), libraries, strict=False))
    filler = _Filler(lambda array: by_array.get(id(array), ""))
    if like is None:
        return filler.revive(state)
    _core.match(state, like)
    return filler.fill_whole(state, like)


def fill(plain: Any, like: T) -> T:
    """Like `rebuild`, for builtin containers and NumPy arrays that are known to match `like`."""
    filled: T = _Filler(lambda array: "").fill_whole(plain, like)
    return filled


def _arrays_in(plain: Any) -> Iterator[_frameworks.Array]:
    """In the order of the core's list of libraries, which doesn't look inside tagged values."""
    if _is_array(plain):
        yield plain
    elif type(plain) in (dict, list, tuple):
        for item in plain.values() if isinstance(plain, dict) else plain:
            yield from _arrays_in(item)


def _is_array(plain: Any) -> bool:
    return type(plain) in (np.ndarray, np.recarray) or isinstance(
        plain, loaded("numpy.ma", "MaskedArray")
    )


class _Filler:
    def __init__(self, library_of: Callable[[_frameworks.Array], str]) -> None:
        """`library_of` chooses the type of an array that the template doesn't cover."""
        self._library_of = library_of

    def fill_whole(self, plain: Any, like: Any) -> Any:
        try:
            return self._fill(plain, like)
        except Unfit as error:
            raise StructureMismatch(f"value{error.path}: {error}") from None

    def revive(self, plain: Any) -> Any:
        if _is_array(plain):
            return _frameworks.from_numpy(plain, self._library_of(plain))
        if type(plain) is dict:
            return {key: self.revive(item) for key, item in plain.items()}
        return type(plain)(map(self.revive, plain)) if type(plain) in (list, tuple) else plain

    def _fill(self, plain: Any, like: Any) -> Any:
        if isinstance(like, enum.Enum):
            return read_enum(type(like), plain)
        if type(like) in _types.by_class or _models.is_model_class(type(like)):
            return plain
        if type(plain) in (list, tuple):
            items = list(self._fill_all(plain, dict(enumerate(like))).values())
            return deque(items, like.maxlen) if isinstance(like, deque) else type(like)(items)
        if type(plain) is dict:
            return self._fill_container(plain, like)
        leaf = None if plain is None else _fill_leaf(plain, like)
        return self.revive(leaf) if leaf is plain and not isinstance(like, np.ndarray) else leaf

    def _fill_each(self, plain: Any, children: Mapping[Any, Any]) -> dict[Any, Any]:
        def one(key: Any, child: Any) -> Any:
            plain_key = key.value if isinstance(key, enum.Enum) else key
            return read_inside(lambda item: self._fill(item, child), plain[plain_key], plain_key)

        return {key: one(key, child) for key, child in children.items()}

    def _fill_all(self, plain: Any, children: Mapping[Any, Any]) -> dict[Any, Any]:
        """Like `_fill_each`, but an empty template accepts any contents."""
        if children:
            return self._fill_each(plain, children)
        revived = self.revive(plain)
        return revived if isinstance(revived, dict) else dict(enumerate(revived))

    def _fill_container(self, plain: dict[Any, Any], like: Any) -> Any:
        if isinstance(like, dict):
            # Even a fresh PyTorch optimizer's state must come back as tensors.
            is_optimizer = like.keys() == {"state", "param_groups"}
            filler = _Filler(lambda array: "torch.Tensor") if is_optimizer else self
            # A copy keeps a defaultdict's factory, and the metadata of a torch state_dict.
            filled: MutableMapping[Any, Any] = copy.copy(like)
            for key, item in filler._fill_all(plain, like).items():
                filled[key] = item
            return filled
        if is_named_tuple(type(like)):
            return like._make(self._fill_fields(plain, like._asdict(), like).values())
        if (tree := _frameworks.pytree_children(like)) is not None:
            children, treedef, are_attributes = tree
            static = static_data(like, children) if are_attributes else {}
            parts = self._fill_fields(plain, children | static, like)
            node = treedef.unflatten(parts[key] for key in children)
            return with_fields(node, {key: parts[key] for key in static})
        if dataclasses.is_dataclass(like):
            fields = {field.name: getattr(like, field.name) for field in dataclasses.fields(like)}
            return with_fields(copy.copy(like), self._fill_fields(plain, fields, like))
        return type(like)(self._fill_all(plain, like))

    def _fill_fields(self, plain: Any, fields: Mapping[Any, Any], like: Any) -> dict[Any, Any]:
        if plain and not fields:
            raise Unfit(f"expected an empty {type(like).__name__}, found the keys {list(plain)}")
        return self._fill_each(plain, fields)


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
    if isinstance(like, np.generic) and _dtypes.name_of(like.dtype):
        return _as_array(plain.item() if isinstance(plain, np.ndarray) else plain, like)[()]
    if isinstance(like, np.ndarray):
        return _as_array(plain, like)
    if isinstance(like, (int, float, complex)) and isinstance(plain, np.ndarray):
        return plain.item()
    if (kind := _tables.kind_of(type(like))) and type(plain) is not type(like):
        return _core.convert_table(plain, kind)
    if isinstance(like, (np.dtype, type)):
        dtype = _dtypes.named(plain)
        return dtype if isinstance(like, np.dtype) else dtype.type
    return plain


def _as_array(plain: Any, like: Any) -> _frameworks.Array:
    """Converts a number to the dtype of the template's 0-d array. Arrays pass unchanged."""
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
