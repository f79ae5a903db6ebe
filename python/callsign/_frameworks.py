"""Support for JAX, PyTorch and similar frameworks. None is imported here: if an object comes from a
framework, that framework is already loaded."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _dtypes
from ._errors import NotData

Array = np.ndarray[Any, np.dtype[Any]]


class Unfit(Exception):
    """A value doesn't fit its annotation or template. Each enclosing container prefixes `path`."""

    path = ""


def loaded(module: str, name: str) -> Any:
    """Returns a class if its module is imported, or else (), of which nothing is an instance."""
    # Not getattr: some modules load lazily, or warn, on a name that they don't have.
    return getattr(sys.modules.get(module), "__dict__", {}).get(name, ())


def is_jax_array(value: object) -> bool:
    return isinstance(value, loaded("jax", "Array"))


def is_jax_outline(value: object) -> bool:
    """Whether `value` is the placeholder that `jax.eval_shape` returns for an array."""
    return isinstance(value, loaded("jax", "ShapeDtypeStruct"))


def is_jax_key(array: Any) -> bool:
    jax = sys.modules["jax"]
    return bool(jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key))


def is_torch_tensor(value: object) -> bool:
    return isinstance(value, loaded("torch", "Tensor"))


def is_pytree_class(kind: type) -> bool:
    jax = sys.modules.get("jax")
    return jax is not None and hasattr(jax, "tree_util") and jax.tree_util.is_tree_node(kind)


def pytree_children(node: object) -> tuple[dict[Any, Any], Any, bool] | None:
    """One level of a JAX pytree: its children by key, the treedef that puts them together again,
    and whether the keys are attributes. None for a leaf."""
    if not is_pytree_class(type(node)):
        return None
    trees = sys.modules["jax"].tree_util
    pairs, treedef = trees.tree_flatten_with_path(node, is_leaf=lambda child: child is not node)
    children = {_plain_key(path[0]): child for path, child in pairs}
    return children, treedef, all(isinstance(path[0], trees.GetAttrKey) for path, _ in pairs)


def _plain_key(key: Any) -> Any:
    for attribute in ("name", "key", "idx"):
        if hasattr(key, attribute):
            return getattr(key, attribute)
    return key


def to_numpy(value: Any, outline: bool) -> Array | None:
    """Converts a framework's array to NumPy, or returns None if `value` isn't one. With `outline`,
    only the dtype and shape are right, so that nothing is fetched from a device."""
    if is_jax_array(value) or (outline and is_jax_outline(value)):
        return _from_jax(value, outline)
    if is_torch_tensor(value):
        return _from_torch(value, outline)
    if isinstance(value, (loaded("tensorflow", "Tensor"), loaded("tensorflow", "Variable"))):
        if not hasattr(value, "numpy"):
            raise NotData("is a symbolic TensorFlow tensor\n  send it from outside tf.function")
        return np.asarray(value.numpy())
    if isinstance(value, loaded("keras", "Variable")):
        return np.asarray(value.numpy())
    if isinstance(value, loaded("mxnet.ndarray", "NDArray")):
        return np.asarray(value.asnumpy())
    return None


def library_of(array: Any) -> str:
    """Returns the `library` that `from_numpy` needs to recreate this array, or "" for NumPy."""
    if is_jax_array(array):
        return "jax.key" if is_jax_key(array) else "jax"
    kinds = (
        ("torch", "Tensor"),
        ("keras", "Variable"),
        ("tensorflow", "Variable"),
        ("tensorflow", "Tensor"),
        ("mxnet.ndarray", "NDArray"),
    )
    return next((".".join(kind) for kind in kinds if isinstance(array, loaded(*kind))), "")


