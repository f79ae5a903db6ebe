"""Against real SSH servers, each with a network, a home and processes of its own."""

import json
import os
import shutil
import sys
import time

import pytest
from site_of_hosts import Site, become_user_of
from support import BUILD, CALLSIGN, PROGRAMS, eventually, module, write, write_script_with_flag

NETWORK = """
    ip link add lan type bridge
    ip address add 10.78.0.1/24 dev lan
    ip address add fd78::1/64 dev lan nodad
    ip link set lan up
    for n in 1 2 3 4; do
      ip netns add node$n
      ip -n node$n link set lo up
      # An address that every host has, and one that leads nowhere from the login host.
      ip -n node$n link add docker0 type bridge
      ip -n node$n address add 172.17.0.1/16 dev docker0
      ip -n node$n link set docker0 up
    done
    for n in 1 2 3; do
      ip link add cable$n master lan up type veth peer name eth0 netns node$n
      ip -n node$n address add 10.78.0.1$n/24 dev eth0
      ip -n node$n address add fd78::1$n/64 dev eth0 nodad
      ip -n node$n link set eth0 up
    done
    # The fourth is behind the third.
    ip -n node3 link add inner up type veth peer name eth0 netns node4
    ip -n node3 address add 10.79.0.3/24 dev inner
    ip -n node4 address add 10.79.0.4/24 dev eth0
    ip -n node4 link set eth0 up
    mkdir -p /run/sshd ~/.ssh
    ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519
"""
CLIENT = """
    Host node1
      HostName 10.78.0.11
    Host node2
      HostName 10.78.0.12
    Host node3
      HostName 10.78.0.13
    Host node4
      HostName 10.79.0.4
      ProxyJump node3
    Host busy
      HostName 10.78.0.11
      Port 2222
    Host forwarding
      HostName 10.78.0.12
      LocalForward 127.0.0.1:8888 localhost:8888
      ExitOnForwardFailure yes
    Host dead
      HostName 10.78.0.99
    Host *
      StrictHostKeyChecking no
      LogLevel ERROR
      KexAlgorithms curve25519-sha256
"""
TASKS = ["--module", "my tasks.py", "--sync", ".", "--cpus", "1"]


def start_host(site, name):
    home = site.folder / name
    script = become_user_of(home, name)
    write(home / "keys", (site.home / ".ssh/id_ed25519.pub").read_text())
    site.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", home / "host_key")
    profile = f"export PYTHONPATH={BUILD}/python CALLSIGN_PYTHON={sys.executable}\necho Welcome!"
    write(home / ".bash_profile", profile)
    # The login host's files are out of sight.
    script += f"mount -t tmpfs none {site.home}\nexec /usr/sbin/sshd -D -f /dev/null"
    script += f" -h {home}/host_key -o AuthorizedKeysFile={home}/keys -o StrictModes=no"
    command = f"ip netns exec {name} unshare --uts --mount --pid --fork --mount-proc bash -e"
    site.shell(f"cd /; {command} {write(home / 'start', script)} >{home}/log 2>&1 </dev/null &")
    eventually(lambda: site.run("ssh", name, "true", check=False).returncode == 0)


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("ssh"), ["sshd", "ssh", "ip"])
    try:
        site.shell(NETWORK)
        write(site.home / ".ssh/config", CLIENT)
        for number in range(1, 5):
            start_host(site, f"node{number}")
        yield site
    finally:
        site.close()


@pytest.fixture
def site(hosts):
    yield hosts
    hosts.callsign("down")
    hosts.await_no_worker()


def records(site):
    return [json.loads(path.read_text()) for path in site.home.glob(".callsign/default/workers/*")]


def test_workers_start_with_no_file_in_common_and_a_second_up_adds_more(site):
    awkward = "a b'c\"$(touch x)\n"
    setup = ["--setup", 'export MADE="$HOSTNAME"; read -r _ || true', "--env", f"TEXT={awkward}"]
    assert "2 workers" in site.callsign("up", *TASKS, "--ssh", "node[1-2]", *setup).stdout
    write(site.project / "hosts.txt", "\ufeff# The rest\r\nroot@node3 slots=2\r\nroot@node3\r\n")
    site.callsign("up", *TASKS, "--ssh", "hosts.txt", *setup)
    output = site.python("""
        import callsign, json
        with callsign.Cluster.connect() as cluster:
            print(json.dumps(list(cluster.map("where", [0.5] * 3))))""")
    places = json.loads(output)
    assert sorted(place["host"] for place in places) == ["node1", "node2", "node3"]
    for place in places:
        assert place["cwd"].startswith(str(site.folder / place["host"]))
        assert (place["env"]["TEXT"], place["env"]["MADE"]) == (awkward, place["host"])

    secret = (site.home / ".callsign/default/key").read_text().strip().partition(":")[2]
    assert not site.processes(secret)
    assert secret not in output
    assert site.run("grep", "-rl", secret, *site.folder.glob("node?"), check=False).stdout == ""
    assert not site.processes("ssh -T")
    assert list(site.folder.glob("node1/.callsign/default/logs/*.log"))


