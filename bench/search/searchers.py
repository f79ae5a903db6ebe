"""Callsign's samplers and their peers, behind one interface of ask, report and tell."""

import contextlib
import logging
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

from problems import EPOCHS, Params

import callsign

# Every early stopping compares trials after 2, 6 and 18 epochs, and passes a third.
FIRST_RUNG, ETA = 2, 3


class Searcher(Protocol):
    def ask(self) -> tuple[Any, Params]:
        """Returns a handle for the other methods, and the parameters."""

    def report(self, trial: Any, epoch: int, loss: float) -> bool:
        """Returns whether that has ended the trial."""

    def tell(self, trial: Any, losses: Sequence[float]) -> None: ...


def is_active(settings: dict[str, Any], params: Params) -> bool:
    return all(params.get(key) in values for key, values in settings.get("when", {}).items())


def is_scale(settings: dict[str, Any]) -> bool:
    """Peers get listed numbers as a range of their places, with which they do best."""
    return "values" in settings and not isinstance(settings["values"][0], str)


def from_places(parameters: dict[str, Any], chosen: Any) -> Params:
    params: Params = {}
    for key, each in sorted(parameters.items(), key=lambda item: "when" in item[1]):
        if is_active(each, params):
            params[key] = each["values"][chosen[key]] if is_scale(each) else chosen[key]
    return params


class Ours:
    def __init__(self, method: str, parameters: dict[str, Any], seed: int, goals: int, stops: bool):
        self._names = [f"loss{at}" for at in range(goals)]
        config = {"method": method, "parameters": parameters, "run_cap": 100_000}
        if goals > 1:
            config["metrics"] = [{"name": name} for name in self._names]
        else:
            config["metric"] = {"name": "loss0"}
        if stops:
            config["early_terminate"] = {"type": "hyperband", "min_iter": FIRST_RUNG, "eta": ETA}
        self._study = callsign.Study.create(config, seed=seed)

    def ask(self) -> tuple[Any, Params]:
        trial = self._study.ask()
        assert trial is not None
        return trial, trial.params

    def report(self, trial: Any, epoch: int, loss: float) -> bool:
        return self._study.report(trial, epoch, loss0=loss)

    def tell(self, trial: Any, losses: Sequence[float]) -> None:
        self._study.tell(trial, dict(zip(self._names, losses, strict=True)))


class Optuna:
    def __init__(self, sampler: str, parameters: dict[str, Any], seed: int, goals: int) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        if sampler == "default":
            sampler = type(optuna.create_study(directions=["minimize"] * goals).sampler).__name__
        self._parameters = sorted(parameters.items(), key=lambda item: "when" in item[1])
        self._pruned = optuna.trial.TrialState.PRUNED
        self._study = optuna.create_study(
            directions=["minimize"] * goals,
            sampler=getattr(optuna.samplers, sampler.removesuffix("Sampler") + "Sampler")(
                seed=seed
            ),
            pruner=optuna.pruners.SuccessiveHalvingPruner(FIRST_RUNG, ETA),
        )

    def ask(self) -> tuple[Any, Params]:
        trial = self._study.ask()
        params: Params = {}
        for key, each in self._parameters:
            if not is_active(each, params):
                continue
            if is_scale(each):
                params[key] = each["values"][trial.suggest_int(key, 0, len(each["values"]) - 1)]
            elif "values" in each:
                params[key] = trial.suggest_categorical(key, each["values"])
            else:
                suggest = trial.suggest_int if isinstance(each["min"], int) else trial.suggest_float
                params[key] = suggest(key, each["min"], each["max"], log="distribution" in each)
        return trial, params

    def report(self, trial: Any, epoch: int, loss: float) -> bool:
        trial.report(loss, epoch)
        if is_pruned := bool(trial.should_prune()):
            self._study.tell(trial, state=self._pruned)
        return is_pruned

    def tell(self, trial: Any, losses: Sequence[float]) -> None:
        self._study.tell(trial, list(losses))


