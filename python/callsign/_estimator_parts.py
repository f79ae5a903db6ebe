"""The objects in an estimator that are more than their attributes. Each is taken apart into
arguments, and made again by code that checks them."""

import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from . import _estimator_checks, _estimator_names, _generators
from ._frameworks import loaded
from ._tagged import library, require


class Part(NamedTuple):
    fits: Callable[[Any], bool]
    arguments: Callable[[Any], tuple[Any, ...]]
    make: Callable[..., Any]


def _is(module: str, *names: str) -> Callable[[Any], bool]:
    return lambda value: any(type(value) is loaded(module, name) for name in names)


def _make_tree(features: int, classes: Any, outputs: int, state: dict[str, Any]) -> Any:
    _estimator_checks.check_tree(features, classes, outputs, state)
    tree = _estimator_names.find("sklearn.tree._tree.Tree")(features, classes, outputs)
    tree.__setstate__(state)
    return tree


def _search_tree_arguments(tree: Any) -> tuple[Any, ...]:
    data, _, _, _, leaf_size, *_, metric, weights = tree.__getstate__()
    return type(tree).__name__ == "KDTree", data, leaf_size, metric, weights


def _make_search_tree(is_kd: bool, data: Any, leaf_size: int, metric: Any, weights: Any) -> Any:
    """Building it again is deterministic, and leaves no index from a message to trust."""
    name = "_kd_tree.KDTree" if is_kd else "_ball_tree.BallTree"
    kind = _estimator_names.find(f"sklearn.neighbors.{name}")
    require(weights is None or weights.shape == data.shape[:1], "its weights don't match its data")
    return kind(data, leaf_size, metric, sample_weight=weights)


def _metric_arguments(metric: Any) -> tuple[Any, ...]:
    mapping = sys.modules["sklearn.metrics._dist_metrics"].METRIC_MAPPING64
    name = next(name for name, kind in mapping.items() if kind is type(metric))
    power, vector, matrix, *called = metric.__getstate__()
    options = {
        "minkowski": {"p": power, "w": vector if vector.size else None},
        "seuclidean": {"V": vector},
        "mahalanobis": {"VI": matrix},
        "pyfunc": {"func": called[0], **called[1]} if called else {},
    }
    return name, options.get(name, {})


def _make_metric(name: str, options: dict[str, Any]) -> Any:
    from sklearn.metrics import DistanceMetric

    require(isinstance(name, str), "a metric has no name")
    return DistanceMetric.get_metric(name, **options)


def _is_loss(kind: Any) -> bool:
    modules = ("sklearn._loss._loss", "sklearn.linear_model._sgd_fast")
    return isinstance(kind, type) and kind.__module__ in modules


def _loss_arguments(loss: Any) -> tuple[Any, ...]:
    # Cython's own way to reduce an object returns a function, not the class.
    make, arguments = loss.__reduce__()[:2]
    return type(loss), *(arguments if make is type(loss) else ())


def _make_loss(kind: Any, *numbers: float) -> Any:
    require(_is_loss(kind), "a loss has another class")
    return kind(*map(float, numbers))


def _make_triplet(*items: Any) -> Any:
    return _estimator_names.find("sklearn.impute._iterative._ImputerTriplet")(*items)


def _is_distribution(value: Any) -> bool:
    if not isinstance(value, loaded("scipy.stats._distn_infrastructure", "rv_frozen")):
        return False
    return type(value.dist) is type(loaded("scipy.stats", value.dist.name))


def _make_distribution(name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    stats = library("scipy.stats")
    family = vars(stats).get(name)
    if not isinstance(family, (stats.rv_continuous, stats.rv_discrete)):
        raise ValueError(f"{name[:80]} is not one of SciPy's distributions")
    return family(*arguments, **keywords)


PARTS = {
    "tree": Part(
        _is("sklearn.tree._tree", "Tree"),
        lambda tree: (*tree.__reduce__()[1], tree.__getstate__()),
        _make_tree,
    ),
    "search_tree": Part(
        _is("sklearn.neighbors", "KDTree", "BallTree"), _search_tree_arguments, _make_search_tree
    ),
    "metric": Part(
        lambda value: isinstance(
            value, loaded("sklearn.metrics._dist_metrics", "DistanceMetric64")
        ),
        _metric_arguments,
        _make_metric,
    ),
    "loss": Part(lambda value: _is_loss(type(value)), _loss_arguments, _make_loss),
    "triplet": Part(_is("sklearn.impute._iterative", "_ImputerTriplet"), tuple, _make_triplet),
    "bunch": Part(
        _is("sklearn.utils._bunch", "Bunch"),
        lambda bunch: (dict(bunch),),
        lambda items: _estimator_names.find("sklearn.utils._bunch.Bunch")(**items),
    ),
    "spline": Part(
        _is("scipy.interpolate", "BSpline"),
        lambda spline: (spline.t, spline.c, spline.k, spline.extrapolate),
        lambda *arguments: library("scipy.interpolate").BSpline(*arguments),
    ),
    "distribution": Part(
        _is_distribution,
        lambda frozen: (frozen.dist.name, frozen.args, frozen.kwds),
        _make_distribution,
    ),
    "partial": Part(
        lambda value: type(value) is functools.partial,
        lambda bound: (bound.func, bound.args, bound.keywords),
        lambda function, arguments, keywords: functools.partial(function, *arguments, **keywords),
    ),
    # Listed here so that the estimators that share one still do.
    "random": Part(
        lambda value: type(value) in (np.random.RandomState, np.random.Generator),
        lambda generator: (_generators.lower(generator)["data"],),
        _generators.open_generator,
    ),
}
