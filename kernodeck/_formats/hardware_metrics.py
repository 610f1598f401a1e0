"""Each GPU's sensors and counters as metrics. What a GPU does not report has no sample."""

from collections.abc import Iterator, Sequence

from kernodeck._gpu.usable_gpus import UsableGpu
from kernodeck._rules.hardware.readings import Growth, links_up

Value = tuple[str, dict[str, str], float | None]  # A metric's name, its labels and its value.

GAUGES = {
    "device_temperature_celsius": "This GPU's temperature.",
    "device_temperature_limit_celsius": "The highest temperature that this GPU is made for.",
    "device_memory_temperature_celsius": "The temperature of this GPU's memory.",
    "device_power_watts": "The power that this GPU draws.",
    "device_power_limit_watts": "The power that this GPU may draw.",
    "device_utilization_ratio": "The share of the time in which this GPU was working.",
    "device_clock_hertz": "This GPU's clock.",
    "device_clock_limit_info": "Each thing that holds this GPU's clock down.",
    "device_pcie_generation": "The generation of this GPU's PCIe link, which falls when it is idle.",
    "device_pcie_lanes": "The width of this GPU's PCIe link.",
    "device_nvlinks_up": "This GPU's NVLinks that are not down.",
    "device_recovery_action": "The recovery that the driver asks for, by NVML's number. 0 is none.",
    "device_remapped_rows": "The memory rows that this GPU has replaced after uncorrected errors.",
    "device_retired_pages": "The memory pages that this GPU no longer uses.",
    "device_error_rate": "This GPU's errors in a second, between recent checks.",
}
COUNTERS = {"device_errors": "This GPU's errors since the driver was loaded."}
ERROR_KINDS = (
    "ecc_corrected",
    "ecc_uncorrected",
    "pcie_replays",
    "nvlink_errors",
    "nvlink_crc_errors",
)


def values(gpus: Sequence[UsableGpu], growth: Sequence[Growth]) -> Iterator[Value]:
    # A GPU that CUDA does not list has nvidia-smi's number, which must not displace torch's.
    unlisted_first = sorted(gpus, key=lambda gpu: gpu.index is not None)
    for number, gpu in {gpu.number: gpu.health for gpu in unlisted_first}.items():
        index = {"index": str(number)}
        yield "device_temperature_celsius", index, gpu.temperature_c
        yield "device_temperature_limit_celsius", index, gpu.max_temperature_c
        yield "device_memory_temperature_celsius", index, gpu.memory_temperature_c
        yield "device_power_watts", index, gpu.power_w
        yield "device_power_limit_watts", index, gpu.power_limit_w
        yield (
            "device_utilization_ratio",
            index,
            gpu.utilization_percent and gpu.utilization_percent / 100,
        )
        yield "device_clock_hertz", index, gpu.clock_mhz and gpu.clock_mhz * 1e6
        yield "device_pcie_generation", index, gpu.pcie_generation
        yield "device_pcie_lanes", index, gpu.pcie_width
        yield "device_nvlinks_up", index, links_up(gpu) if gpu.nvlinks else None
        yield "device_recovery_action", index, gpu.recovery_action
        yield "device_remapped_rows", index, gpu.rows_remapped_uncorrected
        yield "device_retired_pages", index, gpu.pages_retired
        for reason in gpu.clock_limits or ():
            yield "device_clock_limit_info", {**index, "reason": reason}, 1
        for kind in ERROR_KINDS:
            yield "device_errors", {**index, "kind": kind}, getattr(gpu, kind)
    for number, grown in {grown.gpu.number: grown for grown in growth}.items():
        for kind in ERROR_KINDS:
            increase = grown.increase(kind)
            labels = {"index": str(number), "kind": kind}
            yield "device_error_rate", labels, increase and increase / grown.seconds
