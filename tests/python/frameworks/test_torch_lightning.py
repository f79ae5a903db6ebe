"""A Lightning program with W&B's logger, swept unchanged and with no account."""

import os
import sys

import wandb_service
from support import run, write

import callsign

PROGRAM = """
    import lightning, torch
    from lightning.pytorch.loggers import WandbLogger

    class Line(lightning.LightningModule):
        def __init__(self, rate):
            super().__init__()
            self.save_hyperparameters()
            self.weight = torch.nn.Parameter(torch.zeros(()))

        def training_step(self, x):
            loss = (self.weight * x - x).square().mean()
            self.log("train_loss", loss)
            return loss

        def validation_step(self, x):
            self.log("val_loss", (self.weight - 1).square())

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), self.hparams.rate)

    logger = WandbLogger(project="tests", config={"rate": 1.0})
    data = torch.utils.data.DataLoader(torch.ones(4), batch_size=2)
    trainer = lightning.Trainer(
        logger=logger, max_epochs=200 if logger.experiment.config["rate"] == 0 else 3,
        log_every_n_steps=1, accelerator="cpu", enable_checkpointing=False,
    )
    trainer.fit(Line(logger.experiment.config["rate"]), data, data)
"""
SWEEP = """
    program: train.py
    method: grid
    metric: {name: val_loss}
    parameters: {rate: {values: [0.25, 0.125, 0.0]}}
    early_terminate: {type: hyperband, min_iter: 2, eta: 2}
"""


def test_lightnings_logger_gives_a_trial_its_parameters_and_reports(tmp_path):
    write(tmp_path / "train.py", PROGRAM)
    write(tmp_path / "sweep.yaml", SWEEP)
    with wandb_service.serving() as (url, requests):
        environment = dict(os.environ)
        wandb_service.without_an_account(environment, tmp_path, url)
        command = [sys.executable, "-m", "callsign", "sweep", "sweep.yaml"]
        done = run([*command, "--study", "study", "--cpus", "1"], cwd=tmp_path, env=environment)
    assert done.returncode == 0 and requests == [], done.stderr
    best, _, worst = callsign.Study.open(tmp_path / "study").trials
    curve = [report["val_loss"] for report in best.reports.values() if "val_loss" in report]
    assert curve == [2**-4, 2**-8, 2**-12] and best.value == 2**-12
    assert (best.state, worst.state) == ("complete", "pruned")
