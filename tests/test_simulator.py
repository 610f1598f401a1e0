"""Real torch on the simulated GPU, through the real command."""

import json
import os
import subprocess

import pytest

from fixtures import simgpu
from fixtures.simgpu.profiles import PROFILES
from tests.support import TORCH_PYTHON, check, codes, report_of, run, simulator, without_a_real_gpu

pytestmark = simulator

# scenario: code, stage
EXPECTED = {
    "no-driver": ("no_gpu", "driver"),
    "no-libcuda": ("libcuda_missing", "driver"),
    "driver-only": ("driver_init_failed", "driver"),
    "old-driver": ("driver_too_old", "driver"),
    "no-device": ("no_gpu", "driver"),
    "module-not-loaded": ("driver_not_loaded", "driver"),
    "init-unknown": ("uvm_unavailable", "driver"),
    "fabric-not-ready": ("fabric_not_ready", "driver"),
    "driver-mismatch": ("driver_mismatch", "driver"),
    "forward-compat": ("forward_compat_unsupported", "driver"),
    "stub-library": ("driver_stub", "driver"),
    "mig-without-instance": ("mig_setup", "driver"),
    "init-hang": ("driver_timeout", "driver"),
    "init-segv": ("driver_crash", "driver"),
    "healthy": ("ok", "complete"),
    "healthy-4": ("ok", "complete"),
    "fastest-last": ("ok", "complete"),
    "no-nvml": ("ok", "complete"),
    "nvml-mismatch": ("ok", "complete"),
    "nvml-hang": ("ok", "complete"),
    "smi-hang": ("ok", "complete"),
    "arch-too-old": ("arch_unsupported", "gradient"),
    "arch-too-new": ("arch_unsupported", "gradient"),
    "arch-cublas": ("arch_unsupported", "matmul"),
    "oom": ("out_of_memory", "allocate"),
    "oom-context": ("out_of_memory", "allocate"),
    "oom-cublas": ("out_of_memory", "matmul"),
    "busy": ("device_busy", "allocate"),
    "ecc": ("ecc_error", "allocate"),
    "ecc-sync": ("ecc_error", "synchronize"),
    "illegal-address": ("compute_failed", "synchronize"),
    "sync-hang": ("compute_timeout", "synchronize"),
    "sync-hang-hard": ("compute_timeout", "synchronize"),
    "copy-hang": ("compute_timeout", "allocate"),
    "gemm-fails": ("compute_failed", "matmul"),
    "gemm-segv": ("compute_crash", "matmul"),
    "wrong-matmul": ("wrong_result", "matmul"),
    "wrong-gradient": ("wrong_result", "gradient"),
    "nan-matmul": ("wrong_result", "matmul"),
    "one-bad-of-4": ("ok", "complete"),
    "one-hung-of-4": ("ok", "complete"),
    "one-lost-of-4": ("gpu_lost", "driver"),
}
CU126 = (
    "python -m pip install torch==2.14.1+cu126 torchvision==0.29.1+cu126 "
    "--index-url https://download.pytorch.org/whl/cu126"
)
IN_LIBCUDA = {"library": "libcuda.so.1"}
# scenario: part of the report, and what it must hold
FURTHER = {
    "healthy": ("execution", {"device": "cuda:0", "loss": 196, "gradient_verified": True}),
    "healthy-4": ("pytorch", {"visible_device_count": 4, "gpu_available": True, "cuda": "13.0"}),
    "old-driver": ("pytorch", {"visible_device_count": 0, "gpu_available": False}),
    "init-hang": ("failure", {"kind": "timeout", "call": "torch.cuda.is_available", **IN_LIBCUDA}),
    "init-segv": ("failure", {"kind": "crash", "signal": "SIGSEGV", **IN_LIBCUDA}),
    "sync-hang-hard": ("failure", {"call": "torch.cuda.synchronize", **IN_LIBCUDA}),
    "sync-hang": ("execution", {"loss": 196, "product_verified": True}),
    "gemm-segv": ("failure", {"call": "torch.matmul", "library": "libsimgpu-runtime.so"}),
    "ecc": ("failure", {"kind": "error", "error_code": 214}),
    "wrong-matmul": ("execution", {"product_verified": False, "gradient_verified": False}),
    "wrong-gradient": ("execution", {"product_verified": True, "gradient_verified": False}),
    "nan-matmul": ("execution", {"loss": None}),
}
HOST_DEPENDENT = ("no-driver", "no-libcuda", "no-device", "module-not-loaded", "no-nvml")
# Only NVML tells these from a healthy machine, so tests/hardware checks them without torch.
NVML_ONLY = ("geforce", "old-nvml", "one-hot-of-4", "one-needs-reset-of-4", "one-off-the-bus-of-4")
REAL_MACHINES = [f"{profile}{state}" for profile in PROFILES for state in ("", "-busy")]
# One of each kind runs in `make test`, and the others in `make test-long`.
EVERYDAY = (
    "no-driver",
    "old-driver",
    "driver-mismatch",
    "init-segv",
    "healthy",
    "arch-too-old",
    "oom",
    "ecc",
    "wrong-matmul",
    "wrong-gradient",
    "one-lost-of-4",
)
HANG_TIMEOUT = 15  # Long enough for the import on a loaded machine.


