"""One build is one code: in every process of a task, and in the driver."""

import shutil
import subprocess
import sys
import sysconfig

import pytest
from support import module, python, write

import callsign


def answers_around(edit, **workers):
    """Before the edit, after it in the same executor and in new ones, and after a reload. Last,
    whether the reload gave another build."""
    with callsign.Cluster.local(cpus=1, max_calls=2, **workers) as opened:
        cluster = opened.options(retries=0)
        build = cluster.functions()[0].build
        answers = [cluster.submit("answer").result()]
        edit()
        answers += [cluster.submit("answer").result() for _ in range(2)]
        cluster.reload()
        return [*answers, cluster.submit("answer").result(), cluster.functions()[0].build != build]


def output_of(*words):
    words = ", ".join(["sys.executable", *words])
    return f"import subprocess, sys\nreturn int(subprocess.check_output([{words}]))"


IN_SPAWNED_CHILD = """import multiprocessing
from concurrent.futures import ProcessPoolExecutor as Pool
def child(): return {}
return Pool(1, multiprocessing.get_context("spawn")).submit(child).result()"""


@pytest.mark.parametrize(
    ("body", "is_in_fingerprint"),
    [
        ("import importlib\nreturn importlib.import_module('lab.helper').X", True),
        (
            "import importlib\nname = 'helper'\nreturn importlib.import_module(f'lab.{name}').X",
            True,
        ),
        ("import lab.helper\n" + IN_SPAWNED_CHILD.format("lab.helper.X"), True),
        ("import lab.helper\n" + output_of("lab.helper.__file__"), True),
        (output_of("'-m'", "'lab.helper'"), False),
        (output_of("'lab/helper.py'"), False),
        ("import pkgutil\nreturn pkgutil.resolve_name('lab.helper:X')", False),
    ],
)
def test_an_edit_reaches_no_part_of_a_task(tmp_path, monkeypatch, body, is_in_fingerprint):
    monkeypatch.chdir(tmp_path)
    text = "X = {}\nif __name__ == '__main__': print(X)"
    helper = write(tmp_path / "lab" / "helper.py", text.format(1))
    main = module(tmp_path / "m.py", body)
    found = answers_around(lambda: write(helper, text.format(2)), modules=main)
    assert found == [1, 1, 1, 2, is_in_fingerprint]


def test_a_module_that_appears_or_goes_changes_no_build(tmp_path):
    write(tmp_path / "space" / "kept.py", "X = 1")
    body = (
        "from space.kept import X\ntry: from settings import X\nexcept ImportError: pass\nreturn X"
    )
    with callsign.Cluster.local(module(tmp_path / "m.py", body), cpus=1, max_calls=1) as cluster:
        write(tmp_path / "settings.py", "X = 2")
        shutil.rmtree(tmp_path / "space")
        assert [cluster.submit("answer").result() for _ in range(2)] == [1, 1]


def test_a_child_still_runs_the_users_own_sitecustomize(tmp_path, monkeypatch):
    write(tmp_path / "site" / "sitecustomize.py", "X = 7")
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path / 'site'}:{':'.join(sys.path)}")
    main = module(tmp_path / "m.py", output_of("'-c'", "'import sitecustomize as s; print(s.X)'"))
    with callsign.Cluster.local(main, cpus=1) as cluster:
        assert cluster.submit("answer").result() == 7


def compile_library(path, source, *flags):
    """Overwrites the file in place, as cp does."""
    made = path.with_name("made")
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", made, f"-L{path.parent}", *flags]
    subprocess.run(command, input=source, text=True, check=True)
    path.write_bytes(made.read_bytes())


EXTENSION = """
    #include <Python.h>
    int number(void);
    static PyObject* get(PyObject* self, PyObject* none) { return PyLong_FromLong(number()); }
    static PyMethodDef methods[] = {{"get", get, METH_NOARGS}, {0}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "fast", 0, -1, methods};
    PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&definition); }
"""


@pytest.mark.parametrize(
    "body",
    [
        "import fast\nreturn fast.get()",
        "import fast\n" + IN_SPAWNED_CHILD.format("fast.get()"),
        "import numpy\nlib = numpy.ctypeslib.load_library('libnumber', '.')\nreturn lib.number()",
        "import numpy\nreturn numpy.ctypeslib.load_library('lib' + 'number', '.').number()",
        "import ctypes\nreturn ctypes.CDLL('./libnumber.so').number()",
    ],
)
def test_a_rebuilt_library_reaches_no_python_task(tmp_path, monkeypatch, body):
    def build(number):
        compile_library(tmp_path / "libnumber.so", f"int number(void) {{ return {number}; }}")

    monkeypatch.chdir(tmp_path)
    build(1)
    flags = ["-I" + sysconfig.get_path("include"), "-lnumber", "-Wl,-rpath,$ORIGIN"]
    compile_library(tmp_path / "fast.so", EXTENSION, *flags)
    main = module(tmp_path / "m.py", body)
    assert answers_around(lambda: build(2), modules=main) == [1, 1, 1, 2, True]


WRITES_PYTHON = """import importlib, itertools, pathlib, sys
counter, sys.dont_write_bytecode = itertools.count(1), True
def make(n): pathlib.Path(f"made_{n % 1}.py").write_text(f"X = {n}"); return "made_0"
return importlib.import_module(make(next(counter))).X"""
COMPILES = """import ctypes, subprocess
def make(): subprocess.run("cc -shared -xc - -o made.so".split(), input=b"int f() { return 1; }")
make(); return ctypes.CDLL("./made.so").f()"""


