"""How drivers find workers, with real networks and the system's resolver."""

import sys

import pytest
from site_of_hosts import Site
from support import CALLSIGN, eventually, write


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path, ["ip"])
    yield site
    site.close()


def test_a_driver_follows_a_name_whose_addresses_change(site):
    def publish(*numbers):
        # In place, since the file is mounted over /etc/hosts.
        write(site.folder / "hosts", "".join(f"127.0.0.{n} workers.test\n" for n in numbers))

    def start(number):
        flags = ["--listen", f"127.0.0.{number}:7000", "--cpus", "1", "--env", f"N={number}"]
        site.callsign("up", "--module", "my tasks.py", "--local", "1", *flags)

    start(2)
    start(3)
    # The driver has the key and the name, and no records.
    seen = site.home / "seen"
    write(seen / "service", "workers.test:7000\r\n")
    site.shell("cp -p ~/.callsign/default/key ~/seen")
    assert (
        "workers.test has no address"
        in site.callsign("status", "--cluster", seen, check=False).stderr
    )
    publish(2)
    program = f"""if True:
        import callsign
        cluster, known = callsign.Cluster.connect({str(seen)!r}), None
        while True:
            now = sorted({{place["env"]["N"] for place in cluster.map("where", [0.02] * 8)}})
            if now != known:
                print(*(known := now), flush=True)"""
    with site.start(sys.executable, "-c", program) as driver:
        assert driver.stdout.readline() == "2\n"
        start(4)
        publish(2, 3, 4)
        eventually(lambda: driver.stdout.readline() == "2 3 4\n")
        publish(3, 4)
        site.run("kill", *site.processes("127.0.0.2:7000"))
        eventually(lambda: driver.stdout.readline() == "3 4\n")


def test_a_worker_started_by_hand_takes_ipv4_and_ipv6_by_default(site):
    site.environment["CALLSIGN_TRANSPORT"] = "tcp"
    with site.start(CALLSIGN, "worker", "--module", "my tasks.py", "--listen", ":7000"):
        eventually(lambda: site.callsign("status", check=False).returncode == 0)
        for address in ("127.0.0.1:7000", "[::1]:7000"):
            assert site.json("call", "where", "--address", address)["host"] == "localhost"
