"""kernodeck itself on Windows Python, under Wine. Wine is not Windows."""

import json
import os
import subprocess
import time

import psutil
import pytest

from fixtures import wine
from fixtures.wine import windows_path
from tests.support import FAKE_TORCH, ROOT, eventually, valid

pytestmark = [
    pytest.mark.windows,
    pytest.mark.skipif(
        not (wine.ROOT / "recipe").exists(), reason="this needs Wine and micromamba"
    ),
]
WITH_TORCH = ("--python", windows_path(wine.VENV))
CPU = ("--device", "cpu", "--timeout", "120")
COMMAND = [*wine.WINE, str(wine.PYTHON), "-m", "kernodeck"]


def variables(**more):
    return {**wine.variables(), "PYTHONPATH": windows_path(ROOT), **more}


def run(*arguments, env=None, **options):
    options = {"input": b"", "capture_output": True, "timeout": 200, **options}
    return subprocess.run([*COMMAND, *arguments], env=variables(**(env or {})), **options)


def data(*arguments, part=None, **options):
    result = run(*arguments, **options)
    assert result.stdout, result.stderr
    found = valid(json.loads(result.stdout), part)
    assert result.returncode == found.get("exit_code", 0)
    return found


def fake(code, *options):
    """In the venv, whose python.exe is a launcher with a child."""
    env = ("--env", f"PYTHONPATH={windows_path(FAKE_TORCH)}", "--env", f"FAKE_AT_MATMUL={code}")
    return (*WITH_TORCH, *env, "--device", "cpu", "--json", *options)


def workers():
    return [
        p
        for p in psutil.process_iter(["cmdline"])
        if "python.exe -c import sys;exec" in " ".join(p.info["cmdline"] or ())
    ]


def _are_settled():
    """A probe that is just being started is not in its job object yet."""
    before = workers()
    time.sleep(2)
    return before and before == workers()


def test_real_torch_gives_loss_196():
    report = data(*WITH_TORCH, *CPU, "--json")
    assert (report["code"], report["execution"]["loss"]) == ("cpu_ok", 196)
    assert (report["runtime"]["system"], report["pytorch"]["version"]) == ("Windows", "2.9.1+cpu")


def test_a_cpu_wheel_when_a_gpu_is_asked_for():
    assert data(*WITH_TORCH, "--timeout", "120", "--json")["code"] in ("cpu_build", "no_gpu")


def test_a_missing_torch_with_its_fix_quoted_for_powershell(tmp_path):
    venv = windows_path(tmp_path / "Sam's é")
    wine.wine(wine.PYTHON, "-m", "venv", "--without-pip", venv)
    result = run("--python", venv, *CPU, env={"PYTHONIOENCODING": "cp437"})
    assert (result.returncode, b"[torch_missing]" in result.stdout) == (4, True)
    assert "Sam''s é\\Scripts\\python.exe' -m pip install torch==" in result.stdout.decode("cp437")


def test_a_hang_is_ended_with_the_launchers_child():
    report = data(*fake("ctypes.PyDLL('kernel32').Sleep(100000)", "--timeout", "10"))
    assert (report["code"], report["failure"]["call"]) == ("compute_timeout", "torch.matmul")
    assert report["failure"]["frame"].endswith(" in _at")
    assert eventually(lambda: not workers())


def test_a_crash_is_named_by_its_ntstatus():
    report = data(*fake("import faulthandler; faulthandler._read_null()"))
    assert (report["code"], report["failure"]["signal"]) == (
        "compute_crash",
        "STATUS_ACCESS_VIOLATION",
    )


def test_the_job_object_leaves_no_worker_when_the_parent_is_killed(tmp_path):
    ready = tmp_path / "ready"
    code = f"open(r'{windows_path(ready)}', 'w').close(); time.sleep(100)"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [*COMMAND, *fake(code, "--timeout", "100")], env=variables(), **pipes
    ) as parent:
        assert eventually(ready.exists, 60)
        assert eventually(_are_settled, 60)
        parent.kill()
    assert eventually(lambda: not workers())


def test_envs():
    found = data("envs", windows_path(wine.ROOT), "--only", *CPU, "--json", part="batch")
    assert {r["name"]: r["code"] for r in found["reports"]} == {
        "python": "torch_missing",
        "with torch": "cpu_ok",
    }


def test_explain_reads_what_powershell_saves():
    log = "AssertionError: Torch not compiled with CUDA enabled\r\n".encode("utf-16")
    assert data("explain", "-", "--json", input=log, part="explanation")["code"] == "cpu_build"


def test_health_shares_its_result():
    arguments = ("health", *fake(f"'{time.time()}'", "--max-age", "600"))
    assert data(*arguments) == data(*arguments)
    assert run("health", "--timeout", "0").returncode == 1


def train(trial, *arguments):
    script = windows_path(ROOT / "fixtures/programs/train.py")
    options = ("--json", "--trial", windows_path(trial))
    report = data("run", *WITH_TORCH, *options, "--", script, *arguments, part="run")
    assert os.path.getsize(trial / "log.txt") > 60
    return report["code"], report["program"]["steps"], report["program"]["failed_in"]


def test_run_of_a_program_that_works_and_of_one_that_raises(tmp_path):
    """The error must be one that torch raises in Python.

    Under Wine 8, plain torch now and then crashes after an error that it has raised in C++.
    """
    weights = windows_path(tmp_path / "weights.pt")
    assert train(tmp_path / "first", "--save", weights) == ("program_ok", 24, None)
    narrower = train(tmp_path / "second", "--weights", weights, "--width", "4")
    assert narrower == ("weights_unreadable", 0, "load_weights")


def test_a_stall_ends_a_job_only_when_it_has_stopped_writing(tmp_path):
    source = (
        "import sys, time\nfile = open(sys.argv[1], 'wb', buffering=0)\n"
        "for _ in range(40): file.write(b'x'); time.sleep(0.2)\ntime.sleep(100)"
    )
    (tmp_path / "a.py").write_text(source)
    paths = [windows_path(tmp_path / name) for name in ("a.py", "last.pt")]
    report = data("run", *WITH_TORCH, "--json", "--stall", "3", "--", *paths, part="run")
    assert (report["code"], os.path.getsize(tmp_path / "last.pt")) == ("program_stalled", 40)