def test_every_scenario_has_an_expectation():
    assert {*EXPECTED, *NVML_ONLY, *REAL_MACHINES} == set(simgpu.SCENARIOS)


def marked(name):
    marks = [] if name in EVERYDAY else [pytest.mark.rig]
    if name in HOST_DEPENDENT:
        marks.append(without_a_real_gpu)
    return pytest.param(name, marks=marks)


@pytest.mark.parametrize("name", [marked(name) for name in EXPECTED])
@pytest.mark.long
def test_scenario(name, tmp_path):
    code, stage = EXPECTED[name]
    timeout = HANG_TIMEOUT if code.endswith("timeout") else 60
    options = ("--python", TORCH_PYTHON, "--timeout", timeout, "--details")
    report = report_of(*options, env=simgpu.variables(name))
    assert (report["code"], report["stage"]) == (code, stage)
    part, values = FURTHER.get(name, ("pytorch", {"imported": True}))
    assert {key: report[part][key] for key in values} == values
    if code == "ok":
        remarks = {"device_order"} if name == "fastest-last" else set()
        if len(report["devices"]) > 1:
            remarks.add("gpus_not_checked")
        assert {finding["code"] for finding in report["findings"]} == remarks
    if name in ("old-driver", "arch-too-old", "arch-cublas"):
        assert report["findings"][0]["fix"] == CU126
    if name in ("init-hang", "init-segv"):
        assert report["failure"]["frame"].endswith(" in is_available")
    again = json.loads(run("explain", "-", "--json", input=json.dumps(report)).stdout)
    assert (again["code"], again["findings"]) == (code, report["findings"])


def on(scenario, settings=None, variables=None, **options):
    env = {**simgpu.variables(scenario, **(settings or {})), **(variables or {})}
    return check(TORCH_PYTHON, env=env, **options)


@pytest.mark.rig
def test_device_index_chooses_the_gpu():
    good, bad = (on("one-bad-of-4", device_index=index) for index in (3, 2))
    assert (good.code, good.execution.device) == ("ok", "cuda:3")
    assert [device.status for device in good.devices] == ["skipped"] * 3 + ["ok"]
    assert (bad.code, bad.devices[2].code) == ("ecc_error", "ecc_error")


def test_an_index_counts_within_the_mask():
    report = on("healthy-4", variables={"CUDA_VISIBLE_DEVICES": "2,3"}, device_index=2)
    assert (report.code, report.stage) == ("device_index_out_of_range", "devices")
    assert report.findings[0].fix == "Use --device-index 0 to 1."


@pytest.mark.parametrize(
    "mask", ["", *(pytest.param(m, marks=pytest.mark.rig) for m in ("1", "0,0", '"0"', "GPU-dead"))]
)
def test_a_mask_is_proved_by_counting_and_nothing_runs_behind_it(mask, tmp_path):
    report = on("healthy", {"STATE": tmp_path}, {"CUDA_VISIBLE_DEVICES": mask})
    finding = report.findings[0]
    assert (finding.code, finding.confidence) == ("devices_masked", "confirmed")
    assert finding.fix == "unset CUDA_VISIBLE_DEVICES"
    assert "Without it, 1 is visible" in finding.summary
    assert list(tmp_path.iterdir()) == []  # A context would have left a file.


@without_a_real_gpu
def test_a_mask_that_hides_nothing_is_not_blamed():
    assert (
        on("module-not-loaded", variables={"CUDA_VISIBLE_DEVICES": ""}).code == "driver_not_loaded"
    )


