"""Rows that are quick enough to go in runs, apart from the one that is told to misbehave."""

import datetime
import functools
import os
import time

import numpy as np

import callsign


@functools.cache
def log_of(path):
    return os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)


@callsign.function("row")
def row(number: int, log: str = "", odd: int = -1, how: str = ""):
    """Logs each start."""
    if log:
        os.write(log_of(log), b"%d\n" % number)
    if number != odd and how != "print":
        return number
    task = callsign.context()
    if how == "crash":
        os.kill(os.getpid(), 9)
    if how == "kill worker" and task.attempt == 0:
        os.kill(os.getppid(), 9)
        time.sleep(60)
    if how == "raise":
        raise ValueError(number)
    if how == "checkpoint":
        if (saved := task.restore(None)) is not None:
            return saved
        task.checkpoint(-number)
        os.kill(os.getpid(), 9)
    if how == "wait":
        while not os.path.exists(log + ".open"):
            time.sleep(0.005)
    if how == "child":
        return task.cluster.submit(row, -number).result()
    if how == "forward":
        return task.cluster.submit(row, -number)
    if how == "large":
        return np.full(100_000, number)
    if how == "date":
        return datetime.date.fromordinal(number)
    if how == "print" and number % odd == 0:
        print("row", number)
    return number


@callsign.function("wander")
def wander(number: int) -> str:
    here = os.getcwd()
    if number % 7 == 0:
        os.chdir("/")
    return here


@callsign.function("process")
def process(number: int) -> int:
    return os.getpid()
