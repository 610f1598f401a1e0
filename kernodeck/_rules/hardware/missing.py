"""GPUs that should be there: lost ones, and those that `--expect-gpus` asks for."""

from collections.abc import Sequence

from kernodeck._gpu.usable_gpus import UsableGpu
from kernodeck._gpu.xids import slot
from kernodeck._model.facts import PciGpu
from kernodeck._model.hardware import Hardware
from kernodeck._model.report import Finding, Severity
from kernodeck._model.text import public
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, Findings
from kernodeck._rules.hardware import readings
from kernodeck._rules.hardware.faults import GPU_LOST

GPU_MISSING = CAUSES["gpu_missing"]


def lost_gpus(seen: Hardware, usable: Sequence[UsableGpu], case: Case) -> Findings:
    """No mask hides these. CUDA numbers the other GPUs anew, so every mask then means others."""
    if case.backend in ("xpu", "mps"):
        return
    vendor = "amd" if case.backend == "rocm" else "nvidia"
    gpus = [gpu for gpu in seen.gpus if gpu.vendor == vendor]
    for gpu in gpus:
        if all(gpu != other.health for other in usable):
            yield from readings.lost(UsableGpu(None, gpu))
    if any(one.index is not None for one in usable) and not case.masks:
        for one in usable:
            own = one.health
            if one.index is None and not (own.has_readings or own.error or own.mig):
                yield GPU_LOST.finding(f"{one.name} gives no readings, and CUDA does not list it.")
    cards = [card for card in seen.bus if card.vendor == vendor]
    judged = {slot(gpu.address) for gpu in gpus if gpu.has_readings or gpu.error}
    others = [card for card in cards if slot(card.address) not in judged]
    # A container that was given only some of the cards is not harmed by the loss of another.
    is_confined = bool(judged) and any(not card.off_bus for card in others)
    severity: Severity = "warning" if is_confined else "error"
    yield from (off_the_bus(card, severity) for card in others if card.off_bus)


def off_the_bus(card: PciGpu, severity: Severity = "error") -> Finding:
    gpu = f"GPU {public(card.address)}" if card.address else "A GPU"
    summary = f"{gpu} is listed on the PCI bus but does not answer there."
    return GPU_LOST.finding(summary, severity=severity)


def missing_gpus(seen: Hardware, usable: Sequence[UsableGpu], case: Case) -> Findings:
    expected, count = case.evidence.plan.expect_gpus, _count(seen, usable, case)
    if expected is None or (count is not None and count >= expected):
        return
    if count is None:
        yield GPU_MISSING.finding(
            "The GPUs could not be counted, so --expect-gpus was not checked.",
            "Once the driver works, check again without --quick.",
            confidence="unknown",
            severity="warning",
            action="investigate",
        )
        return
    summary = f"This Python can use {count} of the {expected} expected GPUs."
    if case.masks:  # Slurm sets one for its prolog too, so the node may well have them all.
        step = f"{case.masks[0]} is set. Unset it, or expect only the GPUs that it names."
        yield GPU_MISSING.finding(summary, step, action="change_setting")
    else:
        yield GPU_MISSING.finding(summary)


def _count(seen: Hardware, usable: Sequence[UsableGpu], case: Case) -> int | None:
    """A build that cannot start the driver counts 0, which says nothing of the machine."""
    evidence = case.evidence
    if listed := evidence.torch.count or len(evidence.libcuda.gpus):
        return listed
    if case.event is None and (usable or seen.count is not None):
        return len(usable)
    return 0 if case.has_no_gpu else None
