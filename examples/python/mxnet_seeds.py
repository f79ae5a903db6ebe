"""An MXNet Module trains under several seeds at once, through joblib. It needs NumPy 1.23."""

from pathlib import Path
from typing import Annotated

import mxnet as mx
import numpy as np
from joblib import Parallel, delayed

import callsign


def network() -> mx.mod.Module:
    layer = mx.sym.Variable("data")
    for number, width in enumerate((128, 64), 1):
        layer = mx.sym.FullyConnected(layer, num_hidden=width, name=f"dense{number}")
        layer = mx.sym.Activation(layer, act_type="relu")
    layer = mx.sym.FullyConnected(layer, num_hidden=10, name="dense3")
    return mx.mod.Module(mx.sym.SoftmaxOutput(layer, name="softmax"))


@callsign.function("mxnet.train")
def train(
    seed: int, images: Annotated[np.ndarray, "f32[n,64]"], labels: Annotated[np.ndarray, "i64[n]"]
) -> tuple[dict[str, np.ndarray], float]:
    mx.random.seed(seed)
    np.random.seed(seed)
    batches = mx.io.NDArrayIter(images, labels.astype(np.float32), batch_size=32, shuffle=True)
    module = network()
    module.fit(batches, optimizer="adam", initializer=mx.init.Xavier(), num_epoch=5)
    return module.get_params()[0], module.score(batches, "acc")[0][1]


def data() -> dict[str, np.ndarray]:
    return callsign.load(Path(__file__).parents[1] / "digits" / "digits.npz")


def main(cluster: callsign.Cluster, seeds: list[int]) -> list[tuple[dict[str, np.ndarray], float]]:
    digits = data()
    with cluster.joblib():
        return Parallel()(delayed(train)(seed, **digits) for seed in seeds)


if __name__ == "__main__":
    with callsign.Cluster.local(workers=2) as cluster:
        for seed, (_, accuracy) in enumerate(main(cluster, [0, 1, 2, 3])):
            print(f"seed {seed}: accuracy {accuracy:.3f} on the training set")
