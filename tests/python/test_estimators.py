"""scikit-learn's estimators travel as data, and its `n_jobs` uses a cluster."""

import functools
import os
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats
import sklearn
import value_tasks as tasks
from same import assert_same
from sklearn import compose, ensemble, feature_selection, linear_model, metrics, neighbors, svm
from sklearn import model_selection as selection
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.experimental import enable_halving_search_cv, enable_iterative_imputer  # noqa: F401
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.tree import BaseDecisionTree, DecisionTreeClassifier
from sklearn.utils import all_estimators
from sklearn.utils._test_common.instance_generator import _construct_instances
from sklearn.utils.estimator_checks import _enforce_estimator_tags_X, _enforce_estimator_tags_y

import callsign
from callsign import _core, _estimators

pytestmark = pytest.mark.filterwarnings("ignore")

X = np.random.default_rng(0).uniform(size=(60, 3))
Y = np.arange(60) % 3
TEXTS = ["the memory of input", "another text", "the text"]
OUTPUTS = ("predict", "predict_proba", "decision_function", "transform", "score_samples")


@pytest.fixture(scope="module")
def values():
    with callsign.Cluster.local([tasks.__file__, "callsign.sklearn"], cpus=2) as opened:
        yield opened


def opened(value):
    return _core.decode(_core.encode(value))


def assert_same_outputs(found, original, x):
    # A kernel takes a shortcut when it is given the very array that it was fitted on.
    x = x.copy()
    assert type(found) is type(original) and vars(found).keys() == vars(original).keys()
    for method in OUTPUTS:
        if hasattr(original, method):
            assert_same(getattr(found, method)(x), getattr(original, method)(x))


def example_of(name, kind):
    """An unfitted estimator, and the arguments of its `fit`."""
    if name == "FrozenEstimator":
        return FrozenEstimator(linear_model.Ridge().fit(X, Y)), (X, Y)
    if name == "SparseCoder":
        return kind(X[:4]), (X,)
    model = next(iter(_construct_instances(kind)))
    special = {
        "DictVectorizer": [{"a": 1, "b": "x"}],
        "FeatureHasher": [{"a": 1}],
        "LabelBinarizer": Y,
        "LabelEncoder": Y,
        "MultiLabelBinarizer": [{1, 2}, {3}],
        "PatchExtractor": X.reshape(1, 12, 15),
    }
    if name in special or name.endswith("Vectorizer"):
        return model, (special.get(name, TEXTS),)
    y = Y % 2 if name == "ClassifierChain" else Y
    return model, (_enforce_estimator_tags_X(model, X), _enforce_estimator_tags_y(model, y))


@pytest.mark.parametrize(("name", "kind"), all_estimators())
def test_every_estimator_travels_fitted_or_not(name, kind):
    model, data = example_of(name, kind)
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    unfitted = opened(model)
    assert repr(unfitted) == repr(model)
    assert_same_outputs(opened(unfitted.fit(*data)), unfitted, data[0])


def varied_models():
    categories = np.c_[Y, X]
    sparse = scipy.sparse.csr_array(X)
    scorers = {name: name for name in ("neg_log_loss", "f1_macro", "accuracy")}
    spread = {"C": scipy.stats.loguniform(0.1, 10)}
    information = functools.partial(feature_selection.mutual_info_classif, random_state=0)
    return [
        (svm.SVC(), sparse),
        (svm.NuSVR(), sparse),
        (compose.ColumnTransformer([("memory", pre.StandardScaler(), [0])]), X),
        (svm.SVC(kernel="precomputed"), X @ X.T),
        (svm.SVC(kernel=metrics.pairwise.rbf_kernel), X),
        (ensemble.HistGradientBoostingClassifier(categorical_features=[0], max_iter=3), categories),
        (ensemble.GradientBoostingRegressor(loss="huber", n_estimators=3), X),
        (ensemble.RandomForestClassifier(3, oob_score=True), np.where(X < 0.1, np.nan, X)),
        (neighbors.KNeighborsClassifier(p=3, algorithm="ball_tree"), X),
        (neighbors.KNeighborsRegressor(metric="seuclidean", metric_params={"V": X[0]}), X),
        (neighbors.KNeighborsClassifier(metric="cosine"), sparse),
        (linear_model.SGDClassifier(loss="log_loss", average=True), X),
        (linear_model.SGDRegressor(loss="huber"), X),
        (feature_selection.SelectKBest(information, k=2), X),
        (pre.FunctionTransformer(np.log1p, inverse_func=np.expm1), X),
        (
            selection.RandomizedSearchCV(
                linear_model.LogisticRegression(),
                spread,
                n_iter=2,
                scoring=scorers,
                refit="accuracy",
            ),
            X,
        ),
        (selection.GridSearchCV(Pipeline([("m", svm.SVC())]), {"m": [svm.SVC(), svm.NuSVC()]}), X),
    ]


