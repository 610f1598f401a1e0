"""What came with a downloaded project is not run unasked, and what the user made is."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fixtures import managers
from tests.envs.support import SITE, batch, kernel, verdicts, with_torch
from tests.support import report_of, run, script

pytestmark = pytest.mark.usefixtures("home")

UV = Path(sys.executable).with_name("uv")
VIRTUALENV = managers.STAMP.parent / "bin/virtualenv"
with_the_managers = pytest.mark.skipif(
    not managers.STAMP.exists(), reason="run python -m fixtures.managers"
)
A_YEAR_S = 365 * 86400


def call(*words, **options):
    subprocess.run(list(map(str, words)), check=True, capture_output=True, timeout=120, **options)


@pytest.fixture
def ran(tmp_path):
    return tmp_path / "ran"


@pytest.fixture
def armed(make_venv, ran):
    """A genuine environment, with a .pth file that leaves a mark."""

    def make(name, *options):
        folder = with_torch(make_venv(name, *options))
        (folder / SITE / "mark.pth").write_text(f"import os; open({str(ran)!r}, 'w')\n")
        return folder

    return make


def a_script(armed, ran):
    python = armed("work/.venv") / "bin/python"
    python.unlink()
    script(python, f": > {ran}")


def made_elsewhere(armed, ran):
    call("cp", "-R", armed("theirs/.venv", "--copies"), ".")


def made_for_any_folder(armed, ran):
    activate = armed("work/.venv") / "bin/activate"
    activate.write_text("VIRTUAL_ENV=/proc/self/cwd/.venv\n")


def with_no_record(armed, ran):
    (armed("work/.venv") / "bin/activate").unlink()


def cloned_to_the_same_path(armed, ran):
    armed("work/.venv")
    call("git", "init")
    call("git", "add", "--force", f".venv/{SITE}/mark.pth")


def unpacked_at_the_same_path(armed, ran):
    folder = armed("work/.venv")
    os.utime(folder / "bin/activate", (A_YEAR_S, A_YEAR_S))
    call("tar", "cf", "../project.tar", ".venv")
    shutil.rmtree(folder)
    call("tar", "xf", "../project.tar")


@pytest.mark.parametrize(
    ("download", "reason"),
    [
        (a_script, "is a script"),
        (made_elsewhere, "made in another folder"),
        (made_for_any_folder, "made in another folder"),
        (with_no_record, "nothing shows"),
        (cloned_to_the_same_path, "Git repository"),
        (unpacked_at_the_same_path, "unpacked"),
    ],
)
def test_it_is_run_only_when_named(download, reason, armed, ran):
    download(armed, ran)
    text = run("--device", "cpu").stdout
    assert all(words in text for words in ("[not_checked]", reason, "--python"))
    assert list(verdicts(batch("envs", "--only", "--device", "cpu")).values()) == ["not_checked"]
    assert not ran.exists()
    run("--device", "cpu", "--python", ".venv")
    assert ran.exists()


@pytest.mark.parametrize(
    "command",
    [
        "--quick",
        "health",
        "fix --yes",
        "fix --yes job.py",
        "devices",
        "envs .venv --only",
        "run job.py",
        "run tool",
    ],
)
def test_no_command_runs_it(command, armed, ran, tmp_path):
    made_elsewhere(armed, ran)
    Path("job.py").touch()
    script(Path(".venv/bin/tool"), f": > {ran}")
    result = run(*command.split(), env={"XDG_RUNTIME_DIR": str(tmp_path)})
    assert (result.returncode != 0, ran.exists()) == (True, False)
    assert "was not run" in result.stdout + result.stderr


def test_a_command_that_does_not_need_it_is_watched(armed, ran):
    made_elsewhere(armed, ran)
    result = run("run", "--json", "--", sys.executable, "-c", "import torch")
    assert (json.loads(result.stdout)["code"], ran.exists()) == ("torch_missing", False)


def test_its_kernels_are_not_run(armed, ran, tmp_path):
    made_elsewhere(armed, ran)
    python = script(tmp_path / "work/python", f": > {ran}")
    kernel(Path(".venv/share/jupyter"), "theirs", {"argv": [python]})
    data = batch("envs", "--only", "--device", "cpu")
    assert (verdicts(data)["theirs"], ran.exists()) == ("not_checked", False)


def test_it_is_not_recommended(armed, make_venv, ran):
    options = ("--python", make_venv("apart/bare"), "--device", "cpu")
    made_elsewhere(armed, ran)
    assert "torch_in_other_env" not in run(*options).stdout
    armed("work/mine")
    assert "work/mine/bin/python" in run(*options).stdout


@pytest.mark.parametrize("path", [".", "/nonexistent"])
def test_a_python_in_the_current_folder(path, ran):
    script(Path("python"), f": > {ran}")
    assert report_of(env={"PATH": path})["code"] == "not_checked"
    run("envs", env={"PATH": path})
    assert not ran.exists()


def test_a_python_version_file_names_no_folder(armed, ran, tmp_path):
    shims = tmp_path / "pyenv/shims"
    shims.mkdir(parents=True)
    script(shims / "python", f'exec {sys.executable} "$@"')
    Path(".python-version").write_text(str(armed("theirs/deep")))
    assert batch("envs", "--device", "cpu", env={"PATH": str(shims)})["reports"]
    assert not ran.exists()


@pytest.mark.parametrize(
    "maker",
    [
        [sys.executable, "-m", "venv", "--without-pip"],
        [sys.executable, "-m", "venv", "--without-pip", "--copies"],
        [UV, "venv", "--offline", "--python", sys.executable],
        pytest.param([VIRTUALENV, "--no-seed"], marks=with_the_managers),
    ],
    ids=["venv", "copies", "uv", "virtualenv"],
)
def test_what_was_made_here_is_run(maker, tmp_path):
    project = tmp_path / "work/it's é"
    (project / "docs/.venv/bin").mkdir(parents=True)
    (project / "docs/.venv/bin/python").touch()
    (tmp_path / "link").symlink_to(project)
    call("git", "init", cwd=project)
    call("git", "add", "--force", ".", cwd=project)
    call(*maker, tmp_path / "link/.venv")
    with_torch(project / ".venv")
    assert report_of("--device", "cpu", cwd=project)["code"] == "cpu_ok"
    assert list(verdicts(batch("envs", "--only", "--device", "cpu")).values()) == ["cpu_ok"]


def test_one_that_was_moved_is_run_once_it_is_active(armed, ran, tmp_path):
    made_elsewhere(armed, ran)
    on_path = {"PATH": str(tmp_path / "work/.venv/bin")}
    assert report_of("--device", "cpu", env=on_path)["code"] == "cpu_ok"
