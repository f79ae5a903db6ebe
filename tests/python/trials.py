"""Functions for sweeps."""

import dataclasses
import os
import signal
import time
from pathlib import Path

import numpy as np

import callsign


@callsign.function("bowl")
def bowl(config: dict) -> float:
    return float((config["x"] - 0.3) ** 2)


@callsign.function("train")
def train(x: float, journal: str = "", die_at: int = 0, gate: str = "") -> dict:
    """Four steps, each written to the journal. It stays at its second while the gate exists."""
    task = callsign.context()
    for step in range((task.restore() or {"step": 0})["step"] + 1, 5):
        if journal:
            with open(journal, "a") as lines:
                print(task.trial, step, task.seed, file=lines)
        task.report(step=step, loss=abs(x - 0.3) + 1 / step, attempt=task.attempt)
        if step == die_at and task.attempt == 0:
            os.kill(os.getpid(), signal.SIGKILL)
        task.checkpoint({"step": step, "x": x})
        while gate and step == 2 and Path(gate).exists() and not task.cancelled:
            time.sleep(0.01)
        if task.cancelled:
            break
    return {"loss": abs(x - 0.3)}


@callsign.function("moody")
def moody(mood: str) -> float:
    print("feeling", mood)
    if mood == "crash":
        os.abort()
    return {"fine": 1.0, "good": 1.0, "nan": float("nan")}[mood]


@callsign.function("measure")
def measure(size: int, seed: int = -1, name: str = "") -> dict:
    return {"seed": seed, "odd": seed % 2, "name": name, "inner": {"table": np.arange(size)}}


@callsign.function("saver")
def saver(loss: int) -> float:
    callsign.context().checkpoint(loss)
    if loss < 0:
        raise ValueError("a loss can't be negative")
    return loss


@dataclasses.dataclass
class Optimizer:
    rate: float = 0.1
    momentum: float = 0.0


@dataclasses.dataclass
class Config:
    width: int
    epochs: int = 3
    tags: list[str] = dataclasses.field(default_factory=lambda: ["new"])
    optimizer: Optimizer = dataclasses.field(default_factory=lambda: Optimizer(momentum=0.9))
    cost: int = dataclasses.field(init=False)

    def __post_init__(self):
        self.cost = self.width * self.epochs


USUAL = Config(8, epochs=7)


@callsign.function("configured")
def configured(config: Config, other: Config = USUAL) -> list:
    return [dataclasses.astuple(config), dataclasses.astuple(other)]


@dataclasses.dataclass
class Schedule:
    epochs: int = 10
    rate: float = 1.0
    warmup: int | None = None
    seen: list[int] = dataclasses.field(default_factory=list)

    def __post_init__(self):
        self.rate *= 2
        self.warmup = self.epochs // 10 if self.warmup is None else self.warmup


QUICK = Schedule(rate=3.0, seen=[0])


@callsign.function("scheduled")
def scheduled(schedule: Schedule = QUICK) -> tuple:
    schedule.seen.append(1)
    return dataclasses.astuple(schedule)


@callsign.function("stepless")
def stepless() -> None:
    task = callsign.context()
    for epoch in range(task.restore() or 0, 4):
        task.report({"val": {"loss": epoch}}, attempt=task.attempt)
        if epoch == 2 and task.attempt == 0:
            os.kill(os.getpid(), signal.SIGKILL)
        task.checkpoint(epoch + 1)
