import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from fixtures import simgpu
from tests.support import (
    KERNODECK,
    ROOT,
    TORCH_PYTHON,
    eventually,
    fake,
    run,
    script,
    simulator,
    valid,
)

pytestmark = simulator
QUICK = ("health", "--quick", "--python", TORCH_PYTHON)
CONVENTIONS = ("docker", "nagios", "npd", "slurm")


def probe(*arguments, **options):
    """The code and the exit status."""
    result = run(*arguments, **options)
    assert len(result.stdout.encode()) <= 80
    assert result.stdout.count("\n") == 1
    return result.stdout.split()[0], result.returncode


@pytest.mark.parametrize(
    ("scenario", "options", "code", "exits"),
    [
        ("healthy", (), "quick_ok", (0, 0, 0, 0)),
        ("busy", (), "quick_ok", (0, 0, 0, 0)),
        ("busy", ("--claim-exclusive",), "device_busy", (0, 1, 0, 0)),
        ("oom-context", (), "out_of_memory", (0, 1, 0, 0)),
        ("busy", ("--strict", "--env", "SIMGPU_PROCESSES=C=900"), "device_busy", (1, 2, 1, 1)),
        ("oom", ("--strict",), "out_of_memory", (1, 2, 1, 1)),
        ("healthy", ("--env", "SIMGPU_FAULT=alloc=2"), "out_of_memory", (1, 2, 1, 0)),
        ("healthy", ("--env", "SIMGPU_FAULT=context=46"), "device_busy", (1, 2, 1, 0)),
        ("ecc", (), "ecc_error", (1, 2, 1, 1)),
        ("driver-mismatch", (), "driver_mismatch", (1, 2, 1, 1)),
        ("old-driver", (), "driver_too_old", (1, 2, 1, 0)),
        ("healthy", ("--env", "CUDA_VISIBLE_DEVICES="), "devices_masked", (1, 2, 1, 0)),
        ("healthy", ("--timeout", "1"), "usage_error", (1, 3, 2, 0)),
        ("healthy", ("--no-such-option",), "usage_error", (1, 3, 2, 0)),
    ],
)
def test_each_convention(scenario, options, code, exits):
    env = simgpu.variables(scenario)
    options = (*QUICK, *options, "--max-age=600")  # The four share one check.
    found = [probe(*options, f"--convention={name}", env=env) for name in CONVENTIONS]
    assert found == [(code, status) for status in exits]


def test_a_broken_venv_never_drains_a_node(make_venv):
    for python in (make_venv(), "/no/such/python"):
        assert probe("health", "--python", python, "--convention", "slurm")[1] == 0
        assert probe("health", "--python", python)[1] == 1
    crashing = ("health", "--python", sys.executable, "--convention", "slurm")
    assert probe(*crashing, env=fake(import_="os.abort()")) == ("import_crash", 0)


def test_a_busy_gpu_does_not_hide_a_broken_one():
    env = simgpu.variables(
        "healthy-4", COMPUTE_MODE="3,0", PROCESSES="C@0=900", FAULT="alloc@3=214"
    )
    assert probe(*QUICK, "--all-devices", env=env) == ("ecc_error", 1)
    assert json.loads(run(*QUICK, "--all-devices", "--json", env=env).stdout)["code"] == "ecc_error"


@pytest.mark.rig
def test_a_probe_that_lost_its_time_to_a_killed_one_drains_no_node(tmp_path):
    slow = {**os.environ, **simgpu.variables("healthy", FAULT="init=sleep:7")}
    arguments = (*QUICK, "--timeout", "10", "--convention", "slurm", "--max-age", "60")
    with subprocess.Popen(["timeout", "-s", "KILL", "6", KERNODECK, *arguments], env=slow):
        assert eventually(lambda: list((tmp_path / "run").rglob("*.lock")))
        assert probe(*arguments, env=slow) == ("startup_timeout", 0)
    assert probe(*arguments, env=simgpu.variables("healthy")) == ("quick_ok", 0)


@pytest.mark.parametrize("options", [("--quick",), ("--with", "memory")])
def test_a_gpu_in_exclusive_mode_gets_no_context(options, tmp_path):
    env = simgpu.variables("healthy", COUNT=2, COMPUTE_MODE="0,3", LOG=tmp_path / "calls")
    saved = ("--all-devices", "--output", tmp_path / "report")
    result = run("health", "--python", TORCH_PYTHON, *options, *saved, env=env)
    assert result.stdout == "quick_ok no fault found; no work on 1 GPU in exclusive mode\n"
    calls = [line.split()[2:] for line in (tmp_path / "calls").read_text().splitlines()]
    assert [gpu for gpu, call in calls if call == "context"] == ["0"]
    report = valid(json.loads((tmp_path / "report").read_text()))
    assert [device["status"] for device in report["devices"]] == ["ok", "skipped"]
    assert [finding["code"] for finding in report["findings"]] == ["gpus_not_checked"]


@pytest.mark.parametrize("holder", [{"PROCESSES": "C@1=900"}, {"USED_MIB": "0,900"}])
def test_a_held_gpu_in_exclusive_mode_is_in_use(holder):
    env = simgpu.variables("healthy", COUNT=2, COMPUTE_MODE=3, **holder)
    result = run(*QUICK, "--all-devices", env=env)
    assert result.stdout == "device_busy warning: GPU 1 is in use, and was not verified\n"


