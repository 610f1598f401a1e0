"""What a GPU's own sensors and counters say is wrong with it.

A value that is None is unknown, and raises nothing. docs/hardware.md has each limit's source.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kernodeck._gpu.errors import Nvml
from kernodeck._gpu.usable_gpus import UsableGpu, usable_gpus
from kernodeck._gpu.xids import Recovery
from kernodeck._model import sensor_text
from kernodeck._model.evidence import Evidence
from kernodeck._model.hardware import GpuHealth
from kernodeck._model.report import Finding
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
OFTEN_ON_EIGHT_LANES = re.compile(r"\b(T4|A10G|L4|L40S)\b")
# Other cards have NVLink only through optional bridges.
ALWAYS_LINKED = re.compile(r"SXM|HBM3|H200$|B200$")
# A V100's board may leave links unwired, and an A800 or H800 has some switched off.
FULLY_LINKED = re.compile(r"A100-SXM|H100 80GB HBM3|H200$|B200$")

COOLING = "Check the fans, the airflow and the dust in this machine, or tell its provider."
POWER = "Check the power supply and the card's power cables, or tell the machine's provider."


def faults(
    gpu: UsableGpu, others: Sequence[GpuHealth] = (), under_load: bool = False
) -> list[Finding]:
    """Errors first. `others` are the machine's GPUs, and `under_load` says that it is surely busy."""
    found = [
        *_lost(gpu),
        *_worn_out_memory(gpu),
        *_new_memory_errors(gpu),
        *_recovery(gpu),
        *_slowed(gpu, under_load),
        *_lowered_power_limit(gpu),
        *_slow_pcie_link(gpu, under_load),
        *_nvlinks(gpu, others),
        *_fabric(gpu),
    ]
    return sorted(found, key=lambda finding: finding.severity != "error")


def first_faults(evidence: Evidence) -> dict[int, Finding]:
    """Each faulty GPU's first error, by torch's index."""
    found = ((gpu.index, faults(gpu)) for gpu in usable_gpus(evidence))
    return {
        index: findings[0]
        for index, findings in found
        if index is not None and findings and findings[0].severity == "error"
    }


def _lost(gpu: UsableGpu) -> Iterator[Finding]:
    if gpu.health.error == Nvml.GPU_IS_LOST:
        yield GPU_LOST.finding(f"{gpu.label} is lost: the driver cannot reach it.")


