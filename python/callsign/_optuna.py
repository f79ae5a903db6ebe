"""Lets an Optuna sampler choose a sweep's points. It keeps a study of its own, in memory."""

import math
from typing import Any

from ._errors import BadOption


class Adapter:
    """The core calls these methods one at a time. Points and dimensions are given by number."""

    def __init__(self, sampler: object) -> None:
        if not hasattr(sampler, "sample_independent") or isinstance(sampler, type):
            raise BadOption(
                f"sampler must be one of Optuna's, such as TPESampler(), not {sampler!r}"
            )
        import optuna

        self._optuna: Any = optuna
        self._sampler = sampler

    def begin(self, ranges: list[dict[str, Any]], goals: list[str]) -> None:
        """It is called again whenever an objective's trials change the space."""
        self._asked: dict[int, Any] = {}
        self._is_exhausted = False
        self._repeats_itself = True
        logging = self._optuna.logging
        verbosity = logging.get_verbosity()
        logging.set_verbosity(max(verbosity, logging.WARNING))
        try:
            self._study = self._optuna.create_study(
                sampler=self._sampler, directions=goals or ["minimize"]
            )
        finally:
            logging.set_verbosity(verbosity)
        # An exhausted sampler calls `stop`, which Optuna allows only inside `optimize`.
        self._study.stop = self._stop
        self._ranges = ranges

    def ask(self, point: int) -> bool:
        if not self._is_exhausted:
            self._asked[point] = self._study.ask()
        return not self._is_exhausted

    def suggest(self, point: int, dimension: int) -> Any:
        trial, each = self._asked[point], self._ranges[dimension]
        if "choices" in each:
            return trial.suggest_categorical(each["name"], each["choices"])
        if "integers" in each:
            return trial.suggest_int(each["name"], *each["integers"])
        low, high, log = each["floats"]
        return trial.suggest_float(each["name"], low, high, log=log)

    def replay(self, point: int, settings: dict[int, Any]) -> None:
        """Asks again for a point from before a resume, so that a seeded sampler moves past it."""
        if not self._repeats_itself or not self.ask(point):
            return
        for dimension, setting in settings.items():
            again = self.suggest(point, dimension)
            # A position doesn't survive the round trip exactly, so it isn't compared.
            if again != setting and not self._ranges[dimension].get("is_position"):
                self._repeats_itself = False
        if not self._repeats_itself:
            self._study.tell(self._asked.pop(point), state=self._optuna.trial.TrialState.FAIL)

    def tell(
        self,
        point: int,
        settings: dict[int, Any],
        state: str,
        values: list[float],
        excesses: list[float],
        progress: int,
    ) -> None:
        states = self._optuna.trial.TrialState
        ending = {"complete": states.COMPLETE, "pruned": states.PRUNED}.get(state, states.FAIL)
        values = values or [0.0]
        # Optuna keeps a pruned trial's value only if there is one metric.
        reports = {progress: values[0]} if state == "pruned" and len(values) == 1 else {}
        constraints = {str(at): each for at, each in enumerate(excesses) if not math.isnan(each)}
        trial = self._asked.pop(point, None)
        if trial is not None:
            for step, value in reports.items():
                trial.report(value, step)
            for key, excess in constraints.items():
                trial.set_constraint(key, excess)
            self._study.tell(trial, values if state == "complete" else None, ending)
            return
        # The point is from before the study was resumed, or from `start_with`.
        names = {dimension: self._ranges[dimension]["name"] for dimension in settings}
        self._study.add_trial(
            self._optuna.trial.create_trial(
                state=ending,
                values=values if state == "complete" or reports else None,
                params={names[each]: setting for each, setting in settings.items()},
                distributions={names[each]: self._distribution(each) for each in settings},
                intermediate_values=reports,
                **({"constraints": constraints} if constraints else {}),
            )
        )

    def _stop(self) -> None:
        self._is_exhausted = True

    def _distribution(self, dimension: int) -> Any:
        kinds, each = self._optuna.distributions, self._ranges[dimension]
        if "choices" in each:
            return kinds.CategoricalDistribution(each["choices"])
        if "integers" in each:
            return kinds.IntDistribution(*each["integers"])
        low, high, log = each["floats"]
        return kinds.FloatDistribution(low, high, log=log)
