"""Each fault that a GPU can report is found, and pinned to that GPU."""

import re

import pytest

from fixtures import simgpu
from kernodeck._check.health import health_of
from kernodeck._formats.health_line import line
from kernodeck._model import limits
from tests.diagnose.recorded import ROCM
from tests.hardware.machines import one_each, raised, recorded, simulated, stage_of
from tests.support import TORCH_PYTHON, check, codes, simulator

# readings: code, action
FAULTS = {
    "recovery=1": ("gpu_needs_reset", "reset_gpu"),
    "recovery=2": ("gpu_needs_reset", "reboot"),
    "recovery=4": ("gpu_needs_reset", "reset_gpu"),
    "temperature=error:16": ("gpu_needs_reset", "reset_gpu"),
    "pages-pending=1": ("gpu_needs_reset", "reset_gpu"),
    "temperature=error:15": ("gpu_lost", "inspect_hardware"),
    "uncorrected=2": ("ecc_error", "inspect_hardware"),
    "remap-failed=1": ("memory_failing", "inspect_hardware"),
    "rows=512": ("memory_failing", "inspect_hardware"),
    "pages-single=40,pages-double=23": ("memory_failing", "inspect_hardware"),
    "sram=1": ("memory_failing", "inspect_hardware"),
    "fabric=3,fabric-health=0x5aa": ("nvlink_down", "reset_gpu"),  # Too few links.
    "fabric=3,fabric-health=0x16a": ("nvlink_down", "reset_gpu"),  # An access timed out.
}
WARNINGS = {
    "recovery=3": "gpu_needs_reset",
    "recovery=42": "gpu_needs_reset",
    "remap-pending=1": "gpu_needs_reset",
    "repair=1": "gpu_needs_reset",
    "corrected=60000000": "memory_failing",
    "clock-limits=0x8": "gpu_throttled",
    "clock-limits=0x20,utilization=99": "gpu_throttled",
    "clock-limits=0x80": "gpu_throttled",
    "temperature=88": "gpu_throttled",
    "memory-temperature=96": "gpu_throttled",
    "power-limit=200000": "gpu_throttled",
    "utilization=99,pcie-width=4": "pcie_degraded",
    "utilization=99,pcie-generation=1": "pcie_degraded",
    "nvlinks=12,nvlinks-down=0x3": "nvlink_down",
    "fabric=3,fabric-health=0x1a": "nvlink_down",
}
XID = "NVRM: Xid (PCI:0000:02:00): "


def by_gpu(report):
    found = [f for f in report.findings if f.severity != "note"]
    return sorted(
        (int(re.search(r"GPU (\d+)", f.summary)[1]), f.code, f.severity, f.action) for f in found
    )


@simulator
@pytest.mark.parametrize("all_devices", [False, True])
def test_each_fault_is_the_nodes(all_devices):
    report = simulated(one_each(["", *FAULTS]), COUNT=len(FAULTS) + 1, all_devices=all_devices)
    expected = [(n, code, "error", action) for n, (code, action) in enumerate(FAULTS.values(), 1)]
    assert by_gpu(report) == expected
    assert all(f"GPU {n} (0000:{n + 1:02x}:00.0)" in str(report.findings) for n, *_ in expected)
    assert [device.code for device in report.devices] == ["quick_ok", *(row[1] for row in expected)]
    assert (report.stage, report.exit_code, health_of(report, False).node_fault) == (
        "hardware",
        5,
        True,
    )


@simulator
def test_heat_and_links_only_warn():
    report = simulated(one_each(["", *WARNINGS]), COUNT=len(WARNINGS) + 1, NAME="A100-SXM4")
    expected = [(n, code, "warning") for n, code in enumerate(WARNINGS.values(), 1)]
    assert [row[:3] for row in by_gpu(report)] == expected
    health = health_of(report, strict=True)
    assert (report.code, health.healthy, health.warning, health.node_fault) == (
        "quick_ok",
        True,
        True,
        False,
    )


@simulator
def test_only_the_gpus_that_the_target_may_use_count():
    def masked(mask):
        return simulated(scenario="one-needs-reset-of-4", env={"CUDA_VISIBLE_DEVICES": mask})

    assert raised(masked("0,1,3")) == []
    finding = masked("3,2").findings[0]
    assert "GPU 1 (0000:03:00.0) needs a reset" in finding.summary
    assert "--gpu-reset -i 0000:03:00.0)" in finding.fix


