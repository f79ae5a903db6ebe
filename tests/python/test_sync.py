"""What --sync sends. A script stands in for ssh, and runs each command in a home of its own."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from support import BUILD, CALLSIGN, module, run, write

import callsign

PEM = "-----BEGIN OPENSSH PRIVATE KEY-----\nabc\n-----END OPENSSH PRIVATE KEY-----\n"


@pytest.fixture
def host(tmp_path, monkeypatch):
    """The other host's home. The test runs in the project."""
    home = tmp_path / "host"
    profile = f"export PATH={BUILD}/bin:$PATH CALLSIGN_PYTHON={sys.executable}"
    write(home / ".bash_profile", profile)
    script = f"""#!/bin/sh
        while [ "$1" != there ]; do shift; done
        shift; cd {home}; HOME={home} CALLSIGN_HOME= exec sh -c "$*"
    """
    write(tmp_path / "bin" / "ssh", script).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("CALLSIGN_HOME", str(tmp_path / "project" / "state"))
    module(tmp_path / "project" / "answer.py", "return 1")
    monkeypatch.chdir(tmp_path / "project")
    yield home
    assert run([CALLSIGN, "down"]).returncode == 0


def command(*words, status=0):
    ended = run([CALLSIGN, *words])
    assert ended.returncode == status, ended.stderr
    return ended


def up(*flags, status=0):
    words = ["up", "--module", "answer.py", "--ssh", "there", "--cpus", 1, "--sync", "."]
    return command(*words, *flags, status=status).stderr


def copy_on(host):
    (copy,) = host.glob(".callsign-code/*")
    return copy


def files_in(folder):
    names = (str(each.relative_to(folder)) for each in folder.rglob("*") if each.is_file())
    return sorted(name for name in names if not name.startswith(".callsign-"))


def git(*words):
    assert run(["git", *words]).returncode == 0


@pytest.mark.parametrize("is_repository", [False, True])
def test_secrets_and_environments_are_never_sent(host, is_repository):
    names = [".env", "conf/.env.local", "prod.env", ".venv/pyvenv.cfg", "conda/conda-meta/x"]
    for name in [*names, ".ssh/config", "pkg/__pycache__/a.pyc", "s/study.db", "s/snapshot.db"]:
        write(Path(name), "secret")
    write(Path("deploy"), PEM)
    write(Path("account.json"), f'{{"private_key": {PEM!r}}}')
    write(Path("pkg/parse.py"), f"EXAMPLE = {PEM!r}")
    Path("settings").symlink_to(".env")
    Path("credentials").symlink_to(write(host / ".aws" / "credentials", "secret"))
    write(Path(".env-prod"), "secret"), write(Path("commented"), "# mine\n" + PEM)
    lab = ["--cluster", "./lab"]
    command("up", "--module", "answer.py", "--local", 1, "--python", sys.executable, *lab)
    command("down", *lab)
    Path("copied").write_text(Path("lab/key").read_text())
    if is_repository:
        git("init", "--quiet")
        git("add", "--force", ".")
        Path("history").symlink_to(".git")
    up(), command("down")
    said = up()
    assert files_in(copy_on(host)) == ["answer.py", "pkg/parse.py"]
    assert "sending 2 files" in said
    for name in (".env", ".venv/", "deploy", "lab/", "credentials", " s/"):
        assert name in said
    assert "never sent" in up("--sync-include", ".env", status=2)


def test_what_git_ignores_is_left_out_unless_it_is_included(host):
    git("init", "--quiet")
    git("init", "--quiet", "vendor")
    write(Path(".gitignore"), "data/\r\n*.log\r\nanswer.py\r\n")
    write(Path("vendor/.gitignore"), "*.tmp")
    for name in ("data/a/1", "data/a/2", "data/b", "new.py", "x.log", "kept.log", "vendor/y.tmp"):
        write(Path(name), name)
    git("add", "--force", "kept.log")
    Path("latest").symlink_to("data")
    said = up("--sync-include", "data/a/")
    sent = [".gitignore", "answer.py", "data/a/1", "data/a/2", "kept.log", "new.py"]
    assert files_in(copy_on(host)) == [*sent, "vendor/.gitignore"]
    assert "--sync-include PATH sends one): data/b, latest/, vendor/y.tmp, x.log" in said
    command("reload", "--sync", ".", "--sync-include", Path("x.log").absolute())
    assert files_in(copy_on(host)) == [*sent, "vendor/.gitignore", "x.log"]
    up()
    assert files_in(copy_on(host)) == [*sent, "vendor/.gitignore", "x.log"]
    assert "no such file" in up("--sync-include", "nothing", status=2)


def test_a_folder_that_an_outer_repository_ignores_keeps_its_own_rules(host, tmp_path):
    git("init", "--quiet", tmp_path)
    write(tmp_path / ".gitignore", "*")
    module(Path("inner/answer.py"), "return 1")
    os.chdir("inner")
    write(Path(".gitignore"), "*.log"), write(Path("x.log"), "")
    up()
    assert files_in(copy_on(host)) == [".gitignore", "answer.py"]


