"""The CUDA examples beside jax.jit and torch.compile, on one GPU. scripts/test-gpu runs this.

Each side is timed inside its own process, on f32 arrays that are on the device already. A call
allocates its result and waits for the GPU. No side uses TF32, and every side's answer is checked.
Our calls start from C++, as in a module, while the peers' include their dispatch from Python. That
favours us on the small sizes, so the large ones are the fair comparison of the kernels.
"""

import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
sys.path += [str(ROOT / "bench"), str(ROOT / "examples" / "kernels")]
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import jax  # noqa: E402
import jax_kernels  # noqa: E402
import reference  # noqa: E402
import torch  # noqa: E402

import callsign  # noqa: E402

WORKLOADS = [
    ("nn.softmax", (1024, 1024)),
    ("nn.softmax", (8192, 4096)),
    ("nn.layer_norm", (1024, 1024)),
    ("nn.layer_norm", (8192, 4096)),
    ("nn.mlp_step", (128, 784, 128, 64, 10)),
    ("nn.mlp_step", (1024, 1024, 2048, 1024, 10)),
]
CALLS, ROUNDS = 200, 5
ready: Callable[[Any], Any] = jax.block_until_ready


def torch_mlp_step(x: Any, labels: Any, *parameters_and_rate: Any) -> Any:
    *parameters, rate = parameters_and_rate

    def loss_of(parameters: Any) -> Any:
        w1, b1, w2, b2, w3, b3 = parameters
        scores = ((x @ w1 + b1).relu() @ w2 + b2).relu() @ w3 + b3
        return torch.nn.functional.cross_entropy(scores, labels)

    slopes, loss = torch.func.grad_and_value(loss_of)(parameters)
    return loss, *(p - rate * s for p, s in zip(parameters, slopes, strict=True))


TORCH: dict[str, Callable[..., Any]] = {
    "nn.softmax": lambda x: x.softmax(-1),
    "nn.layer_norm": lambda x, a, b: torch.nn.functional.layer_norm(x, a.shape, a, b),
    "nn.mlp_step": torch_mlp_step,
}


def median_seconds(call: Callable[[], Any]) -> float:
    times = []
    for _ in range(CALLS):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure(cluster: callsign.Cluster, name: str, sizes: tuple[int, ...]) -> dict[str, float]:
    arguments = reference.inputs(name, sizes)
    gpu, held = cluster.options(gpus=1), [cluster.put(each) for each in arguments]
    jitted, for_jax = jax.jit(jax_kernels.JAX[name]), jax.device_put(arguments)
    compiled = torch.compile(TORCH[name], dynamic=False)
    for_torch = [a if isinstance(a, float) else torch.from_numpy(a).cuda() for a in arguments]
    from_torch = jax.tree.map(lambda tensor: tensor.cpu().numpy(), compiled(*for_torch))
    for result in gpu.submit(name, *held).result(), jitted(*for_jax), from_torch:
        # Rounding may flip a ReLU whose input is nearly 0.
        if not reference.error(name, arguments, result) < (1e-3 if "mlp" in name else 1e-5):
            raise RuntimeError(f"{name} of {sizes} has a wrong result")
    sides: dict[str, Callable[[], float]] = {
        "Callsign": lambda: gpu.submit(f"time.{name}", CALLS, *held).result(),
        "jax.jit": lambda: median_seconds(lambda: ready(jitted(*for_jax))),
        "torch.compile": lambda: median_seconds(
            lambda: (compiled(*for_torch), torch.cuda.synchronize())
        ),
    }
    rounds = [{side: run() for side, run in sides.items()} for _ in range(ROUNDS)]
    return {side: statistics.median(each[side] for each in rounds) for side in sides}


def main() -> None:
    jax.config.update("jax_default_matmul_precision", "highest")  # type: ignore[no-untyped-call]
    print(f"{torch.cuda.get_device_name()}; JAX {jax.__version__}; PyTorch {torch.__version__}")
    modules = [ROOT / "bench/gpu/timing.cu", *sorted((ROOT / "examples/cuda").glob("*.cu"))]
    ratios: dict[str, list[float]] = {"jax.jit": [], "torch.compile": []}
    with callsign.Cluster.local(modules, gpus=1) as cluster:
        for name, sizes in WORKLOADS:
            times = measure(cluster, name, sizes)
            line = f"{name} {sizes}: {times['Callsign'] * 1e6:.0f} us"
            for peer, earlier in ratios.items():
                earlier.append(times[peer] / times["Callsign"])
                line += f", {earlier[-1]:.2f} times as fast as {peer}"
            print(line, flush=True)
    for peer, each in ratios.items():
        print(f"geometric mean: {statistics.geometric_mean(each):.2f} times as fast as {peer}")


if __name__ == "__main__":
    main()
