"""Makes a program that was written for Weights & Biases' sweeps work as a Callsign program.

sitecustomize.py runs `connect` once the program has imported wandb. Like that file, this may run in
any Python from 3.7 on, with no Callsign installed. wandb itself goes on doing all that it did.

$CALLSIGN_PARAMETERS is a JSON file of the call's arguments. $CALLSIGN_WANDB_PIPE takes one line of
JSON for each report: {"log": {...}} or {"summary": {...}}.
"""

from __future__ import annotations

import contextlib
import contextvars
import fcntl
import fnmatch
import functools
import json
import numbers
import os
import re
import stat
import sys
import tempfile
import termios
import time
from collections.abc import Callable, Mapping
from typing import Any

_is_followed = contextvars.ContextVar("is_followed", default=False)


def _only_element(value: Any) -> Any:
    """The number in an array or a tensor of one element. None for any other value."""
    try:
        if all(size == 1 for size in value.shape):
            return (value if hasattr(value, "item") else value.numpy()).item()
    # wandb takes values of every kind, and none may fail the program here.
    except Exception:
        pass
    return None


def numbers_in(values: Mapping[Any, Any]) -> dict[str, Any]:
    """Leaves out images, tables, text and all else that is no metric."""
    found: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, Mapping):
            value = numbers_in(value) or None
        elif not isinstance(value, numbers.Real):
            value = _only_element(value)
        if isinstance(value, (dict, numbers.Real)):
            found[str(name)] = value if isinstance(value, (dict, int)) else float(value)
    return found


def _wait_until_read(descriptor: int) -> None:
    """Gives up after a second, and at once if the descriptor is not a pipe."""
    deadline = time.monotonic() + 1
    with contextlib.suppress(OSError):
        while (
            stat.S_ISFIFO(os.fstat(descriptor).st_mode)
            and any(fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4)))
            and time.monotonic() < deadline
        ):
            time.sleep(0.0002)


class Reports:
    def __init__(self, pipe: str) -> None:
        self._pipe = pipe
        # From define_metric: each pattern of names, with the summaries that it asks for.
        self._definitions: dict[str, list[str]] = {}
        # The least, greatest, sum and count of each logged metric that has such a definition.
        self._totals: dict[str, tuple[float, float, float, int]] = {}

    def define_metric(self, name: str, *_: Any, summary: str | None = None, **__: Any) -> None:
        if summary is not None:
            self._definitions[name] = [kind.strip() for kind in summary.split(",")]

    def log(self, data: Mapping[str, Any], step: int | None = None, *_: Any, **__: Any) -> None:
        metrics = numbers_in(data)
        for name, value in list(metrics.items()):
            metrics.update(self._summaries(name, value))
        if metrics and step is not None:
            metrics["_step"] = int(step)
        self._send("log", metrics)

    def summary(self, values: Mapping[str, Any] | None = None, **more: Any) -> None:
        self._send("summary", numbers_in({**dict(values or {}), **more}))

    def _summaries(self, name: str, value: Any) -> dict[str, float]:
        """W&B's sweeps name these as "accuracy.max"."""
        definitions = self._definitions.items()
        kinds = [kind for key, each in definitions if fnmatch.fnmatch(name, key) for kind in each]
        if not kinds or isinstance(value, dict) or value != value:
            return {}
        least, most, total, count = self._totals.get(name, (value, value, 0, 0))
        totals = self._totals[name] = min(least, value), max(most, value), total + value, count + 1
        known = {"min": totals[0], "max": totals[1], "mean": totals[2] / totals[3], "last": value}
        return {f"{name}.{kind}": known[kind] for kind in kinds if kind in known}

    def _send(self, kind: str, metrics: dict[str, Any]) -> None:
        if not metrics:
            return
        # The later of a printed value and a summary's wins, and they go by different pipes.
        keeps_order = kind == "summary"
        if keeps_order:
            _wait_until_read(1)
        with open(self._pipe, "w") as pipe:
            print(json.dumps({kind: metrics}), file=pipe, flush=True)
            if keeps_order:
                _wait_until_read(pipe.fileno())


