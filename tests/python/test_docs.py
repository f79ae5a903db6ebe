"""Runs the fenced blocks of README.md and docs/*.md, in order, in a folder for each page.

The folder starts with the examples' files and those of tests/docs/PAGE/. There, `prelude.sh` runs
once, and `prelude.py` and `prelude.cpp` run before each fragment in their language.

- A block whose first line is a comment that names a file, as `# stats.py`, is written to it.
- Code with a main is run as it stands, and a module is loaded by a worker. The rest are fragments.
  Each runs by itself. A page's Python ones share their imports, functions and classes.
- A yaml block is a sweep file, and gets a dry run.
- A cuda file, or a program that imports wandb, is left for later blocks to use.
- A comment `prints X` must be a line of its block's output, and each line of a text block one of
  the page's so far. In both, `...` stands for anything. A block with no language is not checked.
"""

import ast
import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path
from typing import NamedTuple

import pytest
from support import BUILD, PATIENCE, ROOT, write

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = ["python/stats.py", "hello/stats.cpp", "digits/mlp.cpp", "digits/digits.npz"]
INCLUDES = [f"-I{folder}" for folder in ROOT.glob("*/include")]

# All that doesn't run as it is written: the language, a pattern, and what takes its place.
EXCEPTIONS = [
    # These install or build the project, as CI has just done, or need a container registry.
    ("sh", r"^(scripts/\S+).*", r'test -x "$ROOT/\1"'),
    ("sh", r"^(pip install|conda|cmake|(.*\| )?docker) .*", ":"),
    ("sh", r"^(sudo |python3 -m venv |export PATH=).*", ":"),
    # These need a site. The launchers' own tests make one.
    ("sh", r"^callsign (up|sweep)(?=[^#\n]* --(ssh|slurm|kubernetes) )", r"\g<0> --dry-run"),
    ("sh", r"(callsign reload) --sync \S+", r"\1"),
    ("python", r"\bon=(callsign\.\w+\(.*?\))", r"on=\1 and None"),
    ("cpp", r"\.on = ([\w:]+\{.*?\})", r".on = (\1, callsign::ThisHost{})"),
    # These go on until they are stopped, and the first on every address.
    ("sh", r"^callsign worker ", "serve "),
    ("sh", r"^callsign (dashboard|.* --(watch|follow))[^#\n]*", r"until_it_prints \g<0>"),
    # The build tree stands for an installed one.
    ("sh", r"-I ~/.local/include", "$INCLUDES"),
    ("sh", r"(~|\$HOME)/.local/lib", "$BUILD/lib"),
    # Other hosts are this one.
    ("sh|python|cpp", r"(\bnode\d+|(?<=--listen )):7000", "127.0.0.1:@PORT@"),
    # Not sweeps: part of a pod's manifest, and of Prometheus's settings.
    ("yaml", r"\A(containers|scrape_configs):[\s\S]*", ""),
]

SHELL = """
set -euo pipefail
serve() {
  [[ $* == *--listen* ]] || set -- "$@" --listen 127.0.0.1
  callsign worker "$@" &
  until callsign functions 2>/dev/null; do kill -0 $! && sleep 0.05 || exit; done
}
until_it_prints() {
  local line
  read -r -t 100 line < <(exec "$@") && echo "$line" && kill $!
}
"""
PYTHON = "from typing import Annotated\nimport callsign\nimport numpy as np\n"
CPP = """
#include <callsign/cluster.hpp>
#include <callsign/kernel.hpp>
#include <iostream>
using namespace callsign;
"""

with socket.create_server(("127.0.0.1", 0)) as unused:
    PORT = str(unused.getsockname()[1])


class Block(NamedTuple):
    page: Path
    line: int
    language: str
    code: str

    @property
    def name(self):
        return re.sub(r"\W", "_", f"{self.page.stem}_{self.line}")

    @property
    def given_file(self):
        found = re.match(r"(?:#|//) ([\w./-]+\.\w+)\n", self.code)
        return found and found[1]

    @property
    def file(self):
        return self.given_file or f"{self.name}.{self.language.replace('python', 'py')}"

    @property
    def has_main(self):
        return "__main__" in self.code or "int main(" in self.code

    def is_fragment_of(self, language):
        is_whole = self.given_file or self.has_main or "CALLSIGN_MODULE" in self.code
        return self.language == language and not is_whole


def blocks_of(page):
    text = page.read_text()
    for found in re.finditer(r"^ *```(.*)\n([\s\S]*?)^ *```$", text, re.M):
        language, code = found[1], textwrap.dedent(found[2]).replace("\\\n", "")
        for languages, pattern, replacement in EXCEPTIONS:
            if re.fullmatch(languages, language):
                code = re.sub(pattern, replacement.replace("@PORT@", PORT), code, flags=re.M)
        if language and code:
            yield Block(page, text.count("\n", 0, found.start(2)) + 1, language, code)


def surroundings(page):
    return ROOT / "tests" / "docs" / page.stem


def prelude(page, suffix):
    path = surroundings(page) / f"prelude.{suffix}"
    return path.read_text() if path.exists() else ""


