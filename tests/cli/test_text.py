"""What a check prints, healthy and broken. The stand-in torch runs on the simulated driver."""

import re
import sys

import pytest

from fixtures import simgpu
from tests.snapshots import screen
from tests.support import ROOT, TORCH_PYTHON, fake, simulator, without_a_real_gpu

pytestmark = [simulator, without_a_real_gpu]
PYTHON = ("--python", sys.executable)
ECC = "raise RuntimeError('CUDA error: uncorrectable ECC error encountered')"
VARYING = [
    (r"__init__\.py:\d+", "__init__.py:1"),
    # The stand-in torch can pass before a busy machine has asked the driver for its version.
    (r"(✓ Driver +)started", r"\1supports CUDA 13.0"),
]
CASES = {
    "a GPU that works": ([], "healthy", fake("cuda")),
    "four GPUs, of which one is checked": ([], "healthy-4", {**fake("cuda"), "FAKE_COUNT": "4"}),
    "fewer GPUs than expected": (["--expect-gpus", 2], "healthy", fake("cuda")),
    "the CPU": (["--device", "cpu"], "no-driver", fake()),
    "a CPU build": ([], "healthy", fake()),
    "a GPU that does not exist": (["--device-index", 3], "healthy", fake("cuda")),
    "an error of the hardware": ([], "healthy", fake("cuda", matmul=ECC)),
    "a crash": ([], "healthy", fake("cuda", backward="os.abort()")),
    "an import that fails": ([], "healthy", fake("cuda", import_="raise ValueError('no')")),
    "a module that is missing": (["--import", "cv3"], "healthy", fake("cuda")),
    "nvidia-smi too": (["--host-check"], "healthy", fake("cuda")),
    "nvidia-smi that fails": (["--host-check"], "nvml-mismatch", fake("cuda")),
}
QUICK_CASES = {
    "a GPU that works": ([], "healthy"),
    "a driver that is too old": ([], "old-driver"),
    "a full GPU": ([], "oom-context"),
    "a hidden GPU": (["--env", "CUDA_VISIBLE_DEVICES="], "healthy"),
    "one bad GPU of four": (["--all-devices"], "one-bad-of-4"),
}


@pytest.mark.parametrize("name", CASES)
def test_a_check(name, snapshot, tmp_path):
    options, scenario, torch = CASES[name]
    env = {**simgpu.variables(scenario), **torch, "HOME": str(tmp_path)}
    assert screen(*PYTHON, *options, env=env, cwd=tmp_path, varying=VARYING) == snapshot


@pytest.mark.parametrize("name", QUICK_CASES)
def test_a_quick_check(name, snapshot):
    options, scenario = QUICK_CASES[name]
    env = simgpu.variables(scenario)
    assert screen("--python", TORCH_PYTHON, "--quick", *options, env=env) == snapshot


def test_a_python_that_does_not_exist(snapshot, tmp_path):
    assert screen("--python", "envs/ml", cwd=tmp_path, home=tmp_path) == snapshot


@pytest.mark.rig
def test_the_page_on_the_check_opens_with_real_output():
    page = (ROOT / "docs/check.md").read_text(encoding="utf-8")
    shown = re.search(r"```text\n\$ .*\n((?s:.*?))```", page)[1]
    real = screen("--python", TORCH_PYTHON, env=simgpu.variables("healthy"))
    assert real.splitlines()[1:-1] == shown.splitlines()[1:]