def _worn_out_memory(gpu: UsableGpu) -> Iterator[Finding]:
    health = gpu.health
    rows, pages = health.rows_remapped_uncorrected or 0, health.pages_retired or 0
    if health.remap_failed or health.retirement_failed:
        yield MEMORY_FAILING.finding(f"{gpu.label} has faulty memory that it could not replace.")
    elif health.sram_threshold_exceeded:
        yield MEMORY_FAILING.finding(f"{gpu.label} has had too many errors in its on-chip memory.")
    elif rows >= MAX_REMAPPED_ROWS:
        yield MEMORY_FAILING.finding(f"{gpu.label} has used up its spare memory rows ({rows}).")
    elif pages >= MAX_RETIRED_PAGES and health.vendor == "nvidia":
        yield MEMORY_FAILING.finding(f"{gpu.label} has retired {pages} memory pages, its limit.")
    elif (health.ecc_corrected or 0) > MAX_CORRECTED_ERRORS:
        yield MEMORY_FAILING.finding(
            f"{gpu.label} has corrected {health.ecc_corrected:,} memory errors since its last reset.",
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
        yield ECC_ERROR.finding(f"{gpu.label} has had {errors} since its last reset.")


def _recovery(gpu: UsableGpu) -> Iterator[Finding]:
    health = gpu.health
    number = health.index if health.vendor == "nvidia" else None
    if health.recovery_action:
        yield asked_by_the_driver(health.recovery_action, gpu.label, number)
    elif health.error == Nvml.RESET_REQUIRED:
        yield asked_by_the_driver(Recovery.RESET_GPU, gpu.label, number)
    elif health.retirement_pending and health.vendor == "nvidia":
        summary = f"{gpu.label} keeps using a faulty memory page until it is reset."
        yield GPU_NEEDS_RESET.finding(summary, reset_step(number))
    elif health.remap_pending or health.repair_pending or health.retirement_pending:
        yield GPU_NEEDS_RESET.finding(
            f"{gpu.label} will replace a faulty part at its next reset. It works until then.",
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
        yield GPU_THROTTLED.finding(f"{gpu.label} is slowed down by heat{state}.", COOLING)
    elif "power_brake" in limits:
        yield GPU_THROTTLED.finding(
            f"{gpu.label} is slowed down by its power supply{state}.", POWER
        )
    elif "hardware_slowdown" in limits:
        summary = f"{gpu.label} is slowed down by heat or by its power supply{state}."
        yield GPU_THROTTLED.finding(summary)
    else:
        for part, now, limit in (
            (gpu.label, health.temperature_c, health.max_temperature_c),
            (f"{gpu.label}'s memory", health.memory_temperature_c, health.max_memory_temperature_c),
        ):
            if now and limit and now > limit:
                summary = f"{part} is at {now} C, above its own limit of {limit} C."
                yield GPU_THROTTLED.finding(summary, COOLING)


def _lowered_power_limit(gpu: UsableGpu) -> Iterator[Finding]:
    limit, default = gpu.health.power_limit_w, gpu.health.default_power_limit_w
    moves_by_itself = "Laptop" in (gpu.health.name or "")
    if limit and default and limit < LOWERED_POWER_LIMIT * default and not moves_by_itself:
        yield GPU_THROTTLED.finding(
            f"{gpu.label} is limited to {limit:.0f} W, and its default is {default:.0f} W.",
            "If that is not intended, have an administrator restore the default power limit.",
            action="configure_host",
        )


def _slow_pcie_link(gpu: UsableGpu, under_load: bool) -> Iterator[Finding]:
    """An idle card slows its link to save power, so only a busy one is judged."""
    health = gpu.health
    busy = (health.utilization_percent or 0) >= BUSY_PERCENT
    if not (under_load or (busy and "idle" not in (health.clock_limits or ()))) or health.virtual:
        return
    if not (health.pcie_generation and health.pcie_width):
        return
    lanes = health.max_pcie_width or 0
    if OFTEN_ON_EIGHT_LANES.search(health.name or ""):
        lanes = min(lanes, 8)
    if health.pcie_generation < (health.max_pcie_generation or 0) or health.pcie_width < lanes:
        summary = f"{gpu.label} is busy, and its PCIe link is only {sensor_text.link(health)}."
        yield PCIE_DEGRADED.finding(summary, confidence="likely")


def _nvlinks(gpu: UsableGpu, others: Sequence[GpuHealth]) -> Iterator[Finding]:
    """Many machines wire only some links, so like GPUs show how many there should be."""
    health, links, up = gpu.health, gpu.health.nvlinks or (), links_up(gpu.health)
    if health.mig or health.virtual or up == len(links):
        return
    alike = [o for o in others if o.name == health.name and o.nvlinks and o.index != health.index]
    has_all_wired = up and FULLY_LINKED.search(health.name or "")
    expected = max(map(links_up, alike), default=len(links) if has_all_wired else 0)
    if up < expected and (up or ALWAYS_LINKED.search(health.name or "")):
        summary = f"{gpu.label} has only {up} of {expected} NVLinks up."
        yield NVLINK_DOWN.finding(summary, severity="warning", confidence="likely")


def links_up(gpu: GpuHealth) -> int:
    return sum(state != "inactive" for state in gpu.nvlinks or ())


def _fabric(gpu: UsableGpu) -> Iterator[Finding]:
    """A fabric that has not started is no fault here: if CUDA needs it, CUDA fails to start."""
    said = {
        "failed": "could not join the NVLink fabric",
        "unhealthy": "has a broken route in the NVLink fabric",
        "degraded": "has less than its full NVLink bandwidth",
    }.get(gpu.health.fabric or "")
    if said:
        step = "Have an administrator read the log of nvidia-fabricmanager."
        yield NVLINK_DOWN.finding(f"{gpu.label} {said}.", step, severity="warning")


@dataclass(frozen=True)
class Growth:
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
        window_s, label = max(self.seconds, RATE_WINDOW_S), self.gpu.label
        period, health = f"in {max(self.seconds, 1):.0f} s", self.gpu.health
        replays = self.increase("pcie_replays") or 0
        speed = GIGATRANSFERS.get(health.max_pcie_generation or 0, max(GIGATRANSFERS.values()))
        if replays * 60 / window_s > math.ceil(0.06 * speed * (health.max_pcie_width or 16)):
            summary = f"{label} had to repeat {replays} PCIe transfers {period}."
            yield PCIE_DEGRADED.finding(summary)
        errors, corrupted = self.increase("nvlink_errors"), self.increase("nvlink_crc_errors") or 0
        if errors or corrupted / window_s > MAX_CRC_ERRORS_PER_S:
            summary = f"{label}'s count of NVLink errors rose by {errors or corrupted} {period}."
            yield NVLINK_DOWN.finding(summary, severity="warning")
