"""Checks the state of a received estimator: what native code indexes by, and the settings that
would make scikit-learn open a file or call a method by its name."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from ._frameworks import Array, loaded
from ._tagged import require

RESPONSE_METHODS = frozenset(
    [
        "auto",
        "drop",
        "predict",
        "predict_proba",
        "predict_log_proba",
        "decision_function",
        "transform",
    ]
)
_METHOD_SETTINGS = ("stack_method", "response_method", "chain_method")
_ENDINGS = ("memory", "input", "importance_getter", "_method", "_method_")
_HISTOGRAMS = "sklearn.ensemble._hist_gradient_boosting"


def problem_with(name: str, value: Any) -> str | None:
    """For an attribute, or an entry of a dict, since a search's grid sets parameters too."""
    if not name.endswith(_ENDINGS):
        return None
    setting = name.rpartition("__")[2].strip("_")
    is_listed = isinstance(value, (list, tuple)) or (isinstance(value, np.ndarray) and value.ndim)
    for each in value if is_listed else [value]:
        if setting == "memory" and isinstance(each, (str, os.PathLike)):
            return f"has `{name}` set, and such a cache holds pickles\n  set it to None"
        if isinstance(each, str) and (
            (setting == "input" and each == "filename")
            or (setting == "importance_getter" and "__" in each)
            or (setting in _METHOD_SETTINGS and each not in RESPONSE_METHODS)
        ):
            return f"has `{name}` set to {each[:80]!r}, which an estimator that travels may not"
    return None


def check_use(value: Any, owner: Any, attribute: str) -> None:
    """A bare tree doesn't check its input's width, so it may lie only where its owner does."""
    if isinstance(value, loaded("sklearn.tree._tree", "Tree")):
        is_owned = isinstance(owner, loaded("sklearn.tree._classes", "BaseDecisionTree"))
        require(is_owned and attribute == "tree_", "a tree lies outside its estimator")
    if isinstance(value, loaded(f"{_HISTOGRAMS}.predictor", "TreePredictor")):
        owners = loaded(f"{_HISTOGRAMS}.gradient_boosting", "BaseHistGradientBoosting")
        is_owned = isinstance(owner, owners) and attribute == "_predictors"
        require(is_owned, "a tree lies outside its estimator")


def check(instance: Any) -> None:
    state = vars(instance)
    require(not {"_parameter_constraints", "_impl"} & state.keys(), "it replaces a class's setting")
    for module, name, fitted, check_one in _CHECKS:
        if fitted in state and isinstance(instance, loaded(module, name)):
            check_one(instance)


def check_tree(features: int, classes: Array, outputs: int, state: dict[str, Any]) -> None:
    nodes = state["nodes"]
    require(
        classes.shape == (outputs,) and outputs > 0 and classes.min() > 0, "a tree has no class"
    )
    require(nodes.shape == (state["node_count"],), "a tree has the wrong number of nodes")
    require(state["values"].shape == (len(nodes), outputs, classes.max()), "a tree lacks values")
    left, right = nodes["left_child"], nodes["right_child"]
    is_split = left != -1
    require(np.array_equal(is_split, right != -1), "a tree's node has one child")
    depth = _checked_depth(is_split, left, right, nodes["feature"], features)
    require(depth <= state["max_depth"] < 2**31, "a tree is deeper than it says")


def _checked_depth(is_split: Array, left: Array, right: Array, feature: Array, width: int) -> int:
    count, parents = len(is_split), np.flatnonzero(is_split)
    children = np.concatenate([left[parents], right[parents]]).astype(np.int64)
    require(
        count > 0
        and np.array_equal(np.sort(children), np.arange(1, count))
        and np.all(children > np.tile(parents, 2)),
        "a tree's nodes don't form a tree",
    )
    require(_is_within(feature[parents], width), "a tree splits on a feature that is out of range")
    # Each pass doubles the distance to the ancestor that a node knows.
    above, depths = np.zeros(count, np.int64), np.minimum(np.arange(count), 1)
    above[children] = np.tile(parents, 2)
    while above.any():
        depths, above = depths + depths[above], above[above]
    return int(depths.max())


def _is_within(indexes: Array, end: int) -> bool:
    return indexes.dtype.kind in "iu" and bool(np.all((indexes >= 0) & (indexes < end)))


def _check_decision_tree(model: Any) -> None:
    require(type(model.tree_) is loaded("sklearn.tree._tree", "Tree"), "it has no tree")
    require(model.tree_.n_features == model.n_features_in_, "its tree has other features")


def _check_boosting(model: Any) -> None:
    stages = model.estimators_
    require(type(stages) is np.ndarray and stages.ndim == 2, "its stages are not a matrix")
    for stage in stages.flat:
        require(type(stage) is loaded("sklearn.tree", "DecisionTreeRegressor"), "it has no tree")
        _check_decision_tree(stage)
        require(stage.n_features_in_ == model.n_features_in_, "a tree has other features")
    width = stages.shape[1]
    require(width == model.n_trees_per_iteration_, "it has the wrong number of trees")
    if width != 1:
        require(model._loss.is_multiclass, "it has the wrong number of trees")
        prior = getattr(model.init_, "class_prior_", getattr(model.init_, "classes_", range(width)))
        require(len(prior) == width, "it has the wrong number of trees")


