"""The steps of the pipeline. Each runs again only if its code or its arguments have changed."""

from dataclasses import dataclass

import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import accuracy_score, recall_score, roc_auc_score
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import callsign

LABEL = "malignant"
# Keywords for SVC.
Settings = dict[str, float]


@dataclass
class Split:
    training: pd.DataFrame
    held_out: pd.DataFrame


@callsign.function(cache=True)
def load() -> pd.DataFrame:
    """A row for each tumour, with 30 measurements of its cell nuclei and the diagnosis."""
    frame = load_breast_cancer(as_frame=True).frame
    frame[LABEL] = frame.pop("target") == 0
    return frame


@callsign.function(cache=True)
def add_features(frame: pd.DataFrame) -> pd.DataFrame:
    """Adds how much larger a tumour's largest nuclei are than its average one."""
    sizes = ["radius", "perimeter", "area"]
    return frame.assign(
        **{f"{size} ratio": frame[f"worst {size}"] / frame[f"mean {size}"] for size in sizes}
    )


@callsign.function(cache=True)
def split(frame: pd.DataFrame, seed: int) -> Split:
    return Split(*train_test_split(frame, test_size=0.25, stratify=frame[LABEL], random_state=seed))


def new_model(settings: Settings) -> Pipeline:
    return make_pipeline(StandardScaler(), SVC(**settings))


def features_and_labels(frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
    return frame.drop(columns=LABEL), frame[LABEL]


@callsign.function(cache=True)
def cross_validate(rows: Split, settings: Settings) -> float:
    """Scores one point of the grid, by its mean ROC AUC over five folds of the training rows."""
    features, labels = features_and_labels(rows.training)
    return cross_val_score(new_model(settings), features, labels, scoring="roc_auc", cv=5).mean()


@callsign.function(cache=True)
def fit_best(rows: Split, points: list[Settings], scores: list[float]) -> Pipeline:
    best = points[scores.index(max(scores))]
    return new_model(best).fit(*features_and_labels(rows.training))


@callsign.function(cache=True)
def evaluate(model: Pipeline, rows: Split) -> dict[str, float]:
    """Scores the model on the rows that the search never saw."""
    features, labels = features_and_labels(rows.held_out)
    margins = model.decision_function(features)
    is_flagged = margins > 0
    return {
        "accuracy": accuracy_score(labels, is_flagged),
        "recall": recall_score(labels, is_flagged),
        "roc_auc": roc_auc_score(labels, margins),
    }