def test_nothing_that_a_task_has_written_is_lost(host):
    for name in ("appended", "edited", "replaced", "conf/a"):
        write(Path(name), "sent")
    up()
    copy = copy_on(host)
    for name in ("appended", "edited", "replaced", "conf/b", "new"):
        os.utime(write(copy / name, "a task's"), (0, 0))
    os.remove("replaced"), shutil.rmtree("conf")
    for name in ("edited", "conf", "new"):
        write(Path(name), "sent later")
    for _ in range(2):
        command("reload", "--sync", ".")
    for name in ("edited", "conf", "new"):
        assert (copy / name).read_text() == "sent later"
    aside = copy / ".callsign-replaced"
    for path in (copy / "appended", copy / "replaced", *(aside / n for n in files_in(aside))):
        assert path.read_text() == "a task's"
    assert files_in(aside) == ["conf/b", "edited", "new"]


def test_an_editable_install_of_the_folder_leads_into_the_copy(host):
    source = write(Path("src/ml/__init__.py"), "").absolute()
    module(Path("answer.py"), "import ml\nreturn ml.__file__")
    write(Path("train.py"), "import json, ml\nprint(json.dumps({'file': ml.__file__}))")
    path = f"PYTHONPATH={source.parents[1]}:{os.environ['PYTHONPATH']}"
    up("--env", path, "--program", f"train()={sys.executable} train.py")
    copied = str(copy_on(host) / "src" / "ml" / "__init__.py")
    with callsign.Cluster.connect() as cluster:
        assert cluster.submit("answer").result() == copied
        assert cluster.submit("train").result() == {"file": copied}
        builds = {each.name: each.build for each in cluster.functions()}
        source.write_text("EDITED = True")
        cluster.reload(sync=".")
        assert all(each.build != builds[each.name] for each in cluster.functions())


def test_odd_names_and_links_arrive(host, tmp_path):
    names = ["-rf", "a\nb", "*/[x] 'y'", "back\\$(slash)", os.fsdecode(b"\xff"), "d" * 200 + "/é"]
    for name in names:
        write(Path(name), "text")
    write(Path("run.sh"), "").chmod(0o555)
    write(tmp_path / "outside" / "file", "text")
    Path("linked").symlink_to(tmp_path / "outside")
    Path("dangling").symlink_to("nowhere"), Path("circle").symlink_to("."), os.mkfifo("pipe")
    Path("empty").mkdir()
    assert "circle, dangling, pipe" in up()
    copy = copy_on(host)
    assert files_in(copy) == sorted([*names, "answer.py", "linked/file", "run.sh"])
    assert os.access(copy / "run.sh", os.X_OK) and (copy / "empty").is_dir()
    for name in names:
        os.remove(name)
    command("reload", "--sync", ".")
    assert files_in(copy) == ["answer.py", "linked/file", "run.sh"]


def test_only_what_a_bundle_delivered_is_removed(host):
    for name in ("old/__init__.py", "out/seed", "results.csv", "grows"):
        write(Path(name), "")
    up()
    copy = copy_on(host)
    assert run([sys.executable, "-c", "import old"], cwd=copy).returncode == 0
    write(copy / "out" / "model", "a task's"), write(copy / "results.csv", "a task's")
    for name in ("old/__init__.py", "out/seed", "results.csv", "grows"):
        os.remove(name)
    os.rmdir("old"), os.rmdir("out"), write(Path("grows/inside"), "")
    module(Path("answer.py"), "import importlib.util\nreturn importlib.util.find_spec('old')")
    with callsign.Cluster.connect() as cluster:
        cluster.reload(sync=".")
        assert cluster.submit("answer").result() is None
    assert files_in(copy) == ["answer.py", "grows/inside", "out/model", "results.csv"]


def test_clusters_that_overlap_have_their_own_code_and_later_ones_find_the_outputs(host):
    def open_cluster(number):
        module(Path("answer.py"), f"import os\nreturn {number}, os.getcwd()")
        return callsign.Cluster.up("answer.py", on=callsign.Ssh("there"), sync=".", cpus=1)

    with open_cluster(1) as first, open_cluster(2) as second:
        first.reload()
        (one, here), (two, there) = (each.submit("answer").result() for each in (first, second))
    assert (one, two) == (1, 2) and here != there
    with open_cluster(3) as third:
        assert third.submit("answer").result() == (3, here)


def test_a_folder_that_is_too_large_is_refused_with_its_largest_files(host):
    for name, size in [("weights.pt", 400 << 20), ("data/train.bin", 5 << 30)]:
        os.truncate(write(Path(name), ""), size)
    refusal = up(status=1)
    assert "512" in refusal and refusal.index("data/train.bin (5") < refusal.index(
        "weights.pt (400"
    )
    assert not Path("state").exists() and not list(host.glob(".callsign-code"))
    local = command("up", "--module", "answer.py", "--local", 1, "--sync", ".", status=2)
    assert "--ssh, --slurm or --kubernetes" in local.stderr
