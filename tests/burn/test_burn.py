"""`kernodeck burn` with real torch: on the CPU, and on the simulator."""

import json
import os
import re
import signal
import subprocess
import sys

import psutil
import pytest

from fixtures import simgpu
from probe_worker.burn.timing import usable_cores
from tests.support import (
    KERNODECK,
    ROOT,
    TORCH_PYTHON,
    alive,
    eventually,
    report_of,
    run,
    script,
    simulator,
    valid,
)
from tests.terminal import on_a_terminal

SMALL = ("--python", TORCH_PYTHON, "--size", "64")
# The simulator's work takes as long as these rates say, so the host's load does not show in it.
RATES = "gflops=0.15,gb-s=0.1"


def machine(scenario="healthy-4", rates="", **settings):
    return simgpu.variables(scenario, **{"MEM_MIB": 48, "RATE": f"{rates},{RATES}", **settings})


def burn(*options, seconds=1, **settings):
    return report_of("burn", *SMALL, "--seconds", seconds, *options, env=machine(**settings))


def measured(report, name):
    return next(stage for stage in report["stages"] if stage["name"] == name)["measured"]


def words_of(text):
    """Without the figures and the plots, which differ from run to run."""
    return " ".join(re.sub(r"[\d.]+( [MG]\w+/s)?|[▁-█]+", "", text).split())


def verdicts(report):
    return [device["code"] for device in report["devices"]]


def said(report):
    return [(finding["code"], finding["summary"][:5]) for finding in report["findings"]]


@simulator
@pytest.mark.skipif(
    (usable_cores() or 0) < 2, reason="speed is judged only with a core for each GPU"
)
@pytest.mark.rig
def test_the_hot_and_the_slow_one(tmp_path):
    hot = "temperature@0=91,clock-limits@0=0x60,clock@0=700"
    # The host hears late of each batch's end, which must not show in the speed.
    env = machine(rates="gflops@1=0.1", COUNT=2, HEALTH=hot, FAULT="sync@0=sleep:0.1")
    options = ("--seconds", 3, "--details", "--output", tmp_path / "report")
    text = run("burn", *SMALL, *options, env={**env, "PYTHONUTF8": "1"}).stdout
    report = valid(json.loads((tmp_path / "report").read_text()))
    assert verdicts(report) == ["ok", "gpu_slow"]
    assert said(report) == [("gpu_slow", "GPU 1"), ("gpu_throttled", "GPU 0")]
    gpus = measured(report, "burn")["gpus"]
    assert (report["exit_code"], gpus[0]["max_temperature_c"]) == (6, 91)
    assert measured(report, "links")["all_reduce"] is True
    again = run("explain", "-", "--json", input=json.dumps(report))
    assert json.loads(again.stdout)["findings"] == report["findings"]
    page = (ROOT / "docs/hardware.md").read_text(encoding="utf-8")
    shown = page.split("$ kernodeck burn")[1].split("```")[0].split("...\n")[1:]
    assert [part for part in shown if words_of(part) not in words_of(text)] == []


@simulator
@pytest.mark.rig
def test_with_too_few_cores_values_are_judged_and_speed_is_not(tmp_path):
    env = machine(rates="gflops@1=0.05", COUNT=3, FAULT="gemm@2=wrong-rarely")
    one_core = {min(os.sched_getaffinity(0))}
    options = ("--seconds", 10, "--output", tmp_path / "report")
    result = run(
        "burn", *SMALL, *options, env=env, preexec_fn=lambda: os.sched_setaffinity(0, one_core)
    )
    report = valid(json.loads((tmp_path / "report").read_text()))
    assert verdicts(report) == ["ok", "ok", "wrong_result"]
    assert "3 GPUs need as many CPU cores, and this burn had 1." in " ".join(result.stdout.split())


def test_it_runs_for_real_on_the_cpu():
    options = ("--python", TORCH_PYTHON, "--device", "cpu", "--seconds", 1, "--size", 256)
    report = report_of("burn", *options)
    (cpu,) = measured(report, "burn")["gpus"]
    assert (report["code"], cpu["wrong_products"], cpu["wrong_words"]) == ("cpu_ok", 0, 0)
    assert min(cpu["products"], cpu["memory_tested_mib"], cpu["tflops"], cpu["memory_gb_s"]) > 0
    assert 0 < cpu["cpu_error"] < 1e-5