@pytest.mark.parametrize(("model", "x"), varied_models(), ids=lambda each: type(each).__name__)
def test_other_settings_travel_too(model, x):
    assert_same_outputs(opened(model.fit(x, Y)), model, x)


def test_every_named_scorer_travels():
    scorers = [metrics.get_scorer(name) for name in metrics.get_scorer_names()]
    assert [each._score_func for each in opened(scorers)] == [s._score_func for s in scorers]


def test_a_pipeline_is_fitted_on_a_worker_with_no_pickle(without_pickle, tmp_path):
    frame = pd.DataFrame(X, columns=list("abc")).assign(city=list("xyz") * 20, churn=Y == 1)
    numbers = make_pipeline(tasks.Clipper(), pre.FunctionTransformer(tasks.halve))
    columns = compose.make_column_transformer(
        (numbers, compose.make_column_selector(dtype_include=np.number)),
        (pre.OneHotEncoder(), ["city"]),
    )
    model = make_pipeline(columns, ensemble.RandomForestClassifier(5, random_state=0))
    found = without_pickle(tasks).submit(tasks.fit, frame, model, "churn").result()
    callsign.save(tmp_path / "model", found)
    x = frame.drop(columns="churn")
    assert_same_outputs(callsign.load(tmp_path / "model"), model.fit(x, frame["churn"]), x)


def test_what_cannot_travel_says_why(values):
    class Mine(tasks.Clipper):
        pass

    for model, problem in (
        (pre.FunctionTransformer(lambda x: x), "holds a lambda in FunctionTransformer.func"),
        (make_pipeline(Mine()), r'register_type\("its.name", Mine\)'),
        (make_pipeline(svm.SVC(), memory="cache"), "holds pickles"),
        (CountVectorizer(input="filename"), "`input` set to 'filename'"),
    ):
        with pytest.raises(callsign.NotData, match=problem):
            values.submit(tasks.echo, model)
    with pytest.raises(callsign.SignatureMismatch, match="expected a Pipeline, got a SVC"):
        values.submit(tasks.fit, pd.DataFrame(), svm.SVC(), "").result()


def test_another_version_fails_a_call_but_opens_from_a_file(values, tmp_path):
    model = linear_model.Ridge().fit(X, Y)
    old = _estimators.lower(model)
    old["data"]["version"] = "0.24.2"
    with pytest.raises(callsign.BuildMismatch, match=f"0.24.2.* has {sklearn.__version__}"):
        values.submit(tasks.echo, old).result()
    callsign.save(tmp_path / "model", {"model": old, "score": 0.5})
    with pytest.warns(UserWarning, match="0.24.2"):
        loaded = callsign.load(tmp_path / "model")
    assert_same(loaded["model"]["data"]["objects"][0]["state"]["coef_"], model.coef_)


def changed_state(model, at=0, **changes):
    tagged = _estimators.lower(model.fit(X, Y))
    tagged["data"]["objects"][at]["state"].update(changes)
    return tagged


def changed_node(field, value):
    tagged = _estimators.lower(DecisionTreeClassifier().fit(X, Y))
    state = tagged["data"]["objects"][1]["arguments"][3]
    state["nodes"] = state["nodes"].copy()
    state["nodes"][field][0] = value
    return tagged


def with_class(name):
    tagged = _estimators.lower(svm.SVC())
    tagged["data"]["objects"][0]["class"] = name
    return tagged


def changed_histogram_node():
    model = ensemble.HistGradientBoostingRegressor(max_iter=1, min_samples_leaf=2).fit(X, Y)
    model._predictors[0][0].nodes["left"][0] = 10**6
    return _estimators.lower(model)


