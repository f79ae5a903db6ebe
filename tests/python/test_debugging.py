"""breakpoint() in a task, with the driver on a real pseudo-terminal."""

import os
import sys

import pexpect
import pytest
from support import CALLSIGN, PATIENCE, python, write

SCRIPT = """
    import callsign

    @callsign.function("halve")
    def halve(x: int) -> int:
        half = x // 2
        if x > 0:
            breakpoint()
        return half

    if __name__ == "__main__":
        with {opening} as cluster:
            futures = [cluster.submit(halve, x) for x in {inputs}]
            print("results", [future.exception() or future.result() for future in futures])
"""


@pytest.fixture
def terminal(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONBREAKPOINT", raising=False)
    started = []

    def start(*command):
        words = [str(word) for word in command]
        child = pexpect.spawn(words[0], words[1:], cwd=tmp_path, timeout=PATIENCE, encoding="utf8")
        started.append(child)
        return child

    yield start
    for child in started:
        child.close()


def script(folder, inputs, opening="callsign.Cluster.local(cpus=1)"):
    return write(folder / "halve.py", SCRIPT.format(opening=opening, inputs=inputs))


def answer(child, *commands):
    for command in commands:
        child.expect_exact("(Pdb) ")
        child.sendline(command)


def test_the_user_can_look_change_and_go_on(tmp_path, terminal):
    child = terminal(sys.executable, script(tmp_path, [42]))
    answer(child, "p half * 1000")
    child.expect_exact("21000")
    answer(child, "half = 5", "continue")
    child.expect_exact("results [5]")


def test_tasks_take_turns_at_the_terminal(tmp_path, terminal):
    opening = "callsign.Cluster.local(workers=2, cpus=1)"
    child = terminal(sys.executable, script(tmp_path, [2, 4, 6], opening))
    for _ in range(3):
        answer(child, "p half", "half *= 10", "p half", "continue")
    child.expect_exact("results [10, 20, 30]")


def test_stepping_ends_with_its_task_and_quitting_fails_only_that(tmp_path, terminal):
    child = terminal(sys.executable, script(tmp_path, [2, 0, 4, 6]))
    answer(child, "return", "step", "quit", "continue")
    child.expect(r"results \[1, 0, \w+\(.*BdbQuit.*\), 3\]")


def test_a_step_may_wait_for_another_task_that_stops(tmp_path, terminal):
    parent = """
        import callsign, halve

        @callsign.function("parent")
        def parent() -> int:
            breakpoint()
            answer = callsign.context().cluster.submit(halve.halve, 8).result()
            return answer

        if __name__ == "__main__":
            with callsign.Cluster.local(cpus=2) as cluster:
                print("result", cluster.submit(parent).result())
    """
    script(tmp_path, [])
    child = terminal(sys.executable, write(tmp_path / "parent.py", parent))
    answer(child, "until 8", "half = 50", "continue", "answer += 1", "continue")
    child.expect_exact("result 51")


def test_the_commands_private_cluster_has_it_too(tmp_path, terminal, monkeypatch):
    monkeypatch.setenv("CALLSIGN_PYTHON", sys.executable)
    child = terminal(CALLSIGN, "call", "halve", "8", "--module", script(tmp_path, []))
    answer(child, "half = 77 + half", "continue")
    child.expect_exact("81")


def test_a_sweeps_progress_line_keeps_off_the_prompt(tmp_path, terminal, monkeypatch):
    monkeypatch.setenv("CALLSIGN_PYTHON", sys.executable)
    monkeypatch.setenv("TERM", "xterm")
    write(tmp_path / "x.yaml", "function: halve\nmethod: grid\nparameters: {x: {values: [8]}}")
    child = terminal(CALLSIGN, "sweep", "x.yaml", "--module", script(tmp_path, []))
    # The line would be drawn several times during this command.
    answer(child, "p 1", "p __import__('time').sleep(1), 6 * 7")
    child.expect_exact("(None, 42)")
    assert "running" not in child.before
    answer(child, "continue")
    child.expect_exact("1 complete")


def test_elsewhere_it_fails_with_the_hint(tmp_path, terminal):
    hint = "breakpoint() needs a private cluster on this host, started from a terminal"
    with open(os.devnull) as nothing:
        assert hint in python(script(tmp_path, [2]), stdin=nothing).stdout
    lasting = script(tmp_path, [2], "callsign.Cluster.up(cluster='./lab')")
    try:
        terminal(sys.executable, lasting).expect_exact(hint)
    finally:
        terminal(CALLSIGN, "down", "--cluster", "./lab").expect(pexpect.EOF)


def test_pythonbreakpoint_turns_it_off(tmp_path):
    done = python(script(tmp_path, [2]), env=os.environ | {"PYTHONBREAKPOINT": "0"})
    assert done.stdout == "results [1]\n"
