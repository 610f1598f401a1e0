"""What a GPU's own sensors and counters say is wrong with it.

A value that is None is unknown, and raises nothing. docs/hardware.md has each limit's source.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kernodeck._gpu.datasheets import has_trait
from kernodeck._gpu.errors import UNREACHABLE, Nvml
from kernodeck._gpu.usable_gpus import UsableGpu, spared_gpus, usable_gpus
from kernodeck._gpu.xids import Recovery
from kernodeck._model import sensor_text
from kernodeck._model.evidence import Evidence
from kernodeck._model.hardware import GpuHealth
from kernodeck._model.report import Finding, Severity, errors_first
from kernodeck._rules.devices.busy import DEVICE_BUSY
from kernodeck._rules.hardware.faults import (
    ECC_ERROR,
    GPU_LOST,
    GPU_NEEDS_RESET,
    GPU_THROTTLED,
    MEMORY_FAILING,
    NVLINK_DOWN,
    PCIE_DEGRADED,
    asked_by_the_driver,
    reset_step,
)

MAX_REMAPPED_ROWS, MAX_RETIRED_PAGES, MAX_CORRECTED_ERRORS = 512, 63, 50_000_000
LOWERED_POWER_LIMIT = 0.95  # Of the default.
BUSY_PERCENT = 80
RATE_WINDOW_S = 60.0
MAX_CRC_ERRORS_PER_S = 100
GIGATRANSFERS = {1: 2.5, 2: 5.0, 3: 8.0, 4: 16.0, 5: 32.0, 6: 64.0}  # A second, by PCIe generation.
FABRIC_FAULTS: dict[str | None, tuple[str, Severity]] = {
    "misconfigured": ("is wrongly configured in the NVLink fabric", "error"),
    "timed_out": ("had an access over the NVLink fabric time out", "error"),
    "failed": ("could not join the NVLink fabric", "warning"),
    "unhealthy": ("has a broken route in the NVLink fabric", "warning"),
    "degraded": ("has less than its full NVLink bandwidth", "warning"),
}

COOLING = "Check the fans, the airflow and the dust in this machine, or tell its provider."
POWER = "Check the power supply and the card's power cables, or tell the machine's provider."


def faults(
    gpu: UsableGpu, others: Sequence[GpuHealth] = (), under_load: bool = False
) -> list[Finding]:
    """Errors first. `others` are the machine's GPUs, and `under_load` says that it is surely busy."""
    found = [
        *lost(gpu),
        *_worn_out_memory(gpu),
        *_new_memory_errors(gpu),
        *_recovery(gpu),
        *_slowed(gpu, under_load),
        *_lowered_power_limit(gpu),
        *_slow_pcie_link(gpu, others, under_load),
        *_nvlinks(gpu, others),
        *_fabric(gpu),
    ]
    return errors_first(found)


def held(evidence: Evidence) -> dict[int, Finding]:
    """A GPU that was spared cannot refuse us, so its own word shows that it is in use."""
    spared = spared_gpus(evidence)
    return {
        gpu.number: DEVICE_BUSY.finding(
            f"{gpu.name} is in exclusive mode and in use.",
            "Wait until it is free, or choose another GPU.",
        )
        for gpu in usable_gpus(evidence)
        if gpu.index in spared and gpu.health.held
    }


def first_faults(evidence: Evidence) -> dict[int, Finding]:
    """Each faulty or held GPU's first error, by torch's index."""
    found = ((gpu.index, faults(gpu)) for gpu in usable_gpus(evidence))
    return held(evidence) | {
        index: findings[0]
        for index, findings in found
        if index is not None and findings and findings[0].severity == "error"
    }


def lost(gpu: UsableGpu) -> Iterator[Finding]:
    if gpu.health.error in UNREACHABLE:
        yield GPU_LOST.finding(f"{gpu.name} is lost: the driver cannot reach it.")


