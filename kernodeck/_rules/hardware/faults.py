"""The faults that a GPU can report of itself. `readings` and `failures` hold their rules."""

from kernodeck._gpu.xids import Recovery, Remedy, remedy_of
from kernodeck._model.report import Confidence, Finding
from kernodeck._model.text import public
from kernodeck._rules.cause import CAUSES

GPU_LOST = CAUSES["gpu_lost"]
GPU_NEEDS_RESET = CAUSES["gpu_needs_reset"]
ECC_ERROR = CAUSES["ecc_error"]
MEMORY_FAILING = CAUSES["memory_failing"]
NVLINK_DOWN = CAUSES["nvlink_down"]
GPU_THROTTLED = CAUSES["gpu_throttled"]
PCIE_DEGRADED = CAUSES["pcie_degraded"]
SENSORS_UNREADABLE = CAUSES["sensors_unreadable"]

REBOOT = "Move the work to another machine, and reboot this one."


def reset_step(address: str | None) -> str:
    """By its PCI address: in a container or a job, any card can have the number 0."""
    if address is None:
        return GPU_NEEDS_RESET.remedy
    return GPU_NEEDS_RESET.remedy.replace("--gpu-reset", f"--gpu-reset -i {public(address)}")


def asked_by_the_driver(
    recovery: int, gpu: str, address: str | None, confidence: Confidence = "confirmed"
) -> Finding:
    """The finding for a recovery action other than none."""
    if remedy_of(recovery) is Remedy.RESET_GPU:
        summary = f"The driver says that {gpu} needs a reset."
        return GPU_NEEDS_RESET.finding(summary, reset_step(address), confidence=confidence)
    if remedy_of(recovery) is Remedy.REBOOT:
        summary = f"The driver says that {gpu} needs a reboot of the machine."
        return GPU_NEEDS_RESET.finding(summary, REBOOT, confidence=confidence, action="reboot")
    asks, step = {
        Recovery.DRAIN_PEER_TRAFFIC.value: (
            "an end to the transfers between it and other GPUs",
            "End the programs that use several GPUs, then check again.",
        ),
        Recovery.RECOVER_IMEX_DOMAIN.value: (
            "a recovery of its IMEX domain (NVLink between machines)",
            "Have an administrator look at nvidia-imex on the machines of that domain.",
        ),
    }.get(recovery, (f"recovery action {recovery}", "Read `GPU Recovery Action` in nvidia-smi -q."))
    summary = f"The driver says that {gpu} needs {asks}."
    return GPU_NEEDS_RESET.finding(summary, step, confidence=confidence, severity="warning")