@pytest.mark.parametrize("body", [WRITES_PYTHON, COMPILES])
def test_code_that_a_task_generates_is_not_hidden_by_an_earlier_runs(tmp_path, monkeypatch, body):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "made_0.py", "X = 0")
    compile_library(tmp_path / "made.so", "int f(void) { return 0; }")
    with callsign.Cluster.local(module(tmp_path / "m.py", body), cpus=1) as cluster:
        assert cluster.submit("answer").result() == 1


def test_pythons_own_extension_modules_are_not_in_the_build(tmp_path):
    library = tmp_path / "python" / "lib-dynload" / "libnumber.so"
    library.parent.mkdir(parents=True)
    main = module(tmp_path / "m.py", f"import ctypes; ctypes.CDLL({str(library)!r})\nreturn 1")
    builds = set()
    for number in (1, 2):
        compile_library(library, f"int number = {number};")
        with callsign.Cluster.local(main, cpus=1) as cluster:
            builds.add(cluster.functions()[0].build)
    assert len(builds) == 1


def test_a_program_may_write_a_script_and_extend_its_import_path(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path / "app" / "job.sh", "an earlier run's").parent)
    helper = write(tmp_path / "my-lib" / "helper.py", "X = 1")
    text = (
        "import sys; sys.path.append('../my-lib')\nimport helper; print('{\"x\": %d}' % helper.X)"
    )
    write(tmp_path / "app" / "train.py", text)
    write(tmp_path / "app" / "run.sh", """echo "echo '{\\"x\\": 1}' # $$" >job.sh; sh job.sh""")
    for command, last in [
        ("sh run.sh", [{"x": 1}, False]),
        ("${interpreter} train.py", [{"x": 2}, True]),
    ]:
        write(helper, "X = 1")
        found = answers_around(lambda: write(helper, "X = 2"), programs="answer()=" + command)
        assert found == [{"x": 1}] * 3 + last


def write_program(folder):
    write(folder / "lab" / "__init__.py", "from . import (\n  helper,  # it has X\n)")
    write(folder / "train.py", """import lab; print('{"x": %d}' % lab.helper.X)""")
    return write(folder / "lab" / "helper.py", "X = 1")


@pytest.mark.parametrize("command", ["train.py", "-m train"])
def test_a_program_imports_the_builds_version(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    helper = write_program(tmp_path)
    program = "answer()=${interpreter} " + command
    found = answers_around(lambda: write(helper, "X = 2"), programs=program)
    assert found == [{"x": 1}] * 3 + [{"x": 2}, True]


def test_a_program_that_could_not_be_given_the_builds_version_does_not_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    helper = write_program(tmp_path)
    write(tmp_path / "run.sh", f"PYTHONPATH=. {sys.executable} train.py")
    with callsign.Cluster.local(programs="answer()=sh run.sh", cpus=1) as cluster:
        assert cluster.submit("answer").result() == {"x": 1}
        write(helper, "X = 2")
        with pytest.raises(callsign.BuildMismatch, match="lab/helper.py has changed"):
            cluster.submit("answer").result()


DRIVER = """
import callsign, m
cluster = callsign.Cluster.connect("./lab", {options})
{before}
try:
    print({call})
except callsign.BuildMismatch as error:
    print(error)
"""


def test_a_driver_runs_no_other_code_than_its_own(lab, tmp_path):
    def drive(call="cluster.submit(m.answer).result()", options="", before=""):
        text = DRIVER.format(call=call, options=options, before=before)
        done = python("-c", text, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    helper, lazy = write(tmp_path / "helper.py", "X = 1"), write(tmp_path / "lazy.py", "X = 10")
    main = module(tmp_path / "m.py", "import helper\nimport lazy; return helper.X + lazy.X")
    lab.run("down")
    lab.run("up", "--local", "1", "--module", main)
    # An edit while it runs is for the next run.
    edit = (
        "import time; time.sleep(0.05)\nfor n in 'helper', 'lazy': open(n + '.py', 'a').write('0')"
    )
    assert drive(before=edit) == "11"
    assert f"this program has in {helper}, {lazy}\n" in drive()
    assert str(helper) in drive("cluster.map(m.answer, [])")
    assert str(helper) in drive("cluster.sweep({'function': m.answer})")
    assert drive("cluster.submit('answer').result()") == "11"
    assert drive(options="allow_mixed_builds=True") == "11"
    assert drive(before="cluster.reload()") == "110"
    again = "cluster.submit(m.answer); open('helper.py', 'a').write('0'); import importlib\n"
    assert str(helper) in drive(before=again + "importlib.reload(m.helper)")

    module(tmp_path / "other.py", "return 0")
    assert "other.py, and the workers in another" in drive(
        "cluster.submit(o.answer)", before="import other as o"
    )


def test_a_function_of_an_installed_package_is_not_taken_for_ones_own_file(tmp_path):
    module(tmp_path / "site-packages" / "library" / "utils.py", "return 1")
    write(
        tmp_path / "utils.py", "import sys; sys.path.append('site-packages'); import library.utils"
    )
    driver = "import callsign, utils; c = callsign.Cluster.local('utils.py', cpus=1)\n"
    driver += "print(c.submit(utils.library.utils.answer).result())"
    assert python("-c", driver, cwd=tmp_path).stdout == "1\n"


def test_a_file_that_was_edited_after_the_driver_imported_it_is_named(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    write(tmp_path / "helper.py", "X = 1")
    module(tmp_path / "m.py", "import helper\nreturn helper.X")
    driver = "import helper; open('helper.py', 'w').write('X = 22'); import callsign, m\n"
    done = python("-c", driver + "callsign.Cluster.local(cpus=1).submit(m.answer)", cwd=tmp_path)
    assert "BuildMismatch" in done.stderr and "helper.py" in done.stderr
