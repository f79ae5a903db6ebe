"""Saves the weights of the quickest network on a study's Pareto front that is accurate enough."""

import argparse
import sys

from digitnet import data, model

import callsign


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", help="the study's directory")
    parser.add_argument("--min-accuracy", type=float, default=0.95)
    parser.add_argument("--out", default="digitnet.safetensors")
    options = parser.parse_args()

    study = callsign.Study.open(options.study)
    accurate = [each for each in study.front if each.values["accuracy"] >= options.min_accuracy]
    if not accurate:
        sys.exit(f"No trial has an accuracy of {options.min_accuracy}. Run more, or ask for less.")
    trial = min(accurate, key=lambda each: each.values["latency_ms"])

    network = model.build(trial.params["channels"], trial.params["layers"])
    network.load_state_dict(study.checkpoint(trial)["network"])
    callsign.save(options.out, network.state_dict())
    _, validation = data.load()
    print(f"trial {trial.number}: {trial.params}")
    print(f"accuracy {model.accuracy(network, validation):.3f}, saved to {options.out}")


if __name__ == "__main__":
    main()
