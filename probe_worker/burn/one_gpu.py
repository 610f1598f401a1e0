"""The burn of one GPU, in a process that sees no other."""

from __future__ import annotations

from probe_worker.burn import admission, memory, products, timing
from probe_worker.burn.sensors import Sensors
from probe_worker.machine import libcuda
from probe_worker.session import Session, Stop, or_none


def look(session: Session) -> None:
    """Runs before this process has a context, when whoever holds the GPU is someone else."""
    uuid = address = instance = None
    if session.backend == "cuda":
        for gpu in libcuda.describe(session) or ():
            uuid, address = str(gpu.get("uuid") or ""), str(gpu.get("address") or "")
            instance = libcuda.instance_uuid()
    elif session.backend == "rocm":
        found = session.torch.cuda.get_device_properties(0)
        address = or_none(
            lambda: f"{found.pci_domain_id:04x}:{found.pci_bus_id:02x}:{found.pci_device_id:02x}.0"
        )
    session.calling("nvmlInit")
    session.kept["sensors"] = Sensors(uuid, address, instance)


def burn(session: Session) -> None:
    sensors = session.kept.get("sensors") or Sensors(None, None)
    session.measured(before=sensors.before)
    free_mib, total_mib = memory.room_mib(session)
    in_use = admission.is_in_use(sensors, free_mib, total_mib)
    session.measured(in_use=in_use, holders=sensors.holders, cores=or_none(timing.usable_cores))
    if in_use and not session.job["force"]:
        raise Stop
    try:
        products.multiply(session, sensors, free_mib)
        memory.pattern_test(session)
        memory.bandwidth(session)
    finally:
        session.calling("nvmlDeviceGetFieldValues")
        session.measured(after=sensors.finish())
