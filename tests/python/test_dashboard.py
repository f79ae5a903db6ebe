import contextlib
import http.client
import json
import re
import shutil
import socket
import subprocess
import urllib.parse
from pathlib import Path

import pytest
from browser import new_page
from support import CALLSIGN, PATIENCE, PROGRAMS, Gate, eventually, module

MARKUP = '</script><img src=x onerror="document.title=1">'
GRID = {"method": "grid", "metric": {"name": "loss"}, "parameters": {"x": {"values": [1, 2, 3]}}}


class Dashboard:
    def __init__(self, address):
        self.address = address
        parts = urllib.parse.urlsplit(address)
        self.port, self.token = parts.port, parts.query.removeprefix("token=")

    def get(self, path, method="GET", body=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        headers.setdefault("Authorization", f"Bearer {self.token}")
        with contextlib.closing(connection):
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def metrics(self):
        lines = self.get("/metrics")[1].splitlines()
        pairs = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {re.sub(r'worker="\w+",host="[^"]*",?', "", key): float(n) for key, n in pairs}


@contextlib.contextmanager
def serving(lab, *flags):
    command = [CALLSIGN, "dashboard", "--cluster", lab.directory, "--port", "0", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Dashboard(process.stdout.readline().strip())
        finally:
            process.terminate()


def test_it_is_read_only_on_loopback_and_needs_its_token_and_its_name(lab):
    with serving(lab) as site:
        for path in ("/", "/cluster.json", "/study.json", "/metrics"):
            assert site.get(path)[0] == 200
            assert site.get(f"{path}?a=b&token={site.token}", Authorization="")[0] == 200
            for wrong in ("", "Bearer ", "Bearer " + site.token[:-1], f"Bearer {site.token}0"):
                assert site.get(path + "?token=", Authorization=wrong)[0] == 401
            for host in ("", "site.test", "localhost.site.test", "127.0.0.1:80@site.test"):
                assert site.get(path, Host=host)[0] == 403
            for method in ("POST", "PUT", "DELETE"):
                assert site.get(path, method, "x" * 100_000)[0] == 405
        assert site.get("/", Host="LOCALHOST:9999")[0] == site.get("/", Host="[::1]")[0] == 200
        assert site.get("/", "HEAD") == (200, "")
        assert site.get("/../key")[0] == 404
        assert site.get("/", Cookie="x" * 100_000)[0] == 400
        rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
        listening = [row[1] for row in rows if row[3] == "0A" and int(row[1][9:], 16) == site.port]
        assert listening == [f"0100007F:{site.port:04X}"]
        with contextlib.ExitStack() as silent:
            for _ in range(100):
                silent.enter_context(socket.create_connection(("127.0.0.1", site.port)))
            assert site.get("/")[0] == 200
        assert "in use" in lab.run("dashboard", "--port", str(site.port), status=2).stderr


def test_a_token_file_outlasts_the_server_and_must_be_private(lab, tmp_path):
    file = tmp_path / "token"
    with serving(lab, "--token-file", file) as first, serving(lab, "--token-file", file) as second:
        assert first.token == second.token == file.read_text().strip()
    file.write_bytes(b"\xef\xbb\xbfchosen-by-the-user\r\n")
    with serving(lab, "--token-file", file) as site:
        assert site.token == "chosen-by-the-user"
    file.write_text("")
    assert "16 or more" in lab.run("dashboard", "--token-file", file, status=2).stderr
    file.chmod(0o644)
    assert "chmod 600" in lab.run("dashboard", "--token-file", file, status=2).stderr


def test_metrics_count_every_task_and_pass_promtool(lab):
    with serving(lab) as site, lab.connect(show_output=False) as cluster:
        list(cluster.map("say_rarely", range(300)))
        cluster.submit("refuse", "no").exception()
        failed = 'callsign_tasks_total{function="refuse",outcome="failed"}'
        metrics = eventually(lambda: failed in (found := site.metrics()) and found)
        text = site.get("/metrics")[1]
    assert metrics[failed] == metrics['callsign_workers{state="serving"}'] == 1
    assert metrics['callsign_tasks_total{function="say_rarely",outcome="succeeded"}'] == 300
    assert metrics["callsign_worker_drivers{}"] == 1
    assert metrics['callsign_worker_resource{resource="gpus"}'] == 1
    for name in ("run", "latency"):
        start = f'callsign_task_{name}_seconds_bucket{{function="say_rarely"'
        counts = [count for key, count in metrics.items() if key.startswith(start)]
        assert counts == sorted(counts) and counts[0] < counts[-2] == counts[-1] == 300
    promtool = shutil.which("promtool") or shutil.which(PROGRAMS / "promtool")
    if not promtool:
        pytest.skip("there is no promtool")
    check = [promtool, "check", "metrics"]
    checked = subprocess.run(check, input=text, capture_output=True, text=True)
    assert (checked.returncode, checked.stderr) == (0, "")


def test_it_follows_a_reload_and_outlives_the_workers(lab, tmp_path):
    def state():
        return json.loads(site.get("/cluster.json")[1])

    edited = module(tmp_path / "edited.py", "return 1")
    with serving(lab) as site:
        lab.run("down")
        eventually(lambda: "there is no worker" in state()["problem"])
        lab.run("up", "--local", "1", "--module", edited)
        [before] = eventually(lambda: not (found := state())["problem"] and found["functions"][1:])
        module(edited, "return 2")
        lab.run("reload")
        eventually(lambda: state()["functions"][1][2] != before[2])


def test_the_page_is_live_and_keeps_text_as_text(lab, tmp_path):
    study, gate = tmp_path / "<b>study", Gate(tmp_path)
    with (
        serving(lab, "--study", study) as site,
        lab.connect(show_output=False) as cluster,
        new_page(tmp_path / "profile") as page,
    ):
        page.open(site.address)
        eventually(lambda: "serving" in page.texts("#workers td"))
        assert "say(text: str, times: int = 1, end: str = " in " ".join(page.texts("#functions td"))

        cluster.submit("refuse", MARKUP).exception()
        [traceback] = eventually(lambda: page.texts("#failures pre"))
        assert MARKUP in traceback and "raise ValueError(text)" in traceback
        page.value("document.querySelector('summary').click()")

        cluster.detach("night", "score", 1.0).result()
        eventually(lambda: page.texts("#jobs td")[:3] == ["night", "done", "score"])

        cluster.sweep(GRID, study, function="score")
        cluster.submit("refuse", "again").exception()
        cluster.options(cpus=2).submit("gate", gate.path)
        cluster.submit("say", "later")
        eventually(lambda: "gate" in page.texts("#running td"))
        eventually(lambda: "1 CPU, which other tasks hold" in page.texts("#waiting td"))
        eventually(lambda: len(page.texts("#throughput polyline")) == 2)
        eventually(lambda: page.texts("#study td").count("complete") == 3)
        assert len(page.texts("#latency polyline")) == 2 and page.texts("#study polyline")
        assert page.texts("#study h1") == ["<b>study"]
        assert page.value("[...document.querySelectorAll('details')].map(n => n.open)") == [0, 1]
        assert not page.texts("img") and "NaN" not in page.value("document.body.innerText")
        assert not page.errors()
        gate.open()
        origins = (f"http://127.0.0.1:{site.port}/", "data:")
        assert all(address.startswith(origins) for address in page.requests())