def test_a_script_has_its_arguments_on_other_hosts(site):
    opening = "callsign.Cluster.up(on=callsign.Ssh('node1', sync='.'))"
    script = write_script_with_flag(site.project / "script.py", opening)
    assert site.run(sys.executable, script, "--token", "sesame", input="").stdout == "True\n"
    assert site.run("grep", "-rl", "sesame", site.folder / "node1", check=False).stdout == ""


def test_reload_copies_the_code_again(site):
    source = module(site.project / "src/answer.py", "return 1")
    lab, sync = ["--cluster", "src/lab[1]"], ["--sync", "src"]
    site.callsign("up", "--module", source, "--ssh", "node[1-2]", *sync, *lab)
    (copy,) = site.folder.glob("node1/.callsign-code/*/answer.py")
    output = write(copy.parent / "model.ckpt", "what a task has written")
    module(source, "return 2")
    assert "reloaded 2 workers" in site.callsign("reload", *sync, *lab).stdout
    assert site.json("call", "answer", *lab) == 2
    assert output.exists()
    assert not list(copy.parent.rglob("key"))
    site.callsign("down", *lab)
    shutil.rmtree(site.project / "src")


def test_down_stops_its_own_workers_even_one_that_is_frozen_and_no_others(site):
    site.callsign("up", *TASKS, "--ssh", "node1", "--cluster", "other")
    other = site.workers()
    site.callsign("up", *TASKS, "--ssh", "node1,node2")
    site.run("kill", "-STOP", min(site.workers().keys() - other.keys()))
    site.callsign("down")
    eventually(lambda: site.workers() == other)
    assert site.json("call", "where", "--cluster", "other")["host"] == "node1"
    site.callsign("down", "--cluster", "other")


def test_each_failure_is_explained_and_nothing_is_left_half_started(site):
    write(site.folder / "node1/mine.py", (site.project / "my tasks.py").read_text())
    up = ["up", "--module", "mine.py", "--ssh", "node1,node2,dead"]
    failed = site.callsign(*up, check=False)
    assert failed.returncode == 1
    for words in ("2 of 3 workers did not start", "node2: ", "mine.py", "dead: ssh", "10.78.0.99"):
        assert words in failed.stderr
    assert (site.workers(), records(site)) == ({}, [])

    assert "1 worker" in site.callsign(*up[:-1], "node1,node2", "--keep-partial").stdout
    setup = ["--setup", "echo no such module >&2; false"]
    refused = site.callsign("up", *TASKS, "--ssh", "node2", *setup, check=False)
    assert "no such module" in refused.stderr
    assert len(site.workers()) == 1


@pytest.mark.parametrize("signal", ["INT", "KILL"])
def test_an_interrupted_up_leaves_no_worker(site, signal):
    hold = "[ $HOSTNAME = node1 ] || until [ -e ~/go ]; do sleep 0.05; done"
    (site.folder / "node2/go").unlink(missing_ok=True)
    with site.start(CALLSIGN, "up", *TASKS, "--ssh", "node[1,2]", "--setup", hold) as up:
        eventually(lambda: site.processes("callsign._executor"))
        site.run("kill", f"-{signal}", up.id)
        assert up.wait() != 0
    (site.folder / "node2/go").touch()
    eventually(lambda: not site.processes("bash -l -s"))
    site.await_no_worker()
    assert records(site) == []


def test_a_host_behind_a_jump_host_is_reached_by_tunnel(site):
    direct = site.callsign("up", *TASKS, "--ssh", "node4", check=False)
    assert "try --tunnel" in direct.stderr
    site.callsign("up", *TASKS, "--ssh", "node4", "--tunnel")
    assert site.json("call", "where")["host"] == "node4"
    program = "import callsign, time; c = callsign.Cluster.connect(); print(flush=True)"
    program += "; time.sleep(99)"
    with site.start(sys.executable, "-c", program) as driver:
        driver.stdout.readline()
        assert site.processes("ExitOnForwardFailure")
    eventually(lambda: not site.processes("ExitOnForwardFailure"))