@simulator
@pytest.mark.rig
@pytest.mark.long
def test_four_healthy_ones_pass_each_in_its_own_process(tmp_path):
    report = burn(seconds=4, STATE=tmp_path, MEM_MIB=200)
    assert (report["code"], verdicts(report), report["findings"]) == ("ok", ["ok"] * 4, [])
    assert all(gpu["memory_tested_mib"] > 120 for gpu in measured(report, "burn")["gpus"])
    assert len(measured(report, "links")["copies"]) == 4
    # One for each GPU, and the one that then tests the links.
    assert len({path.suffix for path in tmp_path.glob("*.pid.*")}) == 5


@simulator
@pytest.mark.rig
def test_each_kind_of_wrong_value():
    faults = "pattern@0=flip,gemm@1=wrong-half,h2d@2=flip,d2d@3=flip"
    report = burn(FAULT=faults)
    summaries = " ".join(finding["summary"] for finding in report["findings"])
    assert verdicts(report) == ["wrong_result"] * 4
    assert "GPU 0 (0000:01:00.0): In " in summaries
    assert "GPU 1 (0000:02:00.0): Against the CPU" in summaries
    assert "GPU 2 (0000:03:00.0): Data changed on its way" in summaries
    assert "GPU 3 (0000:04:00.0): Data changed in a copy" in summaries


@simulator
@pytest.mark.rig
@pytest.mark.parametrize("fault", ["peer=flip", "all-reduce@1=wrong", "all-reduce=hang"])
@pytest.mark.long
def test_a_fault_between_the_gpus(fault):
    report = burn("--timeout", 20, FAULT=fault, NAME="A,B", COUNT=2)
    assert (report["code"], report["stage"], verdicts(report)) == (
        "p2p_broken",
        "links",
        ["ok"] * 2,
    )


@simulator
@pytest.mark.rig
def test_a_hang_a_crash_and_an_error_hide_no_other_gpu():
    faults = "d2d@0=hang-hard,d2d@1=segv,d2d@2=214,alloc@3=214"
    report = burn("--timeout", 20, FAULT=faults, NAME="A,B,C,D,E", COUNT=5)
    assert verdicts(report) == ["compute_timeout", "compute_crash", "ecc_error", "ecc_error", "ok"]
    assert measured(report, "burn")["gpus"][0]["products"] > 0


@simulator
@pytest.mark.rig
def test_what_broke_a_burn_off_is_named():
    settings = {"COUNT": 2, "NAME": "A,B", "FAULT": "d2d@0=719", "HEALTH": "recovery@0=1"}
    assert verdicts(burn(**settings)) == ["gpu_needs_reset", "ok"]
    (finding,) = burn("--size", 4096, scenario="healthy")["findings"]
    assert (finding["code"], "smaller --size" in finding["fix"]) == ("out_of_memory", True)


@simulator
@pytest.mark.rig
def test_a_gpu_that_is_lost_or_missing_fails_the_machine():
    report = burn("--expect-gpus", 3, COUNT=2, NAME="A,B", FAULT="nvml-device@1=15")
    assert [finding["code"] for finding in report["findings"]] == ["gpu_lost", "gpu_missing"]


@simulator
@pytest.mark.rig
def test_a_device_whose_whole_batch_would_outlast_the_timeout_is_not_hung():
    report = burn("--timeout", 20, scenario="healthy", rates="gflops=0.0003")  # 1.7 s a product.
    assert (report["code"], measured(report, "burn")["gpus"][0]["products"]) == ("ok", 1)


@simulator
@pytest.mark.rig
def test_counters_that_grow_and_a_hung_nvml():
    report = burn(HEALTH="pcie-replays@0=500/s", FAULT="nvml-health@1=hang", NAME="A,B", COUNT=2)
    assert (report["code"], said(report)) == (
        "ok",
        [("sensors_unreadable", "NVML "), ("pcie_degraded", "GPU 0")],
    )


