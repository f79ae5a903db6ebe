import mxnet_seeds
import numpy as np
import pytest

import callsign


def test_example_mxnet(without_pickle):
    assert np.__version__.startswith("1.23.")
    results = mxnet_seeds.main(without_pickle(mxnet_seeds), [0, 1, 2, 0])
    assert all(accuracy > 0.9 for _, accuracy in results)
    weights = [params["dense1_weight"] for params, _ in results]
    assert [results[0][0][f"dense{n}_bias"].size for n in (1, 2, 3)] == [128, 64, 10]
    assert np.array_equal(weights[0], weights[3]) and not np.array_equal(weights[0], weights[1])


def test_a_module_is_not_data(tmp_path):
    with pytest.raises(callsign.NotData, match="an MXNet module"):
        callsign.save(tmp_path / "a", mxnet_seeds.network())
