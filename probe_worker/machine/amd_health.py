"""One AMD GPU's sensors, limits and error counters, from the files of the amdgpu driver.

A file that is absent gives None, which means unknown. The names of the values are those of
`GpuHealth` in kernodeck/_model/hardware.py.
"""

from __future__ import annotations

import os
import re

from probe_worker import files
from probe_worker.machine import host

GENERATIONS = {2.5: 1, 5.0: 2, 8.0: 3, 16.0: 4, 32.0: 5, 64.0: 6}  # By GT/s.
EDGE, JUNCTION, MEMORY = "temp1", "temp2", "temp3"
AMD = "0x1002"


class AmdGpu:
    def __init__(self, root: str, listed: dict[str, object]) -> None:
        """`listed` is its entry in `host.amd_gpus`."""
        address = listed["address"] and _card_at(root, str(listed["address"]))
        self.identity = {
            "vendor": "amd",
            "index": listed["index"],
            "uuid": listed["uuid"],
            "address": address,
        }
        self._folder = os.path.realpath(os.path.join(root, host.BUS, str(address)))
        monitors = files.listing(self._folder, "hwmon")
        self._monitor = os.path.join(self._folder, "hwmon", monitors[0] if monitors else "-")
        # The hottest spot is what the card slows down for. Older cards measure only the edge.
        self._chip = JUNCTION if files.exists(self._monitor, JUNCTION + "_input") else EDGE

    def sensors(self) -> dict[str, object]:
        if self._is_asleep():
            return {}
        return {
            "temperature_c": self._scaled(self._chip + "_input", 1000),
            "memory_temperature_c": self._scaled(MEMORY + "_input", 1000),
            "power_w": self._scaled("power1_average", 10**6) or self._scaled("power1_input", 10**6),
            "utilization_percent": _number(self._folder, "gpu_busy_percent"),
            "clock_mhz": self._scaled("freq1_input", 10**6),
            "pcie_generation": _generation(self._ports(), "current_link_speed"),
            "pcie_width": _width(self._ports(), "current_link_width"),
        }

    def everything(self) -> dict[str, object]:
        if self._is_asleep():
            return dict(self.identity)
        pages = files.read(self._folder, "ras/gpu_vram_bad_pages")
        flags = re.findall(r": ([RPF])$", pages or "", re.M)
        return {
            **self.identity,
            **self.sensors(),
            "name": files.read(self._folder, "product_name") or None,
            "max_temperature_c": self._scaled(self._chip + "_crit", 1000),
            "max_memory_temperature_c": self._scaled(MEMORY + "_crit", 1000),
            "power_limit_w": self._scaled("power1_cap", 10**6),
            "default_power_limit_w": self._scaled("power1_cap_default", 10**6),
            "max_pcie_generation": _generation(self._ports(), "max_link_speed"),
            "max_pcie_width": _width(self._ports(), "max_link_width"),
            "slot_pcie_width": _number(self._ports()[-1], "max_link_width"),
            "pcie_replays": _number(self._folder, "pcie_replay_count"),
            "ecc_corrected": self._errors("ce"),
            "ecc_uncorrected": self._errors("ue"),
            "pages_retired": None if pages is None else flags.count("R"),
            "retirement_pending": None if pages is None else "P" in flags,
            "retirement_failed": None if pages is None else "F" in flags,
        }

    def holders(self, instance: str | None = None) -> None:
        """The card's files do not say which processes use it."""

    def _is_asleep(self) -> bool:
        """Reading a sensor would wake a sleeping card."""
        return files.read(self._folder, "power/runtime_status") == "suspended"

    def _scaled(self, name: str, unit: int) -> int | None:
        value = _number(self._monitor, name)
        return round(value / unit) if value else None

    def _errors(self, kind: str) -> int | None:
        blocks = [n for n in files.listing(self._folder, "ras") if n.endswith("_err_count")]
        text = "\n".join(files.read(self._folder, "ras", block) or "" for block in blocks)
        counts = re.findall(rf"^{kind}: (\d+)", text, re.M)
        return sum(map(int, counts)) if counts else None

    def _ports(self) -> list[str]:
        """The card, its own bridges and its slot. The card alone shows only a link inside itself."""
        ports = [self._folder]
        while files.read(ports[-1], "vendor") == AMD:
            ports.append(os.path.dirname(ports[-1]))
        return ports


def _card_at(root: str, address: str) -> str:
    """A partition has its number in place of the PCI function. Its card's files are under 0."""
    is_a_gpu = (files.read(root, host.BUS, address, "class") or "").startswith(host.GPU_CLASSES)
    return address if is_a_gpu else address[:-1] + "0"


def _number(folder: str, name: str) -> int | None:
    text = files.read(folder, name) or ""
    return int(text) if re.fullmatch(r"[0-9]{1,20}", text) else None


def _width(ports: list[str], name: str) -> int | None:
    return min(filter(None, (_number(port, name) for port in ports)), default=None)


def _generation(ports: list[str], name: str) -> int | None:
    speeds = (re.match(r"[0-9]+(\.[0-9]+)?", files.read(port, name) or "") for port in ports)
    known = (GENERATIONS.get(float(speed.group())) for speed in speeds if speed)
    return min(filter(None, known), default=None)
