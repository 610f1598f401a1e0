"""The RDMA ports, from sysfs.

No counter is read: on an NVSwitch's management port that fails, and floods the kernel log.
"""

from __future__ import annotations

import os
import re
import sys

from probe_worker import files
from probe_worker.session import Session, or_none

DEVICES, VERBS = "sys/class/infiniband", "sys/class/infiniband_verbs"
GPU_VENDORS = ("0x10de", "0x1002")
VPD_BYTES = 1024
CAP_IPC_LOCK = 1 << 14


def describe(session: Session) -> None:
    session.facts("rdma", **facts())


def facts() -> dict[str, object]:
    return {"ports": ports("/"), "memlock_kib": or_none(_memlock_kib)}


def ports(root: str) -> list[dict[str, object]]:
    rates = {
        (device, port): _rate(files.read(root, DEVICES, device, "ports", port, "rate"))
        for device in files.listing(root, DEVICES)
        for port in files.listing(root, DEVICES, device, "ports")
    }
    if not rates:
        return []
    fastest = max(rate or 0 for rate in rates.values())
    # Product data is slow to read, and a port that manages a switch is not among the fastest.
    slower = {device for (device, _), rate in rates.items() if (rate or 0) < fastest}
    managing = {_card(root, device) for device in slower if _manages_nvswitch(root, device)}
    routed, near_gpus, verbs = _default_interfaces(root), _numa_nodes_of_gpus(root), _verbs(root)
    found: list[dict[str, object]] = []
    for (device, port), rate in rates.items():
        folder = os.path.join(root, DEVICES, device)
        numa_node = files.read(folder, "device/numa_node") or "-1"
        state = files.read(folder, "ports", port, "state") or ""
        found.append(
            {
                "device": device,
                "state": state.partition(": ")[2] or None,
                "rate_gbit": rate,
                "link_layer": files.read(folder, "ports", port, "link_layer"),
                "is_virtual": os.path.lexists(os.path.join(folder, "device/physfn")),
                "has_default_route": bool(routed & set(files.listing(folder, "device/net"))),
                "is_far_from_gpus": bool(near_gpus) and numa_node not in ("-1", *near_gpus),
                "manages_nvswitch": _card(root, device) in managing,
                "can_be_opened": device in verbs and os.access(verbs[device], os.R_OK | os.W_OK),
            }
        )
    return found


def _rate(text: str | None) -> float | None:
    found = re.match(r"(\d{1,6}(?:\.\d)?) Gb/sec", text or "")
    return float(found.group(1)) if found else None


def _card(root: str, device: str) -> str:
    """Its PCI address without the function. Only some functions of a card carry product data."""
    return re.sub(r"\.\d$", "", os.path.realpath(os.path.join(root, DEVICES, device, "device")))


def _manages_nvswitch(root: str, device: str) -> bool:
    try:
        with open(os.path.join(root, DEVICES, device, "device/vpd"), "rb", buffering=0) as file:
            return b"SMDL=SW_MNG" in file.read(VPD_BYTES)
    except OSError:
        return False  # It often needs root.


def _default_interfaces(root: str) -> set[str]:
    """Those of the default route, and those below them in a bond, bridge or VLAN."""
    rows = (line.split() for line in (files.read(root, "proc/net/route") or "").splitlines())
    names = {row[0] for row in rows if len(row) > 7 and row[1] == row[7] == "00000000"}
    for _ in range(3):
        entries = [entry for name in names for entry in files.listing(root, "sys/class/net", name)]
        names |= {entry[len("lower_") :] for entry in entries if entry.startswith("lower_")}
    return names


def _numa_nodes_of_gpus(root: str) -> set[str]:
    bus = os.path.join(root, "sys/bus/pci/devices")
    return {
        files.read(bus, address, "numa_node") or "-1"
        for address in files.listing(bus)
        if files.read(bus, address, "vendor") in GPU_VENDORS
        and (files.read(bus, address, "class") or "").startswith(("0x03", "0x12"))
    } - {"-1"}


def _verbs(root: str) -> dict[str | None, str]:
    """The file through which a program uses each device."""
    return {
        files.read(root, VERBS, name, "ibdev"): os.path.join(root, "dev/infiniband", name)
        for name in files.listing(root, VERBS)
    }


def _memlock_kib() -> int | None:
    """None if there is no limit, or if a capability lifts it."""
    if sys.platform == "win32":
        raise NotImplementedError
    import resource

    held = re.search(r"CapEff:\s*(\w+)", files.read("/proc/self/status") or "")
    limit = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    return None if limit < 0 or (held and int(held.group(1), 16) & CAP_IPC_LOCK) else limit >> 10
