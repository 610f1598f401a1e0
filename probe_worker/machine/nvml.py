"""NVIDIA's management library: every GPU in nvidia-smi's order, whatever the mask says."""

from __future__ import annotations

import ctypes
import sys
from ctypes import byref, c_int, c_uint, c_uint64, c_void_p, create_string_buffer

from probe_worker import files
from probe_worker.session import Session

LIBRARY = "nvml.dll" if sys.platform == "win32" else "libnvidia-ml.so.1"
FUNCTION_NOT_FOUND = 13
MAX_PROCESSES = 128


class Process(ctypes.Structure):
    _fields_ = (("pid", c_uint), ("used", c_uint64), ("instances", c_uint * 2))


class _WideProcess(ctypes.Structure):
    """Drivers 535.43 to 535.86 added a field to `_v3`, which later ones took out again."""

    _fields_ = (*Process._fields_, ("protected", c_uint64))


class Nvml:
    """Each symbol is looked up on its own, since every driver lacks some."""

    def __init__(self) -> None:
        self._library = ctypes.CDLL(LIBRARY)

    def call(self, name: str, *arguments: object) -> int:
        function = getattr(self._library, name, None)
        return function(*arguments) if function else FUNCTION_NOT_FOUND

    def text(self, name: str, *arguments: object) -> str | None:
        buffer = create_string_buffer(96)
        failed = self.call(name, *arguments, buffer, len(buffer))
        return None if failed else buffer.value.decode("utf-8", "replace")

    def numbers(self, name: str, count: int, *arguments: object) -> list[int]:
        values = [c_int() for _ in range(count)]
        failed = self.call(name, *arguments, *map(byref, values))
        return [] if failed else [value.value for value in values]

    def count(self) -> int | None:
        return next(iter(self.numbers("nvmlDeviceGetCount_v2", 1)), None)


def describe(session: Session) -> None:
    session.calling("dlopen")
    try:
        nvml = Nvml()
    except OSError:
        session.facts("nvml", loaded=False)
        return
    session.facts("nvml", loaded=True)
    session.calling("nvmlInit")
    result = nvml.call("nvmlInit_v2")
    session.facts("nvml", init=result)
    if result:
        return
    driver = nvml.text("nvmlSystemGetDriverVersion")
    session.facts("nvml", driver=driver)
    session.calling("nvmlDeviceGetHandleByIndex")
    count = nvml.count()
    if count is not None:
        session.facts("nvml", gpus=[_describe(nvml, index, driver) for index in range(count)])


def _describe(nvml: Nvml, index: int, driver: str | None) -> dict[str, object]:
    handle, memory = c_void_p(), (c_uint64 * 3)()
    error = nvml.call("nvmlDeviceGetHandleByIndex_v2", index, byref(handle))
    if error:
        return {"index": index, "error": error}
    measured = nvml.call("nvmlDeviceGetMemoryInfo", handle, memory) == 0
    capability = nvml.numbers("nvmlDeviceGetCudaComputeCapability", 2, handle)
    return {
        "index": index,
        **identity(nvml, handle),
        "capability": ".".join(map(str, capability)) or None,
        "total_mib": memory[0] >> 20 if measured else None,
        "free_mib": memory[1] >> 20 if measured else None,
        "compute_mode": next(iter(nvml.numbers("nvmlDeviceGetComputeMode", 1, handle)), None),
        "holders": holders(nvml, handle, driver),
    }


def identity(nvml: Nvml, handle: c_void_p) -> dict[str, object]:
    pci = create_string_buffer(128)
    nvml.call("nvmlDeviceGetPciInfo_v3", handle, pci)  # It starts with the address, as text.
    return {
        "name": nvml.text("nvmlDeviceGetName", handle),
        "uuid": nvml.text("nvmlDeviceGetUUID", handle),
        "address": pci.value.decode("ascii", "replace").lower() or None,
        "mig": nvml.numbers("nvmlDeviceGetMigMode", 2, handle)[:1] == [1],
    }


def holders(nvml: Nvml, handle: c_void_p, driver: str | None) -> list[dict[str, object]] | None:
    computing = _processes(nvml, handle, "Compute", driver)
    if computing is None:
        return None
    drawing = _processes(nvml, handle, "Graphics", driver) or {}
    return [
        {
            "pid": pid,
            "name": files.read(f"/proc/{pid}/comm"),
            # All ones stands for "not available", as under Windows.
            "used_mib": used >> 20 if used < 1 << 63 else None,
            "graphics": pid in drawing,
            "compute": pid in computing,
            "masked": _started_with_a_mask(pid),
        }
        for pid, used in {**drawing, **computing}.items()
    ]


def _processes(
    nvml: Nvml, handle: c_void_p, kind: str, driver: str | None
) -> dict[int, int] | None:
    release = [int(part) for part in (driver or "").split(".")[:2] if part.isdigit()]
    wide = [535, 43] <= release <= [535, 86]
    for version, layout in (("v3", _WideProcess if wide else Process), ("v2", Process)):
        count, found = c_uint(MAX_PROCESSES), (layout * MAX_PROCESSES)()
        name = f"nvmlDeviceGet{kind}RunningProcesses_{version}"
        if nvml.call(name, handle, byref(count), found) == 0:
            return {process.pid: process.used for process in found[: count.value]}
    return None


def _started_with_a_mask(pid: int) -> bool | None:
    variables = files.read(f"/proc/{pid}/environ")
    return "\0CUDA_VISIBLE_DEVICES=" in "\0" + variables if variables else None
