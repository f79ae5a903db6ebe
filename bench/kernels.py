"""The example kernels, beside jax.jit, Numba and the same source built portably ahead of time.

Usage: kernels.py BIN [--quick], where BIN holds the callsign and bench_kernels programs.

Everything runs on one core, compilers included, and every side's answer is checked. Each side is
timed inside its own process, on arrays that are there already, with the allocation of its result.
Each round is a new process with empty caches, and the sides take turns within it. One more row has
attention, which is the example that uses parallel_for, on two cores.
"""

import contextlib
import json
import math
import multiprocessing
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

EXAMPLES = Path(__file__).resolve().parent.parent / "examples" / "kernels"
sys.path.insert(0, str(EXAMPLES))

import jax  # noqa: E402
import jax_kernels  # noqa: E402
import numba_kernels  # noqa: E402
import reference  # noqa: E402

import callsign  # noqa: E402


class Workload(NamedTuple):
    title: str
    module: str
    function: str
    sizes: tuple[int, ...]


WORKLOADS = [
    Workload("GELU", "activations", "nn.gelu", (2**20,)),
    Workload("softmax", "activations", "nn.softmax", (1024, 1024)),
    Workload("layer norm", "activations", "nn.layer_norm", (1024, 1024)),
    Workload("attention", "attention", "nn.attention", (8, 256, 64)),
    Workload("small MLP", "mlp_step", "nn.mlp_step", (32, 64, 128, 64, 10)),
    Workload("large MLP", "mlp_step", "nn.mlp_step", (128, 784, 128, 64, 10)),
]
# What is measured, and beside what.
COMPARISONS = [
    ("steady", "JAX"),
    ("steady", "Numba"),
    ("steady", "portable"),
    ("whole call", "JAX"),
    ("first call", "JAX first call"),
    ("first call", "Numba first call"),
    ("from disk", "JAX first call"),
    ("module load", "JAX first call"),
]
COMPILED, DISK, MEMORY = 1, 2, 3

# Makes a number of calls, and returns their median time.
Side = Callable[[int], float]
ready: Callable[[Any], Any] = jax.block_until_ready


class Trial:
    """One round of one workload."""

    def __init__(self, programs: Path, folder: Path, workload: Workload) -> None:
        self.programs, self.folder, self.workload = programs, folder, workload
        self.arguments = reference.inputs(workload.function, workload.sizes)
        self.source = EXAMPLES / f"{workload.module}.cpp"
        self.times: dict[str, float] = {}
        callsign.save(folder / "arguments", self.arguments, durable=False)

    def check(self, result: Any) -> None:
        if not reference.error(self.workload.function, self.arguments, result) < 1e-5:
            raise RuntimeError(f"{self.workload.title} has a wrong result")

    def in_python(self, name: str, call: Callable[[], Any]) -> Side:
        start = time.perf_counter()
        result = call()
        self.times[f"{name} first call"] = time.perf_counter() - start
        self.check(result)

        def timed() -> float:
            start = time.perf_counter()
            call()
            return time.perf_counter() - start

        return lambda count: statistics.median(timed() for _ in range(count))

    @contextlib.contextmanager
    def native(self, module: Path, origin: int) -> Iterator[Side]:
        command: list[str | Path] = [
            self.programs / "bench_kernels",
            module,
            self.workload.function,
        ]
        command += [self.folder / "arguments", self.folder / "result"]
        command.append(str(len(os.sched_getaffinity(0))))
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, **pipes) as process:

            def calls(count: int, expected: int = MEMORY) -> float:
                assert process.stdin and process.stdout
                print(count, file=process.stdin, flush=True)
                seconds, came_from = json.loads(process.stdout.readline())
                if came_from != expected:
                    raise RuntimeError(f"the variant came from {came_from}, not {expected}")
                return float(seconds)

            assert process.stdout
            load_time, first_call = float(process.stdout.readline()), calls(1, origin)
            if origin == COMPILED:
                self.times |= {"module load": load_time, "first call": first_call}
            elif origin == DISK:
                self.times["from disk"] = first_call
            self.check(callsign.load(self.folder / "result"))
            yield calls

    def run(self, portable: Path, turns: int) -> dict[str, float]:
        name = self.workload.function
        jitted, compiled = jax.jit(jax_kernels.JAX[name]), numba_kernels.numba_functions()[name]
        on_device = ready(jax.device_put(self.arguments))
        with contextlib.ExitStack() as stack:
            sides = {
                "JAX": self.in_python("JAX", lambda: ready(jitted(*on_device))),
                "steady": stack.enter_context(self.native(self.source, COMPILED)),
            }
            stack.enter_context(self.native(self.source, DISK))
            sides["Numba"] = self.in_python("Numba", lambda: compiled(*self.arguments))
            sides["portable"] = stack.enter_context(self.native(portable, MEMORY))
            cluster = stack.enter_context(callsign.Cluster.local(self.source, cpus=1))
            held = [cluster.put(argument) for argument in self.arguments]
            sides["whole call"] = self.in_python(
                "whole", lambda: cluster.submit(name, *held).result()
            )
            rounds = [{key: side(20) for key, side in sides.items()} for _ in range(turns)]
        return self.times | {key: statistics.median(r[key] for r in rounds) for key in sides}

    def beside_jax(self, turns: int) -> dict[str, float]:
        jitted = jax.jit(jax_kernels.JAX[self.workload.function])
        on_device = ready(jax.device_put(self.arguments))
        with self.native(self.source, COMPILED) as ours:
            sides = {
                "steady": ours,
                "JAX": self.in_python("JAX", lambda: ready(jitted(*on_device))),
            }
            rounds = [{key: side(20) for key, side in sides.items()} for _ in range(turns)]
        return {key: statistics.median(r[key] for r in rounds) for key in sides}


