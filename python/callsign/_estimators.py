"""Converts a scikit-learn estimator to and from data.

The content is a flat list of objects, which refer to each other by position, since they share
parts and may form cycles. In it, every tuple is a marker: its first item says what the rest are.
"""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _arrays, _estimator_checks, _estimator_names, _types
from ._errors import BuildMismatch, NotData
from ._estimator_parts import PARTS
from ._frameworks import loaded
from ._tagged import Tagged, library, require

# Returns what to send in place of a large value, or None.
Share = Callable[[Any], object]

_PLAIN = (type(None), bool, int, float, str, bytes)
# An estimator has these only while it is being fitted.
_TRANSIENT = ("_callback_fit_ctx", "_parent_callback_ctx", "_skl_callbacks_to_teardown")


def is_estimator_class(kind: type) -> bool:
    """Whether it is an estimator, or a helper of scikit-learn such as a splitter or a kernel."""
    return issubclass(kind, loaded("sklearn.base", "BaseEstimator")) or (
        kind.__module__.startswith("sklearn.")
        and not issubclass(kind, dict)
        and _estimator_names.name_of(kind) is not None
    )


def lower(value: Any, share: Share | None = None) -> Tagged:
    """`value` is an estimator, or anything that one may hold."""
    writer = _Writer(share)
    root = writer.write(value, "")
    content = {"version": library("sklearn").__version__, "root": root}
    return Tagged("estimator", content | {"objects": writer.write_objects()})


def open_estimator(content: dict[str, Any]) -> Any:
    theirs, ours = content["version"], library("sklearn").__version__
    if theirs != ours:
        raise BuildMismatch(
            f"an estimator comes from scikit-learn {str(theirs)[:40]}, and this process has {ours}"
            "\n  install the same version at both ends, or fit it again"
        )
    return _Reader(content["objects"]).read_all(content["root"])


class _Writer:
    def __init__(self, share: Share | None) -> None:
        self._share = share
        self._positions: dict[int, int] = {}
        self._objects: list[tuple[Any, str]] = []

    def write(self, value: Any, where: str) -> Any:
        """`where` names the attribute that holds the value, for errors."""
        kind = type(value)
        if kind in _PLAIN:
            return value
        if self._share is not None and (shared := self._share(value)) is not None:
            return ("data", shared)
        if kind is list:
            return [self.write(item, where) for item in value]
        if kind is tuple:
            return ("tuple", *(self.write(item, where) for item in value))
        if kind is dict:
            return self._write_dict(value, lambda key: where)
        if isinstance(value, (np.ndarray, np.generic, np.dtype)):
            return self._write_numpy(value, where)
        registered = _types.by_class.get(kind)
        if registered is not None and not registered.by_attributes:
            return ("data", value)
        if registered or is_estimator_class(kind) or any(p.fits(value) for p in PARTS.values()):
            if id(value) not in self._positions:
                self._positions[id(value)] = len(self._objects)
                self._objects.append((value, where))
            return ("object", self._positions[id(value)])
        return ("name", _name_of(value, where)) if callable(value) else ("data", value)

    def write_objects(self) -> list[dict[str, Any]]:
        # The list grows while it is written.
        return [self._write_object(value, where) for value, where in self._objects]

    def _write_object(self, value: Any, where: str) -> dict[str, Any]:
        for name, part in PARTS.items():
            if part.fits(value):
                return {"part": name, "arguments": self.write(list(part.arguments(value)), where)}
        name = _name_of(type(value), where)
        state = {key: item for key, item in vars(value).items() if key not in _TRANSIENT}
        if isinstance(value, loaded("sklearn.isotonic", "IsotonicRegression")):
            state.pop("f_", None)
        owner = type(value).__name__
        return {"class": name, "state": self._write_dict(state, lambda key: f"{owner}.{key}")}

    def _write_dict(self, items: dict[Any, Any], where: Callable[[Any], str]) -> dict[Any, Any]:
        for key, item in items.items():
            if isinstance(key, str) and (problem := _estimator_checks.problem_with(key, item)):
                raise NotData(problem)
        return {key: self.write(item, where(key)) for key, item in items.items()}

    def _write_numpy(self, value: Any, where: str) -> Any:
        if isinstance(value, np.dtype):
            return ("dtype", _arrays.describe_dtype(value))
        if isinstance(value, np.generic):
            is_small = value.dtype.kind in "biufUS" and type(value.item()) in _PLAIN
            if is_small:
                return ("scalar", value.dtype.str, value.item())
            return ("item", np.asarray(value))
        if isinstance(value, np.ma.MaskedArray) and value.dtype.kind == "O":
            return ("masked", self.write(value.data, where), np.ma.getmaskarray(value))
        if type(value) is np.ndarray and value.dtype.kind == "O":
            return ("objects", list(value.shape), self.write(value.ravel().tolist(), where))
        # The order in memory changes how BLAS rounds, and some native code needs it.
        return ("fortran", value.T) if np.isfortran(value) else value


