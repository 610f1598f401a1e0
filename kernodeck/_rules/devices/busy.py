"""The GPU refuses this process."""

from kernodeck._gpu.errors import Cuda
from kernodeck._model.facts import Gpu
from kernodeck._model.text import listed, private
from kernodeck._rules.case import Case
from kernodeck._rules.cause import ANY_GPU, CAUSES, WORK_STAGES, Findings

DEVICE_BUSY = CAUSES["device_busy"]

MODES = {1: "exclusive", 2: "prohibited", 3: "exclusive"}


def as_the_driver_sees_it(case: Case) -> Gpu | None:
    """The GPU that was to be checked, with its compute mode and its address."""
    index, gpus = case.evidence.plan.device_index, case.evidence.libcuda.gpus
    return gpus[index] if index < len(gpus) else case.managed_gpu


def is_idle(gpu: Gpu | None) -> bool:
    """Then a refusal is a fault, which a health probe must not pass as a GPU in use."""
    if gpu is None or gpu.holders or gpu.mig or not (gpu.free_mib and gpu.total_mib):
        return False
    return gpu.free_mib > 0.9 * gpu.total_mib


def held_by(gpu: Gpu | None) -> str:
    holders = sorted((gpu and gpu.holders) or (), key=lambda holder: -(holder.used_mib or 0))
    if not holders:
        return ""
    names = listed(f"{holder.name or 'process'} ({holder.pid})" for holder in holders[:3])
    return f" It is held by {private(names, 'another process')}."


@DEVICE_BUSY.rule(*WORK_STAGES, backends=ANY_GPU)
def busy(case: Case) -> Findings:
    if not case.cuda_error(Cuda.DEVICES_UNAVAILABLE):
        return
    gpu = as_the_driver_sees_it(case)
    mode = MODES.get((gpu and gpu.compute_mode) or 0)
    if mode == "prohibited":
        step = "Have an administrator allow it (nvidia-smi -c DEFAULT), or choose another GPU."
        summary = "The GPU is in the compute mode that prohibits all work."
        yield DEVICE_BUSY.finding(summary, step, action="configure_host")
    elif mode:
        summary = f"The GPU is in exclusive mode and in use.{held_by(case.managed_gpu)}"
        yield DEVICE_BUSY.finding(summary, "Wait until it is free, or choose another GPU.")
    elif gpu and gpu.compute_mode == 0 and is_idle(case.managed_gpu):
        summary = "The GPU refuses new work, though it is shared and nothing holds it."
        step = "Look in the kernel log: the GPU may need a reset."
        yield DEVICE_BUSY.finding(summary, step, action="investigate")
    else:
        other = "If nothing holds it, look in the kernel log: it may need a reset."
        yield DEVICE_BUSY.finding(alternative=other, confidence="likely")