def test_a_port_that_the_user_forwards_and_that_is_taken_stops_nothing(site):
    holder = "import socket, time; s = socket.create_server(('127.0.0.1', 8888)); print(flush=True)"
    with site.start(sys.executable, "-c", holder + "; time.sleep(99)") as process:
        process.stdout.readline()
        site.callsign("up", *TASKS, "--ssh", "forwarding", "--tunnel")
        assert site.json("call", "where")["host"] == "node2"
        site.callsign("down")


@pytest.mark.parametrize("client", ["ssh", f"{PROGRAMS}/openssh/bin/ssh"], ids=["system", "newest"])
def test_a_login_that_a_busy_server_drops_is_tried_again(site, client):
    if not shutil.which(client):
        pytest.skip("there is no newer OpenSSH; docs/testing.md says where it comes from")
    log = site.folder / "node1" / "busy"
    # This holds the one place that the server has for logins, until it has dropped another.
    holder = f"""if True:
        import pathlib, socket, time
        log = pathlib.Path({str(log)!r})
        before = log.read_text().count("drop connection")
        with socket.create_connection(("10.78.0.11", 2222)) as held:
            print(bool(held.recv(100)), flush=True)
            while log.read_text().count("drop connection") == before:
                time.sleep(0.01)"""
    log.write_text("")
    home = site.folder / "node1"
    server = f"/usr/sbin/sshd -f /dev/null -p 2222 -h {home}/host_key -E {log} -o MaxStartups=1"
    server += f" -o AuthorizedKeysFile={home}/keys -o StrictModes=no -o PidFile={home}/busy.pid"
    site.run("ssh", "node1", server)
    eventually(lambda: "listening" in log.read_text() and (home / "busy.pid").exists())
    with site.start(sys.executable, "-c", holder) as process:
        assert process.stdout.readline() == "True\n"
        site.callsign("up", *TASKS, "--ssh", "busy", "--ssh-command", client)
        assert process.wait() == 0
    site.callsign("down")
    site.run("ssh", "node1", f"kill $(cat {home}/busy.pid)")


def test_addresses_can_be_chosen_by_interface_and_port_range_and_be_ipv6(site):
    for _ in range(2):
        site.callsign("up", *TASKS, "--ssh", "node1", "--listen", "eth0:7000-7001")
    site.callsign(
        "up", *TASKS, "--ssh", "fd78::12", "--advertise", "[fd78::12]", "--listen", ":7000"
    )
    addresses = [worker["address"] for worker in site.json("status", "--json")["workers"]]
    assert addresses == ["10.78.0.11:7000", "10.78.0.11:7001", "[fd78::12]:7000"]
    full = site.callsign("up", *TASKS, "--ssh", "node1", "--listen", ":7000-7001", check=False)
    assert "7000-7001: Address already in use" in full.stderr


def test_a_driver_passes_over_addresses_that_are_silent_or_lead_to_another_worker(site):
    site.callsign("up", *TASKS, "--ssh", "node[1-2]", "--listen", ":7000")
    for path in site.home.glob(".callsign/default/workers/*"):
        record = json.loads(path.read_text())
        others = ["10.78.0.99:7000", "10.78.0.11:7000", "10.78.0.12:7000"]
        path.write_text(json.dumps(record | {"alternatives": others}))
    hosts = site.python("""
        import callsign, time
        with callsign.Cluster.connect() as cluster:
            while any(worker.problem for worker in cluster.workers()):
                time.sleep(0.01)
            print(sorted((worker.address, worker.host) for worker in cluster.workers()))""")
    assert hosts == "[('node1:7000', 'node1'), ('node2:7000', 'node2')]\n"


def test_an_idle_worker_stops_and_its_record_goes_once_its_host_says_so(site):
    site.callsign("up", *TASKS, "--ssh", "node1", "--idle-timeout", "2")
    assert site.json("call", "where", "3")["host"] == "node1"
    site.await_no_worker()
    (path,) = site.home.glob(".callsign/default/workers/*")
    # A driver that can't reach it may itself be off the network.
    os.utime(path, (time.time() - 3600,) * 2)
    site.callsign("functions", check=False)
    assert path.exists()
    assert "record is removed" in site.callsign("status", check=False).stderr
    assert not path.exists()


