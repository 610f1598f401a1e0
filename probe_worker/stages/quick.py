"""The stages of `--quick`, which imports no torch: files, and NVIDIA's driver API."""

from __future__ import annotations

import ctypes
import os
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p, create_string_buffer

from probe_worker import files
from probe_worker.machine import libcuda
from probe_worker.session import Session, Stop
from probe_worker.stages.backends import MIB
from probe_worker.stages.compute import spare_an_exclusive_gpu
from probe_worker.stages.package import read_build

BLOCK = 64 << 10
SEGMENT = 2 * MIB  # The least that torch asks the driver for. With less free, the GPU is full.


class DriverError(Exception):
    def __init__(self, call: str, error_code: int) -> None:
        super().__init__(f"{call} returned {error_code}")
        self.error_code = error_code


def _call(session: Session, name: str, *arguments: object) -> None:
    session.calling(name)
    result = getattr(ctypes.CDLL(files.LIBCUDA), name)(*arguments)
    if result:
        raise DriverError(name, result)


def _applies(session: Session) -> bool:
    """Only NVIDIA's driver has a path without torch. The parent reports the rest as unchecked."""
    return session.backend == "cuda"


def build(session: Session) -> None:
    spec = session.path.find("torch")
    backend = read_build(os.path.dirname(str(spec and spec.origin))).get("backend")
    if backend is None:
        raise FileNotFoundError("torch/version.py is missing, or names no version")
    session.choose_backend(str(backend))


def driver(session: Session) -> None:
    if not _applies(session):
        return
    gpus = libcuda.describe(session)
    if gpus is None:
        raise Stop
    for gpu in gpus:
        if isinstance(gpu["error"], int):  # torch would start on none of them.
            raise DriverError("cuDeviceGetName", gpu["error"])
    session.facts("torch", count=len(gpus), gpus=gpus)


def count(session: Session) -> int:
    found = c_int()
    if _applies(session):
        _call(session, "cuInit", 0)
        _call(session, "cuDeviceGetCount", byref(found))
    return found.value


def devices(session: Session) -> None:
    if _applies(session) and session.job.device_index >= count(session):
        raise Stop


def allocate(session: Session) -> None:
    if not _applies(session):
        return
    spare_an_exclusive_gpu(session)
    device, context, pointer = c_int(), c_void_p(), c_uint64()
    free, total = c_size_t(), c_size_t()
    _call(session, "cuDeviceGet", byref(device), session.job.device_index)
    _call(session, "cuDevicePrimaryCtxRetain", byref(context), device)
    _call(session, "cuCtxSetCurrent", context)
    _call(session, "cuMemGetInfo_v2", byref(free), byref(total))
    session.facts("compute", free_mib=free.value // MIB)
    sent, back = os.urandom(BLOCK), create_string_buffer(BLOCK)
    _call(session, "cuMemAlloc_v2", byref(pointer), c_size_t(SEGMENT))
    _call(session, "cuMemcpyHtoD_v2", pointer, sent, c_size_t(BLOCK))
    _call(session, "cuMemcpyDtoH_v2", back, pointer, c_size_t(BLOCK))
    wrong = 0 if back.raw == sent else sum(a != b for a, b in zip(sent, back.raw))
    session.facts("compute", wrong_bytes=wrong)


def synchronize(session: Session) -> None:
    if _applies(session):
        _call(session, "cuCtxSynchronize")
