"""Each optional check with real torch, passing and failing."""

import json
import os
import subprocess
from xml.etree import ElementTree

import pytest

from fixtures import simgpu
from kernodeck._check.health import health_of
from tests.diagnose.recorded import cause_in_check
from tests.support import ROOT, TORCH_PYTHON, check, codes, fake, report_of, run, script, simulator


def on_cpu(*checks, **options):
    return check(TORCH_PYTHON, device="cpu", checks=checks, **options)


def on_gpu(*checks, device_index=0, **settings):
    env = simgpu.variables("healthy", **settings)
    return check(TORCH_PYTHON, checks=checks, device_index=device_index, env=env)


def stages(report):
    return {stage.name: stage for stage in report.stages[10:]}


def patched(folder, code):
    """Variables that run `code` once torch is imported, as a library that patches it would."""
    (folder / "sitecustomize.py").write_text(f"import os, time, torch\n{code}\n")
    return {"PYTHONPATH": str(folder)}


@pytest.mark.rig
def test_they_pass_on_the_cpu():
    report = on_cpu(
        "placement", "cudnn", "precision", "memory", "extensions", "distributed", "speed"
    )
    found = stages(report)
    assert report.code == "cpu_ok"
    assert {name for name, stage in found.items() if stage.status != "ok"} == {"cudnn"}
    assert "CUDA and ROCm" in found["cudnn"].reason
    assert found["placement"].measured["parameters_updated"] is True
    assert 0 < found["precision"].measured["bfloat16_error"] < 0.01
    assert found["memory"].measured == {"block_mib": 128, "wrong_words": 0}
    assert found["extensions"].measured["torchvision"]["native_op"] is True
    assert found["distributed"].measured["all_reduce"] is True
    assert found["speed"].measured["steady_matmul_ms"] > 0
    assert report._evidence.plan.timeout == 120


@pytest.mark.rig
def test_the_convolution_is_right_on_the_cpu():
    code = "import torch; from probe_worker.checks.numerics import *\n"
    code += "print(*convolution_errors(torch, 'cpu').values())"
    errors = subprocess.check_output([TORCH_PYTHON, "-c", code], cwd=ROOT, timeout=120).split()
    assert [0 < float(error) < 1e-5 for error in errors] == [True] * 3


@simulator
@pytest.mark.rig
def test_they_pass_on_the_simulated_gpu(tmp_path):
    settings = {"COUNT": 2, "SPEED": "1,2", "STATE": tmp_path, "COMPUTE_MODE": 3}
    report = on_gpu("placement", "precision", "memory", device_index=1, **settings)
    found = {name: stage.measured for name, stage in stages(report).items()}
    assert (report.code, sorted(codes(report))) == ("ok", ["device_order", "gpus_not_checked"])
    assert (found["placement"]["held_gpus"], found["placement"]["held_physical_gpus"]) == (
        (1,),
        (0,),
    )
    assert (found["precision"]["bfloat16"], "tf32_error" in found["precision"]) == ("native", True)
    assert found["memory"]["reserved_mib_before_empty_cache"] > 0
    assert found["memory"]["reserved_mib_after_empty_cache"] == 0


@pytest.mark.rig
@simulator
@pytest.mark.parametrize(
    ("name", "fault", "code"),
    [
        ("precision", "gemm=wrong-half", "wrong_result"),
        ("memory", "d2d=flip", "wrong_result"),
        ("cudnn", "", "check_failed"),
    ],
)
def test_a_fault_that_the_small_computation_misses(name, fault, code):
    report = on_gpu(name, FAULT=fault)
    assert (report.code, report.stage, report.execution.loss) == (code, name, 196)


def test_they_are_skipped_after_a_failure():
    report = check(checks=["memory"], env=fake("xpu", matmul="os.abort()"))
    assert (report.code, stages(report)["memory"].status) == ("compute_crash", "skipped")


@simulator
@pytest.mark.rig
def test_a_fault_under_a_check_is_the_nodes_and_the_kernel_log_is_read():
    report = on_gpu("memory", FAULT="d2d=719")
    assert (report.code, report.stage) == ("compute_failed", "memory")
    assert health_of(report, strict=False).node_fault
    assert report._evidence.probes["kernel"] == "ok"


