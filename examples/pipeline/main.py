"""Runs the pipeline, says which steps were cached, and saves the model and the search's scores."""

import pandas as pd
import steps
from sklearn.model_selection import ParameterGrid

import callsign

GRID = {"C": [0.1, 1.0, 10.0, 100.0], "gamma": [0.001, 0.01, 0.1]}
SEED = 0


def main() -> None:
    points = list(ParameterGrid(GRID))
    with callsign.Cluster.local(["steps.py"], results="results") as cluster:
        # None of these calls waits: a future stands for its step's result.
        frame = cluster.submit(steps.load)
        features = cluster.submit(steps.add_features, frame)
        rows = cluster.submit(steps.split, features, SEED)
        scores = [cluster.submit(steps.cross_validate, rows, point) for point in points]
        model = cluster.submit(steps.fit_best, rows, points, scores)
        report = cluster.submit(steps.evaluate, model, rows)

        for step, calls in {
            "load": [frame],
            "add_features": [features],
            "split": [rows],
            "cross_validate": scores,
            "fit_best": [model],
            "evaluate": [report],
        }.items():
            cached = sum(call.record().cached for call in calls)
            print(f"{step}: {len(calls) - cached} ran, {cached} cached")

        search = pd.DataFrame(points).assign(roc_auc=[score.result() for score in scores])
        search.to_csv("search.csv", index=False)
        callsign.save("model.safetensors", model.result())
        print("best:", model.result()[-1])
        for name, value in report.result().items():
            print(f"held-out {name}: {value:.3f}")


if __name__ == "__main__":
    main()
