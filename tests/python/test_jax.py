import sys

import flax.core
import flax_linen
import flax_nnx
import jax
import jax.numpy as jnp
import jax_object
import jax_tasks
import killed_sweep
import numpy as np
import optax
import pytest
from flax import nnx
from support import module, write

import callsign


@pytest.fixture(scope="module")
def cluster():
    with callsign.Cluster.local("jax_tasks", cpus=1) as opened:
        yield opened


def assert_same_tree(found, expected):
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for one, other in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert type(one) is type(other) and np.all(one == other)
        assert getattr(one, "dtype", None) == getattr(other, "dtype", None)


def test_an_annotated_array_arrives_as_jaxs_without_a_copy(cluster):
    sent = jnp.arange(1 << 18, dtype=jnp.bfloat16)
    back, is_jax, mapping = cluster.submit(jax_tasks.inspect, sent).result()
    assert is_jax and "memfd:callsign" in mapping
    assert_same_tree(back, sent)


def test_narrowing_is_never_silent(cluster):
    for array in (np.array([2**40 + 1]), np.zeros(2)):
        with pytest.raises(callsign.SignatureMismatch, match="argument x: JAX would narrow"):
            cluster.submit("jax.inspect", array).result()
    with pytest.raises(callsign.SignatureMismatch, match="argument params: JAX would narrow"):
        cluster.submit("jax.scale", jax_tasks.Settings(jnp.float32(2), 1), [np.ones(2)]).result()
    with pytest.raises(callsign.StructureMismatch, match=r"expected i32\[1\], found i64\[1\]"):
        callsign.rebuild(np.array([2**40 + 1]), like=jnp.zeros(1, jnp.int32))
    with pytest.raises(callsign.StructureMismatch, match="doesn't fit the template's int32"):
        callsign.rebuild(2**40 + 1, like=jnp.int32(0))
    with jax.enable_x64():
        assert callsign.rebuild(np.array([2**40 + 1]), like=jnp.zeros(1, int))[0] == 2**40 + 1


def test_keys_give_the_same_numbers_there(cluster):
    key = jax.random.key(7)
    number = float(jax.random.uniform(key))
    assert cluster.submit("jax.draw", key, key).result() == (number, number, "key<fry>")
    resumed = cluster.options(retry_exceptions=True).submit("jax.resume", key).result()
    assert resumed == jax.random.uniform(jax.random.fold_in(key, 1))


def test_a_jitted_function_can_be_registered_and_takes_static_fields(cluster):
    settings = jax_tasks.Settings(jnp.float32(2), layers=3)
    result = cluster.submit(jax_tasks.scale, settings, {"w": jnp.ones(2)}).result()
    assert result["w"].tolist() == [6, 6]


@jax.tree_util.register_pytree_node_class
class Keyless:
    def __init__(self, *children):
        self.children = children

    def tree_flatten(self):
        return self.children, None

    @classmethod
    def tree_unflatten(cls, _, children):
        return cls(*children)


def trees(seed):
    params = {"w": jax.random.normal(jax.random.key(seed), (2, 3)), "b": None}
    optimizer = optax.inject_hyperparams(optax.adamw)(learning_rate=0.1 + seed)
    return {
        "frozen": flax.core.freeze({"dense": params}),
        "optax": optimizer.update(params, optimizer.init(params), params)[1],
        "keys": [jax.random.split(jax.random.key(seed), 3), jax.random.key(seed, impl="rbg")],
        "nnx": nnx.state(flax_nnx.Model(flax_nnx.Options(), seed)),
        "custom": Keyless(jnp.float32(seed), (seed,)),
        "settings": jax_tasks.Settings(jnp.float32(seed), layers=seed),
    }


def test_pytrees_come_back_through_a_template_in_one_line(cluster, tmp_path):
    sent = trees(1)
    plain = cluster.submit("echo", sent).result()
    assert plain["optax"]["inner_state"][0]["mu"]["w"].shape == (2, 3)
    callsign.save(tmp_path / "trees", sent)
    assert_same_tree(callsign.rebuild(plain, like=trees(2)), sent)
    assert_same_tree(callsign.load(tmp_path / "trees", like=trees(2)), sent)
    outline = jax.eval_shape(lambda: trees(2)["nnx"])
    assert_same_tree(callsign.rebuild(plain["nnx"], like=outline), sent["nnx"])