@pytest.mark.rig
def test_a_check_that_was_frozen_is_done_again(tmp_path):
    sound = simgpu.variables("healthy", FAULT="h2d=sleep:2", LOG=tmp_path / "calls")
    command = [KERNODECK, *QUICK, "--timeout", "8", "--convention", "slurm"]
    process = psutil.Popen(command, env={**os.environ, **sound}, stdout=subprocess.PIPE, text=True)
    assert eventually((tmp_path / "calls").exists)
    family = [process, *process.children(recursive=True)]
    try:
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.suspend()
        time.sleep(9)  # The pause itself, which outlasts the timeout.
    finally:
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.resume()
    assert (process.communicate(timeout=60)[0].split()[0], process.returncode) == ("quick_ok", 0)


def test_the_full_check_with_no_path_or_home():
    env = {name: value for name, value in simgpu.variables("healthy").items() if name != "PATH"}
    result = subprocess.run(
        [KERNODECK, "health", "--python", TORCH_PYTHON], env=env, capture_output=True, timeout=60
    )
    assert (result.returncode, result.stdout, result.stderr) == (
        0,
        b"ok GPU verified by a small computation\n",
        b"",
    )


@pytest.mark.rig
def test_a_recent_result_is_reused_for_the_same_question_only(tmp_path):
    healthy, broken = simgpu.variables("healthy"), simgpu.variables("ecc")
    assert probe(*QUICK, env=healthy)[0] == "quick_ok"
    assert probe(*QUICK, "--max-age", 600, env=broken)[0] == "quick_ok"
    assert probe(*QUICK, "--max-age", 600, "--all-devices", env=broken)[0] == "ecc_error"
    assert (
        probe(*QUICK, "--max-age", 600, env={**healthy, "CUDA_VISIBLE_DEVICES": ""})[0]
        == "devices_masked"
    )
    assert probe(*QUICK, "--max-age", 0.001, env=broken)[0] == "ecc_error"
    files = list((tmp_path / "run").rglob("*"))
    assert {path.stat().st_mode & 0o077 for path in files} == {0}
    for path in filter(os.path.isfile, files):
        path.write_text('{"finished_at": 1e99, "evid')
    assert probe(*QUICK, "--max-age", 600, env=healthy)[0] == "quick_ok"


def test_a_folder_that_others_can_write_to_is_not_used(tmp_path):
    planted = tmp_path / f"run/kernodeck-{os.geteuid()}"
    planted.mkdir()
    planted.chmod(0o777)
    assert probe(*QUICK, env={**simgpu.variables("healthy"), "TMPDIR": str(tmp_path)})[1] == 0
    assert list(planted.iterdir()) == []


@pytest.mark.rig
@pytest.mark.long
def test_fifty_calls_on_a_hung_driver_start_one_worker():
    env = {**os.environ, **simgpu.variables("init-hang", TRACE=1)}
    command = [KERNODECK, *QUICK, "--max-age", "300", "--timeout", "25", "--json", "--details"]
    calls = [subprocess.Popen(command, env=env, stdout=subprocess.PIPE) for _ in range(50)]
    reports = [json.loads(call.communicate(timeout=120)[0]) for call in calls]
    assert {
        (report["code"], call.returncode) for report, call in zip(reports, calls, strict=True)
    } == {("driver_timeout", 1)}
    assert all(report == reports[0] for report in reports)  # To the millisecond: one run.
    assert reports[0]["details"]["evidence"]["run"]["output"].count("[simgpu] init") == 1


@pytest.mark.rig
@pytest.mark.parametrize("prober_is_killed", [False, True])
def test_no_worker_starts_beside_one_that_cannot_be_killed(prober_is_killed, tmp_path):
    starts, tracer = tmp_path / "starts", tmp_path / "tracer"
    python = script(tmp_path / "python", f'echo >> {starts}; exec {sys.executable} "$@"')
    pin = f"{sys.executable} {ROOT}/fixtures/pin_process.py %d 60 > {tracer}"
    env = fake("xpu", init=f"os.system({pin!r} % os.getpid()); time.sleep(60)")
    arguments = ["health", "--python", python, "--timeout", "5"]
    first = subprocess.Popen(
        [KERNODECK, *arguments], env={**os.environ, **env}, stdout=subprocess.DEVNULL
    )
    pid = int(eventually(lambda: tracer.exists() and tracer.read_text()))
    try:
        if prober_is_killed:
            first.kill()
        first.wait(30)
        if not pid:
            pytest.skip("ptrace is not allowed here")
        before = starts.read_text()
        report = valid(json.loads(run(*arguments, "--json", env=fake("xpu")).stdout))
        assert (report["code"], report["failure"]["unkillable"], starts.read_text()) == (
            "driver_timeout",
            True,
            before,
        )
    finally:
        if pid:
            os.kill(pid, signal.SIGKILL)
    assert probe(*arguments, env=fake("xpu")) == ("ok", 0)


def test_metrics_and_the_textfile(tmp_path):
    path = tmp_path / "metrics/gpu.prom"
    path.parent.mkdir()
    path.write_text("old")
    before = path.stat().st_ino
    options = ("--all-devices", "--format", "prometheus", "--textfile", path)
    result = run(*QUICK, *options, env=simgpu.variables("one-bad-of-4"))
    assert (result.returncode, path.read_text(), os.listdir(path.parent)) == (
        1,
        result.stdout,
        ["gpu.prom"],
    )
    assert path.stat().st_ino != before
    values = {
        f.name: [s.value for s in f.samples] for f in text_string_to_metric_families(result.stdout)
    }
    assert (values["kernodeck_healthy"], values["kernodeck_device_ok"]) == ([0], [1, 1, 0, 1])
    assert probe(*QUICK, "--textfile", "/no/such/gpu.prom", env=simgpu.variables("healthy")) == (
        "output_failed",
        1,
    )
