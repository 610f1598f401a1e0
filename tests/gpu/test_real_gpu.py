"""The same path on a real GPU. GPU_PYTHON names the interpreter; nothing is installed."""

import json
import os
import subprocess
import sys

import pytest

from kernodeck._model.plan import CHECKS
from tests.support import TORCH_PYTHON, check, run

pytestmark = pytest.mark.gpu
PYTHON = os.environ.get("GPU_PYTHON") or (
    TORCH_PYTHON if os.path.exists(TORCH_PYTHON) else sys.executable
)


@pytest.fixture(scope="module")
def healthy():
    report = check(PYTHON, timeout=120, host_check=True)
    if report.code in ("no_gpu", "torch_missing", "cpu_build", "container_no_gpu"):
        pytest.skip(f"{report.code}: {report.findings[0].summary}")
    return report


@pytest.fixture
def nvidia(healthy):
    if healthy.pytorch.backend != "cuda":
        pytest.skip("this needs an NVIDIA GPU")
    return healthy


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


@pytest.mark.parametrize("mask", ["", "-1", "99", '"0"', "0,0"])
def test_masks_that_hide_all(nvidia, mask):
    finding = check(PYTHON, env={"CUDA_VISIBLE_DEVICES": mask}, timeout=120).findings[0]
    assert (finding.code, finding.confidence) == ("devices_masked", "confirmed")


def test_a_mask_by_uuid(nvidia):
    assert (
        check(PYTHON, env={"CUDA_VISIBLE_DEVICES": nvidia._evidence.libcuda.gpus[0].uuid}).code
        == "ok"
    )


def test_a_full_gpu(nvidia):
    fill = (
        "import sys, torch\nheld, size = [], 1 << 36\nwhile size >= 1 << 20:\n"
        "    try: held.append(torch.empty(size, dtype=torch.uint8, device='cuda'))\n"
        "    except RuntimeError: size //= 2\nprint(flush=True); sys.stdin.read()"
    )
    with subprocess.Popen(
        [PYTHON, "-c", fill], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        holder.stdout.readline()
        assert check(PYTHON, timeout=120).code in ("out_of_memory", "device_busy")


def test_all_devices(healthy):
    report = check(PYTHON, all_devices=True, timeout=120)
    assert [device.code for device in report.devices] == ["ok"] * len(healthy.devices)


def test_devices_are_matched_with_nvidia_smis(nvidia):
    listed = json.loads(run("devices", "--python", PYTHON, "--json").stdout)["devices"]
    matched = [d for d in listed if d["index"] is not None and d["physical_index"] is not None]
    assert len(matched) == len(nvidia.devices)


@pytest.mark.parametrize("name", CHECKS)
def test_an_optional_check(healthy, name):
    report = check(PYTHON, checks=[name])
    if report.stages[-1].reason:
        pytest.skip(report.stages[-1].reason)
    assert (report.code, report.stages[-1].status) == ("ok", "ok")
