"""A slow start, or what one process lacks, is no fault of the node."""

import time

import pytest

from kernodeck._check.build_report import diagnose
from kernodeck._check.health import health_of
from kernodeck._model.plan import STAGES
from kernodeck._supervise import autopsy
from kernodeck._supervise.worker import LOOK_S, Worker
from tests.diagnose.recorded import NO_GPUS, cause, cuda_error, driver, evidence
from tests.support import check, fake, linux


def ended_in(stage, had_s, timeout, run=None, **sections):
    stages = [{"name": name, "ended": True} for name in STAGES[: STAGES.index(stage)]]
    stages.append({"name": stage, "duration_s": had_s})
    run = {"ending": "timeout", "stages": stages, **(run or {})}
    found = evidence(stage, run=run, plan={"timeout": timeout}, **sections)
    return health_of(diagnose(found), strict=False)


@pytest.mark.parametrize("stage", ["driver", "matmul"])
@pytest.mark.parametrize("unkillable", [False, True])
@pytest.mark.parametrize(
    ("had_s", "timeout", "is_hung"),
    [
        (1.6, 5, False),
        (3, 5, False),
        (4.7, 5, True),
        (8, 30, False),
        (16, 30, True),
        (25, 120, True),
    ],
)
def test_a_stage_is_hung_only_with_a_fair_share_of_the_time(
    stage, unkillable, had_s, timeout, is_hung
):
    health = ended_in(stage, had_s, timeout, {"unkillable": unkillable})
    assert (health.healthy, health.node_fault) == (False, is_hung)
    assert ("--timeout" in health.finding.next_step) != is_hung


@pytest.mark.parametrize(("since_pause_s", "is_hung"), [(0.1, False), (8, False), (16, True)])
def test_only_the_time_since_a_pause_proves_a_hang(since_pause_s, is_hung):
    health = ended_in("matmul", 29, 30, {"since_pause_s": since_pause_s})
    assert (health.node_fault, "paused" in health.finding.summary) == (is_hung, not is_hung)


def test_a_driver_that_answered_another_process_is_not_hung():
    assert not ended_in("driver", 25, 30, libcuda=driver(), probes={"libcuda": "ok"}).node_fault
    assert ended_in("driver", 25, 30, probes={"libcuda": "timeout"}).node_fault


@pytest.mark.parametrize(("stage", "node_fault"), [("driver", False), ("allocate", True)])
def test_gpus_that_queue_for_a_driver_which_has_just_counted_them(stage, node_fault):
    stages = [{"name": name, "ended": True} for name in STAGES[4 : STAGES.index(stage)]]
    run = {"ending": "timeout", "stages": [*stages, {"name": stage, "duration_s": 25}]}
    parts = [{"gpu": index, "run": run} for index in range(2)]
    imported = {"stages": [{"name": name, "ended": True} for name in STAGES[:4]]}
    plan = {"timeout": 30, "all_devices": True}
    found = evidence("driver", run=imported, plan=plan, gpu_parts=parts)
    health = health_of(diagnose(found), strict=False)
    assert (health.code.endswith("_timeout"), health.node_fault) == (True, node_fault)


@pytest.mark.parametrize(
    ("output", "node_fault"), [("", True), ("what(): Resource temporarily unavailable", False)]
)
def test_a_crash_for_lack_of_threads(output, node_fault):
    health = ended_in("driver", 1, 30, {"ending": "died", "signal": "SIGABRT", "output": output})
    assert (health.code, health.node_fault) == ("driver_crash", node_fault)


def test_a_system_call_that_is_refused_to_the_driver():
    finding = cause("driver", cuda_error(304), libcuda=driver(init=304))
    assert (finding.code, finding._blame) == ("driver_init_failed", "environment")


@pytest.mark.parametrize(
    ("facts", "words"),
    [({}, "scheduler"), ({"python": {"variables": {"SLURM_JOB_ID": "7"}}}, "--gres")],
)
def test_a_cgroup_is_not_mended_by_joining_a_group(facts, words):
    finding = cause(
        "driver", NO_GPUS, libcuda=driver(init=100, gpus=[]), nvml={"init": 17}, **facts
    )
    assert (finding.code, finding._blame) == ("device_permission", "environment")
    assert words in finding.fix


LOADING = "while True: open(os.__file__, 'rb').read(); time.sleep(0.005)"


@linux
@pytest.mark.parametrize("slow_call", ["native_stack", "descendants"])
@pytest.mark.rig
def test_gpus_that_the_last_look_does_not_reach_are_not_hung(slow_call, monkeypatch, short_limits):
    """As on a busy node with many GPUs."""
    real, examine = getattr(autopsy, slow_call), Worker._examine

    def slowly(*arguments):
        time.sleep(2 * LOOK_S)
        return real(*arguments)

    def examine_slowly(worker):
        monkeypatch.setattr(autopsy, slow_call, slowly)
        examine(worker)

    monkeypatch.setattr(Worker, "_examine", examine_slowly)
    env = {**fake("rocm", synchronize=LOADING), "FAKE_COUNT": "2"}
    report = check(env=env, all_devices=True, timeout=2 * short_limits)
    assert (report.code, health_of(report, strict=False).node_fault) == ("compute_timeout", False)
    assert [part.run.reading for part in report._evidence.gpu_parts] == [True, True]


@linux
@pytest.mark.parametrize("all_devices", [False, True])
@pytest.mark.rig
def test_kernels_that_load_from_a_slow_disk_are_no_hang(all_devices, short_limits):
    env = {**fake("rocm", synchronize=LOADING), "FAKE_COUNT": "2"}
    report = check(env=env, all_devices=all_devices, timeout=2 * short_limits)
    assert (report.code, health_of(report, strict=False).node_fault) == ("compute_timeout", False)
    assert report._failed_run.reading
