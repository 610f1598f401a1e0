"""The hooks touch only the GPUs that the program uses, and add no wait. Real torch, simulated GPUs."""

import os
import subprocess
import sys
from collections import Counter

import pytest

from fixtures import simgpu
from tests.support import PROGRAMS, TORCH_PYTHON, report_of, run, simulator, watch

pytestmark = simulator
rig = pytest.mark.rig
PROGRAM = PROGRAMS / "which_gpus.py"
# A step takes the GPU some 0.1 s, so the host runs ahead of it. An all-reduce takes 3 s.
SLOW = "gflops=0.02,all-reduces=0.33"


def machine(**settings):
    return simgpu.variables("healthy-4", **{"RATE": SLOW, **settings})


def calls_in(log):
    """How often each thread of the program opened a context on each GPU, or waited for it."""
    lines = [line.split() for line in log.read_text().splitlines()]
    program = lines[0][0]  # A check may follow it.
    return Counter(
        ("main" if thread == program else "other", int(gpu), call)
        for process, thread, gpu, call in lines
        if process == program
    )


def gpus_with(call, calls):
    return {gpu for _, gpu, name in calls if name == call}


@pytest.mark.parametrize(
    ("case", "gpus"),
    [
        ("second_gpu", {1}),
        pytest.param("two_gpus", {1, 2}, marks=rig),
        pytest.param("background_thread", {1}, marks=rig),
        pytest.param("long_collective", {1}, marks=rig),
        pytest.param("long_capture", {0}, marks=rig),
        pytest.param("capture_in_a_rank", {1}, marks=rig),
    ],
)
@pytest.mark.long
def test_contexts_and_waits_are_the_same_watched_and_unwatched(case, gpus, tmp_path):
    plain, watched = tmp_path / "plain", tmp_path / "watched"
    env = {**os.environ, **machine(LOG=plain)}
    subprocess.run([TORCH_PYTHON, PROGRAM, case], env=env, check=True, timeout=150)
    report = watch(PROGRAM, case, env=machine(LOG=watched))
    assert gpus_with("context", calls_in(plain)) == gpus
    assert calls_in(watched) == calls_in(plain)
    assert (report["code"], report["codes"]) == ("program_ok", [])


@rig
def test_a_waiting_ranks_collectives_are_still_read():
    options, env = ["--stall", 10, "--details"], machine(RATE="all-reduces=0.01")
    report = watch(PROGRAM, "long_collective", options=options, env=env)
    (process,) = report["details"]["job"]["processes"]
    assert (report["code"], process["groups_are_current"]) == ("program_stalled", True)
    assert [call["name"] for call in process["groups"][0]["calls"]] == ["all_reduce"]


@pytest.mark.parametrize(
    ("case", "gpus", "least_mib"),
    [
        pytest.param("second_gpu", {1}, 2, marks=rig),
        ("two_gpus", {1, 2}, 4),
        pytest.param("no_model", {1}, 4, marks=rig),
    ],
)
@pytest.mark.long
def test_only_the_gpus_in_use_are_synchronized_and_measured(case, gpus, least_mib, tmp_path):
    report = watch(PROGRAM, case, options=["--sync"], env=machine(LOG=tmp_path / "log"))
    calls = calls_in(tmp_path / "log")
    assert (gpus_with("context", calls), gpus_with("sync", calls)) == (gpus, gpus)
    assert report["program"]["synchronized"]
    assert report["program"]["peak_allocated_mib"] >= least_mib


@rig
def test_locate_opens_no_other_context(tmp_path):
    env = machine(LOG=tmp_path / "log")
    report = watch(PROGRAM, "last_loss_is_nan", options=["--locate"], env=env)
    assert gpus_with("context", calls_in(tmp_path / "log")) == {1}
    assert "aten.mul" in report["findings"][0]["summary"]


@rig
@pytest.mark.parametrize(
    ("case", "codes", "words"),
    [
        ("loss_changed_afterwards", [], ""),
        ("last_loss_is_nan", ["non_finite_loss"], "at step 13"),
        ("skips_every_batch", ["non_finite_loss"], "no backward()"),
        ("rate_of_zero", ["parameters_not_updated"], "12 steps"),
        ("warm_up", [], ""),
    ],
)
def test_values_that_arrive_late_are_those_of_their_step(case, codes, words):
    report = watch(PROGRAM, case, env=machine())
    assert report["codes"] == codes
    assert all(words in finding["summary"] for finding in report["findings"])


@rig
def test_a_loss_that_cannot_be_read_is_not_a_finite_one():
    report = watch(PROGRAM, "unreadable_after_a_nan", options=["--details"], env=machine(RATE=""))
    (process,) = report["details"]["job"]["processes"]
    observed = process["observed"]
    assert (observed["non_finite_step"], observed["finite_since"]) == (1, 0)
    assert "not_watched" in report["codes"]


@rig
@pytest.mark.parametrize(
    ("case", "fault", "code", "gpu"),
    [
        ("waits_for_the_second_gpu", "sync@1=719", "compute_failed", 1),
        ("waits_for_two_gpus", "sync@2=719", "compute_failed", 2),
        ("second_gpu", "context@1=214", "ecc_error", 1),
    ],
)
def test_the_check_after_a_failure_tests_the_gpu_that_failed(case, fault, code, gpu):
    report = watch(PROGRAM, case, options=["--details"], env=machine(FAULT=fault, RATE=""))
    assert (report["code"], report["blame"]) == (code, "hardware")
    assert [one["index"] for one in report["devices"] if one["status"] == "failed"] == [gpu]


@rig
def test_an_unknown_cause_does_not_clear_the_programs_code(tmp_path):
    (tmp_path / "a.py").write_text(
        "import torch\ntorch.ones(1, device='cuda')\n"
        "raise RuntimeError('CUDA error: unspecified launch failure')"
    )
    text = run("run", "--python", TORCH_PYTHON, "--", tmp_path / "a.py", env=machine()).stdout
    assert ("[compute_failed]" in text, "not in your code" in text) == (True, False)


@pytest.mark.parametrize("options", [[], ["--require-gpu"]])
@pytest.mark.parametrize(("scenario", "tag"), [("healthy", "+cu13"), ("old-driver", "+cu12")])
def test_a_missing_torch_gets_the_same_build_as_in_the_check(scenario, tag, options, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    (tmp_path / "a.py").write_text("import torch")
    python, env = tmp_path / "env" / "bin" / "python", simgpu.variables(scenario)
    check = report_of("--python", python, env=env)
    report = watch(tmp_path / "a.py", options=options, python=python, env=env)
    assert (report["code"], tag in report["findings"][0]["fix"]) == ("torch_missing", True)
    assert report["findings"][0]["fix"] == check["findings"][0]["fix"]
