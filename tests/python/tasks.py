"""The functions that most tests call."""

from __future__ import annotations

import ctypes
import dataclasses
import enum
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, TypedDict

import numpy as np

import callsign


@callsign.function("echo")
def echo(x):
    return x


@callsign.function("add")
def add(a: int, b: int = 10, *, scale: float = 1.0) -> float:
    return (a + b) * scale


@callsign.function("mean")
def mean(x: Annotated[np.ndarray, "f32[n]"]) -> float:
    return x.mean()


@callsign.function("describe")
def describe(x) -> str:
    return repr(x)


@callsign.function("double_in_place")
def double_in_place(x: np.ndarray) -> tuple[np.ndarray, int, bool]:
    x *= 2
    return x, x.ctypes.data % 64, x.flags.owndata


@callsign.function("mapping_of")
def mapping_of(x: np.ndarray) -> str:
    for line in Path("/proc/self/maps").read_text().splitlines():
        start, end = (int(bound, 16) for bound in line.split()[0].split("-"))
        if start <= x.ctypes.data < end:
            return line
    return ""


# It names classes that come later.
@callsign.function("grow")
def grow(shape: Shape, by: Margin) -> Shape:
    assert type(shape) is Shape and type(shape.corners[0]) is Point and shape.fill is Fill.SOLID
    corners = [Point(x + by["x"], y + by.get("y", 0)) for x, y in shape.corners]
    return dataclasses.replace(shape, corners=corners)


class Point(NamedTuple):
    x: float
    y: float


class Fill(enum.Enum):
    SOLID = "solid"
    NONE = "none"


class _Horizontal(TypedDict):
    x: float


class Margin(_Horizontal, total=False):
    y: float


@dataclasses.dataclass(frozen=True)
class Shape:
    corners: list[Point]
    fill: Fill = Fill.SOLID
    unit: Literal["mm", "in"] = "mm"
    inside: Shape | None = None


@dataclasses.dataclass
class Scaled:
    rate: float

    def __post_init__(self):
        self.rate *= 2


@callsign.function("own_objects")
def own_objects(
    scaled: Scaled, kind: np.dtype, fill=Fill.NONE, act=np.tanh, dtype=np.int8
) -> tuple:
    return scaled.rate, kind.name, fill is Fill.NONE, act is np.tanh, np.dtype(dtype).name


@callsign.function("pair_sum")
def pair_sum(pair: tuple[float, float]) -> float:
    return sum(pair)


@callsign.function("fail")
def fail(how: str = "raise"):
    def deep():
        raise ValueError("the rate is négative \udc80")

    if how == "exit":
        sys.exit(3)
    if how == "segfault":
        ctypes.string_at(0)
    if how == "lambda":
        return {"fine": 1, "model": [lambda: 0]}
    try:
        {}["missing"]
    except KeyError:
        deep()


@callsign.function("wrong_result")
def wrong_result() -> int:
    return "seven"


@callsign.function("touch")
def touch(path: str) -> None:
    Path(path).touch()


@callsign.function("gate")
def gate(path: str) -> int:
    Path(path).write_text(str(os.getpid()))
    deadline = time.monotonic() + 120
    while not os.path.exists(path + ".open") and time.monotonic() < deadline:
        time.sleep(0.005)
    return os.getpid()


@callsign.function("wide", cpus=2, retries=0, timeout=600)
def wide(crash: bool = False) -> int:
    if crash:
        os.kill(os.getpid(), signal.SIGKILL)
    return callsign.context().cpus


@callsign.function("hurried", timeout=0.05)
def hurried(path: str) -> int:
    return gate(path)


@callsign.function("resume")
def resume() -> tuple[int, Point, np.ndarray]:
    task = callsign.context()
    fresh = (Point(0, 0), np.zeros(100_000))
    if (state := task.restore(like=fresh)) is None:
        task.checkpoint((Point(1, 2), np.ones(100_000)))
        os.kill(os.getpid(), signal.SIGKILL)
    task.restore()[1][:] = 7
    return task.attempt, state[0], task.restore()[1]


@callsign.function("reporting")
def reporting(metrics: int = 0) -> None:
    task = callsign.context()
    task.report(step=np.int64(task.attempt), loss=np.float32(0.5), accuracy=np.array(task.attempt))
    task.report(step=1, loss=float("inf") if task.attempt else 9, **{"self": 1})
    task.report(2, **{f"m{number}": 0 for number in range(metrics)})
    if task.attempt == 0:
        os.kill(os.getpid(), signal.SIGKILL)


@callsign.function("until_drained")
def until_drained(path: str) -> int:
    task = callsign.context()
    if (count := task.restore()) is not None:
        return count
    Path(path).write_text(str(os.getpid()))
    while not task.draining:
        time.sleep(0.005)
    task.checkpoint(41)
    try:
        task.hand_back()
    except Exception:
        return -1


@callsign.function("later")
async def later(x: int) -> int:
    return x + 1


@callsign.function("ones")
def ones(n: int, scale: float = 1) -> np.ndarray:
    return np.full(n, scale)


@callsign.function("plus")
def plus(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a + b


@callsign.function("weigh")
def weigh(i: int, weights: np.ndarray, more: np.ndarray | None = None) -> float:
    return i * weights.sum() + (0 if more is None else more.sum())


@callsign.function("points")
def points(n: int, path: str = "") -> Iterator[Point]:
    try:
        for i in range(n):
            yield Point(i, -i)
        if path == "raise":
            raise ValueError("no more points")
    finally:
        if path.startswith("/"):
            Path(path).write_text(str(i))


@callsign.function("on_a_gpu", gpus=0.5, resources={"licence": 1})
def on_a_gpu() -> str:
    return os.environ["CUDA_VISIBLE_DEVICES"]


@callsign.actor("Walker@2")
@dataclasses.dataclass
class Walker:
    start: Point
    steps: list[float] = dataclasses.field(default_factory=list)

    def __post_init__(self):
        self.steps = callsign.context().restore() or self.steps

    def walk(self, by: float = 1) -> Point:
        self.steps.append(by)
        return Point(self.start.x + self._distance(sum), self.start.y)

    def retrace(self):
        yield from self.steps

    def save_and_die(self) -> None:
        callsign.context().checkpoint(self.steps)
        os.kill(os.getpid(), signal.SIGKILL)

    @staticmethod
    def pid() -> int:
        return os.getpid()

    def _distance(self, combine: Callable) -> float:
        return combine(self.steps)


@callsign.function("fetch")
def fetch(page: int, timeout: float = 1.0) -> float:
    return timeout
