"""Runs examples/torch_sweep and examples/embeddings with their READMEs' commands, on copies."""

import json
import os
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support import BUILD, ROOT, eventually, run
from transformers import AutoModel, AutoTokenizer

import callsign

EPOCHS = 12
DETACH = "callsign sweep sweep.yaml --cluster lab --detach --job digits"
MODEL = "sentence-transformers/all-MiniLM-L6-v2"


class Project:
    def __init__(self, name, parent):
        self.folder = shutil.copytree(ROOT / "examples" / name, parent / name)
        path = f"{Path(sys.executable).parent}:{BUILD}/bin:{os.environ['PATH']}"
        self.environment = os.environ | {"PATH": path, "CALLSIGN_PYTHON": sys.executable}

    def run(self, command):
        done = run(shlex.split(command), cwd=self.folder, env=self.environment)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def follow_readme(self, command):
        assert command in (self.folder / "README.md").read_text()
        return self.run(command)


def study_path():
    return Path(os.environ["CALLSIGN_HOME"], "lab", "detached", "digits", "study")


def trials_in(*states):
    return [trial for trial in callsign.Study.open(study_path()).trials if trial.state in states]


def stop_in_mid_trial(project):
    """Starts the sweep, and cancels it once a trial is complete and another is part trained."""
    project.follow_readme(DETACH)
    eventually(lambda: trials_in("complete"))
    eventually(lambda: any(len(trial.reports) > 1 for trial in trials_in("running")))
    project.follow_readme("callsign jobs digits --cluster lab --cancel")
    # The job counts as cancelled at once, while its trial may still be saving.
    eventually(lambda: not trials_in("running"))
    return any(trial.reports for trial in trials_in("pending"))


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    return Project("torch_sweep", tmp_path_factory.mktemp("examples"))


@pytest.fixture(scope="module")
def sweep(digits):
    """The study when it was stopped, the study at its end, and what the resumed job printed."""
    up = "callsign up --module digitnet --local 2 --cpus 1 --cluster lab"
    digits.follow_readme(up)
    try:
        # The trial may end just before the cancellation arrives. Then we stop the next one.
        while not stop_in_mid_trial(digits):
            pass
        stopped = callsign.Study.open(study_path())

        digits.follow_readme(DETACH)
        # One wait for each trial, since together they may outlast a test's patience.
        for count in range(1, 9):
            eventually(lambda count=count: len(trials_in("complete", "pruned", "failed")) >= count)
        digits.follow_readme("callsign jobs digits --cluster lab --wait")
        log = digits.follow_readme("callsign jobs digits --cluster lab --logs")
    finally:
        digits.run("callsign down --cluster lab")
    return stopped, callsign.Study.open(study_path()), log


def test_a_resumed_job_keeps_its_finished_trials_and_goes_on_from_a_checkpoint(sweep):
    stopped, ended, log = sweep
    assert len(stopped.trials) < len(ended.trials) == 8
    [interrupted] = [trial for trial in stopped.trials if trial.state == "pending"]
    for trial in stopped.trials:
        assert trial is interrupted or ended.trials[trial.number] == trial

    resumed = ended.trials[interrupted.number]
    assert (resumed.state, resumed.params) == ("complete", interrupted.params)
    assert list(resumed.reports) == list(range(1, EPOCHS + 1))
    assert interrupted.reports.items() <= resumed.reports.items()
    assert "rank 0 goes on after epoch" in log and "rank 1 goes on after epoch" in log


def test_trials_train_on_two_ranks_and_poor_ones_are_pruned(sweep):
    trials = sweep[1].trials
    assert {trial.state for trial in trials} == {"complete", "pruned"}
    for trial in trials:
        if trial.state == "complete":
            assert trial.result["ranks"] == 2 and len(trial.reports) == EPOCHS
    assert any(len(trial.reports) < EPOCHS for trial in trials if trial.state == "pruned")


def test_the_front_has_just_the_trials_that_no_other_beats(sweep, digits):
    costs = {
        trial.number: np.array([-trial.values["accuracy"], trial.values["latency_ms"]])
        for trial in sweep[1].trials
        if trial.state == "complete"
    }
    unbeaten = {
        number
        for number, own in costs.items()
        if not any((other <= own).all() and (other < own).any() for other in costs.values())
    }
    assert {trial.number for trial in sweep[1].front} == unbeaten
    assert sweep[1].front[0].values["accuracy"] > 0.95
    shown = json.loads(digits.run(f"callsign results {study_path()} --json"))
    assert len(shown["front"]) == len(unbeaten)


def test_the_exported_network_is_as_accurate_as_its_trial(sweep, digits):
    output = digits.run(f"python export.py {study_path()} --min-accuracy 0.95")
    # The front begins with its most accurate trial, so it ends with its quickest.
    trial = [each for each in sweep[1].front if each.values["accuracy"] >= 0.95][-1]
    assert f"trial {trial.number}:" in output
    assert f"accuracy {trial.values['accuracy']:.3f}," in output
    weights = callsign.load(digits.folder / "digitnet.safetensors")
    assert weights["0.weight"].shape == (trial.params["channels"], 1, 3, 3)


@pytest.fixture(scope="module")
def embeddings(tmp_path_factory):
    project = Project("embeddings", tmp_path_factory.mktemp("examples"))
    project.follow_readme("python build_index.py")
    return project


@torch.no_grad()
def test_the_pools_vectors_equal_those_of_each_text_embedded_here(embeddings):
    index = callsign.load(embeddings.folder / "index.safetensors")
    texts = index["documents"]["text"]
    assert len(texts) > 300 and index["vectors"].shape == (len(texts), 384)

    tokenizer, network = AutoTokenizer.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL)
    # Every seventh text samples all the batches. One text alone needs no padding or mask.
    for text, vector in zip(texts[::7], index["vectors"][::7], strict=True):
        mean = network(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].mean(0)
        np.testing.assert_allclose(vector, (mean / mean.norm()).numpy(), atol=1e-5)


def test_a_question_finds_the_function_that_answers_it(embeddings):
    output = embeddings.follow_readme("python search.py 'put a list in random order'")
    assert output.split()[1] == "random.shuffle:"
