"""A GPU's sensors in words, for tables and rows. None stands for what it does not report."""

from kernodeck._model.hardware import GpuHealth

CLOCK_LIMITS = {
    "idle": "idle",
    "application_clocks": "a set clock",
    "power_cap": "power cap",
    "hardware_slowdown": "hardware slowdown",
    "sync_boost": "other GPUs",
    "software_thermal": "heat",
    "hardware_thermal": "heat",
    "power_brake": "power brake",
    "display": "the display",
    "board_limit": "board limit",
    "reliability": "voltage limit",
}


def temperature(gpu: GpuHealth) -> str | None:
    return None if gpu.temperature_c is None else f"{gpu.temperature_c} C"


def power(gpu: GpuHealth) -> str | None:
    if gpu.power_w is None:
        return None
    return (
        f"{gpu.power_w:.0f} of {gpu.power_limit_w:.0f} W"
        if gpu.power_limit_w
        else f"{gpu.power_w:.0f} W"
    )


def utilization(gpu: GpuHealth) -> str | None:
    return None if gpu.utilization_percent is None else f"{gpu.utilization_percent}%"


def clock(gpu: GpuHealth) -> str | None:
    if gpu.clock_mhz is None:
        return None
    return (
        f"{gpu.clock_mhz} of {gpu.max_clock_mhz} MHz"
        if gpu.max_clock_mhz
        else f"{gpu.clock_mhz} MHz"
    )


def clock_limits(gpu: GpuHealth) -> str | None:
    if gpu.clock_limits is None:
        return None
    return ", ".join(dict.fromkeys(CLOCK_LIMITS[name] for name in gpu.clock_limits)) or "nothing"


def link(gpu: GpuHealth) -> str | None:
    if not (gpu.pcie_generation and gpu.pcie_width):
        return None
    now = f"Gen {gpu.pcie_generation} x{gpu.pcie_width}"
    best = f"Gen {gpu.max_pcie_generation} x{gpu.best_pcie_width}"
    known = gpu.max_pcie_generation and gpu.best_pcie_width
    return f"{now} of {best}" if known and now != best else now
