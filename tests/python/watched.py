"""Tasks that print, wait and fail."""

import os
import subprocess
import sys

import numpy as np
from tasks import gate  # noqa: F401

import callsign

print("loading")


@callsign.function("say")
def say(text: str, times: int = 1, end: str = "\n") -> None:
    for _ in range(times):
        print(text, end=end)


@callsign.function("say_rarely")
def say_rarely(number: int) -> None:
    if number % 997 == 0:
        print(number)


@callsign.function("say_everywhere")
def say_everywhere() -> None:
    print("to stderr", file=sys.stderr)
    os.write(1, b"raw \xff \x1b[31mred\x1b[0m \x07\n")
    subprocess.run(["echo", "a child"])


@callsign.function("refuse")
def refuse(text: str) -> None:
    raise ValueError(text)


@callsign.function("score")
def score(x: float) -> float:
    print("scoring")
    callsign.context().report(step=1, loss=x)
    return x


@callsign.function("large")
def large(x: object = None) -> np.ndarray:
    return np.ones(100_000)


@callsign.actor("Holder")
class Holder:
    def ping(self) -> None:
        print("pong")


@callsign.function("count")
def count(text: str, lines: int) -> None:
    for number in range(lines):
        print(text, number)
