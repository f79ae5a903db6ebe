"""Kills a sweep in the middle of its trial, and resumes it."""

import os
import subprocess
import sys
import time

from support import eventually

import callsign

SETTINGS = {"method": "grid", "metric": {"name": "loss"}, "seed": 0}


def pause_after(epoch, gate):
    """For the trial, once it has saved. If the gate's file exists, it stays after epoch 2."""
    if epoch == 2 and os.path.exists(gate):
        open(gate + ".reached", "w").close()
        while True:
            time.sleep(0.01)


def sweep(module, function, gate, study, **parameters):
    config = {**SETTINGS, "inputs": {"gate": gate}}
    config["parameters"] = {name: {"value": value} for name, value in parameters.items()}
    with callsign.Cluster.local(module, cpus=1) as cluster:
        return cluster.sweep(config, study, function=function)


def unbroken_and_resumed(module, function, folder, **parameters):
    """Returns the two studies."""
    gate = str(folder / "gate")
    unbroken = sweep(module.__file__, function, gate, folder / "unbroken", **parameters)
    open(gate, "w").close()
    arguments = (module.__file__, function, gate, str(folder / "resumed"))
    program = f"import killed_sweep; killed_sweep.sweep(*{arguments}, **{parameters})"
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "-c", program], env=environment) as driver:
        eventually(lambda: os.path.exists(gate + ".reached") or driver.poll() is not None)
        driver.kill()
    os.remove(gate)
    resumed = sweep(*arguments, **parameters)
    (trial,) = resumed.trials
    assert (trial.state, trial.record.attempts) == ("complete", 2), trial.error
    assert [each["attempt"] for each in trial.reports.values()] == [0, 0, 0, 1, 1, 1]
    assert [each["loss"] for each in trial.reports.values()] == [
        each["loss"] for each in unbroken.trials[0].reports.values()
    ]
    return unbroken, resumed
