"""`kernodeck run` on a real GPU."""

import subprocess

import pytest

from tests.gpu.machine import GPU_PROGRAMS, PYTHON, succeeds
from tests.support import PROGRAMS, check, watch

pytestmark = pytest.mark.gpu
BUDGET_S = 90
TRAIN = [PROGRAMS / "train.py", "--device", "cuda"]
SAME_AS_UNWATCHED = {
    "compile": [PROGRAMS / "fast_paths.py", "compile"],  # The slowest, so it starts first.
    "amp": [PROGRAMS / "fast_paths.py", "amp"],
    "graph": [PROGRAMS / "fast_paths.py", "graph"],
    "train": TRAIN,
}
TRAINING_FAULTS = {
    "device": "device_mismatch",
    "dtype": "dtype_mismatch",
    "late-mask": "mask_set_too_late",
    "fork": "fork_after_cuda",
    "nan": "non_finite_loss",
    "leak": "memory_growth",
}
# The codes of which the first finding must have one. None stands for no finding.
FIRST_FINDINGS = {
    "label_too_large": {"index_out_of_range"},
    "token_too_large": {"index_out_of_range"},
    "sampling_from_nan": {"non_finite_loss", "program_failed"},
    "outputs_kept": {"out_of_memory"},
    "over_its_share": {"out_of_memory"},
    "recovers_from_no_memory": {None},
    "never_on_the_gpu": {"gpu_unused"},
    "slow_data": {"input_bound"},
    "last_gradient_is_nan": {"non_finite_weights"},
    "never_zeroes": {"gradients_not_zeroed"},
    "fused_optimizer_overflows": {"non_finite_loss"},
    "scaler_skips_steps": {None},
    "scaled_loss_overflows": {None},
    "no_deterministic_kernel": {"op_unsupported"},
    "flash_attention_in_float32": {"dtype_unsupported", "op_unsupported"},
    "no_such_gpu": {"device_index_out_of_range"},
    "hugging_face": {None},
    "lightning": {None},
}
NEEDS = {"hugging_face": "transformers, accelerate", "lightning": "lightning"}


@pytest.fixture(scope="module")
def outcome(nvidia, in_parallel):
    def watched(name):
        if name in SAME_AS_UNWATCHED:
            argv = SAME_AS_UNWATCHED[name]
            plain = subprocess.check_output([PYTHON, *argv], text=True, timeout=150)
            return {**watch(*argv, options=["--sync"], python=PYTHON), "unwatched": plain}
        if name in NEEDS and not succeeds(PYTHON, "-c", f"import {NEEDS[name]}"):
            pytest.skip(f"this needs {NEEDS[name]}")
        argv = [*TRAIN, "--fault", name] if name in TRAINING_FAULTS else [GPU_PROGRAMS, name]
        return watch(*argv, python=PYTHON)

    return in_parallel(watched, BUDGET_S)


@pytest.mark.parametrize("name", SAME_AS_UNWATCHED)
def test_a_healthy_program_earns_nothing_and_computes_the_same(name, outcome):
    report = outcome(name)
    assert (report["codes"], report["program"]["synchronized"]) == ([], True)
    assert report["unwatched"] in report["output"]


@pytest.mark.parametrize("name", TRAINING_FAULTS)
def test_a_fault_in_training(name, outcome, keep):
    keep(f"run {name}", run=outcome(name))
    assert outcome(name)["codes"] == [TRAINING_FAULTS[name]]


@pytest.mark.parametrize("name", FIRST_FINDINGS)
def test_what_only_a_gpu_shows(name, outcome, keep):
    keep(f"run {name}", run=outcome(name))
    assert next(iter(outcome(name)["codes"]), None) in FIRST_FINDINGS[name]


@pytest.mark.parametrize(
    ("name", "codes"), [("reads_its_loss", []), ("slow_metric", ["slow_step"])]
)
def test_where_the_time_and_the_memory_went(name, codes, nvidia, keep):
    """Alone on the GPU, since the utilization is the whole card's."""
    report = watch(GPU_PROGRAMS, name, python=PYTHON)
    keep(f"run {name}", run=report)
    program = report["program"]
    assert (report["codes"], program["gpu"]["utilization_percent"] >= 70) == (codes, not codes)
    sizes = {one["part"]: one["mib"] for one in program["account"] if one["on_gpu"]}
    assert sizes == {"weights": 64, "gradients": 64, "optimizer_state": 128}


def test_a_batch_that_can_never_fit(nvidia):
    report = watch(*TRAIN, "--width", 1 << 20, "--batch", 1 << 20, python=PYTHON)
    assert report["codes"] == ["out_of_memory"]


def test_a_kernel_that_does_not_end(nvidia, keep):
    report = watch(GPU_PROGRAMS, "long_kernel", options=["--stall", 8], python=PYTHON)
    keep("run long_kernel", run=report)
    assert report["code"] == "program_stalled"


def test_the_faults_of_programs_are_not_held_against_the_gpu(nvidia, keep):
    """Each device-side assert above may have left an Xid in the kernel's log."""
    report = check(PYTHON, timeout=120)
    keep("after faulty programs", report=report.to_dict(details=True))
    assert (report.code, report.findings) == ("ok", nvidia.findings)
