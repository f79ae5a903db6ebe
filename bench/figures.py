"""Medians with their spread, in Markdown tables."""

import statistics
from collections.abc import Sequence


def number(value: float) -> str:
    """To three digits."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def spread(samples: Sequence[float]) -> str:
    return (
        f"{number(statistics.median(samples))} ({number(min(samples))} to {number(max(samples))})"
    )


def print_table(title: str, rows: Sequence[Sequence[str]]) -> None:
    print(f"\n{title}\n")
    for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]):
        print("| " + " | ".join(row) + " |", flush=True)
