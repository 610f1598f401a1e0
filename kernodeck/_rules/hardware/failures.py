"""A failure, in a check, a program or a log, that the GPU's own state explains."""

from dataclasses import replace

from kernodeck._gpu.errors import NVML_WORDINGS, UNREACHABLE, WRONG_LIBCUDA, Cuda, Nvml
from kernodeck._gpu.log_patterns import NO_GPU_MEMORY, OLD_DRIVER
from kernodeck._gpu.usable_gpus import address_of, usable_gpus
from kernodeck._model.text import public
from kernodeck._packages.shell import Commands, Secret
from kernodeck._rules.case import Case
from kernodeck._rules.cause import ANY_GPU, CUDA, WORK_STAGES, Cause, Findings, Tier
from kernodeck._rules.driver.unsettled import COMPUTE_FAILED
from kernodeck._rules.hardware import kernel_log, missing, readings
from kernodeck._rules.hardware.faults import (
    ECC_ERROR,
    GPU_LOST,
    GPU_NEEDS_RESET,
    MEMORY_FAILING,
    NVLINK_DOWN,
    reset_step,
)
from kernodeck._rules.hardware.kernel_log import ADAPTER_FAILED, OFF_THE_BUS, RESET_REQUIRED
from kernodeck._rules.hardware.logged import finding_for
from kernodeck._text.phrases import pattern

# These errors have a cause of their own, whatever the GPU reports.
SELF_EXPLAINING = (Cuda.OUT_OF_MEMORY, Cuda.NO_KERNEL_IMAGE, Cuda.ECC_UNCORRECTABLE, Cuda.ASSERT)
NVLINK_UNCORRECTABLE = 220
NVLINK_FAILED = pattern("uncorrectable NVLink error detected")


def _may_be_hardware(case: Case) -> bool:
    """Whether the error leaves room for a broken GPU to be its cause."""
    if case.event and not case.event.has_one_cause:
        return True
    if any(experiment.cured for experiment in case.evidence.experiments):
        return False  # Proof outranks an old line in the log.
    settled = case.text.has(OLD_DRIVER) or case.text.has(NO_GPU_MEMORY)
    return bool(case.cuda_errors) and not (
        settled or case.cuda_error(*WRONG_LIBCUDA, *SELF_EXPLAINING)
    )


def _logged(case: Case) -> Findings:
    """The driver's own request (Xid 154) comes first, as it has the action that is needed now."""
    events = sorted(kernel_log.behind(case).events, key=lambda event: event.recovery is None)
    return filter(None, map(finding_for, events))


def _read(case: Case) -> Findings:
    """What NVML says of the GPU that failed, or of each if any may have."""
    if not case.cuda_errors:
        return
    any_may_have = case.stage is None or (case.starting and len(case.evidence.gpu_parts) < 2)
    for gpu in usable_gpus(case.evidence):
        if any_may_have or gpu.index == case.evidence.plan.device_index:
            yield from readings.faults(gpu)


def _reported(case: Case, cause: Cause) -> Findings:
    if _may_be_hardware(case):
        found = (*_read(case), *_logged(case))
        yield from (f for f in found if f.code == cause.name and f.severity == "error")


@GPU_NEEDS_RESET.rule(*WORK_STAGES, backends=CUDA, tier=Tier.HARDWARE, supersedes=("device_busy",))
def needs_reset(case: Case) -> Findings:
    if not _may_be_hardware(case):
        return
    gpus = (case.evidence.nvml.gpus or ()) if case.starting else (case.managed_gpu,)
    log = kernel_log.behind(case)
    is_ours = case.stage and not case.starting  # Any GPU can keep the driver from starting.
    step = reset_step(
        address_of(case.evidence, case.evidence.plan.device_index) if is_ours else None
    )
    if reported := list(_reported(case, GPU_NEEDS_RESET)):
        yield from reported
    elif case.nvml_error(Nvml.RESET_REQUIRED) or any(
        gpu and gpu.error == Nvml.RESET_REQUIRED for gpu in gpus
    ):
        yield GPU_NEEDS_RESET.finding("The driver says that the GPU needs a reset.", step)
    elif log.other_lines.has(RESET_REQUIRED) and not list(_reported(case, GPU_LOST)):
        summary = "The kernel log shows that a reset is required."
        yield GPU_NEEDS_RESET.finding(summary, step, confidence="likely")


