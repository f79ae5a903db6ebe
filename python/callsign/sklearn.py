"""Give this module to the workers, and scikit-learn's `n_jobs` uses them in `cluster.joblib()`."""

from typing import Any

# Imported now, so that the first job doesn't wait for them.
import sklearn.ensemble
import sklearn.model_selection  # noqa: F401

from . import _sklearn_jobs
from ._registry import function


@function(_sklearn_jobs.FUNCTION)
def job(name: str, call: Any, config: dict[str, Any], filters: list[Any]) -> Any:
    return _sklearn_jobs.run(name, call, config, filters)
