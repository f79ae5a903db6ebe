"""Tasks that leave something behind in their executor."""

import atexit
import multiprocessing
import os
import queue
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import callsign

files = []
woken, answers = threading.Event(), queue.Queue()
pool = ThreadPoolExecutor(1)


@callsign.function("enter")
def enter(name: str) -> str:
    os.mkdir(name)
    os.chdir(name)
    return os.getcwd()


@callsign.function("log")
def log(row: int) -> None:
    if not files:
        files.append(open(f"{os.getpid()}.rows", "w"))  # noqa: SIM115
        atexit.register(files[0].write, "end")
    files[0].write(f"{row}\n")


@callsign.actor("Diary")
class Diary:
    def __init__(self, path: str):
        self.path, self.text = os.path.abspath(path), ""
        pool.submit(int).result()

    def write(self, text: str) -> None:
        self.text += text

    def enter(self, name: str) -> str:
        return enter(name)

    def report_from_pool(self) -> None:
        pool.submit(lambda: callsign.context().report(1, pooled=1)).result()

    def keep_open(self, path: str) -> None:
        self.file, self.itself = open(path, "w"), self  # noqa: SIM115
        self.file.write("buffered")

    def __del__(self):
        with open(self.path, "w") as file:
            file.write(self.text + ", and the end")


def error_of(action):
    try:
        action()
    except callsign.Error as error:
        return error


def speak(task=None):
    task = task or callsign.context()
    errors = [error_of(lambda: task.report(1, loss=0)), error_of(lambda: task.checkpoint(1))]
    answers.put([*(type(error).__name__ for error in errors), task.cancelled])


@callsign.function("leave_thread")
def leave_thread(how: str) -> None:
    task = callsign.context()
    action = {
        "own context": speak,
        "given context": lambda: speak(task),
        "thread of a thread": lambda: threading.Thread(target=speak).start(),
    }[how]
    threading.Thread(target=lambda: woken.wait() and action()).start()


@callsign.function("wake_thread")
def wake_thread() -> list:
    woken.set()
    return answers.get()


@callsign.function("report_from_threads")
def report_from_threads() -> None:
    thread = threading.Thread(target=lambda: callsign.context().report(1, own=1))
    thread.start()
    thread.join()
    pool.submit(callsign.context().report, 2, pooled=1).result()


@callsign.function("ask_in_child")
def ask_in_child() -> tuple:
    task = callsign.context()
    if task.attempt == 0:
        task.checkpoint("saved")
        os._exit(1)

    def ask():
        facts = [task.attempt, task.cpus, task.seed, task.cancelled, task.draining, task.restore()]
        theirs.send((facts, str(error_of(lambda: task.report(1, loss=0)))))

    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(target=ask)
    child.start()
    theirs.close()
    child.join()
    return ours.recv()


@callsign.function("clean_up_slowly")
def clean_up_slowly(gate: str, looks: bool) -> None:
    Path(gate).write_text(str(os.getpid()))
    while looks and not callsign.context().cancelled:
        time.sleep(0.01)
    time.sleep(2.5)
    Path("cleaned").touch()


def wait_in_child(array, gate):
    Path(gate).write_text(str(os.getpid()))
    time.sleep(600)


@callsign.function("use_joblib")
def use_joblib(gate: str) -> None:
    import joblib
    import numpy as np

    Path("executor").write_text(str(os.getpid()))
    joblib.Parallel(2)([joblib.delayed(wait_in_child)(np.ones(1 << 20), gate)])


def who_am_i():
    task = callsign.context()
    return [task.trial, task.seed, task.cpus, task.attempt]


def try_to_report():
    return str(error_of(lambda: callsign.context().report(1, loss=0)))


@callsign.function("ask_in_spawned_child")
def ask_in_spawned_child(x: int) -> dict:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
        answers = [child.submit(question).result() for question in (who_am_i, try_to_report)]
    return {"own": who_am_i(), "answers": answers}