@GPU_LOST.rule(*WORK_STAGES, backends=CUDA, tier=Tier.HARDWARE)
def lost(case: Case) -> Findings:
    e, code = case.evidence, GPU_LOST
    if not _may_be_hardware(case):
        return
    mute = [gpu for gpu in e.libcuda.gpus if gpu.error]
    reported = list(_reported(case, GPU_LOST))
    if not reported and list(needs_reset(case)):
        return  # A GPU that waits for a reset does not answer either.
    # If CUDA started, or saw our GPU alone, no other can be to blame.
    if case.stage and (not case.starting or len(e.gpu_parts) > 1):
        if reported or e.plan.device_index in (gpu.index for gpu in mute):
            yield code.finding("The GPU no longer answers on its bus.")
    elif mute:
        working = [gpu.uuid for gpu in e.libcuda.gpus if gpu.uuid and not gpu.error]
        mask = Secret(",".join(working), "UUIDS_OF_THE_OTHERS")
        around = working and Commands(e).export("CUDA_VISIBLE_DEVICES", mask)
        place = f" ({public(mute[0].address)})" if mute[0].address else ""
        yield code.finding(
            f"GPU {mute[0].index} of {len(e.libcuda.gpus)}{place} cannot be queried (CUDA error "
            f"{mute[0].error}), and PyTorch then starts on none.",
            alternative=f"Until then, hide it: {around}" if around else None,
        )
    elif case.nvml_error(Nvml.GPU_IS_LOST) or any(
        gpu.error in UNREACHABLE for gpu in e.nvml.gpus or ()
    ):
        yield next(iter(reported), code.finding("The driver says that a GPU is lost."))
    elif off_bus := [gpu for gpu in e.host.pci or () if gpu.off_bus]:
        yield missing.off_the_bus(off_bus[0])
    elif reported:
        yield from reported
    elif kernel_log.behind(case).other_lines.has(OFF_THE_BUS):
        yield code.finding("A GPU has fallen off its bus.", confidence="likely")


@GPU_LOST.rule(*WORK_STAGES, backends=CUDA, tier=Tier.HARDWARE)
def lost_says_a_library(case: Case) -> Findings:
    """NCCL and PyTorch pass NVML's words on, with no CUDA error."""
    if not case.cuda_errors and case.text.has(NVML_WORDINGS[Nvml.GPU_IS_LOST]):
        yield GPU_LOST.finding("The driver says that a GPU is lost.")


@GPU_LOST.rule("driver", backends=CUDA, tier=Tier.CIRCUMSTANTIAL)
def adapter_failed(case: Case) -> Findings:
    """The driver runs and the card is on the bus, yet the driver counts none."""
    e = case.evidence
    bound = any(gpu.driver == "nvidia" for gpu in e.host.pci or ())
    if kernel_log.behind(case).other_lines.has(ADAPTER_FAILED) or (bound and e.nvml.gpus == ()):
        summary = "The driver cannot bring up a GPU that is on the bus."
        yield GPU_LOST.finding(summary, confidence="likely")


@ECC_ERROR.rule(*WORK_STAGES, backends=ANY_GPU, tier=Tier.HARDWARE)
def ecc(case: Case) -> Findings:
    if case.cuda_error(Cuda.ECC_UNCORRECTABLE):
        yield ECC_ERROR.finding()
    else:
        yield from _reported(case, ECC_ERROR)


@MEMORY_FAILING.rule(
    *WORK_STAGES, backends=ANY_GPU, tier=Tier.HARDWARE, supersedes=("gpu_needs_reset", "ecc_error")
)
def memory_failing(case: Case) -> Findings:
    return _reported(case, MEMORY_FAILING)


@NVLINK_DOWN.rule(*WORK_STAGES, backends=CUDA, tier=Tier.HARDWARE)
def nvlink(case: Case) -> Findings:
    yield from _reported(case, NVLINK_DOWN)
    if case.cuda_error(NVLINK_UNCORRECTABLE) or case.text.has(NVLINK_FAILED):
        yield NVLINK_DOWN.finding(
            "A transfer over NVLink had an error that could not be corrected."
        )


@COMPUTE_FAILED.rule(backends=CUDA, tier=Tier.WEAK)
def programs_own_xid(case: Case) -> Findings:
    """Only in printed lines: on a shared machine, the kernel log has other people's programs too."""
    if case.event and not case.event.has_one_cause and case.evidence.kernel.log is None:
        yield from (finding for finding in _logged(case) if finding.action == "change_code")


@GPU_NEEDS_RESET.remark(backends=CUDA)
def mild_xids(case: Case) -> Findings:
    if case.event and case.stage is None:
        yield from (finding for finding in _logged(case) if finding.severity != "error")


@GPU_LOST.remark(backends=CUDA, needs_stage=True)
def behind_a_hang(case: Case) -> Findings:
    """A hang or crash is the verdict, and the kernel log may say what lies behind it."""
    if case.kind in ("timeout", "crash") and case.evidence.torch.imported:
        grave = (f for f in _logged(case) if f.severity == "error" and f._blame == "hardware")
        yield from (replace(finding, severity="warning") for finding in grave)
