"""Real environments: the oldest and newest supported, and some that are really broken."""

import os
import subprocess

import pytest

from fixtures import simgpu
from fixtures.environments import python_of
from fixtures.hosts import Host
from tests.support import KERNODECK, TORCH_PYTHON, check, codes, simulator, without_a_real_gpu

pytestmark = [pytest.mark.rig, simulator]


def test_python_3_8_with_torch_1_13():
    report = check(python_of("oldest"), device="cpu", timeout=90)
    assert (report.code, report.execution.loss, report.findings) == ("cpu_ok", 196, ())
    assert (report.runtime.python[:4], report.pytorch.version) == ("3.8.", "1.13.1+cu117")


@pytest.mark.parametrize(
    ("scenario", "device", "code"),
    [
        ("no-driver", "cpu", "cpu_ok"),
        ("healthy", "gpu", "ok"),
        ("old-driver", "gpu", "driver_too_old"),
    ],
)
def test_python_3_13_with_the_newest_torch(scenario, device, code):
    report = check(python_of("newest"), device=device, env=simgpu.variables(scenario), timeout=120)
    assert (report.code, report.pytorch.version) == (code, "2.16.0+cu132")


def test_numpy_2_under_torch_2_2_passes_with_a_warning():
    report = check(python_of("numpy2"), device="cpu", timeout=90)
    assert (report.code, codes(report)) == ("cpu_ok", ["numpy_abi"])
    assert report.findings[0].fix == "python -m pip install 'numpy<2'"


@pytest.mark.parametrize("toolkits", [1, 2])
def test_a_shadowed_library_is_proved_and_the_fix_works(toolkits, tmp_path):
    folders = [tmp_path / f"cuda 11.{n}" for n in range(toolkits)]
    for folder in folders:
        folder.mkdir()
        command = ["gcc", "-shared", "-o", folder / "libnvJitLink.so.12", "-xc", os.devnull]
        subprocess.run(command, check=True, timeout=60)
    env = {"LD_LIBRARY_PATH": ":".join(map(str, [tmp_path, *folders]))}
    finding = check(python_of("numpy2"), env=env, timeout=120).findings[0]
    assert (finding.code, finding.confidence) == ("library_shadowed", "confirmed")
    assert f"imports once {folders[0]}" in finding._local.summary
    fixed = f"{finding._local.command}; {python_of('numpy2')} -c 'import torch'"
    assert (
        subprocess.run(["sh", "-c", fixed], env=env, capture_output=True, timeout=120).returncode
        == 0
    )


def test_a_real_cpu_build_beside_a_gpu():
    report = check(python_of("cpu"), env=simgpu.variables("healthy", CC="6.1"), timeout=90)
    if report.pytorch.backend != "cpu":
        pytest.skip("pip chose a GPU build of torch 2.13.0")
    assert (report.code, report.stage) == ("cpu_build", "build")
    assert "torch==2.13.0+cu126 torchvision==0.28.0+cu126 " in report.findings[0].fix


@without_a_real_gpu
@pytest.mark.parametrize(
    ("machine", "code"),
    [(lambda h: h.card(), "driver_missing"), (lambda h: h.amd(110000), "wrong_vendor_build")],
)
def test_a_host_tree_mounted_over_the_real_one(machine, code, tmp_path):
    if subprocess.run(["unshare", "-m", "true"], capture_output=True).returncode:
        pytest.skip("mounting needs root")
    machine(Host(tmp_path))
    mounts = "".join(
        f"mount --bind {tmp_path}/sys/{part} /sys/{part} && " for part in ("bus", "module")
    )
    command = ["unshare", "-m", "sh", "-c", f"{mounts}{KERNODECK} --python {TORCH_PYTHON}"]
    assert (
        f"[{code}]" in subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    )
