"""One fault has one code and one blame, whichever way it reaches kernodeck.

The stand-in torch raises PyTorch's words for the fault, on a simulated machine that fits them.
"""

import json
import subprocess
import sys
from typing import NamedTuple

import pytest

import kernodeck
from fixtures import simgpu
from tests.support import check, fake, run, script, simulator, valid, watch

pytestmark = simulator
PROGRAM = """\
import torch

torch.cuda.init()
matrix = torch.tensor([[1, 2], [3, 4]], torch.float32, "cuda:0", False)
matrix @ matrix
"""
AT_THE_START = (
    "Unexpected error from cudaGetDeviceCount(). Did you run some cuda functions before calling "
    "NumCudaDevices() that might have already set an error? Error "
)


class Fault(NamedTuple):
    blame: str
    message: str
    point: str = "matmul"  # Where the stand-in torch raises it.
    scenario: str = "healthy"


FAULTS = {
    "ecc_error": Fault("hardware", "CUDA error: uncorrectable ECC error encountered"),
    "nvlink_down": Fault(
        "hardware", "CUDA error: uncorrectable NVLink error detected during the execution"
    ),
    "gpu_lost": Fault("hardware", "nvmlDeviceGetHandleByIndex(0) failed: GPU is lost"),
    "device_busy": Fault(
        "host", "CUDA error: CUDA-capable device(s) is/are busy or unavailable", scenario="busy"
    ),
    "out_of_memory": Fault(
        "host",
        "CUDA out of memory. Tried to allocate 2.00 MiB. GPU 0 has a total capacity of 24.00 GiB of "
        "which 1.00 MiB is free. Of the allocated memory 0 bytes is allocated by PyTorch, and 0 "
        "bytes is reserved by PyTorch but unallocated.",
        scenario="oom",
    ),
    "arch_unsupported": Fault(
        "environment",
        "CUDA error: no kernel image is available for execution on the device",
        scenario="arch-too-old",
    ),
    "driver_too_old": Fault(
        "environment",
        "The NVIDIA driver on your system is too old (found version 12020).",
        "init",
        "old-driver",
    ),
    "driver_mismatch": Fault(
        "host",
        AT_THE_START + "803: system has unsupported display driver / cuda driver combination",
        "init",
        "driver-mismatch",
    ),
    "fabric_not_ready": Fault(
        "host", AT_THE_START + "802: system not yet initialized", "init", "fabric-not-ready"
    ),
    "forward_compat_unsupported": Fault(
        "environment",
        AT_THE_START + "804: forward compatibility was attempted on non supported HW",
        "init",
        "forward-compat",
    ),
    "driver_stub": Fault(
        "environment", AT_THE_START + "34: CUDA driver is a stub library", "init", "stub-library"
    ),
    "library_shadowed": Fault(
        "environment",
        "cuDNN version incompatibility: PyTorch was compiled against (9, 10, 2) but found runtime "
        "version (9, 1, 0).",
    ),
}


def verdict(answer):
    return answer.code, answer.findings[0]._blame


@pytest.mark.rig
@pytest.mark.parametrize("code", FAULTS)
def test_every_way_gives_one_code_and_one_blame(code, tmp_path):
    fault = FAULTS[code]
    machine = simgpu.variables(fault.scenario)
    raising = f"raise RuntimeError({fault.message!r})"
    env = {**machine, **fake("cuda", **{fault.point: raising})}
    program = tmp_path / "train.py"
    program.write_text(PROGRAM)
    found = {"check": verdict(check(env=env, timeout=120))}

    plain = subprocess.run([sys.executable, program], env=env, capture_output=True, text=True)
    found["log"] = verdict(kernodeck.explain(plain.stderr))

    # The core stages do not seed, and `precision` begins with that.
    only_later = fake("cuda", import_=f"def seed(_): {raising}\ntorch.manual_seed = seed")
    optional = check(env={**machine, **only_later}, checks=["precision"])
    assert optional.stage == "precision"
    found["optional check"] = verdict(optional)

    job = watch(program, python=sys.executable, env=env)
    found["run"] = job["code"], job["blame"]

    script(tmp_path / "ssh", 'shift $(($# - 1)); exec sh -c "$1"')
    options = ("--nodes=a", "--python", sys.executable, "--timeout=120", "--json", "--details")
    nodes = run("fleet", *options, env={**env, "PATH": f"{tmp_path}:{machine['PATH']}"}).stdout
    (node,) = valid(json.loads(nodes), "batch")["reports"]
    # A node's JSON holds no blame, so its evidence is judged again for that.
    found["fleet"] = node["code"], verdict(kernodeck.explain(json.dumps(node)))[1]

    assert found == dict.fromkeys(found, (code, fault.blame))


@pytest.mark.parametrize(
    ("code", "program"),
    [
        (
            "ecc_error",  # A child prints it and its launcher raises, as torchrun does.
            "import subprocess\n"
            "message = 'RuntimeError: CUDA error: uncorrectable ECC error encountered'\n"
            "subprocess.run(['sh', '-c', f'echo {message} >&2; exit 1'], check=True)",
        ),
        (
            "toolkit_mismatch",  # In a check it is only a warning.
            "raise RuntimeError('The detected CUDA version (11.8) mismatches the version that was "
            "used to compile PyTorch (13.0). Please make sure to use the same CUDA versions.')",
        ),
    ],
    ids=["a child's error", "a cause that a check only remarks on"],
)
def test_a_job_and_its_log_agree(code, program, tmp_path):
    (tmp_path / "job.py").write_text(program)
    job = watch(tmp_path / "job.py", python=sys.executable)
    assert (job["code"], job["blame"]) == verdict(kernodeck.explain(job["output"]))
    assert (job["code"], job["status"]) == (code, "failed")
