"""`kernodeck run` on a real GPU."""

import subprocess

import pytest

from tests.gpu.machine import PYTHON
from tests.support import PROGRAMS, watch

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("nvidia")]
TRAIN = [PROGRAMS / "train.py", "--device", "cuda"]


@pytest.mark.parametrize(
    "argv",
    [TRAIN, *([PROGRAMS / "fast_paths.py", mode] for mode in ("amp", "graph", "compile"))],
    ids=lambda argv: argv[-1],
)
def test_a_healthy_program_earns_nothing_and_computes_the_same(argv):
    plain = subprocess.check_output([PYTHON, *argv], text=True, timeout=300)
    report = watch(*argv, options=["--sync"], python=PYTHON)
    assert (report["codes"], report["program"]["synchronized"]) == ([], True)
    assert plain in report["output"]


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["--fault", "device"], "device_mismatch"),
        (["--fault", "dtype"], "dtype_mismatch"),
        (["--fault", "late-mask"], "mask_set_too_late"),
        (["--fault", "fork"], "fork_after_cuda"),
        (["--fault", "nan"], "non_finite_loss"),
        (["--fault", "leak"], "memory_growth"),
        (["--width", 1 << 20, "--batch", 1 << 20], "out_of_memory"),
    ],
)
def test_a_fault(arguments, code):
    assert watch(*TRAIN, *arguments, python=PYTHON)["codes"] == [code]
