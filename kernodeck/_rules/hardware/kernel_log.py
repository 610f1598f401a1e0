"""What the NVIDIA driver's lines in a kernel log say, less what has been mended since."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kernodeck._gpu import xids
from kernodeck._gpu.errors import Cuda
from kernodeck._gpu.usable_gpus import hardware_of
from kernodeck._gpu.xids import Recovery, Remedy, Xid, slot
from kernodeck._model.facts import LogLine
from kernodeck._rules.case import Case
from kernodeck._rules.devices.busy import as_the_driver_sees_it
from kernodeck._text.phrases import Phrase, Text, pattern

JUST_NOW_S = 15 * 60  # An older fault does not explain an error on a GPU that has worked since.
RECENT_S = 24 * 3600  # An older fault does not even explain why a GPU does not start.
SHARED = 0  # The compute mode in which a GPU refuses nobody.

RESET_REQUIRED = pattern("nv_err_reset_required", "gpu requires reset", "gpu reset required")
OFF_THE_BUS = pattern(
    "fallen off the bus",
    "unable to determine the device handle for gpu",
    ("(rev ff)", r"nvidia.{1,120}\(rev ff\)"),
)
ADAPTER_FAILED = pattern("RmInitAdapter failed")
NEEDS_OPEN_MODULE = pattern("requires use of the nvidia open kernel modules")
# A long log keeps its Xids by their GPU and number, so this phrase is not declared as a pattern.
DRIVER_LINES = (Phrase("xid ("), *RESET_REQUIRED, *OFF_THE_BUS, *ADAPTER_FAILED, *NEEDS_OPEN_MODULE)


class KernelLog(NamedTuple):
    events: list[Xid]  # The earliest first.
    other_lines: Text


def still_in_force(lines: Iterable[str]) -> KernelLog:
    """A later line can overtake an earlier one about the same GPU."""
    events: dict[Xid, None] = {}
    others: list[str] = []
    for line in lines:
        event = xids.parse(line)
        if event is None:
            others.append(line)
            continue
        if event.recovery is not None:
            events = {old: None for old in events if not _is_overtaken(old, event)}
        if event.recovery == Recovery.NONE:
            others = [other for other in others if slot(other) not in (None, event.address)]
        events[event] = None
    lost = {event.address for event in events if event.number == xids.OFF_THE_BUS}
    # A GPU that has fallen off the bus also times out and asks for a reboot.
    kept = [e for e in events if e.address not in lost or e.number == xids.OFF_THE_BUS]
    return KernelLog(kept, Text("\n".join(others)))


def _is_overtaken(old: Xid, change: Xid) -> bool:
    is_mended = change.recovery == Recovery.NONE and old.entry.remedy is Remedy.RESET_GPU
    return old.address == change.address and (old.recovery is not None or is_mended)


def behind(case: Case) -> KernelLog:
    """What may explain this failure: recent lines about its GPU, and any that were printed."""
    return still_in_force([*_of_the_machine(case), *(() if case.stage else _printed(case.context))])


def _printed(text: Text) -> Iterator[str]:
    """Lines of one length look wrapped, and come joined. So each Xid is cut out again."""
    messages = {found.line.number: found.match.string for found in text.find(DRIVER_LINES)}
    for line in text.lines if messages else ():
        message = max(
            messages.get(line.number, ""), line.text if "Xid" in line.text else "", key=len
        )
        yield from filter(None, re.split(r"(?=NVRM:|(?<!NVRM: )\bS?Xid ?\()", message))


def _of_the_machine(case: Case) -> Iterator[str]:
    if not case.may_concern_gpu:
        return
    gpu, refused = as_the_driver_sees_it(case), case.cuda_error(Cuda.DEVICES_UNAVAILABLE)
    if refused and gpu and gpu.compute_mode not in (None, SHARED):
        return  # Its mode explains the refusal.
    # Any GPU can keep the driver from starting, and a program may have used any.
    ours = slot(gpu.address) if gpu and case.stage and not case.starting else None
    never_worked = case.starting or refused or case.stage == "allocate" or case.kind != "error"
    sound = {slot(g.address) for g in hardware_of(case.evidence).gpus if g.recovery_action == 0}
    for line in about(case.evidence.kernel.log or (), ours):
        still_holds = never_worked and line.age_s < RECENT_S and slot(line.text) not in sound
        if line.age_s < JUST_NOW_S or still_holds:
            yield line.text


def about(lines: Iterable[LogLine], address: str | None) -> Iterator[LogLine]:
    """Leave out the lines of other GPUs. An NVSwitch serves them all."""
    for line in lines:
        if address is None or slot(line.text) in (None, address) or "SXid" in line.text:
            yield line
