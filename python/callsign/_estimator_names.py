"""The closed list of the classes and functions that an estimator may hold.

A name in a message is looked up in tables that are built here. It is never imported or followed as
a path. Nothing in them opens a file or runs text, whatever its arguments.
"""

import builtins
import functools
import importlib
import inspect
from typing import Any

import numpy as np

from . import _types
from ._tagged import Missing

# Each part of scikit-learn gives its public estimators, and the helpers that are listed here as
# "submodule:names". One that the installed version lacks is left out.
_PARTS = {
    "_loss": "link:Interval IdentityLink LogLink LogitLink HalfLogitLink MultinomialLogit",
    "calibration": ":_CalibratedClassifier _SigmoidCalibration _TemperatureScaling",
    "cluster": "_birch:_CFNode _CFSubcluster;_bisect_k_means:_BisectingTree;"
    "_kmeans:_kmeans_single_lloyd _kmeans_single_elkan",
    "compose": ":make_column_selector",
    "covariance": "",
    "cross_decomposition": "",
    "decomposition": "",
    "discriminant_analysis": "",
    "dummy": "",
    "ensemble": "_hist_gradient_boosting.binning:_BinMapper;"
    "_hist_gradient_boosting.predictor:TreePredictor",
    "feature_extraction": "image:PatchExtractor;"
    "text:CountVectorizer HashingVectorizer TfidfTransformer TfidfVectorizer",
    "feature_selection": ":chi2 f_classif f_oneway f_regression r_regression mutual_info_classif "
    "mutual_info_regression",
    "frozen": "",
    "gaussian_process": "_gpc:_BinaryGaussianProcessClassifierLaplace;kernels:CompoundKernel "
    "ConstantKernel DotProduct ExpSineSquared Exponentiation Matern PairwiseKernel Product RBF "
    "RationalQuadratic Sum WhiteKernel",
    "impute": "_iterative:IterativeImputer _ImputerTriplet",
    "isotonic": "",
    "kernel_approximation": "",
    "kernel_ridge": "",
    "linear_model": "_sgd_fast:Hinge SquaredHinge ModifiedHuber EpsilonInsensitive "
    "SquaredEpsilonInsensitive",
    "manifold": "",
    "metrics": "_scorer:_Scorer _CurveScorer _MultimetricScorer _PassthroughScorer;"
    "_regression:mean_squared_error;_classification:accuracy_score",
    "mixture": "",
    "model_selection": "_search_successive_halving:HalvingGridSearchCV HalvingRandomSearchCV "
    "_SubsampleMetaSplitter;_split:_CVIterableWrapper",
    "multiclass": ":_ConstantPredictor",
    "multioutput": "",
    "naive_bayes": "",
    "neighbors": ":KDTree BallTree",
    "neural_network": "_stochastic_optimizers:AdamOptimizer SGDOptimizer",
    "pipeline": "",
    "preprocessing": ":normalize scale minmax_scale maxabs_scale robust_scale binarize",
    "random_projection": "",
    "semi_supervised": "",
    "svm": "",
    "tree": "_tree:Tree",
    "utils": ":check_array;_bunch:Bunch;_metadata_requests:MetadataRequest MethodMetadataRequest",
}
_NUMPY_FUNCTIONS = (
    "mean median std var sum prod min max amin amax nanmean nanmedian nanstd nansum nanmin nanmax "
    "percentile quantile clip round around nan_to_num ravel reshape squeeze transpose asarray "
    "array cumsum diff sort"
)
_METRIC_ENDINGS = ("_score", "_error", "_loss", "_deviance", "_corrcoef", "_likelihood_ratios")


def name_of(code: Any) -> str | None:
    """The name of a class or function, if it is on the list or is registered."""
    if isinstance(code, type) and code in _types.by_class:
        return f"type:{_types.by_class[code].tag}"
    for table in (_builtin_table(), _table(_part_of(getattr(code, "__module__", None)))):
        if table.get(name := _qualified(code)) is code:
            return name
    short = getattr(code, "__name__", "")
    if isinstance(code, np.ufunc) and _special_table().get(short) is code:
        return f"special:{short}"
    registered = (name for name, function in _types.functions.items() if function is code)
    return next((f"function:{name}" for name in registered), None)


