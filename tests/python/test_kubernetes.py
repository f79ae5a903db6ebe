"""Against a real kube-apiserver and controller manager. No container engine runs, so the test is
the kubelet: it mounts a pod's Secret, runs its command, and reports on it."""

import base64
import json
import os
import re
import shlex
import shutil
import sys

import pytest
from site_of_hosts import Site
from support import BUILD, CALLSIGN, eventually, module, write, write_script_with_flag

SERVERS = """
    ip link add lan type bridge
    ip address add 10.80.0.1/24 dev lan
    ip link set lan up
    openssl genrsa -out signing.key 2048 2>/dev/null
    echo secret,admin,admin,system:masters >tokens
    etcd --data-dir etcd --unsafe-no-fsync >etcd.log 2>&1 &
    kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir certs --token-auth-file tokens \\
      --advertise-address 10.80.0.1 --service-cluster-ip-range 10.81.0.0/24 \\
      --service-account-issuer test --service-account-key-file signing.key \\
      --service-account-signing-key-file signing.key >apiserver.log 2>&1 &
    kubectl config set-cluster test --server https://127.0.0.1:6443 --insecure-skip-tls-verify
    kubectl config set-credentials admin --token secret
    kubectl config set-context test --cluster test --user admin --namespace ml
    kubectl config use-context test
"""
CONTROLLERS = """
    kube-controller-manager --kubeconfig ~/.kube/config --leader-elect=false --secure-port 0 \\
      --controllers deployment,replicaset,serviceaccount,garbagecollector >controllers.log 2>&1 &
"""
UP = ["up", "--module", "my tasks.py", "--image", "tasks:1", "--kubernetes"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    programs = ["kube-apiserver", "kube-controller-manager", "etcd", "kubectl", "openssl", "ip"]
    site = Site(tmp_path_factory.mktemp("kubernetes"), programs)
    try:
        site.shell(f"cd {site.folder}\n{SERVERS}")
        eventually(lambda: not site.run("kubectl", "create", "ns", "ml", check=False).returncode)
        site.shell(f"cd {site.folder}\n{CONTROLLERS}")
        yield site
    finally:
        site.close()


def get(site, kinds):
    return json.loads(site.run("kubectl", "get", kinds, "--output=json").stdout)["items"]


def await_new_pods(site, count):
    def new_pods():
        pods = [pod for pod in get(site, "pods") if "podIP" not in pod["status"]]
        return pods if len(pods) == count else None

    return eventually(new_pods)


def report(site, pod, status):
    patch = ["--subresource=status", "--patch", json.dumps({"status": status})]
    site.run("kubectl", "patch", "pod", pod["metadata"]["name"], *patch)


def with_secret(site, command, mounts=()):
    """A script that runs the command where /etc/callsign is as Kubernetes mounts the Secret."""
    (secret,) = get(site, "secrets")
    lines = ["mount -t tmpfs none /mnt", "mkdir /mnt/etc /mnt/work"]
    lines += ["cp /etc/passwd /mnt/etc", "ln -s /proc/1/root/etc/hosts /mnt/etc/hosts"]
    lines += ["mount -t overlay none -o lowerdir=/etc,upperdir=/mnt/etc,workdir=/mnt/work /etc"]
    lines += ["mkdir /etc/callsign", "mount -t tmpfs -o mode=1777 none /etc/callsign"]
    for name, data in secret["data"].items():
        text = shlex.quote(base64.b64decode(data).decode())
        lines.append(f"printf %s {text} >/etc/callsign/{name}")
    lines += ["mount -o remount,ro /etc/callsign", "export KUBERNETES_SERVICE_HOST=10.81.0.1"]
    lines += [*mounts, f"PATH={BUILD}/bin:$PATH", f"exec {shlex.join(command)}"]
    return ["unshare", "--mount", "bash", "-ec", "\n".join(lines)]


def run_pod(site, pod, number):
    (container,) = pod["spec"]["containers"]
    # As the kubelet reads a command.
    command = [re.sub(r"\$(\$|\(\w+\))", "$", word) for word in container["command"]]
    address, mounts = f"10.80.0.{number}", []
    for volume in pod["spec"]["volumes"]:
        if "configMap" in volume:
            (found,) = (each for each in get(site, "configmaps") if "binaryData" in each)
            assert found["metadata"]["name"] == volume["configMap"]["name"]
            mounts += ["mkdir /etc/callsign-code", "mount -t tmpfs none /var/tmp"]
            mounts += [f"base64 -d >/etc/callsign-code/bundle <<<{found['binaryData']['bundle']}"]
    start = shlex.join(with_secret(site, command, mounts))
    site.shell(f"""
        ip netns add pod{number}
        ip link add cable{number} master lan up type veth peer name eth0 netns pod{number}
        ip -n pod{number} address add {address}/24 dev eth0
        ip -n pod{number} link set eth0 up
        ip netns exec pod{number} {start} >~/pod{number} 2>&1 &""")
    probe = f": </dev/tcp/{address}/{container['startupProbe']['tcpSocket']['port']}"
    eventually(lambda: not site.run("bash", "-c", probe, check=False).returncode)
    name = pod["metadata"]["labels"]["callsign/cluster"]
    ready = {"type": "Ready", "status": "True"}
    with open(site.folder / "hosts", "a") as hosts:
        hosts.write(f"\n{address} {name}.ml.svc")
    report(site, pod, {"podIP": address, "phase": "Running", "conditions": [ready]})


def test_pods_start_are_found_by_their_service_and_go_with_down(site):
    text = "$(HOME) $$ 'x'"
    for number in (11, 12):
        flags = ["--cpus", "1", "--memory-mib", "900", "--gpus", "1", "--env", f"TEXT={text}"]
        with site.start(CALLSIGN, *UP, "1", *flags) as up:
            (pod,) = await_new_pods(site, 1)
            run_pod(site, pod, number)
            assert up.wait() == 0, up.stderr.read()
    assert pod["spec"]["terminationGracePeriodSeconds"] == 35
    limits = pod["spec"]["containers"][0]["resources"]["limits"]
    assert limits == {"memory": "900Mi", "nvidia.com/gpu": "1"}
    (service,) = get(site, "services")
    assert service["spec"]["clusterIP"] == "None"
    assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
    key = (site.home / ".callsign/default/key").read_text().strip()
    assert key not in json.dumps(get(site, "secrets,deployments,pods"))

    assert len(site.json("status", "--json")["workers"]) == 2
    program = "import callsign; c = callsign.Cluster.connect('/etc/callsign')\n"
    program += "print(len(c.workers()), c.submit('where').result()['env']['TEXT'])"
    assert site.run(*with_secret(site, [sys.executable, "-c", program])).stdout == f"2 {text}\n"

    assert "stopped 2 workers" in site.callsign("down").stdout
    eventually(lambda: not get(site, "secrets,deployments,services,pods"))


def test_a_scripts_arguments_are_in_the_secret_and_stay_when_more_pods_come(site):
    opening = "callsign.Cluster.up(on=callsign.Kubernetes('tasks:1'), cluster='default')"
    script = write_script_with_flag(site.project / "script.py", opening)
    (site.folder / "hosts").write_text("127.0.0.1 localhost")
    with site.start(
        "sh", "-c", '"$@" </dev/null', "-", sys.executable, script, "--token=sesame"
    ) as up:
        (pod,) = await_new_pods(site, 1)
        run_pod(site, pod, 13)
        assert up.stdout.read() == "True\n", up.stderr.read()
    assert "sesame" not in json.dumps(get(site, "secrets,deployments,pods"))
    with site.start(CALLSIGN, *UP, "1"):
        await_new_pods(site, 1)
        (secret,) = get(site, "secrets")
    assert any(b"sesame" in base64.b64decode(entry) for entry in secret["data"].values())
    site.callsign("down")
    eventually(lambda: not get(site, "secrets,deployments,services,pods"))


def test_pods_get_the_synced_code_now_later_and_at_a_reload(site):
    (site.folder / "hosts").write_text("127.0.0.1 localhost")
    source = module(site.project / "src" / "answer.py", "return 1")
    up = ["up", "--module", source, "--image", "tasks:1", "--kubernetes", 1, "--sync", "src"]
    with site.start(CALLSIGN, *up) as process:
        (pod,) = await_new_pods(site, 1)
        run_pod(site, pod, 14)
        assert process.wait() == 0, process.stderr.read()
    (container,) = pod["spec"]["containers"]
    assert "--gpus=0" in container["command"][-1]
    assert container["env"] == [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}]
    assert site.json("call", "answer") == 1

    # With no kubelet, this stands in for `kubectl exec`.
    (worker,) = site.processes("--module=answer.py --cpus=1")
    shim = f"""#!/bin/bash
        [[ " $* " = *" exec --stdin {pod["metadata"]["name"]} "* ]] ||
          exec {shutil.which("kubectl", path=site.environment["PATH"])} "$@"
        while [ "$1" != -- ]; do shift; done
        exec nsenter --mount --target {worker} "$@"
    """
    write(site.folder / "shim" / "kubectl", shim).chmod(0o755)
    module(source, "return 2")
    path = f"PATH={site.folder}/shim:{site.environment['PATH']}"
    site.run("env", path, CALLSIGN, "reload", "--sync", "src")
    assert site.json("call", "answer") == 2

    site.run("kill", worker)
    site.run("kubectl", "delete", "pod", pod["metadata"]["name"])
    run_pod(site, *await_new_pods(site, 1), 15)
    assert site.json("call", "answer") == 2

    (site.project / "src" / "noise").write_bytes(os.urandom(2 << 20))
    refusal = site.callsign("reload", "--sync", "src", check=False).stderr
    assert "a ConfigMap holds 1 MiB" in refusal and "noise (2" in refusal
    site.callsign("down")
    eventually(lambda: not get(site, "secrets,deployments,services,pods,configmaps"))


