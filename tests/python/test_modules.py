import os
import shutil
import subprocess
import sys
import sysconfig

import psutil
import pytest
from support import BUILD, ROOT, module, python, run, write, write_script_with_flag

import callsign


def answer_of(*modules, **options):
    """The result of `answer`, and its build."""
    with callsign.Cluster.local(modules, cpus=1, **options) as cluster:
        builds = {each.name: each.build for each in cluster.functions()}
        return cluster.submit("answer").result(), builds["answer"]


def test_one_script_holds_the_functions_and_the_driver():
    assert python(ROOT / "examples" / "python" / "stats.py").stdout == "2.5\n"


@pytest.mark.parametrize(
    "opening",
    [
        "local()",
        "local([__file__, 'other.py'], max_calls=1)",
        "up()",
        "up(setup='true', python=sys.executable)",
    ],
)
def test_a_script_has_its_arguments_on_its_workers_and_no_one_else_sees_them(tmp_path, opening):
    script = write_script_with_flag(tmp_path / "script.py", f"callsign.Cluster.{opening}")
    write(tmp_path / "other.py", "import sys; assert len(sys.argv) == 1")
    secret = os.urandom(8).hex()
    command = [sys.executable, script, "--token", f"{secret} 'é'\n\udc80" + "x" * 100_000]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as driver:
        assert driver.stdout.readline() == b"True\n"
        processes = psutil.process_iter(["cmdline"])
        showing = [each.pid for each in processes if secret in str(each.info["cmdline"])]
        assert showing == [driver.pid]
        assert run(["grep", "-rl", secret, os.environ["CALLSIGN_HOME"]]).stdout == ""


def test_a_module_that_a_script_imports_has_its_arguments_too(tmp_path):
    module(tmp_path / "work.py", "import sys; flags = sys.argv[1:]\nreturn flags")
    text = "import callsign, work; print(callsign.Cluster.local().submit(work.answer).result())"
    assert python(write(tmp_path / "main.py", text), "--scale").stdout == "['--scale']\n"


def test_a_missing_main_guard_is_explained(tmp_path):
    script = module(tmp_path / "script.py", "return 1")
    script.write_text(script.read_text() + "print('ran')\ncallsign.Cluster.local(workers=1)\n")
    done = python(script)
    assert done.returncode == 1
    assert 'under `if __name__ == "__main__":`' in done.stderr
    assert (done.stdout + done.stderr).count("ran\n") == 2


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("import helper", ["No module named 'absent'", 'helper.py", line 2', "import absent"]),
        ("def f(:", ["SyntaxError", "def f(:"]),
        ("raise SystemExit(2)", ["SystemExit: 2", "__main__"]),
        ("import os; os.abort()", ["SIGABRT"]),
        ("import callsign\n@callsign.function('f')\ndef f(x: 'Gone'): ...", ["'Gone' is not def"]),
        ("import callsign\n" + "callsign.function('f')(lambda: 0)\n" * 2, ["m.py:2 and", "m.py:3"]),
    ],
)
def test_a_module_that_does_not_import_says_why(tmp_path, text, parts):
    write(tmp_path / "helper.py", "\nimport absent\n")
    with pytest.raises(callsign.BadFile) as caught:
        callsign.Cluster.local(write(tmp_path / "m.py", text))
    assert all(part in str(caught.value) for part in parts), caught.value
    assert "importlib" not in str(caught.value) or "SIGABRT" in parts


def test_missing_modules_and_interpreters_are_named(tmp_path):
    good = module(tmp_path / "m.py", "return 1")
    bare = write(tmp_path / "python", f'#!/bin/sh\nexec {sys.executable} -I -S "$@"\n')
    bare.chmod(0o700)
    clash = write(
        tmp_path / "clash.py", "import callsign; callsign.function('probe.add')(lambda: 0)"
    )
    for modules, interpreter, message in [
        (tmp_path / "absent.py", None, "absent.py: No such file"),
        ("absent.name", None, "No module named 'absent'"),
        (good, tmp_path / "absent", "choose an interpreter with --python"),
        (good, bare, "cannot import callsign.*install callsign-runtime"),
        ([clash, BUILD / "lib" / "probe.so"], None, "registered by both probe.so and clash.py"),
    ]:
        with pytest.raises(callsign.BadFile, match=message):
            callsign.Cluster.local(modules, python=interpreter)


def test_a_module_is_a_file_a_package_or_a_name(tmp_path, monkeypatch):
    write(tmp_path / "lab" / "__init__.py", "from . import work")
    write(tmp_path / "lab" / "numbers.py", "VALUE = 5")
    module(tmp_path / "lab" / "work.py", "from .numbers import VALUE\nreturn VALUE, __name__")
    monkeypatch.chdir(tmp_path)
    found = {answer_of(given) for given in ("lab/work.py", "lab", "lab/", "lab.work")}
    assert [value for value, _ in found] == [(5, "lab.work")]