def test_a_private_cluster_ends_with_its_program_however_that_ends(site):
    program = """if True:
        import callsign, sys, time
        on = callsign.Ssh(["node1", "node2"], sync=".")
        with callsign.Cluster.up("my tasks.py", on=on, env={"N": 3}) as cluster:
            print(len(cluster.workers()), cluster.submit("where").result()["env"]["N"], flush=True)
            time.sleep(float(sys.argv[1]))"""
    assert site.run(sys.executable, "-c", program, 0).stdout == "2 3\n"
    site.await_no_worker()
    with site.start(sys.executable, "-c", program, 99) as driver:
        assert driver.stdout.readline() == "2 3\n"
    site.await_no_worker()
    assert not list(site.home.glob(".callsign/private-*"))


def test_a_dry_run_prints_what_would_run(site):
    site.callsign("up", *TASKS, "--ssh", "node[1-2]")
    site.callsign("down")
    site.await_no_worker()
    script = site.callsign("up", *TASKS, "--ssh", "node[1-2]", "--dry-run").stdout
    assert script.count("# sending ") == 2
    assert (site.workers(), records(site)) == ({}, [])
    result = site.run("bash", "-c", script, check=False)
    # All is in place but the key.
    assert result.stdout.count("is not a cluster key") == 2


def test_a_programs_checkpoint_goes_from_a_lost_host_to_another_and_to_the_study(site):
    script = """
        saved=$CALLSIGN_CHECKPOINT_DIR/hosts
        hostname >>"$saved"
        echo "{\\"loss\\": $(wc -l <"$saved")}"
        if [ "$CALLSIGN_ATTEMPT" = 0 ]; then
          until [ -e "$STUDY/checkpoints/0.safetensors" ]; do sleep 0.05; done
          kill -KILL "$(cut -d ' ' -f 4 /proc/$PPID/stat)"
          sleep 99
        fi
    """
    write(site.project / "job" / "train.sh", script)
    text = (
        "command: [sh, train.sh]\nmethod: grid\nmetric: {name: loss}\nparameters: {a: {value: 1}}"
    )
    write(site.project / "job" / "sweep.yaml", text)
    study, hosts = site.folder / "study", ["--ssh", "node[1-2]", "--sync", "."]
    site.callsign("sweep", "job/sweep.yaml", *hosts, "--study", study, "--env", f"STUDY={study}")
    site.callsign("results", study, "--checkpoint", "best")
    assert sorted((site.project / "best" / "hosts").read_text().split()) == ["node1", "node2"]


def test_a_job_on_hosts_with_no_file_in_common_says_where_it_is_kept(site):
    site.callsign("up", *TASKS, "--ssh", "node[1-2]")
    said = site.callsign("call", "where", "--detach", "night").stderr
    host = site.json("jobs", "night", "--json")["kept_on"]
    assert f"is kept in {site.folder}/{host}/.callsign/default/detached/night/1 on {host}" in said
    assert site.json("jobs", "night", "--wait")["host"] in ("node1", "node2")
    site.callsign("call", "where", "999", "--detach", "night")
    again = site.callsign("call", "where", "--detach", "night", check=False)
    assert "has not ended" in again.stderr
    assert "cancelled 1 job: night" in site.callsign("down").stderr


def test_a_detached_sweep_uses_every_host_though_the_submitter_is_cut_off(site):
    write(site.project / "s.yaml", "method: grid\nparameters: {wait: {values: [1, 1.1, 1.2, 1.3]}}")
    sweep = ["sweep", "s.yaml", "--function", "where", *TASKS, "--ssh", "node[1-2]", "--detach"]
    said = site.callsign(*sweep, "--job", "far", "--study", site.folder / "far").stderr
    assert "its workers stay until `callsign down --cluster job-far`" in said
    site.shell("ip address del 10.78.0.1/24 dev lan")
    try:
        eventually(
            lambda: list(site.folder.glob("node?/.callsign/job-far/detached/far/1/end.json"))
        )
    finally:
        site.shell("ip address add 10.78.0.1/24 dev lan")
    assert len(site.json("jobs", "far", "--wait", "--json")["trials"]) == 4
    trials = site.json("results", site.folder / "far", "--json")["trials"]
    assert {trial["result"]["host"] for trial in trials} == {"node1", "node2"}
    site.callsign("jobs", "far", "--remove")
