"""Warnings about the recent Xids of a GPU that works now."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from kernodeck._gpu import xids
from kernodeck._gpu.usable_gpus import UsableGpu
from kernodeck._gpu.xids import Remedy, Subject, Xid
from kernodeck._model.facts import LogLine
from kernodeck._model.report import Finding
from kernodeck._rules.driver.unsettled import COMPUTE_FAILED
from kernodeck._rules.hardware import kernel_log
from kernodeck._rules.hardware.logged import finding_for

WORTH_A_WARNING_S = 2 * 3600


def recent_warnings(gpu: UsableGpu, log: Sequence[LogLine]) -> Iterator[Finding]:
    """The log alone never makes it a fault: it may be mended."""
    address = xids.slot(gpu.health.address)
    if address is None or gpu.health.vendor != "nvidia":
        return
    lines = (line.text for line in kernel_log.about(log, address) if line.age_s < WORTH_A_WARNING_S)
    # The GPU answers, so it is on the bus. If it names its recovery itself, that is the newer word.
    for event in kernel_log.still_in_force(lines).events:
        is_grave = event.entry.remedy in (Remedy.RESET_GPU, Remedy.REBOOT, Remedy.INSPECT)
        is_overtaken = gpu.health.recovery_action is not None and not event.switch
        if event.entry.subject is Subject.POWER:
            is_overtaken = False
        if is_grave and not is_overtaken and event.number != xids.OFF_THE_BUS:
            yield from _as_a_warning(event, gpu)


def _as_a_warning(event: Xid, gpu: UsableGpu) -> Iterator[Finding]:
    finding = finding_for(event, gpu.name)
    if finding and finding.code != COMPUTE_FAILED.name:
        yield replace(finding, severity="warning")