def describe(seconds: float) -> str:
    return f"{seconds * 1e3:.0f} ms" if seconds >= 0.01 else f"{seconds * 1e6:.0f} us"


def report(results: dict[str, list[dict[str, float]]], comparisons: list[tuple[str, str]]) -> None:
    for ours, other in comparisons:
        print(f"\n{ours} / {other}")
        medians = []
        for title, rounds in results.items():
            ratios = [times[ours] / times[other] for times in rounds]
            medians.append(statistics.median(ratios))
            a, b = (describe(statistics.median(t[key] for t in rounds)) for key in (ours, other))
            spread = f"({min(ratios):.3f} to {max(ratios):.3f})"
            print(f"  {title:<15}{a:>9}{b:>9}  {medians[-1]:.3f} {spread}")
        mean = math.prod(medians) ** (1 / len(medians))
        print(f"  {'geometric mean':<35}{mean:.3f}, or 1/{1 / mean:.2f}")


def run_round(programs: Path, top: Path, quick: bool) -> dict[str, dict[str, float]]:
    # Neither peer's first call should pay for starting the peer up.
    jax.jit(lambda x: (x @ x).sum())(jax.numpy.ones((2, 2))).block_until_ready()
    numba_kernels.numba_functions()["nn.gelu"](reference.inputs("nn.gelu", [1])[0])
    times = {}
    for workload in WORKLOADS[2:3] if quick else WORKLOADS:
        folder = Path(tempfile.mkdtemp(dir=top))
        os.environ["CALLSIGN_CACHE"] = str(folder / "cache")
        portable = top / f"{workload.module}.so"
        if not portable.exists():
            build = ["build", f"{EXAMPLES}/{workload.module}.cpp", "T=f32", f"--out={portable}"]
            subprocess.run([programs / "callsign", *build], check=True, capture_output=True)
            shutil.rmtree(folder / "cache")
        times[workload.title] = Trial(programs, folder, workload).run(portable, 1 if quick else 5)
    return times


def run_attention(programs: Path, top: Path, quick: bool) -> dict[str, float]:
    folder = Path(tempfile.mkdtemp(dir=top))
    os.environ["CALLSIGN_CACHE"] = str(folder / "cache")
    return Trial(programs, folder, WORKLOADS[3]).beside_jax(1 if quick else 5)


def on_cores(cores: list[int], run: Callable[..., Any], *arguments: Any) -> Any:
    """In a new process, since XLA keeps compiled parts even when JAX's caches are cleared."""
    os.sched_setaffinity(0, cores)
    with multiprocessing.get_context("spawn").Pool(1) as process:
        return process.apply(run, arguments)


def main() -> None:
    programs, quick = Path(sys.argv[1]).resolve(), "--quick" in sys.argv
    os.environ["CALLSIGN_COMMAND"] = str(programs / "callsign")
    cores = sorted(os.sched_getaffinity(0))[-2:]
    rounds, threaded = [], []
    with tempfile.TemporaryDirectory() as top:
        for _ in range(1 if quick else 5):
            rounds.append(on_cores(cores[-1:], run_round, programs, Path(top), quick))
            threaded.append(on_cores(cores, run_attention, programs, Path(top), quick))
    print(f"JAX {jax.__version__}; medians of {len(rounds)} rounds, with the ratio's range")
    report({title: [times[title] for times in rounds] for title in rounds[0]}, COMPARISONS)
    print(f"\nOn {len(cores)} cores:", end="")
    report({WORKLOADS[3].title: threaded}, COMPARISONS[:1])


if __name__ == "__main__":
    main()
