"""A login host in namespaces of its own, for real SSH servers and a real Slurm to run in."""

import contextlib
import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import BUILD, CALLSIGN, PROGRAMS, children_of, eventually, run, write

PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
NAMESPACES = ["--net", "--mount", "--uts", "--pid"]

TASKS = """
    import os, socket, time
    import callsign

    @callsign.function("where")
    def where(wait: float = 0) -> dict:
        time.sleep(wait)
        return {"host": socket.gethostname(), "cwd": os.getcwd(), "env": dict(os.environ)}

    @callsign.function("count")
    def count(steps: int, seed: int = 0) -> dict:
        task = callsign.context()
        jobs, done = task.restore() or ([], 0)
        jobs.append(os.environ["SLURM_JOB_ID"])
        for step in range(done, steps):
            if task.draining:
                task.checkpoint((jobs, step))
                task.hand_back()
            time.sleep(0.1)
        return {"jobs": len(set(jobs)), "resumed_at": done}
"""


def become_user_of(home, hostname):
    """Lines of a script that give root this home, in a mount namespace."""
    home.mkdir()
    users = [f"root:x:0:0::{home}:/bin/bash", "sshd:x:65533:65534::/run/sshd:/usr/sbin/nologin"]
    others = Path("/etc/passwd").read_text().splitlines()
    users += [line for line in others if not line.startswith(("root:", "sshd:"))]
    write(home / "passwd", "\n".join([*users, ""]))
    return f"hostname {hostname}\nmount --bind {home}/passwd /etc/passwd\n"


def use_unpacked_servers():
    """Lines of a script that make the unpacked servers look installed, in a mount namespace."""
    if not (PROGRAMS / "usr").exists():
        return ""
    # Relative, since a mount's options can't hold every path.
    mount = "mount -t overlay -o lowerdir=usr/$part:/usr/$part none /usr/$part"
    return f"cd {shlex.quote(str(PROGRAMS))}\nfor part in bin sbin lib; do {mount}; done\n"


class Site:
    """Everything that runs in it ends with it, or with the test's process."""

    def __init__(self, folder, programs):
        unshare = ["unshare", *NAMESPACES, "--kill-child", "--mount-proc"]
        if os.geteuid() != 0 or subprocess.run([*unshare, "true"]).returncode != 0:
            pytest.skip("it takes root to make the namespaces and to run the servers in them")
        path = f"{PATH}:{PROGRAMS}/kubernetes/bin:{os.environ['PATH']}"
        places = f"{path}:{PROGRAMS}/usr/bin:{PROGRAMS}/usr/sbin"
        missing = [name for name in programs if not shutil.which(name, path=places)]
        if missing:
            pytest.skip(f"there is no {missing[0]}; docs/testing.md says where it comes from")
        self.folder, self.home = folder, folder / "login"
        self.environment = {"PATH": path, "HOME": str(self.home), "LC_ALL": "C.UTF-8"}
        self.environment["PYTHONPATH"] = str(BUILD / "python")
        self.environment["CALLSIGN_COMMAND"] = str(CALLSIGN)
        self.environment["CALLSIGN_PYTHON"] = sys.executable
        script = use_unpacked_servers() + become_user_of(self.home, "localhost")
        script += f"mount --bind {write(folder / 'hosts', '127.0.0.1 localhost')} /etc/hosts\n"
        script += "mount -t tmpfs none /run\nip link set lo up\necho ready\nread -r _ || true"
        self._holder = subprocess.Popen(
            [*unshare, "bash", "-ec", script],
            env=self.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout.readline() == b"ready\n"
        self._init = children_of(self._holder.pid)[0]
        self.project = self.home / 'it\'s a "project" $HOME 100%j'
        write(self.project / "my tasks.py", TASKS)

    def close(self):
        self._holder.communicate()

    def _enter(self, command):
        entry = ["nsenter", f"--target={self._init}", *NAMESPACES]
        return [*entry, "env", f"--chdir={self.project}", *map(str, command)]

    def run(self, *command, check=True, **settings):
        result = run(self._enter(command), env=self.environment, **settings)
        assert result.returncode == 0 or not check, result.stderr
        return result

    def shell(self, script):
        return self.run("bash", "-ec", script).stdout

    def callsign(self, *arguments, check=True):
        return self.run(CALLSIGN, *arguments, check=check)

    def json(self, *arguments):
        return json.loads(self.callsign(*arguments).stdout)

    def python(self, program):
        path = write(self.folder / "program.py", program)
        return self.run(sys.executable, path).stdout

    @contextlib.contextmanager
    def start(self, *command):
        """Gives the process, whose first line of output is its id in the site."""
        command = self._enter(["bash", "-c", 'echo $$; exec "$@"', "bash", *command])
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=self.environment, **pipes) as process:
            process.id = process.stdout.readline().strip()
            try:
                yield process
            finally:
                if process.poll() is None:
                    self.run("kill", "-KILL", process.id, check=False)

    def processes(self, word):
        """The command lines that hold the word, by process id, on every host of the site."""
        lines = {}
        for entry in Path(f"/proc/{self._init}/root/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                lines[entry.name] = (entry / "cmdline").read_text().replace("\0", " ")
        return {pid: line for pid, line in lines.items() if word in line}

    def workers(self):
        return self.processes("callsign worker ")

    def await_no_worker(self):
        eventually(lambda: not self.workers() and not self.processes("callsign --"))
