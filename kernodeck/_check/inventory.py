"""The answer of `kernodeck devices`: torch's GPUs and the physical ones, matched by UUID."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from kernodeck._gpu.errors import NONE_VISIBLE
from kernodeck._gpu.usable_gpus import hardware_of, usable_gpus
from kernodeck._model.facts import Gpu, Holder
from kernodeck._model.hardware import GpuHealth
from kernodeck._model.report import SCHEMA_VERSION, Finding, Report, Status
from kernodeck._rules.case import Case

NO_TORCH_NEEDED = ("torch_missing", "cpu_build", "devices_masked")


@dataclass(frozen=True)
class Listed:
    index: int | None  # As torch numbers it. None if it is hidden.
    physical_index: int | None  # As nvidia-smi does.
    name: str | None
    capability: str | None
    memory_total_mib: int | None
    memory_free_mib: int | None
    hidden: bool | None
    process_count: int | None
    temperature_c: int | None
    power_w: float | None
    power_limit_w: float | None
    utilization_percent: int | None
    clock_mhz: int | None
    clock_limits: tuple[str, ...] | None
    pcie_generation: int | None
    pcie_width: int | None
    _health: GpuHealth
    _mute: bool = False
    _uuid: str | None = None
    _holders: tuple[Holder, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Inventory:
    schema_version: int = SCHEMA_VERSION
    status: Status
    code: str | None  # None when the list is complete. Nothing was computed, so it is never `ok`.
    exit_code: int
    devices: tuple[Listed, ...]
    findings: tuple[Finding, ...]
    _masks: dict[str, str] = field(default_factory=dict)
    _python: str | None = None
    _by_driver: bool = False  # Whether the indices are the driver's, as torch could not give any.


def inventory(report: Report) -> Inventory:
    case = Case(report._evidence)
    e = case.evidence
    devices = sorted(
        _devices(case), key=lambda d: (d.physical_index is None, d.physical_index or 0)
    )
    complete = report.ok or (bool(devices) and report.code in NO_TORCH_NEEDED)
    return Inventory(
        status="ok" if complete else report.status,
        code=None if complete else report.code,
        exit_code=0 if complete else report.exit_code,
        devices=tuple(devices),
        # With the list complete, what torch makes of it is a remark.
        findings=tuple(
            replace(f, severity="warning") if complete and f.severity == "error" else f
            for f in report.findings
        ),
        _masks={name: case.variables[name] for name in case.masks},
        _python=e.python.executable,
        _by_driver=bool(e.libcuda.gpus) and not e.torch.gpus,
    )


def _devices(case: Case) -> Iterator[Listed]:
    e = case.evidence
    pairs, unseen = _matched(case)
    by_torch_index = {gpu.index: gpu.health for gpu in usable_gpus(e)}
    by_physical_index = {gpu.index: gpu for gpu in hardware_of(e).gpus if gpu.vendor == "nvidia"}
    for gpu, twin in pairs:
        health = by_physical_index.get(twin.index) if twin else by_torch_index.get(gpu.index)
        yield _listed(gpu, twin, False, health)
    hidden = bool(case.masks) if pairs or e.libcuda.init in NONE_VISIBLE else None
    yield from (_listed(None, gpu, hidden, by_physical_index.get(gpu.index)) for gpu in unseen)


def _matched(case: Case) -> tuple[list[tuple[Gpu, Gpu | None]], list[Gpu]]:
    """Each visible GPU with its physical one, and the physical ones that are left over."""
    e = case.evidence
    visible = e.torch.gpus or e.libcuda.gpus  # Without torch, the driver has the same order.
    physical = {gpu.uuid or gpu.index: gpu for gpu in e.nvml.gpus or ()}
    uuids = {gpu.index: gpu.uuid for gpu in e.libcuda.gpus if case.backend in ("cuda", "cpu", None)}
    pairs = [(gpu, physical.pop(uuids.get(gpu.index) or gpu.uuid or "", None)) for gpu in visible]
    left = list(physical.values())
    # A GPU that does not answer gives no UUID. If one is left on each side, they are the same.
    if len(left) == sum(twin is None for _, twin in pairs) == 1 and not case.masks:
        return [(gpu, twin or left[0]) for gpu, twin in pairs], []
    return pairs, left


def _listed(
    visible: Gpu | None, physical: Gpu | None, hidden: bool | None, health: GpuHealth | None
) -> Listed:
    known = physical if physical and physical.name else visible or physical or Gpu()
    holders = physical.holders if physical else None
    health = health or GpuHealth()
    return Listed(
        index=visible.index if visible else None,
        physical_index=physical.index if physical else None,
        name=known.name,
        capability=known.capability if physical else known.gfx or known.capability,
        memory_total_mib=known.total_mib,
        memory_free_mib=known.free_mib,
        hidden=hidden,
        process_count=None if holders is None else len(holders),
        temperature_c=health.temperature_c,
        power_w=health.power_w,
        power_limit_w=health.power_limit_w,
        utilization_percent=health.utilization_percent,
        clock_mhz=health.clock_mhz,
        clock_limits=health.clock_limits,
        pcie_generation=health.pcie_generation,
        pcie_width=health.pcie_width,
        _health=health,
        _mute=any(gpu and gpu.error for gpu in (visible, physical)),
        _uuid=known.uuid,
        _holders=holders or (),
    )