@simulator
@pytest.mark.parametrize("all_devices", [False, True])
@pytest.mark.parametrize(
    ("fault", "code"), [("alloc@1=214", "ecc_error"), ("d2h@1=flip", "wrong_result")]
)
def test_a_fault_in_the_work_names_its_card(fault, code, all_devices):
    env = {"CUDA_VISIBLE_DEVICES": "1,0"}
    first = simulated(COUNT=2, FAULT=fault, env=env, all_devices=all_devices).findings[0]
    assert (first.code, first.summary.partition(": ")[0]) == (code, "GPU 0 (0000:02:00.0)")


@simulator
def test_the_drivers_own_request_explains_why_cuda_does_not_start():
    env = simgpu.variables("init-unknown", HEALTH="recovery=2")
    first = check(TORCH_PYTHON, quick=True, env=env).findings[0]
    assert (first.code, first.action) == ("gpu_needs_reset", "reboot")


@simulator
@pytest.mark.parametrize(
    ("fault", "status", "code"),
    [("nvml=hang", "skipped", "quick_ok"), ("nvml=segv", "skipped", "quick_ok"),
     ("nvml=18", "skipped", "quick_ok"), ("nvml-health@1=hang-hard", "failed", "gpu_needs_reset")],
)  # fmt: skip
def test_a_broken_nvml_costs_only_what_it_had_not_read(fault, status, code, monkeypatch):
    monkeypatch.setattr(limits, "SENSORS_S", 3 if status == "failed" else 1)
    report = simulated("recovery@0=1", COUNT=2, FAULT=fault)
    assert (report.code, stage_of(report).status) == (code, status)


def test_the_plain_check_only_warns():
    report = recorded({"recovery_action": 1}, plan={})
    assert (report.code, raised(report)) == ("ok", [("gpu_needs_reset", "warning")])
    assert line(health_of(report, False)).startswith("ok ")  # As with --no-hardware.


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (XID + "119, Timeout", "gpu_needs_reset"),
        (XID + "48, DBE", "ecc_error"),
        (XID + "74, NVLink", "nvlink_down"),
    ],
)
def test_a_recent_xid_warns_where_the_driver_names_no_recovery(text, code):
    report = recorded({}, {}, log=[text])
    assert [row[:3] for row in by_gpu(report)] == [(1, code, "warning")]


def test_a_gpu_with_fewer_nvlinks_than_its_like():
    whole, dead = {"nvlinks": ["active"] * 18}, {"nvlinks": ["inactive"] * 18}
    name = {"name": "NVIDIA H100 80GB HBM3"}
    report = recorded({**whole, **name}, {**dead, **name})
    assert report.findings[0].summary == "GPU 1 (0000:02:00.0) has only 0 of 18 NVLinks up."


@pytest.mark.parametrize(
    ("variables", "found"),
    [
        ({}, "GPU 2 (0000:03:00.0) has"),
        ({"HIP_VISIBLE_DEVICES": "0,1"}, None),
        ({"ROCR_VISIBLE_DEVICES": "1,2", "HIP_VISIBLE_DEVICES": "1"}, "GPU 0 (0000:03:00.0) has"),
        ({"ROCR_VISIBLE_DEVICES": "GPU-c"}, "GPU 0 (0000:03:00.0) has"),
        ({"ROCR_VISIBLE_DEVICES": "0,9,2"}, None),
    ],
)
def test_amd_gpus_behind_their_masks(variables, found):
    sound, broken = {"vendor": "amd"}, {"vendor": "amd", "uuid": "GPU-c", "ecc_uncorrected": 1}
    report = recorded(sound, sound, broken, torch=ROCM, python={"variables": variables}, libcuda={})
    assert report.code == ("ecc_error" if found else "ok")
    assert not found or report.findings[0].summary.startswith(found)


@pytest.mark.parametrize(
    ("expected", "variables", "code", "node_fault"),
    [
        (2, {}, "ok", False),
        (1, {}, "ok", False),
        (4, {}, "gpu_missing", True),
        (4, {"CUDA_VISIBLE_DEVICES": "0,1"}, "gpu_missing", False),
    ],
)
def test_expected_gpus(expected, variables, code, node_fault):
    plan = {"checks": ["hardware"], "expect_gpus": expected}
    report = recorded({}, {}, plan=plan, python={"variables": variables})
    assert (report.code, health_of(report, False).node_fault) == (code, node_fault)


def test_a_build_that_cannot_start_the_driver_misses_no_gpu():
    stopped = [{"name": "driver", "ended": True, "error": {"message": "no"}}]
    plan = {"checks": ["hardware"], "expect_gpus": 2}
    report = recorded({}, {}, plan=plan, run={"stages": stopped}, torch={"count": 0}, libcuda={})
    assert not report.ok
    assert "gpu_missing" not in codes(report)