def hostile_estimators():
    function, tree = pre.FunctionTransformer, DecisionTreeClassifier
    return [
        (with_class("subprocess.Popen"), "not on Callsign's list"),
        (with_class("sklearn.utils._testing.TempMemmap"), "not on Callsign's list"),
        (with_class("builtins.object"), "not an estimator's class"),
        (with_class("type:geo.Point"), "not an estimator's class"),
        *(
            (changed_state(function(), func=("name", name)), "not on Callsign's list")
            for name in ("os.system", "builtins.eval", "numpy.load", "sklearn.datasets.load_files")
        ),
        (changed_state(function(), transform=("name", "numpy.log")), "replaces the method"),
        (changed_state(function(), memory="/tmp"), "holds pickles"),
        (changed_state(function(), grid=("data", [{"a__memory": ["/tmp"]}])), "holds pickles"),
        (changed_state(function(), stack_method_=["eval"]), "`stack_method_` set to 'eval'"),
        (changed_node("left_child", 10**6), "don't form a tree"),
        (changed_node("right_child", 0), "don't form a tree"),
        (changed_node("feature", 3), "feature that is out of range"),
        (changed_state(tree(), n_features_in_=1), "other features"),
        (changed_state(tree(), steps=[("object", 1)]), "outside its estimator"),
        (
            changed_state(ensemble.GradientBoostingRegressor(n_estimators=1), n_features_in_=1),
            "other features",
        ),
        (changed_histogram_node(), "don't form a tree"),
        (changed_state(svm.SVC(), _n_support=np.array([900, 1, 1], np.int32)), "lacks vectors"),
        (changed_state(svm.SVC(), _intercept_=np.zeros(1)), "intercepts"),
        (changed_state(neighbors.KNeighborsClassifier(), _y=Y + 5), "label is out of range"),
        (changed_state(KMeans(2), cluster_centers_=np.zeros((2, 9))), "other features"),
    ]


@pytest.mark.parametrize(("value", "problem"), hostile_estimators())
def test_a_hostile_estimator_is_refused(value, problem):
    with pytest.raises(callsign.NotData, match=problem):
        opened(value)


@pytest.fixture
def only_on_workers(monkeypatch):
    """Counts the trees that this process fits."""
    fitted, fit = [], BaseDecisionTree._fit

    def counted(*arguments, **keywords):
        fitted.append(os.getpid())
        return fit(*arguments, **keywords)

    monkeypatch.setattr(BaseDecisionTree, "_fit", counted)
    return fitted


def test_n_jobs_runs_on_the_cluster_and_sends_data_once(values, only_on_workers, monkeypatch):
    x = pd.DataFrame(np.random.default_rng(1).normal(size=(600, 3)), columns=list("abc"))
    y = (x["a"] > 0).map({True: "yes", False: "no"})
    model = make_pipeline(pre.StandardScaler(), DecisionTreeClassifier(random_state=0))
    grid = {"decisiontreeclassifier__max_depth": [1, 2, None]}
    search = selection.GridSearchCV(
        model, grid, n_jobs=-1, refit=False, scoring="balanced_accuracy"
    )
    forest = ensemble.RandomForestClassifier(8, random_state=0, n_jobs=-1)
    puts, put = [], values.put
    monkeypatch.setattr(values, "put", lambda value: puts.append(value) or put(value))
    with values.joblib():
        search.fit(x, y)
        assert len(puts) == 1
        forest.fit(x, y)
        folds = selection.cross_validate(model, x, y, n_jobs=-1, return_estimator=True)
        predicted = selection.cross_val_predict(model, x, y, n_jobs=-1)
    assert only_on_workers == []
    local = clone(search).set_params(n_jobs=1).fit(x, y)
    assert_same(search.cv_results_["mean_test_score"], local.cv_results_["mean_test_score"])
    assert_same_outputs(forest.set_params(n_jobs=1), clone(forest).fit(x, y), x)
    assert_same(folds["test_score"], selection.cross_val_score(model, x, y))
    assert_same(predicted, selection.cross_val_predict(model, x, y))
    assert type(folds["estimator"][0]) is Pipeline


def test_a_failed_fit_behaves_as_it_does_locally(values):
    search = selection.GridSearchCV(svm.SVC(), {"C": [-1, 1]}, n_jobs=-1, cv=2)
    with values.joblib():
        assert np.isnan(search.fit(X, Y).cv_results_["mean_test_score"]).tolist() == [True, False]
        with pytest.raises(ValueError, match="'C' parameter"):
            search.set_params(error_score="raise").fit(X, Y)
        with warnings.catch_warnings(), pytest.raises(sklearn.exceptions.ConvergenceWarning):
            warnings.simplefilter("error", sklearn.exceptions.ConvergenceWarning)
            search.set_params(param_grid={"max_iter": [1]}, refit=False).fit(X, Y)


def test_jobs_that_are_not_data_run_here_with_a_warning(values, only_on_workers):
    model = make_pipeline(pre.FunctionTransformer(lambda x: x), DecisionTreeClassifier())
    with values.joblib(), pytest.warns(UserWarning, match="run in this process.*a lambda"):
        assert len(selection.cross_val_score(model, X, Y, n_jobs=-1, cv=3)) == 3
    assert len(only_on_workers) == 3


def test_the_job_function_runs_only_its_list(values):
    with pytest.raises(callsign.TaskFailed, match="not one of the jobs"):
        values.submit("sklearn.job", "os.system", (("true",), {}), {}, []).result()