@pytest.mark.rig
@pytest.mark.parametrize(
    ("variables", "warned"),
    [
        ({"CUDA_VISIBLE_DEVICES": "0"}, True),
        ({"CUDA_VISIBLE_DEVICES": "0", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}, False),
        ({"CUDA_VISIBLE_DEVICES": "GPU-a1,GPU-a0"}, False),
    ],
)
def test_device_order_behind_a_mask(variables, warned):
    report = on("fastest-last", variables=variables)
    assert (report.code, "device_order" in codes(report)) == ("ok", warned)


def test_harmless_differences_bring_no_finding():
    variables = {
        "ROCR_VISIBLE_DEVICES": "",
        "CUDA_HOME": "/opt/cuda-11.8",
        "CUDA_VISIBLE_DEVICES": "1,0",
    }
    report = on("healthy", {"CC": "8.9", "COUNT": 2}, variables)
    assert (report.code, codes(report)) == ("ok", ["gpus_not_checked"])


def test_a_verified_computation_outranks_the_tables():
    report = on("healthy", {"CC": "6.1"})
    assert (report.code, report.findings) == ("ok", ())


@pytest.mark.rig
def test_nvml_based_availability_gives_no_false_ok():
    report = on("old-driver", variables={"PYTORCH_NVML_BASED_CUDA_CHECK": "1"})
    assert (report.code, report.pytorch.gpu_available) == ("driver_too_old", False)


@pytest.mark.rig
def test_a_bad_allocator_setting_is_proved():
    finding = on("healthy", variables={"PYTORCH_CUDA_ALLOC_CONF": "bogus:1"}).findings[0]
    assert (finding.code, finding.confidence) == ("allocator_config_invalid", "confirmed")
    assert finding.fix == "unset PYTORCH_CUDA_ALLOC_CONF"


@pytest.mark.rig
def test_a_stub_on_the_library_path_is_proved(tmp_path):
    (tmp_path / "stub.c").write_text(
        "int cuInit(void) { return 34; }\n"
        "int cuDriverGetVersion(int *v) { *v = 13000; return 0; }\n"
        + "".join(f"int {name}(void) {{ return 34; }}\n" for name in _driver_calls())
    )
    stubs = tmp_path / "stubs"
    stubs.mkdir()
    command = ["gcc", "-shared", "-fPIC", "-o", stubs / "libcuda.so.1", tmp_path / "stub.c"]
    subprocess.run(command, check=True, timeout=60)
    path = simgpu.variables("healthy")["LD_LIBRARY_PATH"]
    finding = on("healthy", variables={"LD_LIBRARY_PATH": f"{stubs}:{path}"}).findings[0]
    assert (finding.code, finding.confidence) == ("driver_stub", "confirmed")
    assert f"once {stubs} is off LD_LIBRARY_PATH" in finding._local.summary


def _driver_calls():
    simgpu.build()
    listing = subprocess.check_output(["nm", "-D", "--defined-only", simgpu.LIBCUDA], text=True)
    return {line.split()[-1] for line in listing.splitlines()} - {"cuInit", "cuDriverGetVersion"}


def test_cpu_mode_does_not_ask_the_driver():
    report = on("healthy", device="cpu")
    assert (report.code, report.execution.device, report.execution.loss) == ("cpu_ok", "cpu", 196)
    assert (report.pytorch.gpu_available, report.pytorch.visible_device_count) == (None, None)
    assert [s.name for s in report.stages if s.status == "skipped"] == ["driver", "devices"]


@pytest.mark.rig
def test_a_hung_driver_hangs_backward_on_the_cpu_too():
    report = on("init-hang", device="cpu", timeout=HANG_TIMEOUT)
    assert (report.code, report.stage) == ("driver_timeout", "gradient")
    assert "even on the CPU" in report.findings[0].summary


@pytest.mark.rig
@pytest.mark.parametrize(
    ("scenario", "host"),
    [
        ("healthy-4", ("ok", "580.95.05", (24576,) * 4)),
        ("smi-hang", ("timeout", None, None)),
        ("nvml-mismatch", ("failed", None, None)),
        ("no-nvml", ("missing", None, None)),
    ],
)
def test_host_check_never_changes_the_verdict(scenario, host):
    variables = {"PATH": os.devnull} if scenario == "no-nvml" else {}
    report = on(scenario, variables=variables, host_check=True)
    assert (report.code, tuple(vars(report.host).values())) == ("ok", host)
