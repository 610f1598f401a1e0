"""The finding for each Xid and SXid."""

from kernodeck._gpu import xids
from kernodeck._gpu.xids import Remedy, Subject, Xid
from kernodeck._model.report import Finding
from kernodeck._model.text import public
from kernodeck._rules.cause import CAUSES
from kernodeck._rules.driver.unsettled import COMPUTE_FAILED
from kernodeck._rules.hardware import faults

STOPPED_AFTER_ITS_FAULT = 43


def finding_for(event: Xid, gpu: str | None = None) -> Finding | None:
    """None if there is nothing to do. Only a fault that can stop a program is an error."""
    meaning, remedy, subject = event.entry
    address = None if event.switch else f"{event.address}.0"  # The log leaves out the function.
    gpu = gpu or f"the GPU at {public(address)}"
    place = "" if event.switch else f" for {gpu}"
    summary = f"The kernel log shows {event.name}{place}: {meaning}."
    if event.recovery:
        return faults.asked_by_the_driver(event.recovery, f"{gpu} (Xid 154)", address, "likely")
    if not event.switch and (own := xids.own_finding(event.number)):
        options = dict(own)
        return CAUSES[options.pop("cause")].finding(summary, **options)
    if subject is Subject.PROGRAM:
        return _of_a_program(event, summary)
    if remedy is Remedy.NONE:
        return None
    cause = faults.NVLINK_DOWN if subject is Subject.NVLINK else faults.GPU_NEEDS_RESET
    if remedy is Remedy.RESET_GPU:
        step = faults.reset_step(address) if cause is faults.GPU_NEEDS_RESET else None
        return cause.finding(summary, step, confidence="likely")
    if remedy is Remedy.REBOOT:
        return cause.finding(summary, faults.REBOOT, confidence="likely", action="reboot")
    if remedy is Remedy.INSPECT and subject is Subject.POWER:
        return faults.GPU_THROTTLED.finding(summary, "Connect all of the card's power cables.")
    step = {
        Remedy.RESTART_PROGRAM: "Start the program again. If it returns, try another GPU.",
        Remedy.UPDATE: "Have an administrator update the vGPU software of the host and the guest.",
        Remedy.INSPECT: "Have the GPU inspected.",
    }.get(remedy, f"Look up {event.name} in NVIDIA's documentation.")
    return COMPUTE_FAILED.finding(summary, step, confidence="likely", severity="warning")


def _of_a_program(event: Xid, summary: str) -> Finding | None:
    if event.entry.remedy is Remedy.NONE and event.number != STOPPED_AFTER_ITS_FAULT:
        return None
    return COMPUTE_FAILED.finding(
        f"{summary} That is nearly always a bug in the program, and rarely the card.",
        "Run it with CUDA_LAUNCH_BLOCKING=1 to find the line, and look at its indices and sizes.",
        confidence="likely",
        action="change_code",
    )
