"""Programs written for W&B's sweeps, with the real wandb. frameworks/ has Lightning's logger."""

import json
import os
import sys

import pytest
import wandb_service
from support import CALLSIGN, run, write

import callsign


@pytest.fixture
def requests():
    with wandb_service.serving() as served:
        yield served


@pytest.fixture
def sweep(tmp_path, requests):
    """Runs a grid over train.py, and returns the study."""

    def run_sweep(program, settings, **variables):
        environment = dict(os.environ, CALLSIGN_PYTHON=sys.executable)
        wandb_service.without_an_account(environment, tmp_path, requests[0])
        # wandb is slow to import without its bytecode.
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        write(tmp_path / "train.py", program)
        usual = {"program": "train.py", "method": "grid", "metric": {"name": "loss"}}
        (tmp_path / "sweep.yaml").write_text(json.dumps(usual | settings))
        command = [CALLSIGN, "sweep", "sweep.yaml", "--study", "study", "--cpus", "1"]
        done = run(command, cwd=tmp_path, env=environment | variables)
        assert done.returncode == 0, done.stderr
        return callsign.Study.open(tmp_path / "study")

    return run_sweep


def curve(trial, name="loss"):
    return [report[name] for report in trial.reports.values() if name in report]


def test_an_argparse_program_is_stopped_early_and_needs_no_account(sweep, requests, tmp_path):
    program = """
        import argparse, signal, numpy, wandb
        parser = argparse.ArgumentParser()
        parser.add_argument("--rate", type=float)
        flags = parser.parse_args()
        wandb.login()
        with wandb.init(project="tests", config=flags) as run:
            for epoch in range(4):
                for batch in range(5):
                    wandb.log({"batch_loss": numpy.float32(batch)})
                run.log({"loss": numpy.array(flags.rate / 2**epoch), "notes": "text",
                         "weights": wandb.Histogram([1, 2])})
            if flags.rate == 8:
                signal.pause()
    """
    study = sweep(
        program,
        {
            "parameters": {"rate": {"values": [1.0, 2.0, 8.0]}},
            "early_terminate": {"type": "hyperband", "min_iter": 2, "eta": 2},
        },
    )
    best, *_, worst = study.trials
    assert (best.state, best.value, curve(best)) == ("complete", 0.125, [1, 0.5, 0.25, 0.125])
    assert (worst.state, curve(worst)) == ("pruned", [8, 4])
    assert len(curve(best, "batch_loss")) == 20
    assert requests[1] == [] and list(tmp_path.glob("wandb/offline-run-*"))


@pytest.mark.parametrize("mode", [{}, {"WANDB_MODE": "disabled"}], ids=["default", "disabled"])
def test_parameters_replace_a_programs_defaults(sweep, mode):
    program = """
        import numpy, wandb
        run = wandb.init(config={"rate": 1.0, "epochs": 3, "model": {"width": 0}, "name": ""})
        wandb.define_metric("accuracy", summary="max")
        wandb.define_metric("accuracy", step_metric="epoch")
        config = wandb.config
        config.update({"rate": 2.0})
        config.update({"rate": 3.0}, allow_val_change=True)
        assert (config.rate, config.model["width"], config["name"]) == (1e-5, 7, "no")
        for epoch in range(config.epochs):
            wandb.log({"loss": 9 - epoch, "accuracy": [0.5, 0.75, 0.25][epoch]}, step=10 * epoch)
        run.summary["loss"] = 2
        wandb.summary.update({"size": 5, "dtype": numpy.float32, "ones": numpy.ones(2)})
        wandb.log({"test": {"loss": 3}})
        wandb.log({"test": {"accuracy": 4}})
        wandb.finish()
    """
    model = {"parameters": {"width": {"value": 7}}}
    parameters = {"rate": {"value": 1e-5}, "model": model, "name": {"value": "no"}}
    (trial,) = sweep(program, {"parameters": parameters}, **mode).trials
    assert trial.result["test"] == {"loss": 3, "accuracy": 4}
    assert trial.value == 2 and curve(trial) == [9, 8, 7] and list(trial.reports)[:3] == [0, 10, 20]
    assert curve(trial, "accuracy.max") == [0.5, 0.75, 0.75] and curve(trial, "size") == [5]


def test_a_hydra_program(sweep, tmp_path):
    write(tmp_path / "config.yaml", "optimizer: {rate: 1.0}\nepochs: 2\n")
    program = """
        import hydra, wandb
        from omegaconf import OmegaConf

        @hydra.main(version_base=None, config_path=".", config_name="config")
        def main(config):
            wandb.init(config=OmegaConf.to_container(config))
            for epoch in range(config.epochs):
                wandb.log({"valid": {"loss": config.optimizer.rate + epoch}, "epoch": epoch})

        main()
    """
    settings = {
        "metric": {"name": "valid.loss"},
        "parameters": {"optimizer.rate": {"value": 0.5}},
        "command": ["${env}", "${interpreter}", "${program}", "${args_no_hyphens}"],
    }
    (trial,) = sweep(program, settings).trials
    assert trial.value == 1.5 and trial.reports == {0: {"valid.loss": 0.5}, 1: {"valid.loss": 1.5}}


def test_a_metric_that_is_both_printed_and_logged_is_reported_once(sweep):
    program = """
        import json, wandb
        wandb.init(mode="disabled")
        for loss in 3, 2, 1:
            wandb.log({"loss": loss})
            print(json.dumps({"loss": loss}))
        wandb.summary["loss"] = 0.5
    """
    (trial,) = sweep(program, {"parameters": {"rate": {"value": 1}}}).trials
    assert trial.value == 0.5 and curve(trial) == [3, 2, 1]


def test_a_script_that_runs_its_own_agent_runs_one_trial_each_time(sweep, requests):
    program = """
        import wandb

        def train():
            wandb.init()
            wandb.log({"loss": wandb.config.rate})

        wandb.agent(wandb.sweep({"method": "random"}, project="tests"), function=train, count=9)
    """
    trials = sweep(program, {"parameters": {"rate": {"values": [4, 5]}}}).trials
    assert [curve(trial) for trial in trials] == [[4], [5]] and requests[1] == []


def test_someone_with_an_account_keeps_logging_to_it(sweep, requests):
    program = """
        import wandb
        with wandb.init(project="tests"):
            wandb.log({"loss": wandb.config.rate * 2})
    """
    settings = {"parameters": {"rate": {"value": 0.375}}}
    (trial,) = sweep(program, settings, WANDB_API_KEY=wandb_service.KEY).trials
    assert trial.value == 0.75
    assert any("upsertBucket" in text and "0.375" in text for _, text in requests[1])
    assert any(path.endswith("file_stream") and "0.75" in text for path, text in requests[1])