@simulator
@pytest.mark.rig
def test_each_gpu_gets_a_row_and_is_compared():
    env = simgpu.variables(
        "healthy-4", MEM_MIB=64, RATE="gflops@1=0.02,gflops=0.2", FAULT="gemm@3=wrong-half"
    )
    report = check(TORCH_PYTHON, all_devices=True, checks=["precision", "speed"], env=env)
    assert [device.code for device in report.devices] == ["ok", "ok", "ok", "wrong_result"]
    said = [(f.code, f.severity, f.summary[:5]) for f in report.findings]
    assert said == [("wrong_result", "error", "GPU 3"), ("gpu_slow", "warning", "GPU 1")]
    speed = stages(report)["speed"]
    assert [row.text[:6] for row in speed._rows] == [f"GPU {n}:" for n in range(4)]
    assert list(speed.measured) == ["gpus"]
    assert speed.measured["gpus"][0]["largest_gflops"] > 0


@pytest.mark.rig
@pytest.mark.parametrize(
    ("name", "patch", "words"),
    [
        (
            "placement",
            "torch.optim.SGD.step = lambda self: None",
            "did not change the model's parameters",
        ),
        ("speed", "torch.ones = torch.zeros", "is wrong by 100%"),
        ("distributed", "torch.distributed.all_reduce = lambda t: None", "gave a wrong sum"),
    ],
)
def test_a_wrong_outcome_is_caught(name, patch, words, tmp_path):
    report = on_cpu(name, env=patched(tmp_path, patch))
    assert (report.stage, report.failure.kind) == (name, "wrong_result")
    assert words in report.findings[0].summary


@pytest.mark.parametrize(("release", "warned"), [("11.8", True), ("13.2", False), (None, True)])
def test_the_toolkit_matters_only_for_compiling(release, warned, tmp_path):
    (tmp_path / "bin").mkdir()
    if release:
        script(tmp_path / "bin/nvcc", f"echo 'Cuda compilation tools, release {release}, V1'")
    report = check(checks=["toolkit"], env={**fake("cuda"), "CUDA_HOME": str(tmp_path)})
    assert (report.code, codes(report)) == ("ok", ["toolkit_mismatch"] * warned)
    assert all("only for compiling" in finding.summary for finding in report.findings)


@pytest.mark.rig
def test_a_missing_compiler_is_named():
    report = on_cpu("compile", env={"CXX": "/no/such/c++"})
    assert (report.code, report.exit_code) == ("compiler_missing", 9)
    assert "C++ compiler" in report.findings[0].summary


@pytest.mark.rig
def test_compile_passes_and_leaves_nothing(tmp_path):
    report = on_cpu("compile", env={"TMPDIR": str(tmp_path)})
    assert (report.code, stages(report)["compile"].measured) == ("cpu_ok", {"result_error": 0})
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