@simulator
@pytest.mark.rig
def test_a_gpu_in_use_is_refused_unless_forced(tmp_path):
    settings = {"STATE": tmp_path, "COUNT": 2}
    hold = "import torch; torch.tensor([1.0], device='cuda:1'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    env = {**os.environ, **machine(**settings)}
    with subprocess.Popen([TORCH_PYTHON, "-c", hold], env=env, **pipes) as other:
        other.stdout.readline()
        refused, forced = burn(**settings), burn("--force", rates="gflops@1=0.05", **settings)
    assert (verdicts(refused), measured(refused, "links")) == (["ok", "device_busy"], None)
    assert "products" not in measured(refused, "burn")["gpus"][1]
    assert f"({other.pid})" not in json.dumps(refused)
    assert verdicts(forced) == ["ok", "ok"]  # A GPU that is shared is not judged for its speed.


@simulator
@pytest.mark.rig
def test_ctrl_c_leaves_a_report_and_no_process(tmp_path):
    (log := tmp_path / "log").touch()
    parent = subprocess.Popen(
        [KERNODECK, "burn", *SMALL, "--seconds", "600", "--json"],
        env={**os.environ, **machine(LOG=log, COUNT=2)},
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )

    def waits(gpu):
        return sum(line.split()[2:3] == [gpu] for line in log.read_text().splitlines())

    try:
        # Each batch of products waits for the GPU, and what comes before them does so a few times.
        assert eventually(lambda: min(waits("0"), waits("1")) > 150, 120)
        family = psutil.Process(parent.pid).children(recursive=True)
        parent.send_signal(signal.SIGINT)
        report = valid(json.loads(parent.communicate(timeout=30)[0]))
    finally:
        parent.kill()
    assert (report["code"], parent.returncode) == ("interrupted", 130)
    assert all(gpu["products"] > 0 for gpu in measured(report, "burn")["gpus"])
    assert eventually(lambda: not any(alive(process.pid) for process in family))


@simulator
@pytest.mark.rig
def test_the_live_display():
    screen = on_a_terminal("burn", *SMALL, "--seconds", "3", env=machine("healthy"))
    assert all(
        words in screen for words in ("multiplying", " of 3 s", "The GPU passed 3 s of load")
    )


@simulator
@pytest.mark.rig
def test_a_fleet_finds_the_node_that_is_slow_throughout(tmp_path):
    slow = f'[ "$node" = b ] && export SIMGPU_RATE=gflops=0.08,{RATES}'
    script(tmp_path / "ssh", f'shift $(($# - 2)); node=$1\n{slow}\nexec sh -c "$2"')
    env = machine("healthy")
    env["PATH"] = f"{tmp_path}:{env['PATH']}"
    saved = tmp_path / "fleet.json"
    options = ("--burn", "--seconds", 3, "--nodes=a,b,c", "--output", saved)
    result = run("fleet", *SMALL, *options, env=env)
    reports = valid(json.loads(saved.read_text()), "batch")["reports"]
    assert (result.returncode, [r["code"] for r in reports]) == (6, ["ok", "gpu_slow", "ok"])
    assert "The slowest is GPU 0 of b" in result.stdout


@pytest.mark.parametrize(
    "arguments",
    [
        ["burn", "--seconds", "0"],
        ["burn", "--seconds", "nan"],
        ["burn", "--size", "100"],
        ["fleet", "--nodes=a", "--seconds", "5"],
        ["fleet", "--nodes=a", "--burn", "--quick"],
    ],
)
def test_bad_usage(arguments):
    result = run(*arguments)
    assert (result.returncode, result.stdout, "Traceback" in result.stderr) == (2, "", False)


def test_without_torch_it_answers_as_a_check_does():
    result = run("burn", "--python", sys.executable)
    assert (result.returncode, "[torch_missing]" in result.stdout) == (4, True)


def test_an_interpreter_that_never_answers_costs_one_timeout(short_limits, tmp_path):
    python = script(tmp_path / "python", "sleep 600")
    report = report_of("burn", "--python", python, "--seconds", 600, "--timeout", 1)
    assert report["code"] == "startup_timeout"