def _follow(kind: type, method: str, listener: Callable[..., None]) -> None:
    """Makes each call of the method also call `listener`, with the same arguments but `self`.
    Calls that one such method makes of another are wandb's own, and are left out."""
    original = getattr(kind, method)

    @functools.wraps(original)
    def followed(self: Any, *arguments: Any, **keywords: Any) -> Any:
        is_own = _is_followed.get()
        token = _is_followed.set(True)
        try:
            result = original(self, *arguments, **keywords)
        finally:
            _is_followed.reset(token)
        if not is_own:
            listener(*arguments, **keywords)
        return result

    setattr(kind, method, followed)


def _follow_runs(wandb: Any, reports: Reports) -> None:
    real = wandb.sdk.wandb_run.Run
    _follow(real, "log", reports.log)
    _follow(real, "define_metric", reports.define_metric)
    _follow(wandb.sdk.wandb_summary.Summary, "update", reports.summary)
    # With mode="disabled", a run and its summary are of other classes.
    for disabled in real.__subclasses__():
        for method in {"log", "define_metric"} & set(vars(disabled)):
            _follow(disabled, method, getattr(reports, method))
    summary = wandb.sdk.lib.disabled.SummaryDisabled
    _follow(summary, "update", reports.summary)
    for method in "__setitem__", "__setattr__":
        _follow(summary, method, lambda name, value: reports.summary({name: value}))


def _pass_parameters(wandb: Any, path: str) -> None:
    """As W&B's own agent does, so that they win over the program's defaults and its updates."""
    import yaml

    with open(path, encoding="utf-8") as file:
        parameters = json.load(file)
    config = {name: {"value": value} for name, value in parameters.items()}
    with tempfile.NamedTemporaryFile("w", dir=os.path.dirname(path), delete=False) as copy:
        yaml.safe_dump(config, copy)
    os.environ["WANDB_SWEEP_PARAM_PATH"] = copy.name
    init = wandb.init

    @functools.wraps(init)
    def init_and_lock(*arguments: Any, **keywords: Any) -> Any:
        run = init(*arguments, **keywords)
        # wandb locks them in every mode but this one.
        if run.disabled:
            run.config.update_locked({name: run.config[name] for name in parameters}, user="sweep")
        return run

    wandb.init = init_and_lock


def _replace_agent(wandb: Any) -> None:
    """A script that starts its own sweep and agent runs one trial: the one that Callsign chose."""

    def agent(sweep_id: str, function: Callable[[], Any] | None = None, *_: Any, **__: Any) -> None:
        if function is None:
            raise TypeError("under Callsign, wandb.agent needs its function; or sweep that program")
        function()

    wandb.sweep, wandb.agent = lambda *_, **__: "callsign", agent


def _go_offline_without_an_account(wandb: Any) -> None:
    """wandb knows best where keys are kept, so each call is first tried as it was written."""
    init = wandb.init

    def without_a_key(call: Callable[..., Any], instead: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(call)
        def tried_first(*arguments: Any, **keywords: Any) -> Any:
            try:
                return call(*arguments, **keywords)
            except wandb.errors.UsageError as error:
                if not re.search(r"api.key.*configured", str(error), re.IGNORECASE):
                    raise
            return instead(*arguments, **keywords)

        return tried_first

    def init_offline(*arguments: Any, **keywords: Any) -> Any:
        print("callsign: this host has no W&B account, so the run is offline", file=sys.stderr)
        return init(*arguments, **{**keywords, "mode": "offline"})

    wandb.login = without_a_key(wandb.login, lambda *_, **__: False)
    wandb.init = without_a_key(init, init_offline)


def connect(wandb: Any) -> None:
    # Otherwise wandb would tell its makers of each attempt that found no account.
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    _pass_parameters(wandb, os.environ["CALLSIGN_PARAMETERS"])
    _replace_agent(wandb)
    _follow_runs(wandb, Reports(os.environ["CALLSIGN_WANDB_PIPE"]))
    _go_offline_without_an_account(wandb)