def _worn_out_memory(gpu: UsableGpu) -> Iterator[Finding]:
    health = gpu.health
    rows, pages = health.rows_remapped_uncorrected or 0, health.pages_retired or 0
    if health.remap_failed or health.retirement_failed:
        yield MEMORY_FAILING.finding(f"{gpu.name} has faulty memory that it could not replace.")
    elif health.sram_threshold_exceeded:
        yield MEMORY_FAILING.finding(f"{gpu.name} has had too many errors in its on-chip memory.")
    elif rows >= MAX_REMAPPED_ROWS:
        yield MEMORY_FAILING.finding(f"{gpu.name} has used up its spare memory rows ({rows}).")
    elif pages >= MAX_RETIRED_PAGES and health.vendor == "nvidia":
        yield MEMORY_FAILING.finding(f"{gpu.name} has retired {pages} memory pages, its limit.")
    elif (health.ecc_corrected or 0) > MAX_CORRECTED_ERRORS:
        yield MEMORY_FAILING.finding(
            f"{gpu.name} has corrected {health.ecc_corrected:,} memory errors since its last reset.",
            "Its results are still right. Have its memory tested at the next maintenance.",
            severity="warning",
            confidence="likely",
        )


def _new_memory_errors(gpu: UsableGpu) -> Iterator[Finding]:
    """The lifetime count is of errors that a reset has mended since."""
    if count := gpu.health.ecc_uncorrected:
        errors = (
            "1 uncorrected memory error" if count == 1 else f"{count} uncorrected memory errors"
        )
        yield ECC_ERROR.finding(f"{gpu.name} has had {errors} since its last reset.")


def _recovery(gpu: UsableGpu) -> Iterator[Finding]:
    health = gpu.health
    if health.recovery_action:
        yield asked_by_the_driver(health.recovery_action, gpu.name, health.address)
    elif health.error == Nvml.RESET_REQUIRED:
        yield asked_by_the_driver(Recovery.RESET_GPU, gpu.name, health.address)
    elif health.retirement_pending and health.vendor == "nvidia":
        summary = f"{gpu.name} keeps using a faulty memory page until it is reset."
        yield GPU_NEEDS_RESET.finding(summary, reset_step(health.address))
    elif health.remap_pending or health.repair_pending or health.retirement_pending:
        yield GPU_NEEDS_RESET.finding(
            f"{gpu.name} will replace a faulty part at its next reset. It works until then.",
            "Have an administrator reset it when it is free.",
            severity="warning",
        )


def is_slowed(gpu: GpuHealth) -> bool:
    return any(_slowed(UsableGpu(None, gpu), under_load=False))


def _slowed(gpu: UsableGpu, under_load: bool) -> Iterator[Finding]:
    """A power cap is no fault: a card that boosts meets it in normal work."""
    health, limits = gpu.health, gpu.health.clock_limits or ()
    state = ", ".join(filter(None, (sensor_text.temperature(health), sensor_text.clock(health))))
    state = f" ({state})" if state else ""
    idle = not under_load and ("idle" in limits or health.utilization_percent == 0)
    if "hardware_thermal" in limits or ("software_thermal" in limits and not idle):
        yield GPU_THROTTLED.finding(f"{gpu.name} is slowed down by heat{state}.", COOLING)
    elif "power_brake" in limits:
        yield GPU_THROTTLED.finding(f"{gpu.name} is slowed down by its power supply{state}.", POWER)
    elif "hardware_slowdown" in limits:
        summary = f"{gpu.name} is slowed down by heat or by its power supply{state}."
        yield GPU_THROTTLED.finding(summary)
    else:
        for part, now, limit in (
            (gpu.name, health.temperature_c, health.max_temperature_c),
            (
                f"The memory of {gpu.name}",
                health.memory_temperature_c,
                health.max_memory_temperature_c,
            ),
        ):
            if now and limit and now > limit:
                summary = f"{part} is at {now} C, above its own limit of {limit} C."
                yield GPU_THROTTLED.finding(summary, COOLING)


def _lowered_power_limit(gpu: UsableGpu) -> Iterator[Finding]:
    limit, default = gpu.health.power_limit_w, gpu.health.default_power_limit_w
    moves_by_itself = has_trait(gpu.health.name, "in_a_laptop")
    if limit and default and limit < LOWERED_POWER_LIMIT * default and not moves_by_itself:
        yield GPU_THROTTLED.finding(
            f"{gpu.name} is limited to {limit:.0f} W, and its default is {default:.0f} W.",
            "If that is not intended, have an administrator restore the default power limit.",
            action="configure_host",
        )


