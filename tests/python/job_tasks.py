import dataclasses
import os
import socket
import time
from pathlib import Path

import numpy as np

import callsign


@dataclasses.dataclass
class Sum:
    total: int


def await_file(path):
    while not Path(path).exists():
        if callsign.context().cancelled:
            Path(path + ".cancelled").touch()
            return
        time.sleep(0.01)


@callsign.function("square")
def square(x: int) -> int:
    return x * x


@callsign.function("pipeline")
def pipeline(count: int, gate: str = "/") -> Sum:
    print("began", flush=True)
    await_file(gate)
    print("adding ±")
    return Sum(sum(callsign.context().cluster.map(square, range(count))))


@callsign.function("reverse")
def reverse(x: np.ndarray) -> np.ndarray:
    return x[::-1]


@callsign.function("look_up")
def look_up(key: str):
    raise KeyError(key)


@callsign.function("once")
def once(gate: str):
    callsign.context().cluster.options(retries=0).submit(square, 2).result()
    print("began", flush=True)
    await_file(gate)


@callsign.function("stages")
def stages(gate: str) -> list[int]:
    """Returns the attempts that have saved. It saves only at its start, and on a drain."""
    task = callsign.context()
    attempts = [*(task.restore() or []), task.attempt]
    task.checkpoint(attempts)
    print(f"saved {len(attempts)}", flush=True)
    while not Path(gate).exists() and not task.cancelled:
        if task.draining:
            task.hand_back()
        time.sleep(0.01)
    return attempts


@callsign.function("bowl")
def bowl(x: int, shift: np.ndarray | None = None, folder: str = "") -> dict:
    """With a folder, it notes its run there, and the trials from 3 on wait for the file `open`."""
    if folder:
        with open(f"{folder}/runs", "a") as runs:
            runs.write(f"{x}\n")
        await_file(f"{folder}/open" if x >= 3 else "/")
    centre = 2 if shift is None else int(shift.sum())
    return {"loss": (x - centre) ** 2, "host": socket.gethostname(), "pid": os.getpid()}
