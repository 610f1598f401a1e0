"""Whether a compiled package fits, on stated facts and on libraries that gcc makes here."""

import json
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernodeck._check.build_report import diagnose
from kernodeck._formats.layers import rows
from kernodeck._model.plan import STAGES
from kernodeck._rules.first_failure import EXPECTED
from probe_worker.binaries import fatbin, formats
from tests.diagnose.recorded import card, driver, evidence
from tests.support import TORCH_PYTHON, check, codes, simulator, valid

SOUND = {"name": "_C.so", "uses_torch": True, "wanted": 70, "missing": 0}
LACKING = {**SOUND, "missing": 3}


def judged(name, version, *libraries, torch="2.8.0+cu128", gpu="8.6", newest="13.0", **python):
    cuda = f"{torch[-3:-1]}.{torch[-1]}"
    done = {"greeted": True, "stages": [{"name": "extensions", "ended": True}]}
    found = evidence(
        "interpreter",
        run={"greeted": True, "stages": [{"name": stage, "ended": True} for stage in STAGES]},
        compute=EXPECTED["gradient"],
        python=python,
        torch={"version": torch, "cuda": cuda, "count": 1, "gpus": [card(gpu)]},
        libcuda=driver(newest, gpu),
        plan={"checks": ["extensions"]},
        check_parts=[{"check": "extensions", "run": done}],
        requirements={"installed": {name: version}},
        binaries={
            "packages": {name: {"version": version, "libraries": libraries}},
            "cxx11_abi": True,
        },
    )
    report = diagnose(found)
    valid(report.to_dict(details=True))
    return report


@pytest.mark.parametrize(
    ("name", "torch", "advice"),
    [
        ("torchvision", "2.8.0+cu128", "torchvision==0.23.0+cu128 --index-url"),
        ("torchcodec", "2.8.0+cu128", "install torch==2.8.0 torchcodec==0.7.0"),
        ("xformers", "2.8.0+cu128", "install torch==2.8.0 xformers==0.0.32.post2"),
        ("xformers", "2.7.1+cu118", "xformers==0.0.31.post1 --index-url"),
        ("xformers", "2.2.1+cu121", "Only compiling is left"),
        ("vllm", "2.8.0+cu128", "vllm==0.11.0"),
        ("vllm", "2.9.1+cu130", "vllm 0.16.0 in a build for CUDA 13.0"),
        ("vllm", "2.12.0+cu130", "environment of its own"),
        ("flash-attn", "2.8.0+cu128", "cu12torch2.8cxx11abiTRUE-cp311"),
        ("flash-attn", "2.12.0+cu130", "only compiling is left"),
        ("detectron2", "2.8.0+cu128", "rebuild it from source"),
    ],
)
def test_what_fits_is_named(name, torch, advice):
    report = judged(name, "0.0.1", LACKING, torch=torch)
    assert (report.code, report.exit_code) == ("extension_mismatch", 9)
    assert advice in report.findings[0].fix


@pytest.mark.parametrize(
    ("archs", "gpu", "driver_cuda", "runs"),
    [
        ([["sm_80"]], "8.9", "13.0", True),
        ([["sm_90a"], ["sm_80"]], "8.6", "13.0", True),
        ([["sm_90a"]], "12.0", "13.0", False),
        ([["sm_100f"]], "10.3", "13.0", True),
        ([["sm_80", "compute_80"]], "7.5", "13.0", False),
        ([["sm_80", "compute_80"]], "9.0", "12.8", True),
        ([["sm_80", "compute_80"]], "9.0", "12.4", False),
    ],
)
def test_kernels(archs, gpu, driver_cuda, runs):
    kernels = [{"archs": some, "ptx": "8.7", "count": 1} for some in archs]
    library = {**SOUND, "kernels": kernels}
    report = judged("flash-attn", "2.8.3", library, gpu=gpu, newest=driver_cuda)
    assert codes(report) == ([] if runs else ["extension_mismatch"])


