"""Optuna's objectives, and functions with several metrics or for a population."""

import math
import time
from pathlib import Path

import optuna

import callsign


@callsign.function("branches")
def branches(trial: optuna.Trial) -> float:
    if trial.suggest_categorical("kind", ["line", "bowl"]) == "line":
        return 1 + trial.suggest_float("slope", 0, 1, step=0.25)
    layers = trial.suggest_int("layers", 1, 3)
    widths = [trial.suggest_int(f"width{at}", 4, 64, log=True) for at in range(layers)]
    rate = trial.suggest_float("rate", 1e-5, 1, log=True)
    trial.set_user_attr("widths", widths)
    return (math.log10(rate) + 3) ** 2 + abs(layers - 2) + abs(widths[0] - 16) / 64


@callsign.function("small")
def small(trial):
    if trial.suggest_categorical("bend", [math.sin, None]) is None:
        return trial.suggest_int("count", 0, 6, step=3)
    return trial.params["bend"](trial.suggest_categorical("shape", [(1,), (1, 2)])[-1])


@callsign.function("triangle")
def triangle(trial):
    low = trial.suggest_float("low", 0, 1)
    return trial.suggest_float("high", low, 1) - low


@callsign.function("pruning")
def pruning(trial):
    x = trial.suggest_float("x", 0, 1)
    for step in range(8):
        trial.report(x + 1 / (step + 1), step)
        if trial.should_prune():
            trial.set_user_attr("stopped_at", step)
            raise optuna.TrialPruned
    return x


@callsign.function("giving_up")
def giving_up(trial):
    x = trial.suggest_float("x", 0, 1)
    if x > 0.5:
        raise optuna.TrialPruned
    return x


@callsign.function("holding")
def holding(trial, folder: str):
    x = trial.suggest_float("x", 0, 1)
    Path(folder, "arrived").write_text(repr(x))
    while not Path(folder, "open").exists():
        if trial.should_prune():
            raise optuna.TrialPruned
        time.sleep(0.01)
    return x


@callsign.function("two_goals")
def two_goals(trial):
    x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
    return x, x * x + y


@callsign.function("trade")
def trade(x: float, y: float) -> dict:
    """The front is where y is 0."""
    callsign.context().checkpoint({"x": x})
    return {"accuracy": x - y, "latency": x * x + y, "memory": 100 * x}


@callsign.function("crowd")
def crowd(x: float, folder: str) -> int:
    """Returns how many trials are running, itself included."""
    mine = Path(folder, repr(x))
    mine.touch()
    time.sleep(0.05)
    count = len(list(Path(folder).iterdir()))
    mine.unlink()
    return count


@callsign.function("descend")
def descend(
    rate: float, width: int = 1, epochs: int = 12, log: str = "", gate: str = "", held: int = -1
) -> float:
    """Its checkpoint holds the rate of each epoch. A rate over 0.9 diverges.

    The gate holds the trial `held`, or else each that comes to its sixth epoch.
    """
    task = callsign.context()
    rates = task.restore() or []
    while len(rates) < epochs:
        while (
            gate
            and (task.trial == held or (held < 0 and len(rates) == 5))
            and not Path(gate).exists()
        ):
            time.sleep(0.01)
        rates = [*rates, rate]
        if log:
            with open(log, "a") as lines:
                lines.write(f"{task.trial}\n")
        task.report(loss=loss_of(rates))
        task.checkpoint(rates)
    return loss_of(rates)


def loss_of(rates):
    return math.prod(1 - rate / 2 if rate <= 0.9 else math.nan for rate in rates)


@callsign.function("forgetful")
def forgetful(rate: float, width: int) -> float:
    """Saves, but never restores."""
    for epoch in range(6):
        callsign.context().report(loss=rate)
        callsign.context().checkpoint(epoch)
    return rate


@callsign.function("overrun")
def overrun(rate: float, width: int) -> float:
    """Trial 0 misses its first checkpoint, as a kill at that moment can make it."""
    task = callsign.context()
    for epoch in range(task.restore() or 0, 8):
        task.report(loss=rate / (epoch + 1))
        if (task.trial, epoch) != (0, 1):
            task.checkpoint(epoch + 1)
    return rate / 8