def find(name: str) -> Any:
    """Raises Missing if the name is neither on the list nor registered."""
    source, _, rest = name.partition(":")
    found: Any
    if source == "type":
        registered = _types.by_tag.get(rest)
        found = registered and registered.kind
    elif source == "function":
        found = _types.functions.get(rest)
    elif source == "special":
        found = _special_table().get(rest)
    else:
        found = _builtin_table().get(name) or _table(_part_of(name)).get(name)
    if found is None and source in ("type", "function"):
        raise Missing(f"an estimator holds the {source} {rest[:200]}, which isn't registered here")
    if found is None:
        raise ValueError(f"it names {name[:200]}, which is not on Callsign's list")
    return found


def _qualified(code: Any) -> str:
    module = "numpy" if isinstance(code, np.ufunc) else getattr(code, "__module__", "")
    return f"{module}.{getattr(code, '__name__', '')}"


def _part_of(name: object) -> str:
    package, _, rest = str(name).partition(".")
    part = rest.partition(".")[0]
    return part if package == "sklearn" and part in _PARTS else ""


@functools.cache
def _builtin_table() -> dict[str, Any]:
    listed: list[Any] = [each for each in vars(np).values() if isinstance(each, np.ufunc)]
    listed += [getattr(np, name) for name in _NUMPY_FUNCTIONS.split()]
    listed += [*np.sctypeDict.values(), np.number, np.integer, np.floating]
    listed += [getattr(builtins, name) for name in ("bool", "int", "float", "str", "object")]
    return {_qualified(each): each for each in listed}


@functools.cache
def _special_table() -> dict[str, Any]:
    from scipy import special

    return {each.__name__: each for each in vars(special).values() if isinstance(each, np.ufunc)}


@functools.cache
def _table(part: str) -> dict[str, Any]:
    if not part:
        return {}
    listed = _public(part)
    for entry in filter(None, _PARTS[part].split(";")):
        submodule, _, names = entry.partition(":")
        found = _contents(f"{part}.{submodule}".rstrip("."))
        listed += [found[name] for name in names.split() if name in found]
    return {_qualified(each): each for each in listed}


def _contents(module: str) -> dict[str, Any]:
    try:
        return vars(importlib.import_module(f"sklearn.{module}"))
    except ImportError:
        return {}


def _public(part: str) -> list[Any]:
    if part == "metrics":
        scores = [each for name, each in _contents(part).items() if name.endswith(_METRIC_ENDINGS)]
        pairwise = _contents("metrics.pairwise")
        tables = (pairwise["PAIRWISE_KERNEL_FUNCTIONS"], pairwise["PAIRWISE_DISTANCE_FUNCTIONS"])
        # A scorer may hold a small private wrapper of a metric.
        held = [each._score_func for each in _contents("metrics._scorer")["_SCORERS"].values()]
        functions = [*scores, *held, *(each for table in tables for each in table.values())]
        return list(filter(inspect.isfunction, functions))
    if part == "_loss":
        bases = (_contents("_loss.loss")["BaseLoss"], *_native_losses())
        contents = {**_contents("_loss.loss"), **_contents("_loss._loss")}
    else:
        bases, contents = (_contents("base")["BaseEstimator"],), _contents(part)
    classes = {name: each for name, each in contents.items() if isinstance(each, type)}
    return [
        each
        for name, each in classes.items()
        if not name.startswith("_")
        and (issubclass(each, bases) or (part == "model_selection" and hasattr(each, "split")))
    ]


def _native_losses() -> list[type]:
    contents = _contents("_loss._loss")
    return [contents["CyLossFunction"], contents["CyHalfMultinomialLoss"]]
