"""The same path on a real GPU. GPU_PYTHON names the interpreter; nothing is installed."""

import json

import pytest

from kernodeck._check import optional
from tests.gpu.machine import FILL, PYTHON, WORK, on_the_gpu
from tests.support import check, run

pytestmark = pytest.mark.gpu
NEED_THE_WHOLE_GPU = ("memory", "speed", "placement", "hardware")


def health(*options):
    result = run("health", "--python", PYTHON, *options)
    return result.returncode, result.stdout.split()[0].rstrip(":")


def test_the_computation_is_verified(healthy):
    assert (healthy.code, healthy.execution.loss) == ("ok", 196)
    assert healthy.execution.device != "cpu"


def test_the_driver_and_nvidia_smi_agree_with_torch(nvidia):
    seen = nvidia._evidence
    assert [gpu.capability for gpu in seen.libcuda.gpus] == [
        gpu.capability for gpu in seen.torch.gpus
    ]
    assert nvidia.host.status == "ok"


def test_an_index_past_the_last(healthy):
    assert check(PYTHON, device_index=len(healthy.devices)).code == "device_index_out_of_range"


def test_a_quick_check(nvidia):
    assert check(PYTHON, quick=True).code == "quick_ok"


def test_a_full_gpu_fails_the_check_and_is_healthy(nvidia, keep):
    with on_the_gpu(FILL):
        report = check(PYTHON, timeout=120)
        keep("a full gpu", report=report.to_dict(details=True))
        assert report.code in ("out_of_memory", "device_busy")
        assert [health()[0], health("--quick")[0], health("--quick", "--strict")[0]] == [0, 0, 1]


def test_a_gpu_at_work_passes(nvidia):
    with on_the_gpu(WORK):
        assert (health(), health("--quick")) == ((0, "ok"), (0, "quick_ok"))


def test_all_devices(healthy):
    report = check(PYTHON, all_devices=True, timeout=120)
    assert [device.code for device in report.devices] == ["ok"] * len(healthy.devices)


def test_devices_are_matched_with_nvidia_smis(nvidia):
    listed = json.loads(run("devices", "--python", PYTHON, "--json").stdout)["devices"]
    matched = [d for d in listed if d["index"] is not None and d["physical_index"] is not None]
    assert len(matched) == len(nvidia.devices)


def assert_passed(name, report, keep):
    keep(f"with {name}", report=report.to_dict(details=True))
    if report.stages[-1].reason:
        pytest.skip(report.stages[-1].reason)
    assert (report.code, report.stages[-1].status) == ("ok", "ok")


@pytest.fixture(scope="module")
def outcome(healthy, in_parallel):
    return in_parallel(lambda name: check(PYTHON, checks=[name]), budget_s=60)


@pytest.mark.parametrize(
    "name", [name for name in optional.names() if name not in NEED_THE_WHOLE_GPU]
)
def test_an_optional_check(outcome, keep, name):
    assert_passed(name, outcome(name), keep)


@pytest.mark.parametrize("alone", NEED_THE_WHOLE_GPU)
def test_an_optional_check_that_measures_the_gpu(healthy, keep, alone):
    assert_passed(alone, check(PYTHON, checks=[alone]), keep)
