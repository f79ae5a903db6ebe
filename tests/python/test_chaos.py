"""A sweep on eight hosts whose workers are preempted, stalled and partitioned.

CALLSIGN_CHAOS="SEED TRIALS" chooses another run.
"""

import collections
import os
import random
import sys
import time

import pytest
from site_of_hosts import Site
from support import CALLSIGN, Faults, eventually, write

import callsign

HOSTS = range(1, 9)
SEED, TRIALS = map(int, os.environ.get("CALLSIGN_CHAOS", "1 64").split())
TASKS = """
    import concurrent.futures, time, numpy, callsign

    def batch(seed, epoch):
        time.sleep(0.1)
        return numpy.random.default_rng([seed, epoch]).normal(size=(32, 8))

    @callsign.function("train")
    def train(rate: float) -> float:
        task = callsign.context()
        start, weights = task.restore() or (0, numpy.zeros(8))
        with concurrent.futures.ProcessPoolExecutor(1) as loader:
            for epoch in range(start, 10):
                x = loader.submit(batch, task.seed, epoch).result()
                weights = weights - rate * x.T @ (x @ weights - x.sum(axis=1)) / len(x)
                task.report(step=epoch, loss=abs(weights - 1).sum())
                task.checkpoint((epoch + 1, weights))
        return abs(weights - 1).sum()
"""
DRIVER = """if True:
    import callsign, sys
    config = {"method": "random", "seed": 1, "function": "train", "metric": {"name": "loss"}}
    config["parameters"] = {"rate": {"min": 0.01, "max": 0.5}}
    with callsign.Cluster.connect(worker_timeout=2, wait_for_worker=120) as cluster:
        cluster.options(retries=100).sweep(config, sys.argv[1], trials=int(sys.argv[2]))
"""


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path, ["ip"])
    try:
        site.environment["CALLSIGN_TRANSPORT"] = "tcp"
        site.shell(f"""
            ip link add lan up type bridge
            ip address add 10.82.0.100/24 dev lan
            for n in {" ".join(map(str, HOSTS))}; do
              ip netns add host$n
              ip link add cable$n master lan up type veth peer name eth0 netns host$n
              ip -n host$n address add 10.82.0.$n/24 dev eth0
              ip -n host$n link set eth0 up
            done""")
        write(site.project / "train.py", TASKS)
        yield site
    finally:
        site.close()


def test_every_trial_completes_with_the_values_of_a_quiet_run(site):
    faults = Faults(site.folder / "faults", site.home / ".callsign")
    site.environment.update(faults.environment)

    def processes_of(host):
        return site.run("ip", "netns", "pids", f"host{host}").stdout.split()

    def signal_all(host, name):
        site.run("kill", f"-{name}", *processes_of(host), check=False)

    def start(host):
        worker = f"{CALLSIGN} worker --module train.py --cpus 1 --listen 10.82.0.{host}"
        site.shell(f"ip netns exec host{host} {worker} >>~/log{host} 2>&1 </dev/null &")

    def preempt(host):
        signal_all(host, "TERM"), signal_all(host, "TERM")
        return lambda: start(host)

    def freeze(host):
        signal_all(host, "STOP")
        return lambda: signal_all(host, "CONT")

    def partition(host):
        site.shell(f"ip link set cable{host} nomaster")
        return lambda: site.shell(f"ip link set cable{host} master lan")

    def stall_file_server(_):
        faults.start("stall")
        return lambda: faults.end("stall")

    for host in HOSTS:
        start(host)
    eventually(lambda: len(list(site.home.glob(".callsign/default/workers/*.json"))) == len(HOSTS))
    site.run(sys.executable, "-c", DRIVER, "quiet", TRIALS)

    chance, counts, outages = random.Random(SEED), collections.Counter(), {}
    kinds = [preempt, freeze, partition, stall_file_server]
    with site.start(sys.executable, "-c", DRIVER, "stormy", TRIALS) as driver:
        eventually((site.project / "stormy" / "checkpoints" / "0.safetensors").exists)
        for _ in range(100 * TRIALS):
            for host in [host for host, (end, _) in outages.items() if end < time.monotonic()]:
                outages.pop(host)[1]()
            if driver.poll() is not None:
                break
            if len(outages) < len(HOSTS) / 2:
                host = chance.choice([each for each in HOSTS if each not in outages])
                kind = kinds[counts.total() % len(kinds)]
                # Some end before the driver gives up on the worker, and some after.
                length = 3.5 if counts.total() < len(kinds) else chance.choice([0.5, 3.5])
                outages[host] = (time.monotonic() + length, kind(host))
                counts[kind.__name__] += 1
            time.sleep(0.3)
        assert driver.wait(1) == 0, driver.stderr.read()

    quiet, stormy = (
        callsign.Study.open(site.project / name).trials for name in ("quiet", "stormy")
    )
    rerun = sum(trial.record.attempts > 1 for trial in stormy)
    print(f"{dict(counts)}; {rerun} of {TRIALS} trials ran more than once")
    assert [trial.state for trial in stormy] == ["complete"] * TRIALS
    for one, other in zip(quiet, stormy, strict=True):
        assert (one.params, one.value, one.reports) == (other.params, other.value, other.reports)
    assert len(counts) == len(kinds) and rerun > 0
