"""Makes a program that was written for Weights & Biases' sweeps work as a Callsign program.

sitecustomize.py runs `connect` once the program has imported wandb. Like that file, this may run in
any Python from 3.7 on, with no Callsign installed. wandb itself goes on doing all that it did.

$CALLSIGN_PARAMETERS is a JSON file of the call's arguments. $CALLSIGN_WANDB_PIPE takes one line of
JSON for each report: {"log": {...}} or {"summary": {...}}.
"""

from __future__ import annotations

import contextvars
import fnmatch
import functools
import json
import numbers
import os
import re
import sys
import tempfile
from collections.abc import Callable, Mapping
from typing import Any

_is_followed = contextvars.ContextVar("is_followed", default=False)


def numbers_in(values: Mapping[Any, Any]) -> dict[str, Any]:
    """Leaves out images, tables, text and all else that is no metric."""
    found: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, Mapping):
            value = numbers_in(value) or None
        elif all(size == 1 for size in getattr(value, "shape", [0])):
            value = (value if hasattr(value, "item") else value.numpy()).item()
        if isinstance(value, (dict, numbers.Real)):
            found[str(name)] = value if isinstance(value, (dict, int)) else float(value)
    return found


class Reports:
    def __init__(self, pipe: str) -> None:
        self._pipe = pipe
        # From define_metric: each pattern of names, with the summaries that it asks for.
        self._definitions: dict[str, list[str]] = {}
        # The least, greatest, sum and count of each logged metric that has such a definition.
        self._totals: dict[str, tuple[float, float, float, int]] = {}

    def define_metric(self, name: str, *_: Any, summary: str | None = None, **__: Any) -> None:
        self._definitions[name] = [kind.strip() for kind in (summary or "").split(",")]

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
        if metrics:
            with open(self._pipe, "w") as pipe:
                pipe.write(json.dumps({kind: metrics}) + "\n")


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


def _pass_parameters(path: str) -> None:
    """As W&B's own agent does, so that they win over the program's defaults."""
    import yaml

    with open(path, encoding="utf-8") as file:
        config = {name: {"value": value} for name, value in json.load(file).items()}
    with tempfile.NamedTemporaryFile("w", dir=os.path.dirname(path), delete=False) as copy:
        yaml.safe_dump(config, copy)
    os.environ["WANDB_SWEEP_PARAM_PATH"] = copy.name


def _go_offline_without_an_account(wandb: Any) -> None:
    """wandb knows best where keys are kept, so each call is first tried as it was written."""
    login, init = wandb.login, wandb.init

    def lacks_key(error: Exception) -> bool:
        return re.search(r"api.key.*configured", str(error), re.IGNORECASE) is not None

    @functools.wraps(login)
    def login_if_possible(*arguments: Any, **keywords: Any) -> Any:
        try:
            return login(*arguments, **keywords)
        except wandb.errors.UsageError as error:
            if not lacks_key(error):
                raise
        return False

    @functools.wraps(init)
    def init_anyhow(*arguments: Any, **keywords: Any) -> Any:
        try:
            return init(*arguments, **keywords)
        except wandb.errors.UsageError as error:
            if not lacks_key(error):
                raise
        print("callsign: this host has no W&B account, so the run is offline", file=sys.stderr)
        return init(*arguments, **{**keywords, "mode": "offline"})

    wandb.login, wandb.init = login_if_possible, init_anyhow


def connect(wandb: Any) -> None:
    # Otherwise wandb would tell its makers of each attempt that found no account.
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    _pass_parameters(os.environ["CALLSIGN_PARAMETERS"])
    _follow_runs(wandb, Reports(os.environ["CALLSIGN_WANDB_PIPE"]))
    _go_offline_without_an_account(wandb)
