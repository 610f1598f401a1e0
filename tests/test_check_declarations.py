"""What holds for every optional check, and the text of a check, healthy and broken."""

import dataclasses
import re
import sys
from types import ModuleType

import pytest

from kernodeck._check import optional
from kernodeck._check.build_report import diagnose
from kernodeck._check.optional._declaration import Check, failed, passed
from kernodeck._formats.text import Style, render
from kernodeck._model.plan import STAGES
from kernodeck._rules.first_failure import EXPECTED
from kernodeck._rules.optional_checks import CHECK_FAILED
from kernodeck._supervise import launch
from probe_worker import main
from probe_worker.protocol import Job
from tests.diagnose.recorded import card, driver, evidence
from tests.support import ROOT, check, fake, valid

ALL = (*optional.names(), *optional.NOT_OFFERED)
SOUND = {
    "placement": {
        "tensor_to": True,
        "model_to": True,
        "parameters_updated": True,
        "step_error": 0,
        "held_gpus": [0],
    },
    "cudnn": {
        "version": 91002,
        "forward_error": 0,
        "input_gradient_error": 0,
        "weight_gradient_error": 0,
    },
    "precision": {
        "float32_error": 0,
        "float16_error": 0,
        "bfloat16_error": 0.01,
        "tf32": "unsupported",
    },
    "memory": {"block_mib": 128, "wrong_words": 0},
    "toolkit": {"cuda_home_set": True, "nvcc": "13.0"},
    "compile": {"result_error": 0},
    "distributed": {"shm_free_mib": 4096, "backend": "gloo", "all_reduce": True},
    "speed": {
        "first_matmul_ms": 95.2,
        "largest_gflops": 21400,
        "product_error": 0,
        "transfer_mib": 32,
        "steady_to_device_ms": 2.9,
        "steady_to_host_ms": 3.1,
    },
}


def report_with(values, error=None, **sections):
    """The core stages have passed, and each of these checks has sent these values."""
    parts = [
        {
            "check": name,
            "run": {"greeted": True, "stages": [{"name": name, "ended": True, "error": error}]},
            "measured": {"values": seen},
        }
        for name, seen in values.items()
    ]
    found = evidence(
        "interpreter",
        run={"greeted": True, "stages": [{"name": name, "ended": True} for name in STAGES]},
        compute=EXPECTED["gradient"],
        torch={"count": 1, "gpus": [card(total_mib=24576)]},
        libcuda=driver(),
        plan={"checks": list(values)},
        check_parts=parts,
        **sections,
    )
    report = diagnose(found)
    valid(report.to_dict(details=True))
    return report


@pytest.mark.parametrize("name", ALL)
def test_its_name_is_its_files_and_its_probe_exists(name):
    declared = optional.named(name)
    assert declared.name == name
    assert callable(main.load(Job([name], probes={name: declared.probe}), name))


def test_the_manual_lists_every_check():
    manual = (ROOT / "docs/check.md").read_text()
    assert [name for name in optional.names() if f"| `{name}` |" not in manual] == []


@pytest.mark.parametrize("name", sorted(SOUND.keys() - {"toolkit"}))
def test_a_check_that_sent_nothing_does_not_pass(name):
    assert (report_with({name: SOUND[name]}).ok, report_with({name: {}}).ok) == (True, False)


def test_an_xid_explains_the_error_of_a_check():
    error = {"message": "RuntimeError: CUDA error: unspecified launch failure", "code": 719}
    log = [{"text": "NVRM: Xid (PCI:0000:01:00): 79, GPU has fallen off the bus."}]
    assert report_with({"memory": {}}, error, kernel={"log": log}).code == "gpu_lost"


@dataclasses.dataclass(frozen=True)
class Fans:
    turning: bool | None = None
    serial: str | None = None


@pytest.mark.parametrize("turning", [True, False])
def test_a_new_check_is_a_declaration_and_a_probe(turning, monkeypatch):
    declaration = ModuleType("fans")
    declaration.CHECK = Check(
        name="fans",
        position=1,
        probe="checks.fans.probe",
        values=Fans,
        judge=lambda seen, case: passed() if seen.turning else failed(CHECK_FAILED.finding()),
        describe=lambda seen, case: "they turn" if seen.turning else "they stand still",
        needs_torch=False,
    )
    probe = f"def probe(session): session.measured(turning={turning}, serial='SECRET')"
    sources, names = (
        {**launch.sources(), "probe_worker.checks.fans": probe},
        (*optional.names(), "fans"),
    )
    monkeypatch.setitem(sys.modules, "kernodeck._check.optional.fans", declaration)
    monkeypatch.setattr(optional, "names", lambda: names)
    monkeypatch.setattr(launch, "sources", lambda without: sources)
    report = check(device="cpu", checks=["fans"], env=fake())
    assert (report.code, report.stages[-1].measured) == (
        "cpu_ok" if turning else "check_failed",
        {"turning": turning},
    )


def test_the_text_of_a_healthy_check():
    text = render(report_with(SOUND), Style(100))
    assert text == HEALTHY
    assert not re.search(r"[a-z]_[a-z]", text)


def test_the_text_of_a_broken_check():
    broken = {"precision": {**SOUND["precision"], "float16_error": 0.42}, "memory": SOUND["memory"]}
    assert render(report_with(broken), Style(100)) == BROKEN


HEALTHY = """\
  ✓ Python       3.11.7 on Linux x86_64
  ✓ PyTorch      2.14.1+cu130, built for CUDA 13.0
  ✓ Driver       supports CUDA 13.0
  ✓ Devices      1 visible; GPU 0 is Card (compute capability 8.6, 24 GiB)
  ✓ Computation  a matrix product and its gradients are right on cuda:0
  ✓ placement    tensors and models land where they are sent, and a training step is right; it used
                 GPU 0
  ✓ cudnn        cuDNN 9.10.2: a convolution and its gradients match the CPU
  ✓ precision    products in float32, float16 and bfloat16 match the CPU; this device has no TF32
  ✓ memory       128 MiB written and read back without an error
  ✓ toolkit      nvcc in CUDA_HOME is from CUDA 13.0
  ✓ compile      torch.compile builds a small function, and its result is right
  ✓ distributed  an all-reduce between two ranks is right (gloo); shared memory has 4096 MiB free
  ✓ speed        float32 products at 21.4 TFLOP/s; the first took 95 ms; copies to the GPU at 11.6
                 GB/s and back at 10.8 GB/s

PyTorch can use the GPU.  [ok]
"""
BROKEN = """\
  ✓ Python       3.11.7 on Linux x86_64
  ✓ PyTorch      2.14.1+cu130, built for CUDA 13.0
  ✓ Driver       supports CUDA 13.0
  ✓ Devices      1 visible; GPU 0 is Card (compute capability 8.6, 24 GiB)
  ✓ Computation  a matrix product and its gradients are right on cuda:0
  ✗ precision    wrong result
  ✓ memory       128 MiB written and read back without an error

The small computation passes, and an optional check fails.  [wrong_result]
A matrix product in float16 is wrong by 42%. Rounding explains 0.5%.

Next step: Do not trust results from this device. Undo any overclocking, and have it tested.
"""
