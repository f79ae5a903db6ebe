import keras
import killed_sweep
import numpy as np
import tensorflow as tf

import callsign


@callsign.function("keras.resume")
def resume(by_template: bool, gate: str) -> None:
    task = callsign.context()
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Dense(8), keras.layers.Dropout(0.2), keras.layers.Dense(1)]
    model = keras.Sequential([keras.Input((4,)), *layers])
    model.compile(keras.optimizers.Adam(0.05), "mse")
    model.optimizer.build(model.trainable_variables)
    # A model's variables include the state of its dropout.
    state = {"model": model.variables, "adam": model.optimizer.variables, "epoch": tf.constant(0)}
    if saved := task.restore(like=state if by_template else None):
        assert isinstance(saved["epoch"], tf.Tensor)
        for variable, value in zip(model.variables, saved["model"], strict=True):
            variable.assign(value)
        model.optimizer.set_weights(saved["adam"])
    for epoch in range(int((saved or state)["epoch"]), 6):
        x = np.random.default_rng(epoch).normal(size=(16, 4))
        history = model.fit(x, x[:, :1], shuffle=False, verbose=0).history
        task.report(loss=history["loss"][0], attempt=task.attempt)
        task.checkpoint({**state, "epoch": tf.constant(epoch + 1)})
        killed_sweep.pause_after(epoch, gate)
