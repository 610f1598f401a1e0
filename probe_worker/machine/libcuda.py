"""NVIDIA's driver, asked directly and without torch. It makes no context on any GPU."""

from __future__ import annotations

import ctypes
import os
from ctypes import byref, c_int, c_size_t, create_string_buffer

from probe_worker import files
from probe_worker.session import Session

INTEGRATED, COMPUTE_MODE, MAJOR, MINOR = 18, 20, 75, 76  # CU_DEVICE_ATTRIBUTE_*
EXCLUSIVE_MODES = (1, 3)


def describe(session: Session) -> list[dict[str, object]] | None:
    """Returns the GPUs too, if the driver starts."""
    session.calling("dlopen")
    try:
        cuda = ctypes.CDLL(files.LIBCUDA)
    except OSError:
        session.facts("libcuda", loaded=False)
        return None
    paths = [p for p in files.mapped_libraries() if os.path.basename(p).startswith("libcuda.so")]
    session.facts("libcuda", loaded=True, path=paths[0] if paths else None)
    number = c_int()
    session.calling("cuDriverGetVersion")
    if cuda.cuDriverGetVersion(byref(number)) == 0 and number.value:
        session.facts("libcuda", cuda=f"{number.value // 1000}.{number.value % 1000 // 10}")
    session.calling("cuInit")
    result = cuda.cuInit(0)
    session.facts("libcuda", init=result)
    if result or cuda.cuDeviceGetCount(byref(number)):
        return None
    session.calling("cuDeviceGetName")
    gpus = [_describe(cuda, index) for index in range(number.value)]
    session.facts("libcuda", gpus=gpus)
    return gpus


def _describe(cuda: ctypes.CDLL, index: int) -> dict[str, object]:
    device, total = c_int(), c_size_t()
    name, bus = create_string_buffer(96), create_string_buffer(32)

    error = cuda.cuDeviceGet(byref(device), index)
    if error:
        return {"index": index, "error": error}
    error = cuda.cuDeviceGetName(name, len(name), device)
    cuda.cuDeviceGetPCIBusId(bus, len(bus), device)
    return {
        "index": index,
        "error": error or None,
        "name": name.value.decode("utf-8", "replace") or None,
        "capability": f"{_attribute(cuda, device, MAJOR)}.{_attribute(cuda, device, MINOR)}",
        "total_mib": None if cuda.cuDeviceTotalMem_v2(byref(total), device) else total.value >> 20,
        "uuid": _uuid(cuda, "cuDeviceGetUuid", device, "GPU"),
        "address": bus.value.decode("ascii", "replace").lower() or None,
        "compute_mode": _attribute(cuda, device, COMPUTE_MODE),
        "integrated": _attribute(cuda, device, INTEGRATED) == 1,
    }


def is_exclusive(index: int) -> bool:
    """Whether only one process at a time may have a context on this GPU. The driver has started."""
    cuda, device = ctypes.CDLL(files.LIBCUDA), c_int()
    if cuda.cuDeviceGet(byref(device), index):
        return False
    return _attribute(cuda, device, COMPUTE_MODE) in EXCLUSIVE_MODES


def instance_uuid() -> str | None:
    """The UUID that the first GPU has if it is a MIG instance. The driver has started."""
    cuda, device = ctypes.CDLL(files.LIBCUDA), c_int()
    if cuda.cuDeviceGet(byref(device), 0):
        return None
    return _uuid(cuda, "cuDeviceGetUuid_v2", device, "MIG")


def _attribute(cuda: ctypes.CDLL, device: c_int, which: int) -> int | None:
    value = c_int()
    return None if cuda.cuDeviceGetAttribute(byref(value), which, device) else value.value


def _uuid(cuda: ctypes.CDLL, call: str, device: c_int, prefix: str) -> str | None:
    uuid = create_string_buffer(16)
    if not hasattr(cuda, call) or getattr(cuda, call)(uuid, device):
        return None
    digits = uuid.raw.hex()
    return "-".join((prefix, digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]))
