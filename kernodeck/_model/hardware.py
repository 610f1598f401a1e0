"""What the GPUs report of their own health. None means that a GPU does not say."""

from dataclasses import dataclass
from typing import Literal

from kernodeck._model.facts import GpuName, LogLine, PciAddress, PciGpu

ClockLimit = Literal[
    "idle",
    "application_clocks",
    "power_cap",
    "hardware_slowdown",
    "sync_boost",
    "software_thermal",
    "hardware_thermal",
    "power_brake",
    "display",
    "board_limit",
    "reliability",
]
Fabric = Literal[
    "not_started", "starting", "failed", "misconfigured", "timed_out", "unhealthy", "degraded", "ok"
]
LinkState = Literal["active", "asleep", "inactive"]


@dataclass(frozen=True)
class GpuHealth:
    index: int = 0  # As nvidia-smi numbers it, or ROCm's topology.
    vendor: Literal["nvidia", "amd"] = "nvidia"
    name: GpuName | None = None
    uuid: str | None = None
    address: PciAddress | None = None
    error: int | None = None  # NVML's number, if the GPU is lost or cannot be opened.
    virtual: bool | None = None  # A vGPU, which has only a share of the card.
    mig: bool | None = None
    held: bool | None = None  # In exclusive mode only: whether a program has it.
    memory_used_mib: int | None = None

    # Sensors, which change from moment to moment.
    temperature_c: int | None = None
    memory_temperature_c: int | None = None
    power_w: float | None = None
    utilization_percent: int | None = None
    clock_mhz: int | None = None
    clock_limits: tuple[ClockLimit, ...] | None = None  # What holds the clock down now.
    pcie_generation: int | None = None
    pcie_width: int | None = None

    # The card's own limits.
    max_temperature_c: int | None = None
    max_memory_temperature_c: int | None = None
    power_limit_w: float | None = None
    default_power_limit_w: float | None = None
    max_clock_mhz: int | None = None
    max_pcie_generation: int | None = None  # Of the card and its slot together.
    max_pcie_width: int | None = None  # NVIDIA's driver gives the card's own, whatever the slot.
    slot_pcie_width: int | None = None

    # Counters, and the repairs that they led to.
    recovery_action: int | None = None  # See `Recovery` in _gpu/xids.py.
    ecc_enabled: bool | None = None
    ecc_corrected: int | None = None  # Since the driver was loaded, or the GPU reset.
    ecc_uncorrected: int | None = None
    ecc_corrected_lifetime: int | None = None
    ecc_uncorrected_lifetime: int | None = None
    sram_threshold_exceeded: bool | None = None
    rows_remapped_corrected: int | None = None
    rows_remapped_uncorrected: int | None = None
    remap_pending: bool | None = None
    remap_failed: bool | None = None
    pages_retired: int | None = None
    retirement_pending: bool | None = None
    retirement_failed: bool | None = None
    repair_pending: bool | None = None
    pcie_replays: int | None = None
    nvlinks: tuple[LinkState, ...] | None = None
    nvlink_errors: int | None = None  # Replays and recoveries, on all links.
    nvlink_crc_errors: int | None = None
    fabric: Fabric | None = None

    @property
    def best_pcie_width(self) -> int | None:
        """What the card and its slot allow, as far as they are known."""
        return min(filter(None, (self.max_pcie_width, self.slot_pcie_width)), default=None)

    @property
    def has_readings(self) -> bool:
        readings = (self.temperature_c, self.power_w, self.pcie_width, self.ecc_uncorrected)
        return any(reading is not None for reading in readings)


@dataclass(frozen=True)
class Hardware:
    """Every GPU of the machine, whatever the mask says."""

    nvml_init: int | None = None  # None: the library is absent, or did not answer.
    count: int | None = None  # NVML's. If a GPU hung, `gpus` ends before it.
    gpus: tuple[GpuHealth, ...] = ()
    bus: tuple[PciGpu, ...] = ()  # The cards that the kernel has given to a GPU driver.
    log: tuple[LogLine, ...] | None = None  # The driver's lines in the kernel log.
