"""What is read from published wheels agrees with the loader and with NVIDIA's own tool."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from fixtures import simgpu
from fixtures.environments import python_of
from fixtures.wheels import unpacked
from probe_worker.binaries import fatbin, formats
from tests.support import TORCH_PYTHON, check, simulator

pytestmark = [pytest.mark.rig, simulator]
# Each wheel, a library of it, and what is wrong beside torch 2.14.1 for CUDA 13.0.
WHEELS = [
    ("torchvision==0.21.0", "_C.so", ["symbols", "C++ ABI", "CUDA 12", "torchvision==0.29.1"]),
    ("torchvision==0.28.0", "_C.so", ["lacks 1 of", "torchvision==0.29.1"]),
    ("torchaudio==2.8.0", "libtorchaudio.so", ["symbols", "CUDA 12", "torchaudio==2.11.0"]),
    ("torchaudio==2.11.0", "libtorchaudio.abi3.so", []),
    ("torchcodec==0.2.1", "libtorchcodec7.so", ["C++ ABI", "torchcodec==0.17.0"]),
    ("torchcodec==0.17.0", "libtorchcodec_image.so", []),
    ("xformers==0.0.35", "_C.so", ["CUDA 12", "xformers==0.0.35 --index-url"]),
    ("bitsandbytes==0.45.5", "libbitsandbytes_cuda128.so", ["CUDA 13.0", "bitsandbytes==0.51.0"]),
    ("bitsandbytes==0.51.0", "libbitsandbytes_cuda130.so", []),
    ("vllm==0.36.0", "_vllm_fa2_C.abi3.so", []),
]
LOAD = """
import ctypes, sys, torch
for path in sys.argv[1:]:
    try:
        print(bool(ctypes.CDLL(path)))
    except OSError:
        print(False)
"""


def read(*folders, device="gpu", **gpu):
    env = {**simgpu.variables("healthy", **gpu), "PYTHONPATH": os.pathsep.join(map(str, folders))}
    return check(TORCH_PYTHON, device=device, quick=True, checks=["extensions"], env=env)


@pytest.mark.parametrize(("pin", "_", "words"), WHEELS, ids=[row[0] for row in WHEELS])
def test_the_verdict(pin, _, words):
    report = read(unpacked(pin))
    assert report.code == ("extension_mismatch" if words else "quick_ok")
    assert report.stages[-1].measured[pin.partition("==")[0]]["ok"] == (not words)
    said = " ".join(f"{finding.summary} {finding.fix}" for finding in report.findings[:1])
    assert [word for word in words if word not in said] == []


def test_the_loader_agrees():
    paths = [next(unpacked(pin).rglob(name)) for pin, name, _ in WHEELS]
    env = {**os.environ, **simgpu.variables("healthy")}
    loads = subprocess.check_output([TORCH_PYTHON, "-c", LOAD, *paths], env=env, text=True)
    assert loads.split() == [str(not words) for _, _, words in WHEELS]


@pytest.mark.parametrize(("pin", "name"), [row[:2] for row in (WHEELS[0], WHEELS[6], WHEELS[8])])
def test_cuobjdump_agrees(pin, name):
    path = next(unpacked(pin).rglob(name))
    tool = next(Path(TORCH_PYTHON).parents[1].glob("lib/*/*/triton/backends/nvidia/bin/cuobjdump"))
    listed = re.findall(
        r"\.(sm_\d+a?)\.cubin", subprocess.check_output([tool, "-lelf", path], text=True)
    )
    kernels = fatbin.kernels(formats.read(str(path)))
    ours = [arch for some in kernels for arch in some["archs"] * some["count"] if "sm" in arch]
    assert sorted(ours) == sorted(listed) != []


def test_windows_wheels():
    torch = unpacked("torch==2.13.0", "windows")
    for version, fits in (("0.28.0", True), ("0.21.0", False)):
        report = read(torch, unpacked(f"torchvision=={version}", "windows"), device="cpu")
        assert report.stages[-1].measured["torchvision"]["ok"] == fits


@pytest.mark.parametrize("name", ["cuda", "models", "oldest", "newest"])
def test_a_healthy_environment_is_quiet(name, tmp_path):
    if not python_of(name).exists():
        pytest.skip(f".targets/{name} is not built")
    imports = ["transformers"] if name == "models" else []
    report = check(
        python_of(name), device="cpu", checks=["extensions"], imports=imports, cwd=tmp_path
    )
    assert report._evidence.requirements.of_all
    assert (report.code, report.findings) == ("cpu_ok", ())