def test_a_pod_that_waits_or_crashes_is_explained_and_nothing_is_left(site):
    with site.start(CALLSIGN, *UP, "2") as up:
        first, second = await_new_pods(site, 2)
        waits = {"type": "PodScheduled", "status": "False", "message": "Insufficient cpu"}
        report(site, first, {"conditions": [waits]})
        assert "Insufficient cpu" in up.stderr.readline() + up.stderr.readline()
        crashes = {"name": "worker", "image": "", "imageID": "", "ready": False, "restartCount": 1}
        crashes["state"] = {"waiting": {"reason": "CrashLoopBackOff"}}
        crashes["lastState"] = {"terminated": {"exitCode": 2, "message": "cannot read tasks.py"}}
        report(site, second, {"containerStatuses": [crashes]})
        assert "cannot read tasks.py" in up.stderr.read()
        assert up.wait() == 1
    eventually(lambda: not get(site, "secrets,deployments,services,pods"))


def test_a_dry_runs_manifests_are_valid_and_hold_no_key(site):
    script = site.callsign(*UP, "3", "--cluster", "My Lab_1", "--dry-run").stdout
    assert "callsign-key" not in script
    strictly = script.replace(" apply ", " apply --dry-run=server --validate=strict ")
    assert site.shell(strictly).count("serverside-applied") == 3


def test_a_detached_sweep_runs_in_its_pod_which_keeps_the_result(site):
    eventually(lambda: not get(site, "secrets,deployments,services,pods"))
    (site.folder / "hosts").write_text("127.0.0.1 localhost")
    write(site.project / "s.yaml", "function: where\nmethod: grid\nparameters: {wait: {value: 0}}")
    with site.start(CALLSIGN, "sweep", "s.yaml", *UP[1:], "1", "--detach", "--job", "far") as sweep:
        (pod,) = await_new_pods(site, 1)
        run_pod(site, pod, 30)
        said = sweep.stderr.read()
        assert (sweep.wait(), "the job far is kept in" in said) == (0, True), said
    assert site.json("jobs", "far", "--wait")["trials"][0]["state"] == "complete"
    site.callsign("jobs", "far", "--remove")
    eventually(lambda: not get(site, "secrets,deployments,services,pods"))
