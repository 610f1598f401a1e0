"""What `envs` and `diff` print, and that their pages open with it."""

import json
import platform
import re
from pathlib import Path

import pytest

from tests.support import FAKE_TORCH, ROOT, run, valid

TRIAL = json.loads((ROOT / "fixtures/reports/trial-v1/trial.json").read_text())


def sample(page, command=""):
    """The output in the page's first example of that command, below its command."""
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.search(rf"```text\n\$ kernodeck {command}.*\n((?s:.*?))```", text)[1]


@pytest.fixture
def envs(tmp_path, make_venv):
    """Runs `envs` on two projects with the stand-in torch, as if they lay in /home/sam."""
    for name in ("api/.venv", "lab/.venv"):
        site = next(make_venv(name).glob("lib/*/site-packages"))
        (site / "torch").mkdir()
        (site / "torch/__init__.py").write_text(Path(FAKE_TORCH, "torch/__init__.py").read_text())
        (site / "torch/version.py").write_text("__version__ = '2.14.1'")
    kernel = tmp_path / "lab/.venv/share/jupyter/kernels/python3"
    kernel.mkdir(parents=True)
    (kernel / "kernel.json").write_text('{"argv": ["python"]}')

    def call(*options):
        env = {"PYTHONUTF8": "1", "PATH": f"{tmp_path}/api/.venv/bin"}
        shown = run("envs", tmp_path, "--only", *options, env=env).stdout
        shown = shown.replace(platform.python_version().ljust(7), "3.11.7 ")
        return shown.replace(str(tmp_path), "/home/sam")

    return call


def words(text):
    """The columns are as wide as this machine's paths and version make them."""
    return [line.split() for line in text.splitlines()]


def test_envs_when_all_is_well(envs):
    assert words(envs("--device", "cpu")) == words(
        """\
     Name         Python  PyTorch     Backend  Verdict
  ✓  api (.venv)  3.11.7  2.14.1+cpu  cpu      cpu_ok   the shell's python
  ✓  lab (.venv)  3.11.7  2.14.1+cpu  cpu      cpu_ok   Jupyter kernel python3

2 passed, 0 failed.
"""
    )
    assert words(envs("--list")) == words(
        """\
  Name         Python  PyTorch  Found by  Path
  api (.venv)  3.11.7  2.14.1   project   /home/sam/api/.venv/bin/python  the shell's python
  lab (.venv)  3.11.7  2.14.1   project   /home/sam/lab/.venv/bin/python  Jupyter kernel python3
"""
    )


def test_envs_with_a_broken_one(envs, make_venv, tmp_path):
    make_venv("docs/.venv")
    python = make_venv("old/.venv") / "bin/python"
    python.unlink()
    python.symlink_to("/opt/python3.9/bin/python")
    assert words(envs("--device", "cpu")) == words(sample("check.md", "envs"))


def save(folder, **changes):
    report = json.loads(json.dumps(TRIAL))
    for path, value in changes.items():
        *parts, key = path.split("__")
        (report[parts[0]] if parts else report)[key] = value
    folder.mkdir(parents=True)
    (folder / "trial.json").write_text(json.dumps(report))


def test_diff_of_a_good_and_a_bad_trial(tmp_path):
    save(
        tmp_path / "runs/a",
        code="program_ok",
        findings=[],
        program={"exit_status": 0, "steps": 20, "steady_step_s": 0.0123, "peak_process_mib": 812.4},
        details__command=["fixtures/programs/train.py"],
        details__trace=[],
    )
    save(tmp_path / "runs/b")
    assert run("diff", "runs/a", "runs/b", cwd=tmp_path).stdout == sample("run.md", "diff")


def test_diff_of_a_trial_with_itself(tmp_path):
    save(tmp_path / "a")
    assert run("diff", "a", "a", cwd=tmp_path).stdout == (
        "No setting that both of them record was changed. Data, imported files and secrets are "
        "not recorded. The outcome is the same.\n"
    )
    same = valid(json.loads(run("diff", "a", "a", "--json", cwd=tmp_path).stdout), "difference")
    assert (same["changes"], same["outcome"]) == ([], [])


@pytest.mark.parametrize(
    "value", [json.loads("[" * 500 + "]" * 500), 10**400], ids=["500 levels", "400 digits"]
)
def test_diff_refuses_a_value_that_no_report_holds(value, tmp_path):
    save(tmp_path / "a", program__steady_step_s=0.5)
    save(tmp_path / "b", program__steady_step_s=value)
    result = run("diff", "a", "b", "--json", cwd=tmp_path)
    assert (result.returncode, "the report is damaged" in result.stderr) == (2, True)
