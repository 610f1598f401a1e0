"""The machine, from files alone. Nothing here calls a driver.

Every collector takes the root folder, so that a tree of files can stand for a machine.
"""

from __future__ import annotations

import os
import re
import sys

from probe_worker import files
from probe_worker.session import Session, or_none

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

BUS = "sys/bus/pci/devices"
VENDORS = {0x10DE: "nvidia", 0x1002: "amd", 0x8086: "intel"}
GPU_CLASSES = ("0x03", "0x12")  # Display controllers and processing accelerators.


def describe(session: Session) -> None:
    if sys.platform == "darwin":
        session.facts("host", **_macos())
    elif sys.platform == "win32":
        session.facts("host", pci=or_none(_windows_pci))
    else:
        session.facts("host", **linux("/"))


def linux(root: str) -> dict[str, object]:
    modules = files.listing(root, "sys/module")
    banner = files.read(root, "proc/driver/nvidia/version") or ""
    in_banner = re.search(r"\s(\d{3}\.\d+(?:\.\d+)?)\s", banner)
    return {
        "pci": _pci(root),
        "module_loaded": True if banner else "nvidia" in modules if modules else None,
        "module_version": files.read(root, "sys/module/nvidia/version")
        or (in_banner and in_banner.group(1)),
        "nodes": [
            {"path": "/" + node, "group": _group(root, node), "usable": _usable(root, node)}
            for node in device_nodes(root)
        ],
        "container": _in_container(root),
        "wsl": _wsl(root),
        "jetson": files.exists(root, "etc/nv_tegra_release")
        or files.read(root, "sys/devices/soc0/family") == "Tegra",
        "amd_gpus": amd_gpus(root),
    }


def device_nodes(root: str) -> list[str]:
    names = [
        n for n in files.listing(root, "dev") if re.match(r"nvidia(ctl|-uvm|\d+)$|kfd$|dxg$", n)
    ]
    names += ["dri/" + n for n in files.listing(root, "dev/dri") if n.startswith("renderD")]
    return ["dev/" + name for name in names]


def _usable(root: str, node: str) -> bool:
    return os.access(os.path.join(root, node), os.R_OK | os.W_OK)


def _group(root: str, node: str) -> str | None:
    gid = or_none(lambda: os.stat(os.path.join(root, node)).st_gid)
    rows = (line.split(":") for line in (files.read(root, "etc/group") or "").splitlines())
    return next((row[0] for row in rows if row[2:3] == [str(gid)]), None)


def _pci(root: str) -> list[dict[str, object]] | None:
    """The GPUs on the PCI bus. None when the bus cannot be seen, which proves nothing."""
    bus = os.path.join(root, BUS)
    classes = {address: files.read(bus, address, "class") for address in files.listing(bus)}
    if not classes or None in classes.values():
        return None
    gpus = (_pci_gpu(bus, a) for a, kind in classes.items() if str(kind).startswith(GPU_CLASSES))
    return [gpu for gpu in gpus if gpu["vendor"]]


def driven_gpus(root: str) -> list[dict[str, object]]:
    """The cards that NVIDIA's or AMD's driver has taken. It reads far less than the whole bus."""
    names = (n for d in ("nvidia", "amdgpu") for n in files.listing(root, "sys/bus/pci/drivers", d))
    return [_pci_gpu(os.path.join(root, BUS), name) for name in names if ":" in name]


def slot_width(root: str, address: str) -> int | None:
    """The lanes of the port that a card is plugged into."""
    port = os.path.dirname(os.path.realpath(os.path.join(root, BUS, address)))
    lanes = files.read(port, "max_link_width")
    return int(str(lanes)) if lanes in ("1", "2", "4", "8", "16", "32") else None


def _pci_gpu(bus: str, address: str) -> dict[str, object]:
    folder = os.path.join(bus, address)

    def number(name: str) -> int | None:
        return or_none(lambda: int(files.read(folder, name) or "", 16))

    def header() -> bytes:
        with open(os.path.join(folder, "config"), "rb", buffering=0) as config:
            return config.read(2)

    # Reading the configuration of a sleeping laptop GPU would wake it.
    asleep = files.read(folder, "power/runtime_status") == "suspended"
    is_virtual = files.exists(folder, "physfn")  # Such a function always reads as all ones.
    return {
        "address": address,
        "vendor": VENDORS.get(number("vendor") or 0),
        "device": number("device"),
        "driver": or_none(lambda: os.path.basename(os.readlink(os.path.join(folder, "driver")))),
        "off_bus": not (asleep or is_virtual) and or_none(header) == b"\xff\xff",
    }


