"""A Keras model with an LSTM and a layer that uses tf.function trains on a worker, and its weights
come back."""

from typing import Annotated

import numpy as np
import tensorflow as tf

import callsign


class Gain(tf.keras.layers.Layer):
    def build(self, shape: tuple[int, ...]) -> None:
        self.gain = self.add_weight(shape=(shape[-1],), initializer="ones")

    @tf.function
    def call(self, x: tf.Tensor) -> tf.Tensor:
        return x * self.gain


def build(units: int) -> tf.keras.Sequential:
    layers = tf.keras.layers
    model = tf.keras.Sequential([layers.Input((6, 1)), layers.LSTM(units), Gain(), layers.Dense(1)])
    model.compile(optimizer=tf.keras.optimizers.Adam(0.02), loss="mse")
    return model


@callsign.function("keras.train")
def train(
    x: Annotated[np.ndarray, "f32[n,6,1]"],
    y: Annotated[np.ndarray, "f32[n,1]"],
    units: int = 8,
    epochs: int = 15,
) -> tuple[list[np.ndarray], float]:
    tf.keras.utils.set_random_seed(0)
    model = build(units)
    model.fit(x, y, epochs=epochs, verbose=0)
    return model.get_weights(), model.evaluate(x, y, verbose=0)


def data() -> tuple[np.ndarray, np.ndarray]:
    x = np.random.default_rng(0).normal(size=(256, 6, 1)).astype(np.float32)
    return x, x.mean(axis=1)


def main(cluster: callsign.Cluster) -> tuple[tf.keras.Sequential, float]:
    weights, loss = cluster.submit(train, *data(), units=8).result()
    model = build(8)
    model.set_weights(weights)
    return model, loss


if __name__ == "__main__":
    with callsign.Cluster.local() as cluster:
        model, loss = main(cluster)
    print(f"loss {loss:.5f} on the worker, {model.evaluate(*data(), verbose=0):.5f} here")
