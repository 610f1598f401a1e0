"""One NVIDIA GPU's sensors, limits and error counters, through NVML.

A call that fails or does not exist gives None, which means unknown. The names of the values are
those of `GpuHealth` in kernodeck/_model/hardware.py.
"""

from __future__ import annotations

import ctypes
import time
from ctypes import byref, c_int, c_int64, c_uint, c_uint8, c_uint64, c_void_p

from probe_worker.machine import host
from probe_worker.machine import nvml as library
from probe_worker.machine.libcuda import EXCLUSIVE_MODES

GPU_IS_LOST, RESET_REQUIRED = 15, 16
MEMORY_TEMPERATURE, LINK_COUNT, LINK_STATE, FAILED_LINK_RECOVERIES = 82, 91, 165, 214  # Field ids.
RETIRED_SINGLE_BIT, RETIRED_DOUBLE_BIT, RETIREMENT_PENDING, RECOVERY_ACTION = 29, 30, 31, 230
CORRECTED, UNCORRECTED, VOLATILE, LIFETIME = 0, 1, 0, 1
SLOWDOWN_THRESHOLD, MEMORY_THRESHOLD, GPU_THRESHOLD = 1, 2, 3
REPLAYS, RECOVERIES, FLIT_CRC, DATA_CRC = 0, 1, 2, 3
SM_CLOCK, MAX_LINKS, LINKS_BEFORE_THE_COUNT = 1, 36, 18
PASSED_THROUGH, VIRTUAL_GPU = 1, 2
# Where each field of the fabric's health mask begins.
DEGRADED_BANDWIDTH, ROUTE_UNHEALTHY, ACCESS_TIMEOUT, INCORRECT_CONFIGURATION = 0, 4, 6, 8
FABRIC_STATES = {
    ACCESS_TIMEOUT: "timed_out",
    ROUTE_UNHEALTHY: "unhealthy",
    DEGRADED_BANDWIDTH: "degraded",
}
SMALLEST_CONTEXT_MIB = 64  # With less memory in use, no program has a context.
CLOCK_LIMITS = {
    0x1: "idle",
    0x2: "application_clocks",
    0x4: "power_cap",
    0x8: "hardware_slowdown",
    0x10: "sync_boost",
    0x20: "software_thermal",
    0x40: "hardware_thermal",
    0x80: "power_brake",
    0x100: "display",
    0x200: "board_limit",
    0x400: "reliability",
}
SLOWDOWNS = 0x8 | 0x20 | 0x40 | 0x80
LINK_STATES = {0: "inactive", 1: "active", 2: "asleep", 3: "active"}


class Value(ctypes.Union):
    """Its members are in the order of NVML's value types."""

    _fields_ = (
        ("double", ctypes.c_double),
        ("uint", c_uint),
        ("ulong", ctypes.c_ulong),
        ("uint64", c_uint64),
        ("int64", c_int64),
        ("int", c_int),
        ("ushort", ctypes.c_ushort),
    )


class FieldValue(ctypes.Structure):
    _fields_ = (
        ("field", c_uint),
        ("scope", c_uint),
        ("timestamp", c_int64),
        ("latency", c_int64),
        ("type", c_uint),
        ("error", c_uint),
        ("value", Value),
    )


class Temperature(ctypes.Structure):
    _fields_ = (("version", c_uint), ("sensor", c_uint), ("celsius", c_int))


class Memory(ctypes.Structure):
    _fields_ = (
        ("version", c_uint),
        ("total", c_uint64),
        ("reserved", c_uint64),
        ("free", c_uint64),
        ("used", c_uint64),
    )


class SramErrors(ctypes.Structure):
    _fields_ = (("version", c_uint), ("counts", c_uint64 * 11), ("threshold_exceeded", c_uint))


class Repairs(ctypes.Structure):
    _fields_ = (("version", c_uint), ("channel_pending", c_uint), ("tpc_pending", c_uint))


class Fabric(ctypes.Structure):
    _fields_ = (
        ("version", c_uint),
        ("cluster", c_uint8 * 16),
        ("status", c_uint),
        ("clique", c_uint),
        ("state", c_uint8),
        ("health", c_uint),
    )


def versioned(layout: type[ctypes.Structure], version: int) -> ctypes.Structure:
    """NVML tells a structure's versions apart by its first field."""
    return layout(ctypes.sizeof(layout) | version << 24)