def _slow_pcie_link(
    gpu: UsableGpu, others: Sequence[GpuHealth], under_load: bool
) -> Iterator[Finding]:
    """An idle card slows its link to save power, so only a busy one is judged."""
    health = gpu.health
    generation, width = health.pcie_generation, health.pcie_width
    if not (generation and width and (under_load or _is_busy(health)) and has_a_slot(gpu)):
        return
    lanes = min(health.max_pcie_width or 0, health.slot_pcie_width or 0)
    if has_trait(health.name, "often_on_eight_lanes"):
        lanes = min(lanes, 8)
    summary = f"{gpu.name} is busy, and its PCIe link is only {sensor_text.link(health)}."
    if generation < (health.max_pcie_generation or 0) or width < lanes:
        yield PCIE_DEGRADED.finding(summary, confidence="likely")
    elif health.slot_pcie_width is None:
        widths = [other.pcie_width or 0 for other in others if other.name == health.name]
        if sum(other > width for other in widths) * 2 > len(widths):
            yield PCIE_DEGRADED.finding(
                f"{summary} Most GPUs of its model here have more lanes.",
                "Look up how many lanes its slot has. If that is more, have the card reseated.",
                confidence="likely",
            )


def _is_busy(gpu: GpuHealth) -> bool:
    is_at_rest = "idle" in (gpu.clock_limits or ())
    return (gpu.utilization_percent or 0) >= BUSY_PERCENT and not is_at_rest


def has_a_slot(gpu: UsableGpu) -> bool:
    """Whether there is a card that somebody could reseat."""
    name = gpu.health.name
    is_soldered = gpu.integrated or has_trait(name, "integrated") or has_trait(name, "in_a_laptop")
    return not (is_soldered or gpu.health.virtual)


def _nvlinks(gpu: UsableGpu, others: Sequence[GpuHealth]) -> Iterator[Finding]:
    """Many machines wire only some links, so like GPUs show how many there should be."""
    health, links, up = gpu.health, gpu.health.nvlinks or (), links_up(gpu.health)
    if health.mig or health.virtual or up == len(links):
        return
    alike = [o for o in others if o.name == health.name and o.nvlinks and o.index != health.index]
    has_all_wired = up and has_trait(health.name, "fully_linked")
    expected = max(map(links_up, alike), default=len(links) if has_all_wired else 0)
    if up < expected and (up or has_trait(health.name, "always_linked")):
        summary = f"{gpu.name} has only {up} of {expected} NVLinks up."
        yield NVLINK_DOWN.finding(summary, severity="warning", confidence="likely")


def links_up(gpu: GpuHealth) -> int:
    return sum(state != "inactive" for state in gpu.nvlinks or ())


def _fabric(gpu: UsableGpu) -> Iterator[Finding]:
    """A fabric that has not started is no fault here: if CUDA needs it, CUDA fails to start."""
    if gpu.health.fabric in FABRIC_FAULTS:
        said, severity = FABRIC_FAULTS[gpu.health.fabric]
        step = "Have an administrator read the log of nvidia-fabricmanager."
        yield NVLINK_DOWN.finding(f"{gpu.name} {said}.", step, severity=severity)


class Growth(NamedTuple):
    """A GPU's counters now, against an earlier reading."""

    gpu: UsableGpu
    before: GpuHealth
    seconds: float

    def increase(self, counter: str) -> int | None:
        """None if it is unknown, or was reset in between."""
        old, new = getattr(self.before, counter), getattr(self.gpu.health, counter)
        return None if old is None or new is None or new < old else int(new - old)

    def findings(self) -> Iterator[Finding]:
        # A short time counts as a whole window, or a single error would be a high rate.
        window_s, label = max(self.seconds, RATE_WINDOW_S), self.gpu.name
        period, health = f"in {max(self.seconds, 1):.0f} s", self.gpu.health
        replays = self.increase("pcie_replays") or 0
        speed = GIGATRANSFERS.get(health.max_pcie_generation or 0, max(GIGATRANSFERS.values()))
        if replays * 60 / window_s > math.ceil(0.06 * speed * (health.max_pcie_width or 16)):
            summary = f"{label} had to repeat {replays} PCIe transfers {period}."
            yield PCIE_DEGRADED.finding(summary)
        errors, corrupted = self.increase("nvlink_errors"), self.increase("nvlink_crc_errors") or 0
        if errors or corrupted / window_s > MAX_CRC_ERRORS_PER_S:
            summary = f"{label} had {errors or corrupted} more NVLink errors {period}."
            yield NVLINK_DOWN.finding(summary, severity="warning")
