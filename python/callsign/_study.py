"""Sweeps, and the studies that keep their trials."""

import concurrent.futures
import contextlib
import dataclasses
import operator
import os
import pathlib
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, SupportsIndex

from . import _core
from ._calls import name_of, resolve
from ._errors import BadOption
from ._files import Path
from ._future import TaskRecord
from ._options import checked_count
from ._optuna import Adapter
from ._rebuild import restored
from ._reports import Metrics, checked_report

Config = Path | Mapping[str, Any]

# `timeout` signals its child and then its whole group, so one signal may arrive twice.
_ECHO_SECONDS = 0.1


@dataclasses.dataclass(frozen=True)
class Trial:
    number: int
    state: Literal["pending", "running", "complete", "pruned", "failed"]
    params: dict[str, Any]
    # The first metric's value. For a pruned trial, the last value reported.
    value: float | None
    # Set only by `Study.best` when the sweep has repeats. `value` is then the repeats' mean.
    standard_error: float | None = dataclasses.field(repr=False)
    seed: int = dataclasses.field(repr=False)
    # For a failed trial: the error, and the end of its output.
    error: str | None = dataclasses.field(repr=False)
    log: str | None = dataclasses.field(repr=False)
    reports: dict[int, dict[str, float]] = dataclasses.field(repr=False)
    record: TaskRecord = dataclasses.field(repr=False)
    # Each metric and each value that has a constraint, by name.
    values: dict[str, float] = dataclasses.field(repr=False)
    # In population training, the trial whose checkpoint it continues.
    parent: int | None = dataclasses.field(repr=False)
    # What an Optuna objective has set with `set_user_attr`.
    user_attrs: dict[str, Any] = dataclasses.field(repr=False)
    _study: _core.Study = dataclasses.field(repr=False, compare=False)

    @property
    def result(self) -> Any:
        """What the function returned, as plain data."""
        return self._study.result(self.number)


class Study:
    """The trials of a sweep. From `Cluster.sweep`, `open` or `create`."""

    def __init__(self, core: _core.Study) -> None:
        self._core = core
        self._ending: concurrent.futures.Future[None] | None = None
        self._final_trials: list[Trial] | None = None
        self._is_closed = False

    @classmethod
    def open(cls, directory: Path) -> "Study":
        """Opens a read-only snapshot of a stored study, without blocking its sweep."""
        study = cls(_core.Study.open(os.fsdecode(directory)))
        study._is_closed = True
        return study

    @classmethod
    def create(
        cls,
        config: Config,
        study: Path | None = None,
        *,
        trials: int | None = None,
        seed: int | None = None,
        sampler: object = None,
        accept_changes: bool = False,
        retry_failed: bool = False,
    ) -> "Study":
        """Creates or resumes a study whose trials you run yourself, with `ask` and `tell`."""
        settings = (config, study, None, trials, seed, sampler, accept_changes, retry_failed, False)
        return cls(_create(*settings))

    @property
    def path(self) -> pathlib.Path | None:
        """The study's directory, or None if it came from `create` with no directory."""
        return pathlib.Path(path) if (path := self._core.path()) else None

    @property
    def trials(self) -> list[Trial]:
        """All trials, ordered by number."""
        if self._final_trials is not None:
            return list(self._final_trials)
        is_final = self._is_closed
        trials = [self._trial(fields) for fields in self._core.trials()]
        self._final_trials = list(trials) if is_final else None
        return trials

    @property
    def best(self) -> Trial | None:
        """The best trial. None if the sweep has no metric, or no trial is complete and within the
        constraints. With several metrics it raises BadOption: use `front`."""
        fields = self._core.best()
        return None if fields is None else self._trial(fields)

    @property
    def front(self) -> list[Trial]:
        """The Pareto front: the complete trials within the constraints that no other beats in every
        metric, ordered by the first."""
        return [self._trial(fields) for fields in self._core.front()]

    def best_checkpoint(self, like: Any = None) -> Any:
        """The best trial's last checkpoint, in the form of `like`, or None."""
        best = self.best
        return None if best is None else self.checkpoint(best, like)

    def checkpoint(self, trial: Trial | int, like: Any = None) -> Any:
        """Returns a trial's last checkpoint, like `Context.restore`. None if it made none, or if
        `keep_checkpoints` caused it to be deleted."""
        return restored(self._core.checkpoint(_number(trial)), like)

    def to_dataframe(self, *, reports: bool = False) -> Any:
        """A pandas DataFrame, with a row for each trial and the columns of `callsign results`. With
        `reports` it has the learning curves: a row for each trial and step, with the metrics
        reported there and the trial's parameters."""
        try:
            import pandas
        except ImportError as error:
            raise ImportError("to_dataframe needs pandas: pip install pandas") from error
        return _curves(pandas, self.trials) if reports else pandas.DataFrame(self._core.table())

    def done(self) -> bool:
        """False while a sweep that was started with `wait=False` runs."""
        return self._ending is None or self._ending.done()

    def wait(self, timeout: float | None = None) -> "Study":
        """Waits for a background sweep and raises its error, or concurrent.futures.TimeoutError."""
        if self._ending is not None:
            with self._stopping_on_sigterm():
                self._ending.result(timeout)
        return self

    def ask(self) -> Trial | None:
        """Returns the next trial, or None at the end. On resume, trials never told come first."""
        fields = self._core.ask()
        return None if fields is None else self._trial(fields)

    def report(
        self, trial: Trial | int, /, *given: SupportsIndex | Metrics, **metrics: Any
    ) -> bool:
        """Like `Context.report`. Returns true if the trial is now pruned, which ends it."""
        return self._core.report(_number(trial), *checked_report(given, metrics))

    def tell(self, trial: Trial | int, result: object) -> None:
        """Ends a trial with its result, or with the exception that made it fail."""
        if isinstance(result, BaseException):
            frames = "".join(traceback.format_tb(result.__traceback__))
            self._core.fail(_number(trial), f"{type(result).__name__}: {result}\n{frames}".strip())
        else:
            self._core.tell(_number(trial), result)

    def close(self) -> None:
        """Stops any running sweep once its trials have checkpointed, and releases the directory.
        The study can still be read."""
        self._core.stop()
        self._finish_closing()

    def __enter__(self) -> "Study":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        try:
            leaders = f"best {self.best}"
        except BadOption:
            leaders = f"{len(self.front)} on the front"
        return f"<callsign.Study of {len(self.trials)} trials, {leaders}>"

    def _trial(self, fields: dict[str, Any]) -> Trial:
        record = TaskRecord(**fields.pop("record"))
        return Trial(**fields, record=record, _study=self._core)

    def _finish_closing(self) -> None:
        if self._ending is not None:
            try:
                self._ending.exception()
            finally:
                # After Ctrl-C, a second stop ends the wait for the trials.
                self._core.stop()
                self._ending.exception()
        self._core.close()
        self._is_closed = True

    @contextlib.contextmanager
    def _stopping_on_sigterm(self) -> Iterator[None]:
        """On SIGTERM, delays exiting until the running trials have checkpointed."""
        if (
            threading.current_thread() is not threading.main_thread()
            or signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL
        ):
            yield
            return

        caught_at = None

        def stop(*_: object) -> None:
            nonlocal caught_at
            if caught_at is None:
                caught_at = time.monotonic()
                self._core.stop()
            # A second SIGTERM exits at once, except under Slurm, which sends two as a job ends.
            elif time.monotonic() - caught_at >= _ECHO_SECONDS and "SLURM_JOB_ID" not in os.environ:
                _die_of_sigterm()

        signal.signal(signal.SIGTERM, stop)
        try:
            yield
        finally:
            if caught_at is not None:
                try:
                    self._finish_closing()
                finally:
                    _die_of_sigterm()
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def _run(self, runner: _core.Runner) -> None:
        try:
            runner.run()
        finally:
            self._is_closed = True

    def _start(self, runner: _core.Runner, cluster: object) -> None:
        ending = self._ending = concurrent.futures.Future()

        def run() -> None:
            try:
                self._run(runner)
                ending.set_result(None)
            except BaseException as error:
                ending.set_exception(error)
            finally:
                del _running[self]

        _running[self] = cluster
        threading.Thread(target=run, name="callsign-sweep", daemon=True).start()


