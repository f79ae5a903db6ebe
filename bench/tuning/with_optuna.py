"""Forked processes that share a journal file, which is what Optuna advises for one host.

The points are queued, since GridSampler may give the same one to two processes.
"""

import itertools
import multiprocessing

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
from training import AT_ONCE, FOLDER, GRID, accuracies


def objective(trial: optuna.Trial) -> float:
    params = {name: trial.suggest_categorical(name, values) for name, values in GRID.items()}
    for epoch, accuracy in enumerate(accuracies(**params)):
        trial.report(accuracy, epoch)
    return accuracy


def open_study() -> optuna.Study:
    storage = JournalStorage(JournalFileBackend(f"{FOLDER}/journal"))
    return optuna.create_study(
        study_name="digits", storage=storage, direction="maximize", load_if_exists=True
    )


def work(trials: int) -> None:
    open_study().optimize(objective, n_trials=trials)


if __name__ == "__main__":
    study = open_study()
    for point in itertools.product(*GRID.values()):
        study.enqueue_trial(dict(zip(GRID, point, strict=True)))
    with multiprocessing.get_context("fork").Pool(AT_ONCE) as pool:
        pool.map(work, [1] * len(study.trials), chunksize=1)
    print(study.best_value)
