"""Checks the step and the metrics of a report."""

import contextlib
import operator
from collections.abc import Iterator, Mapping
from typing import Any, SupportsFloat, SupportsIndex

from ._errors import BadOption

Metrics = Mapping[str, Any]


def checked_report(
    given: tuple[SupportsIndex | Metrics, ...], named: Metrics
) -> tuple[int | None, dict[str, float]]:
    """A step and dicts of metrics may be given by position, in any order."""
    steps = [each for each in given if not isinstance(each, Mapping)]
    metrics: dict[str, Any] = {}
    for each in (*given, named):
        if isinstance(each, Mapping):
            metrics.update(_flattened(each, ""))
    if (step := metrics.pop("step", None)) is not None:
        steps.append(step)
    if len(numbers := set(map(_step, steps))) > 1:
        raise BadOption(f"a report has one step, not {sorted(numbers)}")
    return min(numbers, default=None), {name: _metric(name, each) for name, each in metrics.items()}


def _flattened(metrics: Metrics, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in metrics.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _step(step: SupportsIndex) -> int:
    with contextlib.suppress(TypeError):
        if abs(number := operator.index(step)) < 2**63:
            return number
    raise BadOption(f"a report's step must be a whole number of 64 bits, not {step!r}")


def _metric(name: str, value: SupportsFloat) -> float:
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        if not isinstance(value, (str, bytes)):
            return float(value)
    raise BadOption(f"the metric {name} must be one number, not {type(value).__name__}")
