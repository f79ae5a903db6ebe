import fcntl
import os

import pytest
from support import module, write

import callsign
from callsign._caches import prune

JAX = """import os, jax, numpy as np
events = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event.split("/")[-1]))
f = jax.jit(lambda x: x * 3 + 1)
return float(f(np.float32(2))), os.getpid(), *map(events.count, ["cache_hits", "cache_misses"])"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CALLSIGN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_second_executor_loads_a_jitted_function_from_disk(tmp_path, cache):
    with callsign.Cluster.local(module(tmp_path / "m.py", JAX), cpus=1, max_calls=1) as cluster:
        first, second = (cluster.submit("answer").result() for _ in range(2))
    assert first[1] != second[1]
    assert (first[0], *first[2:]) == (7, 0, 1)
    assert (second[0], *second[2:]) == (7, 1, 0)
    assert list(cache.glob("python/*/jax/*"))


@pytest.mark.parametrize("how", ["import helper", "helper = __import__('hel' + 'per')"])
def test_numba_reuses_its_cache_until_a_file_that_it_calls_into_changes(tmp_path, how):
    helper = "import numba\n@numba.njit\ndef value(): return {}"
    write(tmp_path / "helper.py", helper.format(1))
    body = f"import numba\n{how}\nf = numba.njit(cache=True)(lambda: helper.value())\n"
    main = module(tmp_path / "m.py", body + "return f(), len(f.stats.cache_hits)")
    with callsign.Cluster.local(main, cpus=1, max_calls=1) as cluster:
        assert [cluster.submit("answer").result() for _ in range(2)] == [(1, 0), (1, 1)]
        write(tmp_path / "helper.py", helper.format(2))
        cluster.reload()
        assert cluster.submit("answer").result() == (2, 0)
    assert not list(tmp_path.glob("__pycache__/*.nb?"))


def test_the_users_own_settings_stand(tmp_path, cache, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", "/elsewhere/jax")
    monkeypatch.setenv("NUMBA_CACHE_DIR", "/elsewhere/numba")
    with callsign.Cluster.local(
        module(tmp_path / "m.py", "import os\nreturn {**os.environ}")
    ) as cluster:
        found = cluster.submit("answer").result()
    assert found["JAX_COMPILATION_CACHE_DIR"] == "/elsewhere/jax"
    assert found["NUMBA_CACHE_DIR"] == "/elsewhere/numba"
    assert "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in found
    assert found["TORCHINDUCTOR_CACHE_DIR"].startswith(str(cache))


def test_a_cache_that_others_can_write_is_refused(tmp_path, cache):
    cache.mkdir()
    cache.chmod(0o777)
    with pytest.raises(callsign.BadFile, match="other users can write"):
        callsign.Cluster.local(module(tmp_path / "m.py", "return 1"))


def test_the_least_recently_used_go_first_but_not_a_build_in_use(tmp_path):
    names = ["held/numba/f", "old/torch/f", "jax/old", "new/numba/f", "jax/new"]
    for age, name in enumerate(names):
        paths = [write(tmp_path / "cpu" / name, "x" * 100)]
        if not name.startswith("jax"):
            paths.append(write(paths[0].parents[1] / "lock", ""))
        for path in paths:
            os.utime(path, (age, age))
    with open(tmp_path / "cpu" / "held" / "lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        prune(tmp_path, 250)
    kept = [name for name in names if (tmp_path / "cpu" / name).exists()]
    assert kept == ["held/numba/f", "new/numba/f", "jax/new"]