def script_for(block):
    """A Python fragment as a script that is also its workers' module."""

    def part(codes, definitions):
        kinds = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef)
        nodes = ast.parse("\n".join([PYTHON, prelude(block.page, "py"), *codes])).body
        return [ast.unparse(node) for node in nodes if isinstance(node, kinds) == definitions]

    fragments = [each.code for each in blocks_of(block.page) if each.is_fragment_of("python")]
    main = textwrap.indent("\n".join([*part([block.code], False), "pass"]), "    ")
    return "\n".join([*part(fragments, True), "if __name__ == '__main__':", main])


def compile_driver(source):
    library = [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lcallsign"]
    program = source.with_suffix("")
    command = [os.environ.get("CXX", "c++"), "-std=c++20", "-O0", *INCLUDES, source, *library]
    subprocess.run([*command, "-o", program], check=True, timeout=PATIENCE)
    return program


@pytest.fixture(scope="session")
def cpp_fragments(tmp_path_factory):
    """One program for those of every page. Its argument says which to run."""
    top, main = CPP, ""
    for block in (each for page in PAGES for each in blocks_of(page) if each.is_fragment_of("cpp")):
        code = f'{prelude(block.page, "cpp")}{{\n#line {block.line} "{block.page}"\n{block.code}}}'
        includes = re.compile(r"^#include.*", re.M)
        top += "".join(f"{line}\n" for line in includes.findall(code))
        main += f'if (argv[1] == std::string("{block.name}")) {{\n{includes.sub("", code)}}}\n'
    source = tmp_path_factory.mktemp("docs") / "fragments.cpp"
    return compile_driver(write(source, f"{top}int main(int, char** argv) {{\n{main}}}\n"))


@pytest.fixture
def run(tmp_path):
    """Runs a command in the page's folder, and returns its output. Stops what it leaves running."""
    home = tmp_path / ".clusters"
    environment = os.environ | {
        "WANDB_MODE": "offline",
        "PATH": f"{BUILD}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "BUILD": str(BUILD),
        "INCLUDES": " ".join(INCLUDES),
        "CALLSIGN_HOME": str(home),
        "CALLSIGN_PYTHON": sys.executable,
        "EDITOR": "touch",
        "KUBECONFIG": os.devnull,
        "PORT": PORT,
        "ROOT": str(ROOT),
    }
    started = []

    def run(*command):
        # Not a pipe, which a process in the background would hold open.
        with tempfile.TemporaryFile("a+") as file:
            streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
            process = subprocess.Popen(
                command, cwd=tmp_path, env=environment, start_new_session=True, **streams
            )
            started.append(process)
            status = process.wait(PATIENCE)
            file.seek(0)
            output = file.read()
        print(output)
        assert status == 0, output
        return output

    yield run
    try:
        for key in home.glob("*/key"):
            run("callsign", "down", "--cluster", key.parent.name)
    finally:
        for process in started:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def command_for(block, folder, request):
    if block.is_fragment_of("cpp"):
        return [request.getfixturevalue("cpp_fragments"), block.name]
    if block.is_fragment_of("python"):
        return ["python", write(folder / block.file, script_for(block))]
    match block.language:
        case "sh":
            return ["bash", "-c", SHELL + block.code]
        case "yaml":
            return ["callsign", "sweep", block.file, "--dry-run"]
        case "python" if block.has_main:
            return ["python", block.file]
        case "cpp" if block.has_main:
            return [compile_driver(folder / block.file)]
        case "python" if block.given_file and "import wandb" in block.code:
            return ["true"]
        case "python" | "cpp":
            return ["callsign", "functions", "--module", block.file]
    assert block.given_file, f"nothing runs a block of {block.language}"
    return ["true"]


def assert_lines(expected, output):
    for line in expected:
        pattern = re.escape(line).replace(re.escape("..."), ".*")
        assert re.search(f"^{pattern}$", output, re.M), f"{line!r} is not in:\n{output}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_page(page, tmp_path, run, request):
    blocks = list(blocks_of(page))
    if any(block.language == "cuda" for block in blocks) and not shutil.which("nvcc"):
        pytest.skip("there is no nvcc")
    for example in EXAMPLES:
        shutil.copy(ROOT / "examples" / example, tmp_path)
    if surroundings(page).exists():
        shutil.copytree(surroundings(page), tmp_path, dirs_exist_ok=True)
    for block in blocks:
        write(tmp_path / block.file, block.code)

    printed = run("bash", "-c", SHELL + prelude(page, "sh"))
    for block in blocks:
        print(f"--- {page.relative_to(ROOT)}:{block.line}")
        if block.language == "text":
            assert_lines(block.code.splitlines(), printed)
        elif block.language == "cmake":
            # The package suite builds this project against an installed Callsign.
            built = (ROOT / "examples/hello/CMakeLists.txt").read_text()
            for line in block.code.splitlines():
                assert line.partition("#")[0].strip() in built
        else:
            output = run(*command_for(block, tmp_path, request))
            assert_lines(re.findall(r"(?:#|//) prints (.*)", block.code), output)
            printed += output