def test_a_check_that_is_killed_leaves_no_folder(tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    dies = "torch.compile = lambda *_, **__: os.kill(os.getpid(), 9); torch.arange = lambda *_, **__: 0"
    env = {**fake(import_=dies), "TMPDIR": str(temporary)}
    report = check(device="cpu", checks=["compile"], env=env)
    assert (report.failure.call, list(temporary.iterdir())) == ("torch.compile", [])


@pytest.mark.rig
def test_a_real_torchvision_of_another_torch():
    finding = check(ROOT / ".targets/cpu", device="cpu", checks=["extensions"]).findings[0]
    assert finding.code == "extension_mismatch"
    assert " torchvision==0.28.0+" in finding.fix


@pytest.mark.rig
def test_the_oldest_torch():
    names = ["placement", "precision", "memory", "extensions", "compile", "distributed", "speed"]
    report = check(ROOT / ".targets/oldest", device="cpu", checks=names)
    skipped = [name for name, stage in stages(report).items() if stage.status == "skipped"]
    assert (report.code, skipped) == ("cpu_ok", ["extensions", "compile"])


def install(folder, name, source):
    (folder / f"{name}-1.2.dist-info").mkdir()
    (folder / f"{name}.py").write_text(source)


@pytest.mark.rig
def test_a_slow_check_gets_the_time_that_the_others_left(tmp_path):
    (tmp_path / "slow.py").write_text("import time; time.sleep(4)")
    others = ["json", "re", "os", "sys", "abc", "io", "stat", "time"]  # A share is under 3 s.
    env = {**fake(), "PYTHONPATH": f"{fake()['PYTHONPATH']}{os.pathsep}{tmp_path}"}
    assert check(device="cpu", imports=["slow", *others], env=env, timeout=25).code == "cpu_ok"


@pytest.mark.rig
def test_one_extension_hides_no_other(tmp_path, short_limits):
    install(tmp_path, "triton", "import time; time.sleep(100)")
    install(tmp_path, "xformers", "import os; os.abort()")
    install(
        tmp_path,
        "flash_attn",
        "raise ImportError('flash_attn_2_cuda.so: undefined symbol: _ZN3c105Error')",
    )
    install(tmp_path, "bitsandbytes", "")
    env = {**fake(), "PYTHONPATH": f"{fake()['PYTHONPATH']}{os.pathsep}{tmp_path}"}
    report = check(device="cpu", checks=["extensions"], imports=["json"], env=env, timeout=6)
    results = {name: seen["ok"] for name, seen in stages(report)["extensions"].measured.items()}
    assert results == {
        "triton": False,
        "xformers": False,
        "flash_attn": False,
        "bitsandbytes": True,
    }
    assert codes(report) == ["check_failed", "check_failed", "extension_mismatch"]
    assert (report.failure.kind, stages(report)["import:json"].status) == ("timeout", "ok")
    again = run("explain", "-", "--json", input=json.dumps(report.to_dict(details=True)))
    assert json.loads(again.stdout)["findings"] == report.to_dict()["findings"]


def test_import_checks_any_module(make_venv):
    options = (
        "--python",
        make_venv(),
        "--device",
        "cpu",
        "--import",
        "os.path",
        "--import",
        "absent.part",
    )
    report = report_of(*options, env=fake())
    assert (report["code"], report["stage"]) == ("package_missing", "import:absent.part")
    suite = ElementTree.fromstring(run(*options, "--format", "junit", env=fake()).stdout)
    assert [suite.get(count) for count in ("tests", "failures", "skipped")] == ["12", "1", "2"]


def test_a_library_that_breaks_only_a_later_check_is_proved(tmp_path):
    (tmp_path / "libcudnn.so.9").touch()
    (tmp_path / "needs_cudnn.py").write_text(
        "import os; assert not os.environ.get('LD_LIBRARY_PATH')"
    )
    env = {**fake(), "LD_LIBRARY_PATH": str(tmp_path)}
    finding = check(device="cpu", imports=["needs_cudnn"], env=env, cwd=tmp_path).findings[0]
    assert (finding.code, finding.fix) == ("library_shadowed", "unset LD_LIBRARY_PATH")


TWO_GPUS = """
import sys
real_init, real_reduce = torch.distributed.init_process_group, torch.distributed.all_reduce
torch.distributed.init_process_group = lambda backend, **options: real_init("gloo", **options)
torch.distributed.all_reduce = lambda values: time.sleep(0 if {} else 100) or real_reduce(values)
torch.Tensor.to = lambda self, device: self
"""


@simulator
@pytest.mark.rig
@pytest.mark.parametrize(
    ("passes", "code"),
    [
        ("True", "ok"),
        ("os.environ.get('NCCL_P2P_DISABLE')", "p2p_broken"),
        ("False", "check_failed"),
    ],
)
@pytest.mark.long
def test_a_hung_all_reduce_is_tried_again_without_p2p(passes, code, tmp_path):
    """NCCL cannot be simulated, so gloo stands in for it."""
    env = {**simgpu.variables("healthy-4"), **patched(tmp_path, TWO_GPUS.format(passes))}
    report = check(TORCH_PYTHON, checks=["distributed"], env=env, timeout=40)
    assert (report.code, stages(report)["distributed"].measured["backend"]) == (code, "nccl")


@pytest.mark.parametrize(
    ("probe", "message", "values", "code", "severity"),
    [
        (
            "compile",
            "fatal error: Python.h: No such file or directory",
            {},
            "compiler_missing",
            "error",
        ),
        ("distributed", None, {"shm_free_mib": 1, "all_reduce": True}, "shm_too_small", "error"),
        ("distributed", None, {"shm_free_mib": 64, "all_reduce": True}, "shm_too_small", "warning"),
        ("distributed", None, {"all_reduce": True, "peer_copy": False}, "p2p_broken", "error"),
        ("cudnn", None, {"forward_error": None}, "wrong_result", "error"),
        (
            "cudnn",
            "OSError: libcudnn_ops.so.9: cannot open shared object file",
            {},
            "library_missing",
            "error",
        ),
        ("memory", "CUDA error: uncorrectable ECC error encountered", {}, "ecc_error", "error"),
    ],
)
def test_on_recorded_facts(probe, message, values, code, severity):
    finding = cause_in_check(probe, message, values)
    assert (finding.code, finding.severity) == (code, severity)
