"""Options, the default target, --output and the terminal."""

import errno
import json
import os
import resource
import subprocess
import sys

import pytest

from kernodeck._support import files
from tests.support import KERNODECK, fake, linux, report_of, run, valid
from tests.terminal import on_a_terminal

CPU = ("--python", sys.executable, "--device", "cpu")


@pytest.mark.parametrize(
    "arguments",
    [
        ["--timeout", "4.9"],
        ["--timeout", "121"],
        ["--timeout", "nan"],
        ["--device", "tpu"],
        ["--device-index", "-1"],
        ["--env", "NAME"],
        ["--env", "=value"],
        ["--via", "'open"],
        ["--via", " "],
        ["--python", ""],
        ["--json", "--format", "text"],
        ["--output", "/no/such/folder/report.json"],
        ["--output", ""],
        ["--output", "x" * 300],
        ["no-such-command"],
        ["--with", "speed,nothing"],
        ["--import", "a b"],
        ["--jobs", "0"],
        ["--all-devices", "--device", "cpu"],
        ["--all-devices", "--device-index", "0"],
        ["envs", "/no/such/folder"],
        ["devices", "--python", "a", "--python", "b"],
    ],
)
def test_bad_usage_is_exit_2_with_no_report(arguments):
    result = run(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert "Error: " in result.stderr
    assert "Traceback" not in result.stderr


def test_help_and_version():
    assert "--python" in run("--help").stdout
    assert run("--version").stdout.startswith("kernodeck 0.")


@pytest.mark.rig
def test_the_default_target_in_order(make_venv, tmp_path):
    def header(**env):
        return run(env=env, cwd=tmp_path).stdout.splitlines()[0]

    active, conda = str(make_venv("active")), str(make_venv("conda"))
    assert header(PATH=f"{active}/bin").endswith(f"{active}/bin/python (found on PATH)")
    assert header(CONDA_PREFIX=conda).endswith(f"{conda}/bin/python (the active conda environment)")
    make_venv(".venv")
    assert header(CONDA_PREFIX=conda).endswith(".venv/bin/python (the .venv in this folder)")
    assert header(VIRTUAL_ENV=active).endswith(f"{active}/bin/python (the active virtualenv)")
    gone = report_of(env={"VIRTUAL_ENV": str(tmp_path / "gone")}, cwd=tmp_path)
    assert gone["code"] == "interpreter_not_found"


def test_as_a_module_it_checks_its_own_interpreter(make_venv, tmp_path):
    (tmp_path / "json.py").write_text("raise SystemExit(99)\n")
    result = subprocess.run(
        [sys.executable, "-m", "kernodeck", "--json", "--details"],
        env={**os.environ, "VIRTUAL_ENV": str(make_venv())},
        cwd=tmp_path,
        capture_output=True,
        timeout=60,
    )
    assert valid(json.loads(result.stdout))["details"]["python"] == sys.executable


def test_output_holds_the_same_report(tmp_path):
    printed = report_of(*CPU, "--output", tmp_path / "report.json", env=fake())
    assert json.loads((tmp_path / "report.json").read_text()) == printed
    assert os.listdir(tmp_path) == ["report.json"]


@pytest.mark.parametrize("kind", ["file", "folder", "dangling link"])
def test_an_existing_output_is_refused_before_anything_runs(kind, tmp_path):
    path = tmp_path / "report.json"
    {"file": path.touch, "folder": path.mkdir}.get(kind, lambda: path.symlink_to("gone"))()
    result = run(*CPU, "--output", path, env=fake(import_="open('ran', 'w')"), cwd=tmp_path)
    assert (result.returncode, os.listdir(tmp_path)) == (2, ["report.json"])
    assert "never overwritten" in result.stderr


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    path = tmp_path / "report.json"
    report = report_of(
        *CPU, "--output", path, env=fake(import_=f"open('{path}', 'w').write('mine')")
    )
    assert (report["code"], report["exit_code"], report["execution"]["loss"]) == (
        "output_failed",
        1,
        196,
    )
    assert (path.read_text(), os.listdir(tmp_path)) == ("mine", ["report.json"])


def test_a_write_that_fails_halfway_leaves_nothing(tmp_path):
    report = report_of(
        *CPU,
        "--output",
        tmp_path / "report.json",
        env=fake(),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200)),
    )
    assert (report["code"], os.listdir(tmp_path)) == ("output_failed", [])


