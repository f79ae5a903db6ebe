"""Which edits make a cached call run again."""

import contextlib
import os
import random
import shutil

import pytest
from support import python, write

import callsign

FILES = {
    "steps.py": """
        import callsign, helpers
        from helpers import Scaler, shift as moved

        OFFSET = 1

        def own_helper(x):
            return x + 10

        @callsign.function("load", cache=True)
        def load(x: int, scale: int = 2) -> int:
            return own_helper(x) * scale + OFFSET  # load

        @callsign.function("train", cache=True)
        def train(x: int) -> int:
            import late
            return Scaler().apply(moved(x)) + late.bonus() + 100

        @callsign.function("evaluate", cache=True)
        def evaluate(x: int) -> int:
            return helpers.score(x) + 1000

        @callsign.function("direct", cache=True)
        def direct(x: int) -> int:
            return evaluate(x) + 10000

        @callsign.function("nested", cache=True)
        def nested(x: int) -> int:
            name = "".join(reversed("daol"))
            return callsign.context().cluster.submit(name, x).result() + 20000

        if __name__ == "__main__":
            print(30000)
    """,
    "helpers.py": """
        import constants

        class Scaler:
            def apply(self, x):
                return x * 3

        def shift(x):
            return x + constants.STEP

        def score(x):
            return x - 7
    """,
    "constants.py": "STEP = 5\n",
    "late.py": "def bonus():\n    return 40\n",
}
NAMES = ["load", "train", "evaluate", "direct", "nested"]


class Project:
    def __init__(self, folder, files=FILES):
        self.folder, self.results = folder / "project", folder / "results"
        for name, text in files.items():
            write(self.folder / name, text)

    def edit(self, name, old, new):
        text = (self.folder / name).read_text()
        assert text.count(old) == 1
        (self.folder / name).write_text(text.replace(old, new))

    def open(self):
        return callsign.Cluster.local([self.folder / "steps.py"], results=self.results, cpus=1)


def misses(cluster, names=NAMES):
    """Checks each result against a fresh one, and returns the functions that had to run."""
    missed = set()
    for name in names:
        cached = cluster.submit(name, 4)
        assert cached.result() == cluster.options(cache=False).submit(name, 4).result(), name
        missed |= set() if cached.record().cached else {name}
    return missed


def test_an_edit_reruns_what_can_reach_it(tmp_path):
    everything = set(NAMES)
    edits = [
        ("steps.py", "# load", "# a comment", set()),
        ("steps.py", "OFFSET = 1\n", "# More.\n\n\nOFFSET = 1\n", set()),
        ("steps.py", "30000", "30001", set()),
        ("steps.py", "+ 10000", "+ 10001", {"direct"}),
        ("steps.py", "+ 1000\n", "+ 1001\n", {"evaluate", "direct"}),
        ("steps.py", "+ 100\n", "+ 101\n", {"train"}),
        ("steps.py", "scale: int = 2", "scale: int = 3", {"load", "nested"}),
        ("steps.py", "x + 10\n", "x + 11\n", {"load", "nested"}),
        ("helpers.py", "x - 7", "x - 8", {"evaluate", "direct"}),
        ("helpers.py", "x + constants", "x - constants", {"train"}),
        ("late.py", "40", "41", {"train"}),
        # A class or a constant runs at import, where it may affect anything.
        ("helpers.py", "x * 3", "x * 4", everything),
        ("constants.py", "5", "6", everything),
    ]
    project = Project(tmp_path)
    with project.open() as cluster:
        assert misses(cluster) == everything
        for *edit, expected in edits:
            project.edit(*edit)
            cluster.reload()
            assert misses(cluster) == expected, edit


def test_a_project_that_is_moved_keeps_its_results(tmp_path):
    project = Project(tmp_path)
    with project.open() as cluster:
        misses(cluster)
    project.folder = shutil.move(project.folder, tmp_path / "elsewhere")
    with project.open() as cluster:
        assert misses(cluster) == set()


@pytest.mark.parametrize(
    "call",
    [
        "globals()['hid' + 'den']()",
        "getattr(sys.modules[__name__], 'hid' + 'den')()",
        "eval('hid' + 'den()')",
        "TABLE['key']()",
        "getattr(importlib.import_module('ste' + 'ps'), 'hid' + 'den')()",
        "getattr(me, 'hid' + 'den')()",
        "Holder().run()",
        "with_default()",
    ],
)
def test_a_function_that_is_reached_indirectly_counts(tmp_path, call):
    source = f"""
        import callsign, importlib, sys
        import steps as me

        @callsign.function("hidden")
        def hidden():
            return 1

        {"TABLE = {'key': hidden}" if "TABLE" in call else ""}
        {"class Holder: run = staticmethod(hidden)" if "Holder" in call else ""}
        {"def with_default(action=hidden): return action()" if "default" in call else ""}

        @callsign.function("seeker", cache=True)
        def seeker(x):
            return {call}
    """
    project = Project(tmp_path, {"steps.py": source})
    with project.open() as cluster:
        misses(cluster, ["seeker"])
        project.edit("steps.py", "return 1", "return 2")
        cluster.reload()
        assert misses(cluster, ["seeker"]) == {"seeker"}


