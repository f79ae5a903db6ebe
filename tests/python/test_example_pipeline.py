"""Runs examples/pipeline as its README says, on a copy."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from support import ROOT, python

import callsign

EXAMPLE = ROOT / "examples" / "pipeline"


def run_in(project):
    done = python("main.py", cwd=project)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def calls_that_ran(output):
    counts = re.findall(r"^(\w+): (\d+) ran", output, re.M)
    assert len(counts) == 6
    return {step: int(count) for step, count in counts if count != "0"}


@pytest.fixture(scope="module")
def bytecode_cache(tmp_path_factory):
    """Without one, each process may spend seconds in compiling pandas and scikit-learn."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        patch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.mktemp("bytecode")))
        yield


@pytest.fixture(scope="module")
def first_run(tmp_path_factory, bytecode_cache):
    """The project's folder after one run, and what that printed."""
    project = tmp_path_factory.mktemp("pipeline")
    for source in EXAMPLE.glob("*.py"):
        shutil.copy(source, project)
    return project, run_in(project)


@pytest.fixture
def project(first_run, tmp_path):
    return shutil.copytree(first_run[0], tmp_path / "project")


def test_the_first_run_prints_what_the_readme_shows(first_run):
    assert f"```text\n{first_run[1]}```" in (EXAMPLE / "README.md").read_text()


def test_the_search_and_its_model_equal_those_of_a_local_grid_search(project):
    features, classes = load_breast_cancer(return_X_y=True, as_frame=True)
    for size in ("radius", "perimeter", "area"):
        features[f"{size} ratio"] = features[f"worst {size}"] / features[f"mean {size}"]
    training, held_out, labels, _ = train_test_split(
        features, classes == 0, test_size=0.25, stratify=classes == 0, random_state=0
    )
    grid = {"svc__C": [0.1, 1, 10, 100], "svc__gamma": [0.001, 0.01, 0.1]}
    local = GridSearchCV(make_pipeline(StandardScaler(), SVC()), grid, scoring="roc_auc")
    local.fit(training, labels)

    scores = pd.read_csv(project / "search.csv")["roc_auc"]
    np.testing.assert_allclose(scores, local.cv_results_["mean_test_score"], rtol=1e-12)
    model = callsign.load(project / "model.safetensors")
    np.testing.assert_allclose(model.decision_function(held_out), local.decision_function(held_out))


def test_a_second_run_is_all_cache_hits(first_run, project):
    output = run_in(project)
    assert calls_that_ran(output) == {}
    assert output.partition("\nbest:")[2] == first_run[1].partition("\nbest:")[2]


def test_editing_the_last_step_reruns_only_that(project):
    steps = project / "steps.py"
    steps.write_text(steps.read_text().replace("margins > 0", "margins > -0.5"))
    output = run_in(project)
    assert calls_that_ran(output) == {"evaluate": 1}
    assert "held-out recall: 0.981" in output
