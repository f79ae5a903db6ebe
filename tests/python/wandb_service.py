"""A loopback server with just enough of W&B's API for a run to log to it."""

import contextlib
import gzip
import http.server
import json
import threading

KEY = "a" * 40
PROJECT = {"id": "p", "name": "tests", "entity": {"id": "e", "name": "someone"}}
RUN = {"id": "r", "name": "run", "displayName": "run", "config": "{}", "project": PROJECT}
ANSWERS = {
    "viewer": {"id": "v", "entity": "someone", "username": "someone", "flags": "{}"},
    "upsertBucket": {"bucket": RUN, "inserted": True},
    "createRunFiles": {"runID": "r", "uploadHeaders": [], "files": []},
}


@contextlib.contextmanager
def serving():
    """Gives its URL, and the list to which it adds the path and text of each request."""
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            text = (gzip.decompress(body) if body.startswith(b"\x1f\x8b") else body).decode()
            requests.append((self.path, text))
            data = {name: answer for name, answer in ANSWERS.items() if name in text}
            reply = json.dumps({"data": data}).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()


def without_an_account(environment, home, url):
    """Changes `environment` so that wandb finds no key, and would ask no server but `url`."""
    for name in [name for name in environment if name.startswith("WANDB_") or name == "NETRC"]:
        del environment[name]
    environment.update(HOME=str(home), WANDB_BASE_URL=url)