@pytest.mark.parametrize("name", ["types.py", "my job é.v2.py"])
def test_any_file_name_serves(tmp_path, name):
    assert answer_of(module(tmp_path / name, "return 1"))[0] == 1


def test_source_is_read_in_its_own_encoding(tmp_path):
    text = module(tmp_path / "m.py", "return 'é'").read_text().replace("\n", "\r\n")
    for data in (text.encode("utf-8-sig"), b"# coding: latin-1\n" + text.encode("latin-1")):
        (tmp_path / "m.py").write_bytes(data)
        assert answer_of(tmp_path / "m.py")[0] == "é"


def test_two_folders_cannot_each_have_a_helper_of_one_name(tmp_path):
    for folder in "ab":
        write(tmp_path / folder / "helper.py", "")
        write(tmp_path / folder / f"{folder}.py", "import helper")
    with pytest.raises(callsign.BadFile, match="its `import helper` would get .*b/helper.py"):
        callsign.Cluster.local([tmp_path / "a" / "a.py", tmp_path / "b" / "b.py"])


def project(folder):
    write(folder / "direct.py", "import space.inner.deep")
    write(folder / "space" / "inner" / "deep.py", "X = 1")
    write(folder / "lazy.py", "X = 10")
    write(folder / "by_string.py", "X = 100")
    write(folder / "unused.py", "")
    return module(
        folder / "m.py",
        "import direct, importlib, numpy\nnamed = importlib.import_module('by_' + 'string')\n"
        "import lazy; return direct.space.inner.deep.X + lazy.X + named.X",
    )


def test_the_build_covers_the_users_own_imports_and_nothing_else(tmp_path):
    main = project(tmp_path / "here")
    original = answer_of(main)
    write(tmp_path / "here" / "unused.py", "X = 0")
    shutil.copytree(tmp_path / "here", tmp_path / "there")
    assert answer_of(write(tmp_path / "other.py", ""), tmp_path / "there" / "m.py") == original
    builds = {original[1]}
    for name, value in [("space/inner/deep.py", 112), ("lazy.py", 122), ("by_string.py", 222)]:
        path = tmp_path / "here" / name
        times = path.stat().st_atime_ns, path.stat().st_mtime_ns
        path.write_text(path.read_text().replace("1", "2"))
        os.utime(path, ns=times)
        found, build = answer_of(main)
        assert found == value and build not in builds
        builds.add(build)


def test_the_build_follows_sys_path_and_tells_own_files_from_installed_ones(tmp_path):
    write(tmp_path / "dev" / "joblib.py", "X = 1")
    write(tmp_path / "dev" / "lazy.py", "X = 10")
    write(tmp_path / "lazy.py", "X = -1")
    write(tmp_path / "mine.py", "X = 100")
    write(tmp_path / "vendored-1.dist-info" / "RECORD", "vendored.py,,\n")
    main = module(
        tmp_path / "m.py",
        f"import sys; sys.path.insert(0, {str(tmp_path / 'dev')!r}); import joblib, mine\n"
        "import lazy; return joblib.X + lazy.X + mine.X",
    )
    with callsign.Cluster.local(main, cpus=1, max_calls=1) as cluster:
        for name in ("dev/joblib.py", "dev/lazy.py", "mine.py"):
            write(tmp_path / name, "X = 0")
        assert [cluster.submit("answer").result() for _ in range(2)] == [111, 111]


def test_later_executors_survive_a_replaced_extension_and_a_default_that_varies(tmp_path):
    source = """
        #include <Python.h>
        static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "fast"};
        PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&definition); }
    """
    built = tmp_path / "fast.so"
    flags = ["-shared", "-fPIC", "-I" + sysconfig.get_path("include")]
    subprocess.run(["cc", *flags, write(tmp_path / "fast.c", source), "-o", built], check=True)
    text = """
        import time, callsign
        @callsign.function("answer")
        def answer(now: int = time.time_ns()):
            import fast
            return fast.__file__
    """
    with callsign.Cluster.local(write(tmp_path / "m.py", text), cpus=1, max_calls=1) as cluster:
        assert cluster.submit("answer").result() == str(built)
        built.unlink()
        assert cluster.submit("answer").result() == str(built)


def test_edits_reach_new_executors_only_through_a_reload(tmp_path):
    main = project(tmp_path / "here")
    with callsign.Cluster.local(main, cpus=1, max_calls=1) as cluster:
        for name in ("space/inner/deep.py", "lazy.py", "by_string.py"):
            write(tmp_path / "here" / name, "X = 3")
        assert [cluster.submit("answer").result() for _ in range(2)] == [111, 111]
        cluster.reload()
        assert cluster.submit("answer").result() == 9

        write(tmp_path / "here" / "direct.py", "1 / 0")
        with pytest.raises(callsign.BadFile, match="(?s)did not reload.*ZeroDivisionError"):
            cluster.reload()
        assert [cluster.submit("answer").result() for _ in range(2)] == [9, 9]


