"""What each GPU reports of its own health, and what the kernel log says of it."""

from __future__ import annotations

import sys

from probe_worker.machine import gpu_health, host
from probe_worker.machine.nvml_health import NvidiaGpu
from probe_worker.session import Session, or_none


def probe(session: Session) -> None:
    """Each GPU is sent as it is read, so that one which hangs does not cost the earlier ones."""
    if sys.platform == "linux":
        from probe_worker.machine import linux_kernel

        session.measured(log=or_none(lambda: linux_kernel.driver_log("/")))
        session.measured(bus=host.driven_gpus("/"))
    readings = [_known(gpu.everything()) for gpu in gpu_health.amd_gpus("/")]
    session.measured(gpus=readings)
    session.calling("nvmlInit")
    nvml, result = gpu_health.start_nvml()
    session.measured(nvml_init=result)
    if nvml is None:
        return
    session.calling("nvmlDeviceGetFieldValues")
    count = nvml.count()
    if count is not None:
        session.measured(count=count)
        for index in range(count):
            readings.append(_known(NvidiaGpu(nvml, index).everything()))
            session.measured(gpus=readings)


def _known(values: dict[str, object]) -> dict[str, object]:
    return {name: value for name, value in values.items() if value is not None}