@pytest.mark.parametrize(
    ("name", "is_installed", "fits"),
    [("xformers", True, True), ("xformers", False, False), ("torchaudio", True, False)],
)
def test_another_major_version_of_cuda(name, is_installed, fits):
    assert judged(name, "0.0.1", {**SOUND, "cuda": 13, "finds_cuda": is_installed}).ok == fits


@pytest.mark.parametrize(
    ("version", "override", "fits"),
    [("0.51.0", "", True), ("0.49.2", "", False), ("0.49.2", "126", True), ("0.51.0", "99", False)],
)
def test_the_library_that_bitsandbytes_would_choose(version, override, fits):
    def library(cuda, arch):
        name, kernels = f"libbitsandbytes_cuda{cuda}.so", [{"archs": [arch], "count": 1}]
        return {"name": name, "cuda": cuda // 10, "finds_cuda": True, "kernels": kernels}

    shipped = library(124, "sm_70"), library(126, "sm_86"), library(129, "sm_70")
    assert (
        judged("bitsandbytes", version, *shipped, variables={"BNB_CUDA_VERSION": override}).ok
        == fits
    )


@pytest.mark.parametrize("library", [{"unreadable": True}, {**SOUND, "wanted": None}])
def test_what_cannot_be_read_is_unknown(library):
    report = judged("torchcodec", "0.7.0", library, SOUND)
    assert (codes(report), rows(report)[-1].status) == ([], "skipped")


def test_a_package_with_a_library_for_each_torch_needs_only_one():
    old, new = {**LACKING, "name": "libaddon_torch27.so"}, {**SOUND, "name": "libaddon_torch28.so"}
    assert codes(judged("addon", "1.0", old, new)) == []


@pytest.mark.parametrize(
    ("version", "found"), [("3.4.0.post20", []), ("3.2.0", ["triton-windows==3.4.*"])]
)
def test_triton_on_windows(version, found):
    report = judged("triton-windows", version, system="Windows")
    assert [pin for finding in report.findings for pin in finding._change.requirements] == found


@pytest.fixture(scope="module")
def extension(tmp_path_factory):
    """A private package that calls a function which no torch has, and that must not be imported."""
    site = tmp_path_factory.mktemp("site")
    torch = next(Path(TORCH_PYTHON).parents[1].glob("lib/*/site-packages/torch/lib"))
    (site / "canary_ops").mkdir()
    (site / "canary_ops/__init__.py").write_text("import os; os.abort()")
    (site / "canary_ops-1.0.dist-info").mkdir()
    (site / "canary_ops-1.0.dist-info/RECORD").write_text("canary_ops/canary.so,,\n")
    link = [f"-L{torch}", "-Wl,--no-as-needed", "-lc10", "-o", site / "canary_ops/canary.so"]
    source = b"void _ZN3c106canaryEv(void); void call(void) { _ZN3c106canaryEv(); }"
    subprocess.run(["gcc", "-shared", "-fPIC", "-xc", "-", *link], input=source, check=True)
    return site


@simulator
def test_a_private_extension_is_read_and_not_named(extension):
    env = {"PYTHONPATH": str(extension), "PYTHONPROFILEIMPORTTIME": "1"}
    report = check(TORCH_PYTHON, device="cpu", quick=True, checks=["extensions"], env=env)
    found = report.findings[0]
    assert (report.code, found.code, found.severity) == (
        "quick_ok",
        "extension_mismatch",
        "warning",
    )
    assert "canary-ops 1.0" in found._local.summary
    assert "canary" not in json.dumps(report.to_dict()) + repr(rows(report))
    assert "| torch" not in report._evidence.run.output


@simulator
@given(
    changes=st.lists(st.tuples(st.integers(-2000, 2000), st.integers(0, 255))), cut=st.booleans()
)
def test_a_damaged_library_raises_only_value_error(extension, changes, cut):
    data = bytearray((extension / "canary_ops/canary.so").read_bytes())
    for at, byte in changes:
        data[at] = byte
    damaged = extension / "damaged"
    damaged.write_bytes(data[: -1000 if cut else None])
    with suppress(ValueError):
        binary = formats.read(str(damaged))
        assert all(isinstance(name, bytes) for name in binary.imports() | binary.exports())
        assert fatbin.kernels(binary) == []