def _name_of(code: Any, where: str) -> str:
    if name := _estimator_names.name_of(code):
        return name
    is_named = isinstance(code, type) or inspect.isroutine(code)
    label = getattr(code if is_named else type(code), "__name__", "").replace(
        "<lambda>", "a lambda"
    )
    advice = (
        "define a function with @callsign.function in a module that the workers load, and use that"
        if inspect.isroutine(code)
        else f'call callsign.register_type("its.name", {label}) in a module that both ends import'
    )
    what = f"holds {label} in {where}" if where else f"is a {label}"
    raise NotData(f"{what}, which is neither on Callsign's list nor registered\n  {advice}")


class _Reader:
    def __init__(self, listed: list[dict[str, Any]]) -> None:
        self._listed = listed
        self._made: dict[int, Any] = {}
        # The object and the attribute that are being read.
        self._place: tuple[Any, str] = (None, "")

    def read_all(self, root: Any) -> Any:
        plain = {at: entry for at, entry in enumerate(self._listed) if "part" not in entry}
        self._made = {at: _empty_instance(entry["class"]) for at, entry in plain.items()}
        for at, entry in plain.items():
            state = {}
            for name, item in entry["state"].items():
                self._place = (self._made[at], name)
                state[name] = self._read(item)
            _types.with_attributes(self._made[at], _checked(state))
        self._place = (None, "")
        value = self._read(root)
        for instance in (self._made[at] for at in plain):
            _estimator_checks.check(instance)
            is_isotonic = isinstance(instance, loaded("sklearn.isotonic", "IsotonicRegression"))
            if is_isotonic and hasattr(instance, "y_thresholds_"):
                instance._build_f(instance.X_thresholds_, instance.y_thresholds_)
        return value

    def _read(self, node: Any) -> Any:
        if type(node) is list:
            return [self._read(item) for item in node]
        if type(node) is dict:
            return _checked({key: self._read(item) for key, item in node.items()})
        if type(node) is not tuple:
            return node
        match node:
            case ("tuple", *items):
                return tuple(map(self._read, items))
            case ("object", int(position)):
                return self._read_object(position)
            case ("name", str(name)):
                return _estimator_names.find(name)
            case ("data", value):
                return _checked_whole(value)
            case ("dtype", descr):
                return _arrays.dtype_from(descr)
            case ("scalar", str(descr), item):
                return np.dtype(descr).type(item) if descr[1] in "biuf" else np.array(item)[()]
            case ("item", array):
                return array[()]
            case ("fortran", array):
                return array.T
            case ("objects", shape, items):
                return _arrays.object_array(self._read(items)).reshape(shape)
            case ("masked", data, mask):
                return np.ma.MaskedArray(self._read(data), mask)
        raise ValueError("it has an unknown marker")

    def _read_object(self, position: int) -> Any:
        require(0 <= position < len(self._listed), "it refers to an object that it lacks")
        if position not in self._made:
            entry, place = self._listed[position], self._place
            self._place = (None, "")
            self._made[position] = PARTS[entry["part"]].make(*self._read(entry["arguments"]))
            self._place = place
        _estimator_checks.check_use(self._made[position], *self._place)
        return self._made[position]


def _empty_instance(name: str) -> Any:
    kind = _estimator_names.find(name)
    registered = _types.by_class.get(kind)
    is_listed = registered.by_attributes if registered else name.startswith("sklearn.")
    require(isinstance(kind, type) and is_listed, f"{name[:200]} is not an estimator's class")
    return object.__new__(kind)


def _checked(items: dict[Any, Any]) -> dict[Any, Any]:
    for key, item in items.items():
        if isinstance(key, str) and (problem := _estimator_checks.problem_with(key, item)):
            raise NotData(f"an estimator {problem}")
    return items


def _checked_whole(value: Any) -> Any:
    """Plain data may hold a grid too."""
    if isinstance(value, (dict, list, tuple)):
        for item in _checked(value).values() if isinstance(value, dict) else value:
            _checked_whole(item)
    return value