def _in_container(root: str) -> bool:
    groups = files.read(root, "proc/1/cgroup") or ""
    marks = (".dockerenv", "run/.containerenv", ".singularity.d", "run/secrets/kubernetes.io")
    return any(files.exists(root, mark) for mark in marks) or bool(
        re.search(r"docker|kubepods|containerd|/lxc", groups)
    )


def _wsl(root: str) -> int | None:
    release = files.read(root, "proc/sys/kernel/osrelease") or ""
    if release.endswith("-Microsoft"):
        return 1
    return 2 if "microsoft" in release.lower() or files.exists(root, "dev/dxg") else None


def amd_gpus(root: str) -> list[dict[str, object]]:
    """ROCm's topology, in the order that HIP numbers it."""
    folder = os.path.join(root, "sys/devices/virtual/kfd/kfd/topology/nodes")
    gpus: list[dict[str, object]] = []
    for node in sorted(filter(str.isdigit, files.listing(folder)), key=int):
        text = files.read(folder, node, "properties") or ""
        values = {key: int(value) for key, value in re.findall(r"^(\w+) (\d+)", text, re.M)}
        target = values.get("gfx_target_version")
        if target:  # A CPU node has none.
            gfx = f"gfx{target // 10000}{target // 100 % 100:x}{target % 100:x}"
            shared = values.get("cpu_cores_count", 0) > 0
            gpus.append({"index": len(gpus), "gfx": gfx, "integrated": shared, **_amd_ids(values)})
    return gpus


def _amd_ids(values: dict[str, int]) -> dict[str, str | None]:
    """Its PCI address, and the UUID by which ROCR_VISIBLE_DEVICES can name it."""
    place, unique = values.get("location_id"), values.get("unique_id")
    address = None
    if place is not None:
        address = (
            f"{values.get('domain', 0):04x}:{place >> 8:02x}:{place >> 3 & 31:02x}.{place & 7}"
        )
    return {"address": address, "uuid": f"GPU-{unique:016x}" if unique else None}


def _macos() -> dict[str, object]:
    import ctypes

    libc = ctypes.CDLL(None)

    def sysctl(name: bytes) -> bytes:
        value, size = ctypes.create_string_buffer(64), ctypes.c_size_t(64)
        failed = libc.sysctlbyname(name, value, ctypes.byref(size), None, ctypes.c_size_t(0))
        return b"" if failed else value.value

    return {
        "rosetta": sysctl(b"sysctl.proc_translated") == b"\x01",
        "macos": sysctl(b"kern.osproductversion").decode("ascii", "replace") or None,
    }


def _windows_pci() -> list[dict[str, object]] | None:
    import ctypes

    return windows_gpus(ctypes.CDLL("cfgmgr32"))


def windows_gpus(manager: Any) -> list[dict[str, object]] | None:
    """The GPUs that Windows' configuration manager lists on the PCI bus, driver or not."""
    import ctypes

    present_on_enumerator, size = 0x101, ctypes.c_ulong()
    if manager.CM_Get_Device_ID_List_SizeW(ctypes.byref(size), "PCI", present_on_enumerator):
        return None
    names = ctypes.create_unicode_buffer(size.value)
    if manager.CM_Get_Device_ID_ListW("PCI", names, size, present_on_enumerator):
        return None
    devices = re.findall(r"(PCI\\VEN_(\w{4})&DEV_(\w{4})[^\0]*)", "".join(names[:]), re.I)
    gpus: list[dict[str, object]] = []
    for name, vendor, device in devices:
        if int(vendor, 16) not in VENDORS:
            continue
        kind = _windows_class(manager, name)
        if kind is None:
            return None  # It may be a GPU, so the list would prove nothing.
        if kind.startswith(GPU_CLASSES):  # The same vendors make audio functions and bridges.
            gpus.append({"vendor": VENDORS[int(vendor, 16)], "device": int(device, 16)})
    return gpus if devices else None


def _windows_class(manager: Any, name: str) -> str | None:
    """A device's PCI class, from its compatible ids: one of them reads `PCI\\CC_0300`."""
    import ctypes

    compatible_ids, node, ids = 3, ctypes.c_ulong(), ctypes.create_unicode_buffer(2048)
    size = ctypes.c_ulong(ctypes.sizeof(ids))
    if manager.CM_Locate_DevNodeW(ctypes.byref(node), name, 0):
        return None
    manager.CM_Get_DevNode_Registry_PropertyW(
        node, compatible_ids, None, ids, ctypes.byref(size), 0
    )
    found = re.search(r"CC_(\w{4})", "".join(ids[:]), re.I)
    return "0x" + found.group(1) if found else None