class Smac:
    """Its facade for hyperparameters, with its random forest."""

    def __init__(self, parameters: dict[str, Any], seed: int, trials: int, folder: Path) -> None:
        import ConfigSpace as spaces
        import smac

        space = spaces.ConfigurationSpace(seed=seed)
        for key, each in parameters.items():
            if is_scale(each):
                space.add(spaces.Integer(key, (0, len(each["values"]) - 1)))
            elif "values" in each:
                space.add(spaces.Categorical(key, each["values"]))
            else:
                kind = spaces.Integer if isinstance(each["min"], int) else spaces.Float
                space.add(kind(key, (each["min"], each["max"]), log="distribution" in each))
        for key, each in parameters.items():
            for parent, values in each.get("when", {}).items():
                space.add(spaces.InCondition(space[key], space[parent], values))
        # Otherwise it would spend its trials on further seeds of the same point.
        scenario = smac.Scenario(
            space, output_directory=folder, deterministic=True, n_trials=trials, seed=seed
        )
        self._parameters, self._value = parameters, smac.runhistory.TrialValue
        self._facade = smac.HyperparameterOptimizationFacade(
            scenario, lambda config, seed=0: 0.0, logging_level=logging.ERROR, overwrite=True
        )

    def ask(self) -> tuple[Any, Params]:
        trial = self._facade.ask()
        return trial, from_places(self._parameters, trial.config)

    def report(self, trial: Any, epoch: int, loss: float) -> bool:
        return False

    def tell(self, trial: Any, losses: Sequence[float]) -> None:
        self._facade.tell(trial, self._value(cost=losses[0]), save=False)


class Cqr:
    """Syne Tune's conformal quantile regression, under its successive halving."""

    def __init__(self, parameters: dict[str, Any], seed: int) -> None:
        from syne_tune import config_space
        from syne_tune.backend.trial_status import Trial
        from syne_tune.optimizer.schedulers.asha import AsynchronousSuccessiveHalving

        space = {}
        for key, each in parameters.items():
            kind = "randint" if isinstance(each["min"], int) else "uniform"
            domain = getattr(config_space, "log" + kind if "distribution" in each else kind)
            space[key] = domain(each["min"], each["max"])
        self._trial, self._count = Trial, 0
        self._scheduler = AsynchronousSuccessiveHalving(
            space,
            metric="loss",
            searcher="cqr",
            time_attr="epoch",
            max_t=EPOCHS,
            grace_period=FIRST_RUNG,
            reduction_factor=ETA,
            random_seed=seed,
        )

    def ask(self) -> tuple[Any, Params]:
        self._count += 1
        trial = self._trial(self._count, self._scheduler.suggest().config, None)
        self._scheduler.on_trial_add(trial)
        return trial, trial.config

    def report(self, trial: Any, epoch: int, loss: float) -> bool:
        decision = self._scheduler.on_trial_result(trial, {"loss": loss, "epoch": epoch})
        if is_pruned := decision == "STOP" and epoch < EPOCHS:
            self._scheduler.on_trial_remove(trial)
        return bool(is_pruned)

    def tell(self, trial: Any, losses: Sequence[float]) -> None:
        self._scheduler.on_trial_complete(trial, {"loss": losses[0], "epoch": EPOCHS})


@contextlib.contextmanager
def searcher(
    name: str,
    parameters: dict[str, Any],
    seed: int,
    trials: int,
    goals: int = 1,
    stops: bool = False,
) -> Iterator[Searcher]:
    if name == "SMAC":
        with tempfile.TemporaryDirectory() as folder:
            yield Smac(parameters, seed, trials, Path(folder))
    elif name == "Syne Tune CQR":
        yield Cqr(parameters, seed)
    elif name.startswith("Optuna "):
        yield Optuna(name.removeprefix("Optuna "), parameters, seed, goals)
    else:
        yield Ours(name, parameters, seed, goals, stops)
