"""`callsign.register_type`, and the classes and functions that a value may name."""

import copyreg
import dataclasses
import re
from collections.abc import Callable
from typing import Any, TypeVar

from ._errors import BadOption
from ._tagged import require

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class RegisteredType:
    tag: str
    kind: type
    to_data: Callable[[Any], Any]
    from_data: Callable[[Any], Any]
    by_attributes: bool


by_tag: dict[str, RegisteredType] = {}
by_class: dict[type, RegisteredType] = {}
# Registered functions by name, for an estimator that holds one.
functions: dict[str, Callable[..., Any]] = {}


def register_type(
    name: str,
    kind: type[T],
    *,
    to_data: Callable[[T], Any] | None = None,
    from_data: Callable[[Any], T] | None = None,
) -> None:
    """Lets objects of exactly this class be sent and saved. Both ends must register it.

    `to_data` returns any data, and `from_data` makes the object from that. Without them, an object
    travels as its attributes, and its constructor isn't run.
    """
    word = r"[A-Za-z_]\w*"
    if not isinstance(name, str) or not re.fullmatch(rf"{word}(\.{word})*", name, re.ASCII):
        raise BadOption(f'a type\'s name is words joined by dots, like "geo.Point", not {name!r}')
    if len(name) > 120:
        raise BadOption("a type's name may have at most 120 characters")
    if not isinstance(kind, type) or kind.__module__ == "builtins":
        raise BadOption(f"register_type takes a class that isn't builtin, not {kind!r}")
    if (to_data is None) != (from_data is None):
        raise BadOption("give both to_data and from_data, or neither")
    if to_data is None and not _has_only_attributes(kind):
        raise BadOption(
            f"a {kind.__name__} holds more than its attributes; give to_data and from_data"
        )
    # Only a registered type's tag has a dot, so that none can clash with a later one of ours.
    tag = name if "." in name else f"user.{name}"
    earlier = by_tag.get(tag)
    if earlier is not None and earlier.kind.__qualname__ != kind.__qualname__:
        raise BadOption(f"{name} is already the name of the class {earlier.kind.__qualname__}")
    by_tag[tag] = by_class[kind] = RegisteredType(
        tag,
        kind,
        to_data or (lambda value: dict(vars(value))),
        from_data or (lambda data: with_attributes(object.__new__(kind), data)),
        to_data is None,
    )


def with_attributes(instance: T, attributes: dict[str, Any]) -> T:
    """Sets attributes without running the class's code. None may hide one of its methods."""
    for name in attributes:
        require(
            isinstance(name, str) and (not name.startswith("__") or name == "__orig_class__"),
            f"it has the attribute {name!r}",
        )
        require(not callable(getattr(type(instance), name, None)), f"it replaces the method {name}")
    vars(instance).update(attributes)
    return instance


def _has_only_attributes(kind: type) -> bool:
    try:
        return hasattr(object.__new__(kind), "__dict__") and not copyreg._slotnames(kind)  # type: ignore[attr-defined]
    except TypeError:
        return False


def modules() -> set[str]:
    """The modules that define the registered classes, and the functions that convert them."""
    parts = (part for each in by_class.values() for part in vars(each).values())
    names = {getattr(part, "__module__", None) for part in parts if callable(part)}
    return {name for name in names if isinstance(name, str)}
