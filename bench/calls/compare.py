"""Callsign's calls beside its peers' and the floor's. Every round starts each subject anew, one at
a time, and each ratio is taken within a round."""

import argparse
import dataclasses
import json
import socket
import statistics
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import measures
from figures import number, print_table, spread
from measures import (
    CHAIN,
    COLD,
    LARGE,
    LARGE_RESULT,
    MAP,
    MEMORY,
    ROUND_TRIP,
    SHORTEST,
    SMALL,
    SMALL_RESULT,
    START,
    SUBMIT,
)
from subject import CPP, CPP_TCP, ECHO, FLOORS, PEERS, PYTHON, PYTHON_TCP, SOCKET, Subject

# By subject, and then by measure.
Round = dict[str, dict[str, float]]


def advantages(rounds: list[Round], measure: str, ours: str, rival: str) -> list[float]:
    """How many times better, in each round."""
    power = 1 if measures.UNITS[measure].endswith("/s") else -1
    # A floor's bytes take as long in either direction.
    theirs = LARGE if measure == LARGE_RESULT and rival in FLOORS else measure
    return [(each[ours][measure] / each[rival][theirs]) ** power for each in rounds]


@dataclasses.dataclass(frozen=True)
class Target:
    """How many times better than the rival Callsign means to be, in C++ and in Python."""

    measure: str
    goals: tuple[float, float] | None
    rival: str = "Ray"

    @property
    def label(self) -> str:
        return self.measure + (" by TCP" if self.rival in FLOORS else "")

    def advantages(self, rounds: list[Round], language: int) -> list[float]:
        """Empty if it is not measured in that language."""
        ours = ((CPP_TCP, PYTHON_TCP) if self.rival in FLOORS else (CPP, PYTHON))[language]
        is_measured = self.measure in rounds[0][ours]
        return advantages(rounds, self.measure, ours, self.rival) if is_measured else []


TARGETS = (
    Target(ROUND_TRIP, (20, 8)),
    Target(SUBMIT, (200, 250)),
    Target(MAP, (400, 60)),
    Target(MAP, (3, 1), "ProcessPool"),
    Target(CHAIN, (15, 10)),
    Target(SMALL, (15, 15)),
    Target(LARGE, (3, 3)),
    Target(COLD, None),
    Target(SMALL_RESULT, None),
    Target(LARGE_RESULT, None),
    Target(START, (40, 8)),
    Target(MEMORY, (12, 4)),
    Target(SHORTEST, (100, 25)),
    Target(ROUND_TRIP, (1 / 2, 1 / 4), ECHO),
    Target(LARGE, (0.6, 0.6), SOCKET),
    Target(LARGE_RESULT, (0.6, 0.6), SOCKET),
)


def print_by_measure(title: str, subjects: Sequence[str], cell: Callable[[str, str], str]) -> None:
    rows = [["Measure", *subjects]]
    for measure in measures.UNITS:
        if any(cells := [cell(measure, subject) for subject in subjects]):
            rows.append([measure, *cells])
    print_table(title, rows)


def print_figures(rounds: list[Round], peers: Sequence[str]) -> None:
    def median(measure: str, subject: str) -> str:
        if measure not in rounds[0][subject]:
            return ""
        middle = statistics.median(each[subject][measure] for each in rounds)
        return f"{number(middle)} {measures.UNITS[measure]}"

    def advantage(measure: str, peer: str) -> str:
        is_shared = measure in rounds[0][peer] and measure != measures.IDLE
        return spread(advantages(rounds, measure, PYTHON, peer)) if is_shared else ""

    print_by_measure(f"On one host: medians of {len(rounds)} rounds", (CPP, PYTHON, *peers), median)
    print_by_measure("By TCP, and the floors", (CPP_TCP, PYTHON_TCP, *FLOORS), median)
    print_by_measure(f"How many times better {PYTHON} is: median (range)", peers, advantage)


def print_ratios(rounds: list[Round]) -> None:
    rows = [["Measure", "Beside", "C++", "Aim", "Python", "Aim"]]
    for target in TARGETS:
        if target.rival in rounds[0]:
            rows.append([target.label, target.rival])
            for language in (0, 1):
                ratios = target.advantages(rounds, language)
                if not ratios:
                    rows[-1] += ["", ""]
                    continue
                goal = target.goals[language] if target.goals else 0
                missed = ", missed" if statistics.median(ratios) < goal else ""
                rows[-1] += [spread(ratios), f"{goal:g}{missed}" if goal else ""]
    print_table("How many times better: median (range)", rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the build's bin directory")
    parser.add_argument("--quick", action="store_true", help="only see that it runs")
    parser.add_argument("--rounds", type=int)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--json", type=Path, help="write every round's figures there")
    parser.add_argument("--chart", type=Path, help="draw the ratios to Ray there, as SVG")
    options = parser.parse_args()
    if set(options.peers) - {"ProcessPool"} and len(socket.if_nameindex()) > 1:
        parser.error("the peers listen on the network, so run this through bench/run")
    sizes = measures.QUICK if options.quick else measures.Sizes()
    rounds: list[Round] = [{} for _ in range(options.rounds or sizes.rounds)]
    for at, found in enumerate(rounds):
        for name in (PYTHON, CPP, *options.peers, CPP_TCP, PYTHON_TCP, *FLOORS):
            print(f"round {at + 1} of {len(rounds)}: {name}", file=sys.stderr)
            with Subject(name, options.programs.resolve()) as subject:
                found[name] = measures.measure(subject, sizes)
    if options.json:
        options.json.write_text(json.dumps({"version": 1, "rounds": rounds}, indent=1))
    print_figures(rounds, options.peers)
    print_ratios(rounds)
    if options.chart:
        import chart

        against_ray = [
            each for each in TARGETS if each.rival == "Ray" and each.advantages(rounds, 0)
        ]
        chart.draw(
            {each.label: [each.advantages(rounds, at) for at in (0, 1)] for each in against_ray},
            options.chart,
        )


if __name__ == "__main__":
    main()
