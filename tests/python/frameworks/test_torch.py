import os

import gang_ddp
import killed_sweep
import pytest
import torch
import torch_tasks
from two_hosts import two_hosts

import callsign


def test_a_state_dict_goes_out_and_comes_back(without_pickle, tmp_path):
    cluster = without_pickle(torch_tasks)
    network, x = torch_tasks.model(0), torch.randn(32, 4)
    plain, outputs = cluster.submit(torch_tasks.train, network.state_dict(), x).result()
    state = callsign.rebuild(plain, like=network.state_dict())
    assert state._metadata and state["1.num_batches_tracked"] == 20
    network.load_state_dict(state)
    assert torch.equal(network.eval()(x), outputs)

    callsign.save(tmp_path / "model.safetensors", network.state_dict())
    fresh = torch_tasks.model(1)
    fresh.load_state_dict(callsign.load(tmp_path / "model.safetensors", like=fresh.state_dict()))
    assert torch.equal(fresh.eval()(x), outputs)

    for dtype in (torch.bfloat16, torch.int64, torch.complex64):
        sent = torch.arange(1 << 18).reshape(512, -1).to(dtype).T.conj()
        doubled, mapping = cluster.submit(torch_tasks.double, sent).result()
        assert torch.equal(doubled, sent * 2) and doubled.dtype == dtype
        assert "memfd:callsign" in mapping
    tiny = torch.tensor([0.5, -2]).to(torch.float8_e4m3fn)
    back = callsign.rebuild(cluster.submit("echo", tiny).result(), like=tiny)
    assert back.dtype == tiny.dtype and back.float().tolist() == [0.5, -2]
    for thing, words in [(network, "state_dict"), (torch.eye(2).to_sparse(), "no plain form")]:
        with pytest.raises(callsign.NotData, match=words):
            cluster.submit("echo", thing)


def test_a_second_executor_loads_compiled_code_from_the_workers_cache():
    with callsign.Cluster.local(torch_tasks.__file__, cpus=1, max_calls=1) as cluster:
        first, second = (cluster.submit("torch.compiled").result() for _ in range(2))
    assert (first[:2], second[:2]) == ((1, 0), (1, 1))
    assert first[2].startswith(os.environ["CALLSIGN_CACHE"])


@pytest.mark.parametrize("by_template", [False, True])
def test_a_killed_sweep_resumes_as_if_it_had_not_been(tmp_path, by_template):
    unbroken, resumed = killed_sweep.unbroken_and_resumed(
        torch_tasks, "torch.resume", tmp_path, by_template=by_template
    )
    expected = unbroken.checkpoint(0)
    for read in (
        lambda like: resumed.best_checkpoint(),
        lambda like: resumed.checkpoint(0, like=like),
        lambda like: callsign.load(resumed.path / "checkpoints" / "0.safetensors", like=like),
    ):
        training = torch_tasks.Training()
        training.load(read(training.state()))
        torch.testing.assert_close(training.state()["adam"]["state"], expected["adam"]["state"])
        torch.testing.assert_close(dict(training.state()["network"]), expected["network"])


def test_ddp_across_hosts_ends_with_the_same_weights_although_a_rank_is_killed(tmp_path):
    program = f"""
        import os, signal, time, callsign
        from pathlib import Path

        def process_of_rank_1():
            for entry in Path("/proc").glob("[0-9]*"):
                if b"\\0RANK=1\\0" in b"\\0" + (entry / "environ").read_bytes():
                    return int(entry.name)

        with callsign.Cluster.connect() as cluster:
            gang = cluster.options(ranks=2, retries=1)
            callsign.save("{tmp_path}/whole", gang.submit("ddp.train", 1000).result())
            broken = gang.submit("ddp.train", 1000)
            while len(broken.reports()) < 3:
                time.sleep(0.005)
            os.kill(process_of_rank_1(), signal.SIGKILL)
            callsign.save("{tmp_path}/broken", broken.result())
            print(broken.record().attempts)
    """
    with two_hosts(tmp_path, gang_ddp.__file__) as site:
        assert site.python(program) == "2\n"
    whole, broken = (callsign.load(tmp_path / name) for name in ("whole", "broken"))
    assert len(whole) == 4 and all((whole[name] == broken[name]).all() for name in whole)
