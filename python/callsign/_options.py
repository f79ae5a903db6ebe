"""Validates users' options, with errors that name the wrong one."""

import dataclasses
import numbers
import operator
from collections.abc import Mapping
from typing import Any

from . import _core
from ._errors import BadOption


def checked_count(name: str, value: Any, least: int, most: int = 2**31 - 1) -> int | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise BadOption(f"{name} must be a whole number, not {value!r}")
    count = operator.index(value)
    if not least <= count <= most:
        raise BadOption(f"{name} must be from {least} to {most}, not {count}")
    return count


def checked_flag(name: str, value: Any) -> bool | None:
    if value is not None and not isinstance(value, bool):
        raise BadOption(f"{name} must be True or False, not {value!r}")
    return value


def checked_seconds(name: str, value: Any, zero_allowed: bool = False) -> float | None:
    if value is None:
        return None
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_number or not (float(value) > 0 or zero_allowed and value == 0):
        least = "0 or " if zero_allowed else ""
        raise BadOption(f"{name} must be {least}a positive number of seconds, not {value!r}")
    return float(value)


def checked_amount(name: str, value: Any) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise BadOption(f"{name} must be a number, not {value!r}")
    return float(value)


def checked_cpus(value: Any) -> float | None:
    """A whole number, or a share of one CPU. Only an actor may have less than one."""
    amount = checked_amount("cpus", value)
    if amount is not None and not (
        0.001 <= amount < 1 or (amount.is_integer() and 0 <= amount < 2**31)
    ):
        raise BadOption(
            f"cpus must be a whole number, or a share of one for an actor, not {value!r}"
        )
    return amount


def checked_resources(resources: Any) -> dict[str, float]:
    if resources is None:
        return {}
    if not isinstance(resources, Mapping) or not all(isinstance(name, str) for name in resources):
        raise BadOption(f"resources must be a dict from names to amounts, not {resources!r}")
    return {name: checked_amount(name, amount) or 0 for name, amount in resources.items()}


def checked_bytes(name: str, value: Any) -> int | None:
    # Sizes are often written as 2e9.
    whole = int(value) if isinstance(value, float) and value.is_integer() else value
    return checked_count(name, whole, 0, 2**50)


@dataclasses.dataclass(frozen=True)
class Defaults:
    """The options set by a function's author, which apply unless the caller overrides them."""

    cpus: float | None = None
    retries: int | None = None
    timeout: float | None = None
    resources: dict[str, int] = dataclasses.field(default_factory=dict)
    cache: bool = False


def checked_needs(gpus: Any, memory_bytes: Any, resources: Any) -> dict[str, int]:
    return _core.resources_for(
        checked_bytes("memory_bytes", memory_bytes) or 0,
        checked_amount("gpus", gpus) or 0,
        checked_resources(resources),
    )
