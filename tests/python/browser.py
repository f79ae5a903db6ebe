"""Headless Chromium, driven over its debugging pipe."""

import contextlib
import itertools
import json
import os
import shutil
import socket
import subprocess

import pytest
from support import PATIENCE


class Page:
    def __init__(self, pipe):
        self._pipe, self._numbers, self._unread, self._session = pipe, itertools.count(1), b"", {}
        self.events = []
        target = self._call("Target.createTarget", url="about:blank")
        self._session = self._call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Log", "Network", "Runtime"):
            self._call(f"{domain}.enable")

    def _call(self, method, **params):
        request = {"id": next(self._numbers), "method": method, "params": params, **self._session}
        self._pipe.sendall(json.dumps(request).encode() + b"\0")
        while True:
            while b"\0" not in self._unread:
                assert (more := self._pipe.recv(1 << 20)), "the browser has gone"
                self._unread += more
            text, _, self._unread = self._unread.partition(b"\0")
            if (message := json.loads(text)).get("id") == request["id"]:
                return message["result"]
            self.events.append(message)

    def open(self, address):
        self._call("Page.navigate", url=address)

    def value(self, expression):
        answer = self._call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def texts(self, selector):
        return self.value(f"[...document.querySelectorAll({selector!r})].map(n => n.textContent)")

    def requests(self):
        sent = [each for each in self.events if each["method"] == "Network.requestWillBeSent"]
        return [each["params"]["request"]["url"] for each in sent]

    def errors(self):
        kinds = ("Runtime.exceptionThrown", "Log.entryAdded")
        return [each for each in self.events if each["method"] in kinds]


@contextlib.contextmanager
def new_page(profile):
    """It can reach only 127.0.0.1 and files."""
    program = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    if not program:
        pytest.skip("there is no Chromium")
    flags = ["--headless", "--no-sandbox", "--remote-debugging-pipe", f"--user-data-dir={profile}"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    flags += ["--disable-background-networking", "--no-proxy-server"]
    ours, theirs = socket.socketpair()
    ours.settimeout(PATIENCE)
    command = ["bash", "-c", 'exec "$@" 3<&0 4<&0 </dev/null', "-", program, *flags]
    with ours, subprocess.Popen(command, stdin=theirs, start_new_session=True) as browser:
        theirs.close()
        try:
            yield Page(ours)
        finally:
            os.killpg(browser.pid, 9)
