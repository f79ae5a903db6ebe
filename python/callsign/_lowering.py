"""Converts an object to builtin types, one level at a time, or explains why it is not data. The
core calls `lower`, and adds the path to its errors."""

import concurrent.futures
import dataclasses
import enum
import functools
import inspect
import types
from collections import deque
from collections.abc import Iterator, Mapping, Set
from typing import Any

import numpy as np

from . import _arrays, _core, _dtypes, _estimators, _everyday, _frameworks, _sparse, _tables, _types
from ._errors import NotData
from ._frameworks import loaded
from ._tagged import Tagged

_REGISTER = (
    'register it on the workers with @callsign.function("its.name") and call that by name, or '
    "send a str that the function looks up"
)
_BUILD_THERE = "register a function that builds it on the worker, and send its options and "

# Refused explicitly: most are dataclasses or pytrees, so only their fields would arrive.
_MODELS = (
    ("flax.linen", "Module", "a Flax module", "parameters"),
    ("flax.nnx", "Module", "a Flax module", "nnx.state(model)"),
    ("flax.nnx", "Optimizer", "a Flax optimizer", "nnx.state(optimizer)"),
    ("flax.nnx", "GraphDef", "a Flax graph", "nnx.state(model)"),
    ("torch.nn", "Module", "a PyTorch module", "model.state_dict()"),
    ("keras", "Layer", "a Keras model or layer", "model.get_weights()"),
    ("mxnet.module", "BaseModule", "an MXNet module", "module.get_params()"),
)


class Fields(dict[Any, Any]):
    """A dict whose keys were attributes, so that a path shows them after a dot."""


def lower(value: Any, as_tensor: bool, in_order: bool, outline: bool) -> Any:
    """`as_tensor` means that the signature wants a tensor; `in_order`, a list or tuple."""
    if type(value) is Tagged:
        return value
    if registered := _types.by_class.get(type(value)):
        is_estimator = registered.by_attributes and _estimators.is_estimator_class(type(value))
        return (
            _estimators.lower(value)
            if is_estimator
            else Tagged(registered.tag, registered.to_data(value))
        )
    if isinstance(value, np.ndarray):
        return _arrays.lower(value)
    if isinstance(task := getattr(value, "__dict__", {}).get("_task"), _core.Task):
        if not isinstance(value, concurrent.futures.Future):
            raise NotData("is a stream, which only its driver can read\n  send its items")
        return task.ref()
    if isinstance(actor := getattr(value, "__dict__", {}).get("_actor"), _core.Actor):
        return actor.handle()
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, np.generic) and not isinstance(value, (str, bytes)):
        if _dtypes.name_of(value.dtype) is None:
            return _arrays.lower_scalar(value)
        return np.asarray(value) if as_tensor or value.dtype.kind == "c" else value.item()
    if (plain := _builtin(value)) is not None:
        return plain
    if (converted := _frameworks.to_numpy(value, outline)) is not None:
        return converted
    _refuse_code(value)
    if (tagged := _tagged(value)) is not None:
        return tagged
    if is_named_tuple(type(value)) and not in_order:
        return Fields(zip(value._fields, value, strict=True))
    if isinstance(value, (tuple, list, deque)):
        return tuple(value) if isinstance(value, tuple) else list(value)
    if (tree := _frameworks.pytree_children(value)) is not None:
        children, _, are_attributes = tree
        return Fields(children | static_data(value, children)) if are_attributes else children
    if dataclasses.is_dataclass(value):
        return Fields((each.name, getattr(value, each.name)) for each in dataclasses.fields(value))
    if isinstance(value, Mapping):
        return dict(value.items())
    if isinstance(value, Set):
        return frozenset(value) if isinstance(value, frozenset) else set(value)
    raise NotData(_explain(value))


def _tagged(value: Any) -> Tagged | None:
    kind = type(value)
    # Dataclasses and named tuples are common, and are none of these.
    if hasattr(kind, "__dataclass_fields__") or isinstance(value, tuple):
        return None
    if table_kind := _tables.kind_of(kind):
        return _tables.lower(value, table_kind)
    if _sparse.is_sparse_class(kind):
        return _sparse.lower(value)
    if _estimators.is_estimator_class(kind):
        return _estimators.lower(value)
    return _everyday.lower(value)


def is_named_tuple(kind: type) -> bool:
    return issubclass(kind, tuple) and hasattr(kind, "_fields")


def static_data(node: Any, children: Mapping[Any, Any]) -> dict[str, Any]:
    """Returns the dataclass fields that JAX treats as static and that are data. Other static
    fields, such as a TrainState's functions, are restored from the template."""
    fields = dataclasses.fields(node) if dataclasses.is_dataclass(node) else ()
    static = {each.name: getattr(node, each.name) for each in fields if each.name not in children}
    return {name: value for name, value in static.items() if is_plain_data(value)}


def is_data(value: object) -> bool:
    try:
        _core.require_data(value)
    except NotData:
        return False
    return True


def is_plain_data(value: object) -> bool:
    """Whether `value` is data with no tagged part. A default or a static field that has one, such
    as the path of its own file, stays where it is defined."""
    try:
        return not _core.has_tags(value)
    except NotData:
        return False


def _builtin(value: Any) -> Any:
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, (bytes, bytearray, memoryview)):
        return bytes(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, complex):
        return np.asarray(value)
    # Send NumPy's name, since NumPy misreads some of ours: its "i8" has 8 bytes.
    if isinstance(value, np.dtype):
        return value.name if _dtypes.name_of(value) else None
    if isinstance(value, type) and _dtypes.of_scalar_type(value) is not None:
        return np.dtype(value).name
    return None


def _refuse_code(value: Any) -> None:
    for module, name, what, instead in _MODELS:
        if isinstance(value, loaded(module, name)):
            raise NotData(f"is {what}, which is code, not data\n  {_BUILD_THERE}{instead}")
    if isinstance(value, type):
        what = f"the class {value.__name__}"
    elif isinstance(value, types.ModuleType):
        what = f"the module {value.__name__}"
    elif inspect.isroutine(value) or isinstance(value, (functools.partial, np.ufunc)):
        what = describe_function(value)
    else:
        return
    raise NotData(f"is {what}, which is code, not data\n  {_REGISTER}")


def describe_function(function: Any) -> str:
    name = getattr(function, "__name__", None)
    if name == "<lambda>" and inspect.isfunction(function):
        return "a lambda"
    compilers = ("jaxlib", "jax", "numba", "tensorflow")
    kind = "jitted function" if type(function).__module__.split(".")[0] in compilers else "function"
    return f"the {kind} {name}" if name and name != "<lambda>" else f"a {kind}"


def _explain(value: Any) -> str:
    if callable(value) and hasattr(value, "__name__"):
        return f"is {describe_function(value)}, which is code, not data\n  {_REGISTER}"
    if isinstance(value, Iterator):
        advice = "send a list"
    elif isinstance(value, loaded("polars", "LazyFrame")):
        advice = "it is a query; send what .collect() gives"
    elif isinstance(value, loaded("callsign", "Cluster")):
        advice = "a task has a cluster of its own, in callsign.context().cluster"
    elif _frameworks.is_jax_outline(value):
        advice = "it has no values, so it serves only in a template"
    else:
        advice = (
            f'call callsign.register_type("its.name", {type(value).__name__}, to_data=..., '
            "from_data=...) at both ends, make it a dataclass or a dict of data, or register a "
            "function that builds it on the worker with @callsign.function"
        )
    kind = type(value)
    name = f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
    return f"is an object of type {name}, which is not data\n  {advice}"
