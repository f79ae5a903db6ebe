"""Cached functions. Each notes its runs in the file $RUNS, which no key covers."""

import os
import time
from pathlib import Path

import numpy as np

import callsign


def note(name):
    with open(os.environ["RUNS"], "a") as runs:
        runs.write(name + "\n")


def pass_gate(gate):
    Path(gate).write_text(str(os.getpid()))
    while not Path(gate + ".open").exists():
        time.sleep(0.01)


@callsign.function("square", cache=True)
def square(x: int) -> int:
    note(f"square {x}")
    return x * x


@callsign.function("echo", cache=True)
def echo(value):
    note("echo")
    return value


@callsign.function("plain")
def plain(value):
    note("plain")
    return value


@callsign.function("ramp", cache=True)
def ramp(count: int, start: int = 0) -> np.ndarray:
    note("ramp")
    return np.arange(start, start + count)


@callsign.function("total", cache=True)
def total(x: np.ndarray) -> int:
    note("total")
    return int(x.sum())


@callsign.function("rows", cache=True)
def rows(frame):
    note("rows")
    return frame.head(2)


@callsign.function("gated", cache=True)
def gated(gate: str, fails: bool = False) -> str:
    note("gated")
    pass_gate(gate)
    if fails:
        raise ValueError("no good")
    return "through"


@callsign.function("row", cache=True)
def row(number: int, gate: str) -> int:
    note(f"row {number}")
    if number == 5:
        pass_gate(gate)
    return -number


@callsign.function("read", cache=True)
def read(path: Path, gate: str = "") -> str:
    note("read")
    if gate:
        pass_gate(gate)
    files = sorted(path.rglob("*.txt")) if path.is_dir() else [path]
    return "".join(file.read_text() for file in files if file.exists())


@callsign.function("squares", cache=True)
def squares(count: int) -> int:
    note("squares")
    return sum(callsign.context().cluster.map("square", range(count)))


@callsign.function("noise", cache=True)
def noise(x: float) -> dict:
    note("noise")
    return {"loss": x + callsign.context().seed}


@callsign.function("curve", cache=True)
def curve(x: float) -> dict:
    note("curve")
    callsign.context().report({"loss": x})
    return {"loss": x}


@callsign.function("count")
def count():
    yield 1


@callsign.function("filled", cache=True)
def filled() -> np.ndarray:
    """It comes out differently each time."""
    note("filled")
    return np.full(100_000, Path(os.environ["RUNS"]).read_text().count("filled"))


@callsign.function("read_all", cache=True)
def read_all(paths: list[Path]) -> str:
    return "".join(path.read_text() for path in paths)
