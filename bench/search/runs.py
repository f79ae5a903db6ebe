"""One search of one problem, in each of the ways that are compared."""

import dataclasses
import random
import time
from pathlib import Path
from typing import Any

from problems import EPOCHS, Params, load
from searchers import searcher


@dataclasses.dataclass(frozen=True)
class Run:
    method: str
    problem: str
    seed: int
    surrogates: Path | None
    trials: int = 100
    at_once: int = 1


def best_loss(run: Run) -> tuple[float, float]:
    """Returns the true loss of the point that looked best, and the seconds for each proposal. When
    trials run at once, they end in a random order."""
    problem, noise, order = load(run.problem, run.surrogates), *map(random.Random, [run.seed] * 2)
    running: list[tuple[Any, Params]] = []
    seen: list[tuple[float, int, Params]] = []
    seconds = 0.0
    with searcher(run.method, problem.parameters, run.seed, run.trials) as search:
        while len(seen) < run.trials:
            while len(running) < min(run.at_once, run.trials - len(seen)):
                start = time.process_time()
                running.append(search.ask())
                seconds += time.process_time() - start
            trial, params = running.pop(order.randrange(len(running)))
            seen.append((problem.observe(params, noise), len(seen), params))
            search.tell(trial, [seen[-1][0]])
    return problem.loss(min(seen)[2]), seconds / run.trials


def best_loss_with_stopping(run: Run) -> tuple[float, float]:
    """Spends the epochs of `trials` full trainings. Returns the best loss of a trial that had all
    its epochs, and how many trials began."""
    problem, epochs, finals, begun = load(run.problem, run.surrogates), run.trials * EPOCHS, [], 0
    with searcher(run.method, problem.parameters, run.seed, run.trials, stops=True) as search:
        while epochs > 0:
            trial, params = search.ask()
            begun += 1
            for epoch, loss in enumerate(problem.curve(params)[:epochs], 1):
                epochs -= 1
                if epoch == EPOCHS:
                    finals.append(loss)
                    search.tell(trial, [loss])
                elif search.report(trial, epoch, loss):
                    break
    return min(finals), begun


def trade_offs(run: Run) -> list[tuple[float, float]]:
    """The true loss and cost of each trial of a search for both."""
    problem, noise, found = load(run.problem, run.surrogates), random.Random(run.seed), []
    with searcher(run.method, problem.parameters, run.seed, run.trials, goals=2) as search:
        for _ in range(run.trials):
            trial, params = search.ask()
            search.tell(trial, [problem.observe(params, noise), problem.cost(params)])
            found.append((problem.loss(params), problem.cost(params)))
    return found
