"""The jobs that scikit-learn gives to joblib, as data. `callsign.sklearn` runs them."""

import importlib
import inspect
import math
import warnings
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from . import _estimators, _names
from ._errors import NotData, UnknownFunction
from ._estimator_checks import RESPONSE_METHODS
from ._tagged import library

FUNCTION = "sklearn.job"

# These return their results, and change none of their arguments that the caller uses again.
_JOBS = frozenset(
    f"sklearn.{name}"
    for name in (
        "calibration._fit_classifier_calibrator_pair",
        "ensemble._bagging._parallel_build_estimators",
        "ensemble._base._fit_single_estimator",
        "ensemble._forest._parallel_build_trees",
        "feature_selection._rfe._rfe_single_fit",
        "inspection._permutation_importance._calculate_permutation_scores",
        "model_selection._classification_threshold._fit_and_score_over_thresholds",
        "model_selection._validation._fit_and_predict",
        "model_selection._validation._fit_and_score",
        "model_selection._validation._incremental_fit_estimator",
        "model_selection._validation._permutation_test_score",
        "model_selection._validation.cross_val_predict",
        "multiclass._fit_binary",
        "multiclass._fit_ovo_binary",
        "multioutput._fit_estimator",
    )
)
_MIN_SHARED_ITEMS = 1024
_MAX_SHARED = 256


def job_name(function: Any) -> str | None:
    name = f"{getattr(function, '__module__', '')}.{getattr(function, '__name__', '')}"
    return name if name in _JOBS else None


class Packer:
    """Turns the jobs of one `Parallel` call into arguments, and sends their large data once."""

    def __init__(self, put: Callable[[object], object]) -> None:
        self._put = put
        # By id: each value, which is held so that its id stays its own, and its reference.
        self._shared: OrderedDict[int, tuple[object, object]] = OrderedDict()

    def pack(self, function: Any, arguments: Any, keywords: dict[str, Any]) -> tuple[Any, ...]:
        """Raises NotData."""
        if getattr(keywords.get("callback_ctx"), "_callbacks", None):
            raise NotData("has callbacks, which must run in this process")
        keywords = {k: v for k, v in keywords.items() if k not in ("callback_ctx", "caller")}
        filters = [
            (action, _pattern(text), _names.class_name(kind), _pattern(module), line)
            for action, text, kind, module, line in getattr(function, "warning_filters", ())
            if isinstance(kind, type)
        ]
        call = _estimators.lower((tuple(arguments), keywords), self._share)
        return job_name(function), call, getattr(function, "config", {}), filters

    def _share(self, value: Any) -> object:
        shape = getattr(value, "shape", None)
        is_table = isinstance(shape, tuple) and not _estimators.is_estimator_class(type(value))
        items = math.prod(shape or ()) if is_table else len(value) if type(value) is list else 0
        if items < _MIN_SHARED_ITEMS:
            return None
        if id(value) not in self._shared:
            self._shared[id(value)] = (value, self._put(_estimators.lower(value)))
            if len(self._shared) > _MAX_SHARED:
                self._shared.popitem(last=False)
        self._shared.move_to_end(id(value))
        return self._shared[id(value)][1]


def _pattern(given: Any) -> str:
    return getattr(given, "pattern", given) or ""


def run(name: str, call: Any, config: dict[str, Any], filters: list[Any]) -> Any:
    """Runs a job with the caller's scikit-learn settings and warning filters."""
    import joblib

    if name not in _JOBS:
        raise UnknownFunction(f"{name[:200]} is not one of the jobs that callsign.sklearn runs")
    module, _, short = name.rpartition(".")
    function = getattr(importlib.import_module(module), short)
    arguments, keywords = call
    if name.endswith("_fit_and_predict"):
        method = inspect.signature(function).bind(*arguments, **keywords).arguments["method"]
        if method not in RESPONSE_METHODS:
            raise NotData(f"a job may not call the method {str(method)[:80]}")
    # The task has its own CPUs, so an inner `n_jobs` must start no processes.
    with (
        library("sklearn").config_context(**config),
        joblib.parallel_config(backend="sequential"),
        warnings.catch_warnings(),
    ):
        warnings.resetwarnings()
        for action, text, category, source, line in filters:
            if kind := _warning_class(category):
                warnings.filterwarnings(action, text, kind, source, line, append=True)
        return _estimators.lower(function(*arguments, **keywords))


_warning_classes: dict[str, type[Warning]] = {}


def _warning_class(name: str) -> type[Warning] | None:
    if name not in _warning_classes and (kind := _names.find_class(name, Warning)):
        _warning_classes[name] = kind
    return _warning_classes.get(name)
