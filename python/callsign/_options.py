"""Checks of the options that users give, so that a wrong one is named."""

import numbers
import operator
from typing import Any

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


def checked_seconds(name: str, value: Any, zero_allowed: bool = False) -> float | None:
    if value is None:
        return None
    if not isinstance(value, numbers.Real) or not (float(value) > 0 or zero_allowed and value == 0):
        raise BadOption(f"{name} must be a positive number of seconds, not {value!r}")
    return float(value)
