"""Finds the readers of each GPU's own health. They need no torch, and make no context on a GPU."""

from __future__ import annotations

from probe_worker import files
from probe_worker.machine import host
from probe_worker.machine import nvml as library
from probe_worker.machine.nvml_health import NvidiaGpu

TYPE_CHECKING = False
if TYPE_CHECKING:
    from probe_worker.machine.amd_health import AmdGpu


def find(uuid: str | None, address: str | None = None) -> NvidiaGpu | AmdGpu | None:
    """The GPU with this UUID (`GPU-...`), or else this PCI address (`0000:3b:00.0`).

    Its `sensors()` and `everything()` give plain values, which load as a `GpuHealth`.
    """
    gpus = every_gpu()
    for key, wanted in (("uuid", uuid), ("address", address)):
        for gpu in gpus:
            if wanted and str(gpu.identity.get(key)).lower() == wanted.lower():
                return gpu
    return None


def every_gpu() -> list[NvidiaGpu | AmdGpu]:
    nvml, _ = start_nvml()
    nvidia = [NvidiaGpu(nvml, index) for index in range(nvml.count() or 0)] if nvml else []
    return [*nvidia, *amd_gpus("/")]


def amd_gpus(root: str) -> list[AmdGpu]:
    if not files.exists(root, "sys/devices/virtual/kfd"):
        return []
    from probe_worker.machine import amd_health

    return [amd_health.AmdGpu(root, listed) for listed in host.amd_gpus(root)]


def start_nvml() -> tuple[library.Nvml | None, int | None]:
    """The library if it started, and its result if it exists."""
    try:
        nvml = library.Nvml()
    except OSError:
        return None, None
    result = nvml.call("nvmlInit_v2")
    return (None if result else nvml), result