# Each sweep that runs in the background, with its cluster.
_running: dict[Study, object] = {}
os.register_at_fork(after_in_child=_running.clear)


def stop_sweeps_of(cluster: object) -> None:
    for study, its_cluster in list(_running.items()):
        if its_cluster is cluster:
            study.close()


def _curves(pandas: Any, trials: list[Trial]) -> Any:
    steps = [(trial, step) for trial in trials for step in trial.reports]
    frame = pandas.DataFrame(
        [(trial.number, step) for trial, step in steps], columns=["trial", "step"]
    )
    metrics = pandas.DataFrame([trial.reports[step] for trial, step in steps])
    params = pandas.json_normalize([trial.params for trial, _ in steps])
    for prefix, more in (("report.", metrics), ("params.", params)):
        frame = frame.join(more.rename(columns={name: prefix + name for name in frame}))
    return frame


def sweep(
    core: _core.Cluster,
    cluster: object,
    wait: bool,
    on_trial: Callable[[Trial], object] | None,
    *arguments: Any,
) -> Study:
    if on_trial is not None and not callable(on_trial):
        raise BadOption(f"on_trial must be a function, not {type(on_trial).__name__}")
    study = Study(_create(*arguments))
    runner = study._core.prepare(core, on_trial and (lambda fields: on_trial(study._trial(fields))))
    if wait:
        with study._stopping_on_sigterm():
            study._run(runner)
    else:
        study._start(runner, cluster)
    return study


def _create(
    config: Config,
    directory: Path | None,
    function: str | Callable[..., Any] | None,
    trials: int | None,
    seed: int | None,
    sampler: object,
    accept_changes: bool,
    retry_failed: bool,
    progress: bool,
) -> _core.Study:
    settings: str | dict[str, Any]
    if isinstance(config, Mapping):
        settings = dict(config)
        named = settings.pop("function", None)
        function = named if function is None else function
        if sampler is not None:
            settings.setdefault("method", "random")
    elif isinstance(config, (str, os.PathLike)):
        settings = os.fsdecode(config)
    else:
        raise BadOption(f"a sweep is a file's path or a dict, not {type(config).__name__}")
    if seed is not None and not (hasattr(seed, "__index__") and -(2**63) <= seed < 2**63):
        raise BadOption(f"seed must be a whole number of 64 bits, not {seed!r}")
    return _core.Study.create(
        settings,
        os.fsdecode(directory or ""),
        "" if function is None else name_of(resolve(function)),
        checked_count("trials", trials, 1),
        None if seed is None else operator.index(seed),
        bool(accept_changes),
        bool(retry_failed),
        progress,
        None if sampler is None else Adapter(sampler),
    )


def _die_of_sigterm() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.raise_signal(signal.SIGTERM)


def _number(trial: Trial | int) -> int:
    return trial.number if isinstance(trial, Trial) else checked_count("trial", trial, 0) or 0
