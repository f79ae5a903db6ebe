import keras
import keras_lstm
import keras_tasks
import killed_sweep
import numpy as np
import pytest
import tensorflow as tf
from support import module

import callsign


def test_example_keras(without_pickle):
    model, loss = keras_lstm.main(without_pickle(keras_lstm))
    x, y = keras_lstm.data()
    assert loss < 0.05 * y.var()
    assert model.evaluate(x, y, verbose=0) == pytest.approx(loss, rel=1e-4)
    assert np.any(model.layers[1].gain.numpy() != 1)


def test_tensors_and_variables_are_data_and_models_are_not(tmp_path):
    model = keras_lstm.build(2)
    callsign.save(tmp_path / "a", [tf.constant([1, 2]), tf.Variable(3.0), model.weights[0]])
    constant, variable, weight = callsign.load(tmp_path / "a")
    assert constant.tolist() == [1, 2] and variable == 3 and weight.shape == (1, 8)
    with pytest.raises(callsign.NotData, match=r"(?s)a Keras model.*get_weights"):
        callsign.save(tmp_path / "a", model)
    with pytest.raises(callsign.NotData, match="the jitted function"):
        callsign.save(tmp_path / "a", tf.function(keras_lstm.data))


@pytest.mark.parametrize("by_template", [False, True])
def test_a_killed_sweep_resumes_as_if_it_had_not_been(tmp_path, by_template):
    studies = killed_sweep.unbroken_and_resumed(
        keras_tasks, "keras.resume", tmp_path, by_template=by_template
    )
    for one, other in zip(*(each.checkpoint(0)["adam"] for each in studies), strict=True):
        assert isinstance(one, keras.Variable) and np.array_equal(one.numpy(), other.numpy())


def test_a_share_of_a_gpu_limits_its_memory(tmp_path):
    lines = [
        "import tensorflow",
        "from tensorflow.python.eager.context import context",
        "return tensorflow.zeros(1), context().config.gpu_options.per_process_gpu_memory_fraction",
    ]
    with callsign.Cluster.local(
        module(tmp_path / "answer.py", "\n".join(lines)), gpus=1
    ) as cluster:
        assert cluster.options(gpus=0.5).submit("answer").result()[1] == 0.375
        assert cluster.options(gpus=1).submit("answer").result()[1] == 0