def _check_histogram_boosting(model: Any) -> None:
    width, is_categorical = model.n_features_in_, model._bin_mapper.is_categorical_
    require(is_categorical.shape == (width,), "its bins don't match its features")
    require(len(model._bin_mapper.bin_thresholds_) == width, "its bins don't match its features")
    for stage in model._predictors:
        for tree in stage:
            nodes, is_split = tree.nodes, tree.nodes["is_leaf"] == 0
            require(nodes.ndim == 1, "a tree's nodes don't form a tree")
            _checked_depth(is_split, nodes["left"], nodes["right"], nodes["feature_idx"], width)
            by_category = nodes[is_split & (nodes["is_categorical"] != 0)]
            require(is_categorical[by_category["feature_idx"]].all(), "a split has no categories")
            for bitsets in (tree.raw_left_cat_bitsets, tree.binned_left_cat_bitsets):
                fits = _is_within(by_category["bitset_idx"], len(bitsets))
                require(fits and bitsets.shape[1:] == (8,), "a split's categories are out of range")


def _check_svm(model: Any) -> None:
    count, groups, vectors = len(model.support_), model._n_support, model.support_vectors_
    is_classifier = model._impl in ("c_svc", "nu_svc")
    require(groups.ndim == 1 and (len(groups) == 2 or is_classifier), "it has the wrong classes")
    require(not is_classifier or (groups.min() >= 0 and groups.sum() == count), "it lacks vectors")
    pairs = len(groups) * (len(groups) - 1) // 2
    require(model._dual_coef_.shape == (len(groups) - 1, count), "it has the wrong coefficients")
    require(model._intercept_.shape == (pairs,), "it has the wrong number of intercepts")
    odds = {model._probA.shape, model._probB.shape}
    require(odds in ({(0,)}, {(pairs,)}) or not is_classifier, "it has the wrong probabilities")
    require(_is_within(model.support_, model.shape_fit_[0]), "a support index is out of range")
    if not callable(model.kernel) and model.kernel != "precomputed":
        require(vectors.shape == (count, model.n_features_in_), "it has the wrong vectors")
    if model._sparse:
        require(model._dual_coef_.data.size == (len(groups) - 1) * count, "it lacks coefficients")
        require(vectors.format == "csr", "its vectors are not in rows")


def _check_neighbors(model: Any) -> None:
    rows, width = model._fit_X.shape
    require(rows == model.n_samples_fit_, "it has the wrong number of samples")
    require(width == getattr(model, "n_features_in_", None), "its samples have other features")
    if hasattr(model, "classes_"):
        require(len(model._y) == rows, "it has the wrong number of labels")
        require(
            model.outputs_2d_ or _is_within(model._y, len(model.classes_)),
            "a label is out of range",
        )


def _check_centers(model: Any) -> None:
    count, width = model.cluster_centers_.shape
    require(count > 0 and width == model.n_features_in_, "its centers have other features")
    require(len(getattr(model, "_counts", range(count))) == count, "it lacks counts")
    unseen, seen = [model._bisecting_tree] if hasattr(model, "_bisecting_tree") else [], set()
    while unseen:
        node = unseen.pop()
        require(id(node) not in seen and node.center.shape == (width,), "its tree is damaged")
        seen.add(id(node))
        unseen += [each for each in (node.left, node.right) if each is not None]


def _check_coefficients(model: Any) -> None:
    """`partial_fit` and `warm_start` hand these to native code."""
    for name in ("coef_", "_standard_coef", "_average_coef"):
        weights, width = getattr(model, name, None), getattr(model, "n_features_in_", None)
        if weights is not None and width is not None:
            require(np.shape(weights)[-1:] == (width,), "its weights have other features")


# Each class, the attribute that it has once it is fitted, and its check.
_CHECKS: tuple[tuple[str, str, str, Callable[[Any], None]], ...] = (
    ("sklearn.tree._classes", "BaseDecisionTree", "tree_", _check_decision_tree),
    ("sklearn.ensemble._gb", "BaseGradientBoosting", "estimators_", _check_boosting),
    (
        f"{_HISTOGRAMS}.gradient_boosting",
        "BaseHistGradientBoosting",
        "_predictors",
        _check_histogram_boosting,
    ),
    ("sklearn.svm._base", "BaseLibSVM", "_intercept_", _check_svm),
    ("sklearn.neighbors._base", "NeighborsBase", "_fit_X", _check_neighbors),
    ("sklearn.cluster._kmeans", "_BaseKMeans", "cluster_centers_", _check_centers),
    ("sklearn.linear_model._stochastic_gradient", "BaseSGD", "coef_", _check_coefficients),
    ("sklearn.linear_model", "ElasticNet", "coef_", _check_coefficients),
)