def from_numpy(array: Array, library: str) -> Any:
    """Converts to `library`'s type, unless that library isn't loaded or would lose precision."""
    module = sys.modules.get(library.partition(".")[0])
    if module is None:
        return array
    makers: dict[str, Callable[[], Any]] = {
        "jax": lambda: to_jax(array),
        "jax.key": lambda: to_jax_key(array),
        "torch.Tensor": lambda: to_torch(array),
        "keras.Variable": lambda: module.Variable(array, dtype=array.dtype.name),
        "tensorflow.Variable": lambda: module.Variable(array),
        "tensorflow.Tensor": lambda: module.constant(array),
        "mxnet.ndarray.NDArray": lambda: module.nd.array(array, dtype=array.dtype),
    }
    try:
        return makers[library]() if library in makers else array
    except Unfit:
        return array


def _outline(shape: Any, dtype: Any) -> Array:
    return np.broadcast_to(np.zeros((), dtype), tuple(shape))


def _from_jax(array: Any, outline: bool) -> Array:
    jax = sys.modules["jax"]
    if is_jax_key(array):
        key_data = jax.random.key_data
        array = jax.eval_shape(key_data, array) if outline else key_data(array)
    if outline:
        return _outline(array.shape, array.dtype)
    if isinstance(array, jax.core.Tracer):
        raise NotData("is a JAX tracer, which has no value\n  send it from outside jax.jit")
    return np.asarray(array)


def _from_torch(tensor: Any, outline: bool) -> Array:
    torch = sys.modules["torch"]
    plain = torch.empty((), dtype=tensor.dtype) if outline else tensor
    try:
        plain = plain.detach().cpu().resolve_conj().resolve_neg()
        if plain.dtype == torch.bfloat16:
            array: Array = plain.view(torch.int16).numpy().view(_dtypes.named("bf16"))
        elif (name := str(plain.dtype).removeprefix("torch.")) in _dtypes.FLOAT8_NAMES:
            array = plain.view(torch.uint8).numpy().view(_dtypes.float8(name))
        else:
            array = plain.numpy()
    except (TypeError, RuntimeError) as error:
        raise NotData(
            f"is a torch tensor that has no plain form ({error})\n"
            "  convert it to a dense tensor of a standard dtype"
        ) from None
    return _outline(tensor.shape, array.dtype) if outline else array


def is_jitted(function: object) -> bool:
    return "jax" in sys.modules and type(function).__module__.startswith("jaxlib")


def unnarrowed(value: Any) -> Any:
    """Returns `value`, or raises Unfit if JAX would narrow the dtype of any array in it."""
    jax = sys.modules["jax"]
    for leaf in (value,) if isinstance(value, np.ndarray) else jax.tree_util.tree_leaves(value):
        if not isinstance(leaf, np.ndarray):
            continue
        if (narrowed := jax.dtypes.canonicalize_dtype(leaf.dtype)) != leaf.dtype:
            raise Unfit(
                f"JAX would narrow this {leaf.dtype} array to {narrowed}\n"
                f"  convert it first, with .astype(np.{narrowed}), or set jax_enable_x64 where it "
                "arrives"
            )
    return value


def to_jax(array: Array, sharding: Any = None) -> Any:
    return sys.modules["jax"].device_put(unnarrowed(_numeric(array)), sharding)


def to_jax_key(array: Array, like: Any = None) -> Any:
    random = sys.modules["jax"].random
    # Older versions of JAX take only `impl`, which an outline can't give.
    kind = {"dtype": like.dtype} if is_jax_outline(like) else {}
    kind = {"impl": random.key_impl(like)} if is_jax_array(like) else kind
    try:
        return random.wrap_key_data(to_jax(array), **kind)
    except TypeError as error:
        raise Unfit(f"it is not a key of JAX's default kind: {error}") from None


def to_torch(array: Array) -> Any:
    torch = sys.modules["torch"]
    if _dtypes.name_of(array.dtype) == "bf16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    if name := _dtypes.float8_name(array.dtype):
        return torch.from_numpy(array.view(np.uint8)).view(getattr(torch, name))
    return torch.from_numpy(_numeric(array))


def _numeric(array: Array) -> Array:
    if type(array) is not np.ndarray or not (
        _dtypes.name_of(array.dtype) or _dtypes.float8_name(array.dtype)
    ):
        raise Unfit(f"expected an array of numbers, got a {type(array).__name__} of {array.dtype}")
    return array
