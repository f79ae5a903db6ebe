"""The rules of docs/architecture.md about what may include or import what."""

import ast
import graphlib
import json
import re
import shlex
import subprocess

import pytest
from support import BUILD, ROOT

PACKAGE = ROOT / "python" / "callsign"
SOURCES = [
    file
    for part in ("runtime", "registry", "worker", "driver", "cli", "python")
    for file in (ROOT / part).rglob("*.[ch]pp")
]


def test_the_python_package_has_no_import_cycle():
    imports = {}
    for file in PACKAGE.glob("_[a-z]*.py"):
        found = [n for n in ast.walk(ast.parse(file.read_text())) if isinstance(n, ast.ImportFrom)]
        imports[file.stem] = {
            node.module or name.name for node in found if node.level for name in node.names
        }
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("_future") < order.index("_cluster")


def test_no_source_reaches_into_another_part_by_a_relative_path():
    assert len(SOURCES) > 100
    assert [file for file in SOURCES if re.search(r'#include ".*\.\./', file.read_text())] == []


def test_each_class_has_its_methods_in_one_source_file():
    files_of = {}
    for file in SOURCES:
        method = r"^(?:\S.* )?((?:[A-Z]\w*::)+)~?\w+\([^;]*\{"
        for name in re.findall(method, file.read_text(), re.M) if file.suffix == ".cpp" else ():
            files_of.setdefault((file.relative_to(ROOT).parts[0], name), set()).add(file.name)
    assert files_of["driver", "Scheduler::"] == {"scheduler.cpp"}
    assert {name: files for name, files in files_of.items() if len(files) > 1} == {}


@pytest.mark.parametrize(
    ("target", "header", "is_allowed"),
    [
        ("client", "schedule/scheduler.hpp", True),
        ("client", "tables.hpp", False),
        ("client", "schedule/src/tables.hpp", False),
        ("client", "launch/launch.hpp", False),
        ("study", "sweep/runner.hpp", False),
        ("store", "node/worker.hpp", False),
        ("command", "client/observer.hpp", True),
        ("command", "client/driver_loop.hpp", False),
        ("command", "wire/flat_value.hpp", False),
    ],
)
def test_a_part_sees_only_the_interfaces_below_it(target, header, is_allowed):
    commands = json.loads((BUILD / "compile_commands.json").read_text())
    entry = next(each for each in commands if f"/callsign_{target}.dir/" in each["command"])
    folders = [word for word in shlex.split(entry["command"]) if word.startswith("-I")]
    source = f'#if !__has_include("{header}")\n#error\n#endif\n'
    found = subprocess.run(
        ["c++", "-E", *folders, "-xc++", "-"], input=source, text=True, capture_output=True
    )
    assert (found.returncode == 0) == is_allowed