class NvidiaGpu:
    def __init__(self, nvml: library.Nvml, index: int) -> None:
        self._nvml, self._handle = nvml, c_void_p()
        self._error = nvml.call("nvmlDeviceGetHandleByIndex_v2", index, byref(self._handle))
        self._opened = not self._error
        self.identity: dict[str, object] = {"index": index, "vendor": "nvidia"}
        if self._opened:
            self.identity.update(library.identity(nvml, self._handle))

    def sensors(self) -> dict[str, object]:
        """What changes from moment to moment. It is cheap enough to read in a loop."""
        temperature = self._structure("GetTemperatureV", Temperature, 1)
        load = (c_uint * 2)()
        return {
            "temperature_c": temperature.celsius if temperature else self._get("GetTemperature", 0),
            # A card without that sensor can answer 0.
            "memory_temperature_c": self._fields(MEMORY_TEMPERATURE)[0] or None,
            "power_w": self._watts("GetPowerUsage"),
            "utilization_percent": load[0] if self._call("GetUtilizationRates", load) else None,
            "clock_mhz": self._get("GetClockInfo", SM_CLOCK),
            "clock_limits": self._clock_limits(),
            "pcie_generation": self._get("GetCurrPcieLinkGeneration") or None,
            "pcie_width": self._get("GetCurrPcieLinkWidth") or None,
        }

    def everything(self) -> dict[str, object]:
        values = {**self._memory(), **self._limits(), **self.sensors(), **self._links()}
        held = self._is_held() if self._get("GetComputeMode") in EXCLUSIVE_MODES else None
        return {**self.identity, **values, "held": held, "error": self._error or None}

    def holders(self, instance: str | None = None) -> list[dict[str, object]] | None:
        """The processes that use it, each of which loads as a `Holder`.

        A card in MIG mode lists those of all its instances, so there the UUID of one is needed.
        """
        handle, is_open = self._handle, self._opened
        if self.identity.get("mig"):
            handle, uuid = c_void_p(), (instance or "").encode()
            is_open = not self._nvml.call("nvmlDeviceGetHandleByUUID", uuid, byref(handle))
        driver = self._nvml.text("nvmlSystemGetDriverVersion")
        return library.holders(self._nvml, handle, driver) if is_open else None

    def _is_held(self) -> bool:
        """A container sees no other's process, only the memory that it takes."""
        holders = self.holders()
        if holders:
            return any(holder["compute"] for holder in holders)
        return (self._used_mib() or 0) >= SMALLEST_CONTEXT_MIB

    def _used_mib(self) -> int | None:
        """The first version of this call counts the driver's own reserve as used."""
        memory = self._structure("GetMemoryInfo_v2", Memory, 2)
        return memory.used >> 20 if memory else None

    def _limits(self) -> dict[str, object]:
        mode, address = self._get("GetVirtualizationMode"), self.identity.get("address")
        on_metal = mode not in (PASSED_THROUGH, VIRTUAL_GPU)
        return {
            "virtual": None if mode is None else mode == VIRTUAL_GPU,
            "max_temperature_c": self._threshold(GPU_THRESHOLD)
            or self._threshold(SLOWDOWN_THRESHOLD),
            "max_memory_temperature_c": self._threshold(MEMORY_THRESHOLD),
            "power_limit_w": self._watts("GetEnforcedPowerLimit"),
            "default_power_limit_w": self._watts("GetPowerManagementDefaultLimit"),
            "max_clock_mhz": self._get("GetMaxClockInfo", SM_CLOCK),
            "max_pcie_generation": self._get("GetMaxPcieLinkGeneration") or None,
            "max_pcie_width": self._get("GetMaxPcieLinkWidth") or None,
            # A virtual machine's ports are made up, and say nothing of the real slot.
            "slot_pcie_width": host.slot_width("/", str(address)) if on_metal and address else None,
        }

    def _memory(self) -> dict[str, object]:
        recovery, single, double, retiring = self._fields(
            RECOVERY_ACTION, RETIRED_SINGLE_BIT, RETIRED_DOUBLE_BIT, RETIREMENT_PENDING
        )
        corrected, uncorrected, pending, failed = self._several("GetRemappedRows", 4)
        sram = self._structure("GetSramEccErrorStatus", SramErrors, 1)
        repairs = self._structure("GetRepairStatus", Repairs, 1)
        return {
            "memory_used_mib": self._used_mib(),
            "recovery_action": recovery,
            "ecc_enabled": _flag(self._several("GetEccMode", 2)[0]),
            "ecc_corrected": self._count("GetTotalEccErrors", CORRECTED, VOLATILE),
            "ecc_uncorrected": self._count("GetTotalEccErrors", UNCORRECTED, VOLATILE),
            "ecc_corrected_lifetime": self._count("GetTotalEccErrors", CORRECTED, LIFETIME),
            "ecc_uncorrected_lifetime": self._count("GetTotalEccErrors", UNCORRECTED, LIFETIME),
            "sram_threshold_exceeded": sram and bool(sram.threshold_exceeded),
            "rows_remapped_corrected": corrected,
            "rows_remapped_uncorrected": uncorrected,
            "remap_pending": _flag(pending),
            "remap_failed": _flag(failed),
            "pages_retired": _total([single, double]),
            "retirement_pending": _flag(retiring),
            "repair_pending": repairs and bool(repairs.channel_pending or repairs.tpc_pending),
        }

    def _links(self) -> dict[str, object]:
        states = self._link_states()

        def errors(*kinds: int) -> list[int | None]:
            name = "GetNvLinkErrorCounter"
            return [self._count(name, link, kind) for link in states for kind in kinds]

        retried = _total(errors(REPLAYS, RECOVERIES))
        if retried is None:  # From Blackwell on, only fields hold them.
            retried = _total(self._of_links(FAILED_LINK_RECOVERIES, list(states)))
        return {
            "pcie_replays": self._get("GetPcieReplayCounter"),
            "nvlinks": list(states.values()) or None,
            "nvlink_errors": retried,
            "nvlink_crc_errors": _total(errors(FLIT_CRC, DATA_CRC)),
            "fabric": self._fabric(),
        }

    def _link_states(self) -> dict[int, str]:
        """By link. One that is not supported does not exist, and so is not down."""
        count = self._fields(LINK_COUNT)[0]
        links = list(range(LINKS_BEFORE_THE_COUNT if count is None else min(count, MAX_LINKS)))
        states = {}
        for link, state in zip(links, self._of_links(LINK_STATE, links)):
            if state is None:  # Only the field tells a sleeping link from a dead one.
                state = self._get("GetNvLinkState", link)
            if state is not None and state in LINK_STATES:
                states[link] = LINK_STATES[state]
        return states

    def _fabric(self) -> str | None:
        fabric = self._structure("GetGpuFabricInfoV", Fabric, 2)
        if not fabric or fabric.state != 3:
            return {1: "not_started", 2: "starting"}.get(fabric.state) if fabric else None
        if fabric.status:
            return "failed"
        if fabric.health >> INCORRECT_CONFIGURATION & 0xF > 1:  # Each higher value is a reason.
            return "misconfigured"
        for shift, state in FABRIC_STATES.items():
            if fabric.health >> shift & 3 == 1:  # 1 is true, 2 is false and 0 is unknown.
                return state
        return "ok"

    def _clock_limits(self) -> list[str] | None:
        def read() -> int | None:
            bits = self._count("GetCurrentClocksEventReasons")
            return self._count("GetCurrentClocksThrottleReasons") if bits is None else bits

        bits = read()
        if bits is None:
            return None
        if bits & SLOWDOWNS:  # A slowdown also flashes up while the GPU changes its power state.
            time.sleep(0.05)
            bits &= (read() or 0) | ~SLOWDOWNS
        return [name for bit, name in CLOCK_LIMITS.items() if bits & bit]

    def _call(self, name: str, *arguments: object) -> bool:
        if not self._opened:
            return False
        error = self._nvml.call("nvmlDevice" + name, self._handle, *arguments)
        if error in (GPU_IS_LOST, RESET_REQUIRED):
            self._error = error
        return not error

    def _get(self, name: str, *arguments: object) -> int | None:
        return self._several(name, 1, *arguments)[0]

    def _several(self, name: str, count: int, *arguments: object) -> list[int | None]:
        values = [c_uint() for _ in range(count)]
        answered = self._call(name, *arguments, *map(byref, values))
        return [_known(value.value, 32) if answered else None for value in values]

    def _count(self, name: str, *arguments: object) -> int | None:
        value = c_uint64()
        return _known(value.value, 64) if self._call(name, *arguments, byref(value)) else None

    def _watts(self, name: str) -> float | None:
        milliwatts = self._get(name)
        return milliwatts / 1000 if milliwatts else None

    def _threshold(self, kind: int) -> int | None:
        """Newer cards can give a distance from the limit here, which is no temperature."""
        celsius = self._get("GetTemperatureThreshold", kind)
        return celsius if celsius and 50 <= celsius <= 150 else None

    def _structure(
        self, name: str, layout: type[ctypes.Structure], version: int
    ) -> ctypes.Structure | None:
        structure = versioned(layout, version)
        return structure if self._call(name, byref(structure)) else None

    def _fields(self, *fields: int) -> list[int | None]:
        return self._field_values([FieldValue(field) for field in fields])

    def _of_links(self, field: int, links: list[int]) -> list[int | None]:
        return self._field_values([FieldValue(field, link) for link in links])

    def _field_values(self, wanted: list[FieldValue]) -> list[int | None]:
        values = (FieldValue * len(wanted))(*wanted)
        if not wanted or not self._call("GetFieldValues", len(wanted), values):
            return [None] * len(wanted)
        members = [member[0] for member in Value._fields_]
        return [
            int(getattr(each.value, members[each.type]))
            if not each.error and each.type < len(members)
            else None
            for each in values
        ]


def _known(value: int, bits: int) -> int | None:
    """All ones stands for "not available"."""
    return None if value == (1 << bits) - 1 else value


def _flag(value: int | None) -> bool | None:
    return None if value is None else bool(value)


def _total(counts: list[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None