def test_code_among_the_data_is_named(cluster):
    for thing, words in [
        (jax.jit(jnp.sin), "x is the jitted function sin.*register it"),
        (flax_linen.Mlp((2,)), "x is a Flax module.*send its options and parameters"),
        (flax_nnx.Model(flax_nnx.Options(), 0), r"x is a Flax module.*nnx.state\(model\)"),
        (optax.adam(0.1), "x.init is the function init_fn"),
        (jax.nn.relu, "x is the jitted function relu"),
        (jax_object.Predictor(), "x is an object of type jax_object.Predictor"),
    ]:
        with pytest.raises(callsign.NotData, match="(?s)" + words):
            cluster.submit("echo", thing)

    def train(state: flax_linen.TrainState):
        pass

    with pytest.raises(callsign.SignatureMismatch, match=r"callsign.rebuild\(value, like="):
        callsign.function("f")(train)


def test_example_linen(without_pickle):
    x, y = flax_linen.data()
    (_, slow_loss), (state, loss) = flax_linen.main(without_pickle(flax_linen))
    assert isinstance(state, flax_linen.TrainState) and state.step == 100
    assert loss < slow_loss and loss < 0.1 * y.var()

    here = flax_linen.fresh_state(flax_linen.Config(), x)
    for _ in range(100):
        here, _ = flax_linen.step(here, x, y)
    assert_same_tree((state.params, state.opt_state), (here.params, here.opt_state))
    assert flax_linen.step(state, x, y)[1] == flax_linen.step(here, x, y)[1]


def test_example_nnx(without_pickle, tmp_path):
    flax_nnx.main(without_pickle(flax_nnx), tmp_path / "model.safetensors")
    saved = callsign.load(tmp_path / "model.safetensors")
    assert saved["options"] == {"hidden": 32, "dropout": 0.2, "steps": 60}
    losses = saved["statistics"]["losses"]
    assert len(losses) == 60 and losses[-1] < losses[0] / 2
    model = flax_nnx.restore(tmp_path / "model.safetensors")
    assert np.any(model.norm.mean[...] != 0)
    # In training mode, so that Dropout's key counts too.
    assert np.array_equal(model(flax_nnx.data()[0]), saved["statistics"]["outputs"])
    assert not np.array_equal(model(flax_nnx.data()[0]), saved["statistics"]["outputs"])


def test_example_object_with_a_jitted_function(without_pickle):
    results = jax_object.main(without_pickle(jax_object))
    local, batches = jax_object.data()
    assert all(np.array_equal(r.y, local(batch)) for r, batch in zip(results, batches, strict=True))
    assert len({result.process for result in results}) == 2
    assert {result.traces for result in results} == {1}


def test_a_killed_sweep_resumes_as_if_it_had_not_been(tmp_path):
    unbroken, resumed = killed_sweep.unbroken_and_resumed(
        jax_tasks, "jax.train", tmp_path, rate=0.1
    )
    _, fresh = jax_tasks.fresh_state(0.1)
    state = resumed.best_checkpoint(like=fresh)
    assert isinstance(state["losses"][5], jax.Array)
    assert_same_tree(state["adam"], unbroken.checkpoint(0, like=fresh)["adam"])
    plain = resumed.checkpoint(0)
    assert isinstance(plain["weights"], jax.Array) and plain["key"] == state["key"]
    with pytest.raises(callsign.StructureMismatch, match="an empty EmptyState"):
        callsign.rebuild(state["adam"][0], like=optax.EmptyState())


@pytest.mark.parametrize(
    ("outside", "inside", "fraction"),
    [
        ({}, {}, 0.375),
        ({"XLA_CLIENT_MEM_FRACTION": "0.9"}, {}, 0.375),
        ({}, {"XLA_CLIENT_MEM_FRACTION": "0.9"}, 0.375),
        ({"XLA_CLIENT_MEM_FRACTION": "0.9"}, {"XLA_PYTHON_CLIENT_MEM_FRACTION": "0.1"}, 0.1),
    ],
)
def test_jax_keeps_to_its_share_of_a_gpu_whichever_variable_is_set(
    tmp_path, monkeypatch, outside, inside, fraction
):
    for name, value in outside.items():
        monkeypatch.setenv(name, value)
    ask = f"os.environ.update({inside}) or xla_client.generate_pjrt_gpu_plugin_options()"
    imports = "import json, os\nfrom jaxlib import xla_client\n"
    source = module(tmp_path / "answer.py", f"{imports}return {ask}")
    script = write(tmp_path / "program.py", f"{imports}print(json.dumps({ask}))")
    program = f"program()={sys.executable} {script}"
    with callsign.Cluster.local(source, programs=program, gpus=1) as cluster:
        for name in ("answer", "program"):
            assert cluster.options(gpus=0.5).submit(name).result()["memory_fraction"] == fraction
