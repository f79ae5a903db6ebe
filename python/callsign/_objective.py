"""What an Optuna objective gets as its trial, when a sweep has no `parameters`.

The driver proposes a value for each parameter that it knows. One that it doesn't know yet, or whose
range is different this time, is drawn here. The driver is told each range and the value taken.
"""

import importlib
import math
import operator
import random
import types
from collections.abc import Callable, Sequence
from typing import Any

from . import _core
from ._context import context
from ._errors import Cancelled
from ._frameworks import loaded
from ._lowering import is_plain_data

# A range with more steps is searched as if it had none.
_MOST_LISTED_STEPS = 256


class ObjectiveTrial:
    """Has the methods of `optuna.Trial`."""

    def __init__(
        self,
        number: int,
        seed: int,
        params: dict[str, Any],
        is_exact: bool,
        metric: str,
        goals: list[str],
    ) -> None:
        self.number = number
        self._seed, self._proposed, self._is_exact = seed, params, is_exact
        self._metric, self._goals = metric, goals
        self._params: dict[str, Any] = {}
        self._attributes: dict[str, Any] = {}

    @property
    def params(self) -> dict[str, Any]:
        return dict(self._params)

    @property
    def user_attrs(self) -> dict[str, Any]:
        return dict(self._attributes)

    @property
    def study(self) -> Any:
        """It has only the directions, which Optuna's callbacks for pruning read."""
        kinds = importlib.import_module("optuna.study").StudyDirection
        directions = [kinds[goal.upper()] for goal in self._goals]
        return types.SimpleNamespace(direction=directions[0], directions=directions)

    def suggest_float(
        self, name: str, low: float, high: float, *, step: float | None = None, log: bool = False
    ) -> float:
        return float(self._number(name, float(low), float(high), step and float(step), log))

    def suggest_int(self, name: str, low: int, high: int, step: int = 1, log: bool = False) -> int:
        return int(self._number(name, int(low), int(high), operator.index(step), log))

    def suggest_categorical(self, name: str, choices: Sequence[Any]) -> Any:
        if name not in self._params:
            if not (choices := list(choices)):
                raise ValueError(f"{name} has no choices")
            labels = [_label(choice, at) for at, choice in enumerate(choices)]
            proposed = self._proposed.get(name, _NOTHING)
            places = [at for at, label in enumerate(labels) if _is_same(label, proposed)]
            if not places and proposed is not _NOTHING and self._is_exact:
                raise ValueError(
                    f"start_with gives {name} the value {proposed!r}, which is no choice"
                )
            place = places[0] if places else self._random(name).randrange(len(choices))
            self._take(name, {"values": labels}, labels[place], choices[place])
        return self._params[name]

    def suggest_uniform(self, name: str, low: float, high: float) -> float:
        return self.suggest_float(name, low, high)

    def suggest_loguniform(self, name: str, low: float, high: float) -> float:
        return self.suggest_float(name, low, high, log=True)

    def suggest_discrete_uniform(self, name: str, low: float, high: float, q: float) -> float:
        return self.suggest_float(name, low, high, step=q)

    def report(self, value: float, step: int) -> None:
        context().report(step, {self._metric: value})

    def should_prune(self) -> bool:
        return context().cancelled

    def set_user_attr(self, key: str, value: Any) -> None:
        _note({"attribute": str(key), "value": value})
        self._attributes[key] = value

    def _random(self, name: str) -> random.Random:
        """The same in each attempt, and in each rank of a gang."""
        return random.Random(f"{self._seed} {name}")

    def _take(self, name: str, settings: dict[str, Any], stored: Any, value: Any) -> None:
        _note({"suggested": name, "settings": settings, "value": stored})
        self._params[name] = value

    def _number(self, name: str, low: Any, high: Any, step: Any, log: bool) -> Any:
        if name in self._params:
            return self._params[name]
        is_int = isinstance(low, int)
        if not low <= high or not math.isfinite(high - low) or (step is not None and step <= 0):
            raise ValueError(
                f"{name} can't go from {low} to {high}" + f" by {step}" * bool(step is not None)
            )
        if log and (low <= 0 or step != (1 if is_int else None)):
            raise ValueError(f"{name} has a log scale, so it must be above 0 and have no step")
        steps = int((high - low) // step if is_int else (high - low) / step + 1e-9) if step else 0

        def at_step(index: int) -> Any:
            return low + index * step if is_int else min(float(f"{low + index * step:.12g}"), high)

        def snapped(number: float) -> Any:
            return at_step(min(max(round((number - low) / step), 0), steps)) if step else number

        settings = _settings(
            low, high, log, steps if step and not (is_int and step == 1) else None, at_step
        )
        value = self._proposed.get(name)
        is_number = isinstance(value, (int, float)) and not isinstance(value, bool)
        if value is not None and is_number and self._is_exact:
            value = int(value) if is_int else float(value)
        elif value is not None and is_number and low <= value <= high:
            value = snapped(value) if is_int else float(snapped(value))
        elif log:
            ends = (low - 0.5, high + 0.5) if is_int else (low, high)
            drawn = math.exp(self._random(name).uniform(*map(math.log, ends)))
            value = snapped(min(max(drawn, low), high))
        else:
            draw = self._random(name)
            value = at_step(draw.randint(0, steps)) if step else draw.uniform(low, high)
        self._take(name, settings, value, value)
        return value


_NOTHING = object()


def _settings(
    low: float, high: float, log: bool, steps: int | None, at_step: Callable[[int], float]
) -> dict[str, Any]:
    """The range as a sweep file would give it."""
    if steps is not None and steps < _MOST_LISTED_STEPS:
        return {"values": [at_step(index) for index in range(steps + 1)]}
    rounding = "q_" if isinstance(low, int) else ""
    scale = {"distribution": f"{rounding}log_uniform_values"} if log else {}
    return {"min": low, "max": high, **scale}


def _label(choice: Any, place: int) -> Any:
    """What the study keeps of a choice. For a class or a function, that is its name."""
    if is_plain_data(choice):
        return choice
    name = getattr(choice, "__name__", "<lambda>")
    return name if name != "<lambda>" else f"{type(choice).__name__} {place}"


def _is_same(label: Any, proposed: Any) -> bool:
    if proposed is _NOTHING:
        return False
    are_numbers = {type(label), type(proposed)} == {int, float}
    return bool(label == proposed) if are_numbers else _core.are_same(label, proposed)


def _note(fields: dict[str, Any]) -> None:
    _core.note(context()._owner(), fields)


def end_if_pruned(error: BaseException) -> None:
    """The core calls this with whatever a trial has raised."""
    if isinstance(error, loaded("optuna.exceptions", "TrialPruned")):
        _note({"pruned": True})
        raise Cancelled("the trial was pruned") from None