def test_a_file_system_without_links(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "no links")

    monkeypatch.setattr(os, "link", refuse)
    files.write_new(str(tmp_path / "a"), b"first")
    with pytest.raises(FileExistsError):
        files.write_new(str(tmp_path / "a"), b"second")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"first"]


def test_markdown():
    text = run(*CPU, "--format", "markdown", env=fake(matmul="os.abort()")).stdout
    assert "| Computation | failed | crashed in the matrix product |" in text
    assert "`SIGABRT`" in text


def test_text_from_the_target_stays_text():
    attack = r"raise RuntimeError('\x1b]0;title\x07\x1b[2J [bold]x\u202e')"
    assert r"\x1b]0;title\x07\x1b[2J [bold]x\u202e" in run(*CPU, env=fake(import_=attack)).stdout
    env = {**fake("xpu"), "FAKE_NAME": "A [x](y) _z_ | <b>"}
    assert r"A \[x\](y) \_z\_ " in run(*CPU[:2], "--format", "markdown", env=env).stdout


def test_ascii_output_and_a_name_that_is_not_utf8(tmp_path):
    name = os.fsencode(tmp_path) + b"/\xc3\xa9\xff"
    for form in ([], ["--json", "--details"]):
        command = [KERNODECK, "--python", name, *form]
        env = {**os.environ, "PYTHONIOENCODING": "ascii"}
        result = subprocess.run(command, env=env, capture_output=True, timeout=60)
        assert (result.returncode, result.stderr, result.stdout.isascii()) == (3, b"", True)


def test_a_closed_stdout_keeps_the_verdict():
    read, write = os.pipe()
    os.close(read)
    gone = run(*CPU, capture_output=False, stdout=write, stderr=subprocess.PIPE)
    os.close(write)
    closed = run(*CPU, env=fake(), preexec_fn=lambda: (os.close(0), os.close(1)))
    assert (gone.returncode, gone.stderr, closed.returncode, closed.stderr) == (4, "", 0, "")


@linux
def test_a_full_stdout_is_our_failure():
    with open("/dev/full", "w") as full:
        result = run(*CPU, env=fake(), capture_output=False, stdout=full, stderr=subprocess.PIPE)
    assert result.returncode == 1
    assert result.stderr == "kernodeck: cannot write to standard output: No space left on device\n"


def test_a_terminal_shows_progress_and_colour():
    screen = on_a_terminal(*CPU, env=fake(import_="time.sleep(1)"))
    assert "import (import torch)" in screen
    assert "\x1b[32m" in screen


def test_no_color_and_a_narrow_terminal():
    screen = on_a_terminal(*CPU, env={"NO_COLOR": "1", "TERM": "dumb"}, columns=24)
    assert "\x1b" not in screen
    assert "PyTorch is not installed\r\nfor this interpreter." in screen
    assert " -m pip install torch==" in screen  # A command is never broken.
    coloured = on_a_terminal(*CPU, env={"NO_COLOR": "1"}, columns=1)
    assert "[torch_missing]" in coloured
    assert "\x1b[3" not in coloured


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("en", "envs"),
        ("--all", "--all-devices"),
        ("--device x", "xpu"),
        ("explain driver_too", "driver_too_old"),
    ],
)
def test_shell_completion(typed, offered):
    words = {"COMP_WORDS": f"kernodeck {typed}", "COMP_CWORD": str(len(typed.split()))}
    assert (
        f"plain,{offered}"
        in run(env={"_KERNODECK_COMPLETE": "bash_complete", **words}).stdout.split()
    )
