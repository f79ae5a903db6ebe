"""Lets an Optuna sampler choose a sweep's points. It keeps a study of its own, in memory."""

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
        self._asked: dict[int, Any] = {}
        self._is_exhausted = False
        self._repeats_itself = True

    def begin(self, ranges: list[dict[str, Any]], maximize: bool) -> None:
        logging = self._optuna.logging
        verbosity = logging.get_verbosity()
        logging.set_verbosity(max(verbosity, logging.WARNING))
        try:
            self._study = self._optuna.create_study(
                sampler=self._sampler, direction="maximize" if maximize else "minimize"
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
        self, point: int, settings: dict[int, Any], state: str, value: float, progress: int
    ) -> None:
        states = self._optuna.trial.TrialState
        ending = {"complete": states.COMPLETE, "pruned": states.PRUNED}.get(state, states.FAIL)
        trial = self._asked.pop(point, None)
        if trial is not None:
            if state == "pruned":
                trial.report(value, progress)
            self._study.tell(trial, value if state == "complete" else None, ending)
            return
        # The point is from before the study was resumed.
        names = {dimension: self._ranges[dimension]["name"] for dimension in settings}
        self._study.add_trial(
            self._optuna.trial.create_trial(
                state=ending,
                value=None if state == "failed" else value,
                params={names[each]: setting for each, setting in settings.items()},
                distributions={names[each]: self._distribution(each) for each in settings},
                intermediate_values={progress: value} if state == "pruned" else {},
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