def test_a_function_that_the_workers_lack_or_have_otherwise_is_explained(cluster):
    @callsign.function("nested")
    def nested():
        pass

    with pytest.raises(callsign.UnknownFunction, match=r"(?s)test_modules.py:\d+.*not inside"):
        cluster.submit(nested)

    def make(factor):
        return callsign.function("closure")(lambda: factor)

    with pytest.raises(callsign.NotData, match="one of several closures"):
        cluster.submit([make(1), make(2)][1])

    @callsign.function("add")
    def edited(a: int) -> int:
        pass

    with pytest.raises(callsign.BuildMismatch, match=r"(?s)program has add\(a: int\).*reload"):
        cluster.submit(edited, 1)


@pytest.mark.parametrize("as_path", [False, True])
def test_a_package_that_registers_nothing_serves_its_submodules(tmp_path, monkeypatch, as_path):
    package = tmp_path / "shop"
    write(package / "__init__.py", "")
    module(package / "deep" / "prices.py", "return 1")
    wrapped = "from callsign import (\n  context,\n  function,\n)\n"
    write(package / "stock.py", wrapped + "@function\ndef count(): return 2")
    write(package / "plots.py", "raise ImportError('this has no functions, so nothing needs it')")
    write(package / "deep" / "test.py", wrapped + "@function\ndef score(): return 4")
    for name, top in [("__main__.py", ""), ("tests/fakes.py", ""), ("test_a.py", "import pytest")]:
        module(package / name, f"{top}\nreturn 'this name is taken'")
    monkeypatch.chdir(tmp_path)
    with callsign.Cluster.local(package if as_path else "shop", cpus=1, max_calls=1) as cluster:
        module(package / "deep" / "prices.py", "return 3")
        names = ["answer", "shop.stock.count", "shop.deep.test.score", "answer"]
        assert [cluster.submit(name).result() for name in names] == [1, 2, 4, 1]
        cluster.reload()
        assert cluster.submit("answer").result() == 3


def test_a_package_that_chooses_its_functions_names_those_that_it_leaves_out(tmp_path, capfd):
    write(tmp_path / "shop" / "__init__.py", "from . import new")
    for name in ("new.py", "old.py"):
        module(tmp_path / "shop" / name, f"return {name!r}")
    with callsign.Cluster.local(tmp_path / "shop", cpus=1) as cluster:
        assert cluster.submit("answer").result() == "new.py"
    assert "shop doesn't import shop.old, so" in capfd.readouterr().err
    write(tmp_path / "shop" / "__init__.py", "")
    with callsign.Cluster.local([tmp_path / "shop", tmp_path / "shop/old.py"], cpus=1) as cluster:
        assert cluster.submit("answer").result() == "old.py"


NOTEBOOK = r'''
from IPython.core.interactiveshell import InteractiveShell

shell = InteractiveShell.instance()
MODULE = """%%callsign_module work.py
import callsign

@callsign.function("work.scale")
def scale(x: int) -> int:
    return x * {}
"""
for cell in [
    "import callsign",
    MODULE.format(2),
    "cluster = callsign.Cluster.local(workers=2); print(cluster.submit(scale, 5).result())",
    MODULE.format(3),
    "cluster.reload(); print(list(cluster.map(scale, [5] * 4)), scale(1))",
    MODULE.replace("work", "more").replace("scale", "other").format(7),
    "cluster.reload(); print(cluster.submit(other, 5).result(), cluster.submit(scale, 5).result())",
    MODULE.replace("work", "more").replace("scale", "other").format(8),
    "cluster.reload(); print(cluster.submit(other, 5).result())",
    "with callsign.Cluster.local() as both: print(len(both.functions()))",
    "import os; os.remove('more.py'); cluster.reload(); print(len(cluster.functions()))",
    "@callsign.function('here')\ndef here(): pass",
    "cluster.submit(here)",
    "cluster.submit('here')",
]:
    if error := shell.run_cell(cell, silent=True).error_in_exec:
        print("error:", type(error).__name__, "%%callsign_module" in str(error))
'''


def test_a_notebook_writes_a_module_and_reloads_it(tmp_path):
    write(tmp_path / "work.py", "precious = 1")
    environment = {**os.environ, "IPYTHONDIR": str(tmp_path / "ipython")}
    lines = python("-c", NOTEBOOK, cwd=tmp_path, env=environment).stdout.splitlines()
    assert lines[:6] == ["10", "[15, 15, 15, 15] 3", "35 15", "40", "2", "1"]
    assert lines.count("error: UnknownFunction True") == 2
    assert [path.read_text() for path in tmp_path.glob("*.bak")] == ["precious = 1"]