def test_a_packages_new_version_is_a_miss(tmp_path, monkeypatch):
    packages = tmp_path / "site-packages"
    monkeypatch.syspath_prepend(packages)
    project = Project(tmp_path)
    found = []
    for version in ("1.0", "1.0", "1.1"):
        shutil.rmtree(packages, ignore_errors=True)
        write(
            packages / f"tool-{version}.dist-info" / "METADATA", f"Name: tool\nVersion: {version}\n"
        )
        with project.open() as cluster:
            found.append(misses(cluster, ["load"]))
    assert found == [{"load"}, set(), {"load"}]


def test_other_script_arguments_are_a_miss(tmp_path):
    source = """
        import sys, callsign
        FACTOR = int(sys.argv[1])

        @callsign.function(cache=True)
        def scaled(x: int) -> int:
            return FACTOR * x

        if __name__ == "__main__":
            with callsign.Cluster.local(results="results") as cluster:
                future = cluster.submit(scaled, 5)
                print(future.result(), future.record().cached)
    """
    script = write(tmp_path / "script.py", source)
    printed = [python(script, factor, cwd=tmp_path).stdout for factor in "232"]
    assert printed == ["10 False\n", "15 False\n", "10 True\n"]


class RandomProject:
    """Three files of definitions. Each adds its own number to those of some earlier ones."""

    KINDS = ("constant", "helper", "default", "class", "task")

    def __init__(self, folder, seed):
        self.folder, self.random = folder, random.Random(seed)
        self.files = ["base", "middle", "steps"]
        self.parts = [{"file": at // 5, "kind": self.random.choice(self.KINDS)} for at in range(12)]
        self.parts += [{"file": 2, "kind": "task"} for _ in range(3)]
        for at, part in enumerate(self.parts):
            part.update(number=0, comment="", uses=self._some_before(at))
        self.names = [f"p{at}" for at, part in enumerate(self.parts) if part["kind"] == "task"]

    def _some_before(self, at):
        chosen = self.random.sample(range(at), min(at, self.random.randrange(3)))
        ways = ("attribute", "alias", "late", "getattr", "child")
        return [(other, self.random.choice(ways)) for other in chosen]

    def edit(self):
        at = self.random.randrange(len(self.parts))
        # Few numbers, so that the project returns to earlier states.
        changes = [{"number": self.random.randrange(3)}] * 3
        changes += [{"uses": self._some_before(at)}, {"comment": f"# {self.random.random()}"}]
        self.parts[at].update(self.random.choice(changes))

    def _use(self, part, other, way, imports):
        kind, file = self.parts[other]["kind"], self.files[self.parts[other]["file"]]
        if way == "child" and kind == "task" == part["kind"] and part in self.parts[-1:]:
            return f"callsign.context().cluster.submit('p' + str({other}), 4).result()"
        name = f"p{other}"
        if file == self.files[part["file"]]:
            found = f"globals()['p' + str({other})]" if way == "getattr" else name
        elif way == "alias":
            imports.append(f"from {file} import {name} as alias{other}")
            found = f"alias{other}"
        else:
            module = f"__import__('{file}')" if way == "late" else file
            found = (
                f"getattr({module}, 'p' + str({other}))" if way == "getattr" else f"{module}.{name}"
            )
        return found + {"constant": "", "class": "().get()", "task": "(4)"}.get(kind, "()")

    def write(self):
        for index, file in enumerate(self.files):
            imports, lines = [f"import {name}" for name in ["callsign", *self.files[:index]]], []
            for at, part in enumerate(self.parts):
                if part["file"] == index:
                    own = str(part["number"] * 4**at)
                    used = "".join(f" + {self._use(part, *use, imports)}" for use in part["uses"])
                    forms = {
                        "constant": f"p{at} = {own}{used}",
                        "helper": f"def p{at}():\n    return {own}{used}",
                        "default": f"def p{at}(own={own}):\n    return own{used}",
                        "class": f"class p{at}:\n    def get(self):\n        return {own}{used}",
                        "task": f"@callsign.function('p{at}', cache=True)\n"
                        f"def p{at}(x):\n    return {own}{used}",
                    }
                    lines += [part["comment"], forms[part["kind"]]]
            write(self.folder / f"{file}.py", "\n".join([*imports, *lines, ""]))


@pytest.mark.parametrize("seed", range(int(os.environ.get("EDITED_PROJECTS", 4))))
def test_over_random_edits_a_cached_run_equals_a_fresh_one(tmp_path, seed):
    project = RandomProject(tmp_path / "project", seed)
    project.write()
    hits = 0
    with Project(tmp_path, {}).open() as cluster:
        for _ in range(20):
            hits += len(project.names) - len(misses(cluster, project.names))
            project.edit()
            project.write()
            cluster.reload()
    assert hits > 0


SEEKER = """
    import callsign, dataclasses, pickle
    from pathlib import Path
    {top}

    @callsign.function("other")
    def other(x):
        {other}

    @callsign.function("seeker", cache=True)
    def seeker(x{parameters}):
        {body}

    if __name__ == "__main__":
        print(1)
"""
FEATURES = "def scale(x):\n    return 2 * x\n"
CONFIG = "@dataclasses.dataclass(frozen=True)\n    class Config:\n        "


def after_edit(tmp_path, edit, files=(), modules=(), **parts):
    """Returns whether the seeker ran again."""
    parts = {"top": "", "other": "return 0", "parameters": "", "body": "return x", **parts}
    project = Project(
        tmp_path, {"steps.py": SEEKER.format(**parts), "features.py": FEATURES, **dict(files)}
    )
    served = [project.folder / name for name in ("steps.py", *modules)]
    with (
        contextlib.chdir(project.folder),
        callsign.Cluster.local(served, results="../results") as cluster,
    ):
        misses(cluster, ["seeker"])
        project.edit(*edit)
        cluster.reload()
        return bool(misses(cluster, ["seeker"]))


@pytest.mark.parametrize(
    "parts",
    [
        {"top": "from common import ft", "body": "return ft.scale(x)"},
        {"top": "from common import *", "body": "return ft.scale(x)"},
        {"top": "from features import scale", "body": "return [scale for scale in [scale(x)]][0]"},
        {"body": "return pickle.loads(b'cfeatures\\nscale\\n.')(x)"},
        {"body": "return pickle.loads(b'cfeatures\\nscale\\n.')(x)", "other": "import features"},
        {"top": "import table", "body": "return table.rules[0](x)", "modules": ["plugin.py"]},
    ],
)
def test_a_helper_counts_however_it_is_reached(tmp_path, parts):
    files = {"common.py": "import features as ft", "table.py": "rules = []"}
    files["plugin.py"] = "import features, table\ntable.rules.append(features.scale)"
    assert after_edit(tmp_path, ("features.py", "2 *", "3 *"), files, **parts)


@pytest.mark.parametrize(
    ("top", "default", "path"),
    [
        ("", ": tuple[Path, ...] = (Path('d/a.txt'),)", "given[0]"),
        (CONFIG + "path: Path = Path('d/a.txt')", ": Config = Config()", "given.path"),
        (
            CONFIG + "path: Path = dataclasses.field(default_factory=lambda: Path('d/a.txt'))",
            ": Config | None = None",
            "(given or Config()).path",
        ),
        ("", ": Path = Path('d/*.txt')", "next(Path().glob(str(given)))"),
    ],
)
def test_the_files_behind_a_default_count(tmp_path, top, default, path):
    parts = {"top": top, "parameters": f", given{default}", "body": f"return {path}.read_text()"}
    assert after_edit(tmp_path, ("d/a.txt", "one", "two"), {"d/a.txt": "one"}, **parts)


@pytest.mark.parametrize(
    ("edit", "parts"),
    [
        (("return 0", "return 1"), {"body": "other, more = x, 1; return other"}),
        (("return 0", "return 1"), {"body": "return ['other', 'data/other.csv']"}),
        (("return 0", "return 1"), {"top": CONFIG + "other: bool = True"}),
        (("return 0", "import features; return features.scale(x)"), {}),
        (
            ("return helper()", "return 0"),
            {"top": "def helper(): return 1", "other": "return helper()"},
        ),
        (("print(1)", "helper()"), {"top": "def helper(): return 1"}),
    ],
)
def test_an_edit_that_it_cannot_reach_is_a_hit(tmp_path, edit, parts):
    assert not after_edit(tmp_path, ("steps.py", *edit), **parts)


def test_a_task_that_did_without_a_function_misses_once_that_exists(tmp_path):
    body = """try: return callsign.context().cluster.submit("later").result()
        except callsign.UnknownFunction: return 0"""
    assert after_edit(
        tmp_path,
        ("steps.py", '"other")\ndef other(x)', '"later")\ndef other()'),
        body=body,
        other="return 7",
    )
