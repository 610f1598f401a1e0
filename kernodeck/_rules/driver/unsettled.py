"""The GPU does not start or does not compute, and nothing singles out the cause."""

from kernodeck import _knowledge
from kernodeck._gpu.errors import Cuda
from kernodeck._gpu.log_patterns import (
    CUDNN_PART_MISSING,
    MIG_COUNT,
    MISSING_LIBRARY,
    UNUSABLE,
    wordings,
)
from kernodeck._model.plan import COMPUTE_STAGES, DRIVER_STAGES
from kernodeck._model.report import Blame
from kernodeck._rules.build.reinstall import same_build
from kernodeck._rules.candidates import candidates
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, OPTIONAL, Findings, Tier
from kernodeck._rules.wording import raised
from kernodeck._text.phrases import pattern

DRIVER_INIT_FAILED = CAUSES["driver_init_failed"]
COMPUTE_FAILED = CAUSES["compute_failed"]

SMI_NO_DEVICES = pattern("no devices were found")
BLAS_FAILED = wordings("cublas_failed")
CUDNN_FAILED = wordings("cudnn_failed")
KERNEL_FAULTS = (*range(Cuda.ILLEGAL_ADDRESS, Cuda.LAUNCH_FAILED + 1), Cuda.UNKNOWN)


@DRIVER_INIT_FAILED.rule(*DRIVER_STAGES, needs_stage=True, tier=Tier.UNKNOWN)
def driver_failed(case: Case) -> Findings:
    if case.backend == "mps":
        summary = "PyTorch cannot use Metal here."
        step = "Update macOS. In a virtual machine or sandbox, run on the Mac itself."
        yield DRIVER_INIT_FAILED.finding(summary, step, confidence="unknown")
    else:
        summary = f"The driver did not start{raised(case)}."
        # If it fails without torch too, the machine is at fault.
        blame: Blame | None = "host" if case.evidence.libcuda.init else None
        yield DRIVER_INIT_FAILED.finding(summary, confidence="unknown", blame=blame)


@COMPUTE_FAILED.rule(*COMPUTE_STAGES, needs_stage=True, tier=Tier.UNKNOWN)
def compute_failed(case: Case) -> Findings:
    step = same_build(case).step if case.evidence.plan.device == "cpu" else None
    summary = f"The computation failed in {case.call or case.stage}{raised(case)}."
    yield COMPUTE_FAILED.finding(summary, step, confidence="unknown")


@COMPUTE_FAILED.rule(
    *COMPUTE_STAGES,
    OPTIONAL,
    needs_stage=True,
    tier=Tier.CIRCUMSTANTIAL,
    supersedes=("arch_unsupported",),
)
def own_kernel_faulted(case: Case) -> Findings:
    """kernodeck's small kernels do not fault on a sound GPU. An imported package's may."""
    if case.cuda_error(*KERNEL_FAULTS) and not case.subject:
        summary = f"The computation failed in {case.call or case.stage}{raised(case)}."
        yield COMPUTE_FAILED.finding(summary, confidence="unknown", blame="hardware")


@DRIVER_INIT_FAILED.rule(tier=Tier.UNKNOWN)
def ambiguous(case: Case) -> Findings:
    """Without the stage and the machine's facts, one symptom has several possible causes."""
    if case.stage:
        return
    if name := _symptom(case):
        symptom = _knowledge.read("symptoms.toml")[name]
        yield from candidates(symptom["seen"], *symptom["causes"])
    elif case.cuda_errors:
        code = "driver_init_failed" if case.starting else "compute_failed"
        yield from candidates(f"CUDA reported error {case.cuda_errors[0]}.", code)
    elif case.text.has(UNUSABLE) and case.backend != "mps" and not case.evidence.torch.available:
        build = ("cpu_build",) if case.backend is None else ()
        driver = () if case.driver_version else ("driver_missing", "container_no_gpu")
        others = ("devices_masked", "device_permission", "uvm_unavailable")
        yield from candidates("CUDA is not available.", *build, *driver, *others)


def _symptom(case: Case) -> str | None:
    """Its name in `_knowledge/symptoms.toml`."""
    text = case.text
    if case.finds_no_driver:
        return "insufficient_driver" if case.cuda_error(Cuda.INSUFFICIENT_DRIVER) else "no_driver"
    if any(name.startswith("libcuda.so") for name in text.values(MISSING_LIBRARY)):
        return "no_libcuda"
    if case.cuda_error(Cuda.INVALID_DEVICE) or text.has(SMI_NO_DEVICES):
        return "gpus_not_listed"
    if text.has(MIG_COUNT):
        return "gpus_miscounted"
    if case.cuda_error(Cuda.NO_DEVICE):
        return "no_gpu_seen"
    if text.has(CUDNN_PART_MISSING):
        return "cudnn_part_missing"
    if text.has(BLAS_FAILED):
        return "cublas_failed"
    if text.has(CUDNN_FAILED):
        return "cudnn_failed"
    if case.cuda_error(Cuda.NOT_INITIALIZED) and not case.starting:
        return "cuda_not_started"
    return None
