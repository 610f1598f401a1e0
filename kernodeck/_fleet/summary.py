"""A fleet's reports, grouped by verdict, with the nodes that differ from the rest."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from kernodeck._check.optional._burn_result import burnt_gpus
from kernodeck._fleet.node_names import fold
from kernodeck._gpu.rdma_ports import described, fabric_ports
from kernodeck._gpu.usable_gpus import usable_gpus
from kernodeck._model.batch import Batch, Entry
from kernodeck._model.evidence import Evidence
from kernodeck._model.facts import Gpu, Python, Torch
from kernodeck._model.hardware import GpuHealth
from kernodeck._model.report import Finding, Report, to_data
from kernodeck._rules.case import Case
from kernodeck._rules.hardware.readings import is_slowed, links_up

# A GPU with more than both of these in use is somebody's. Our own context takes less.
IN_USE_MIB, IN_USE_SHARE = 2048, 0.05
# What nodes are compared by: the name in the JSON, and the words for it.
FACTS = {
    "driver": "the driver",
    "torch": "PyTorch",
    "gpu_count": "the number of GPUs",
    "gpu_name": "the GPU model",
    "power_limit_w": "the power limit",
    "pcie_link": "the best PCIe link",
    "nvlinks_up": "the number of working NVLinks",
    "ecc": "ECC",
    "slowed_gpus": "the number of GPUs that are hot or slowed down",
    "rdma_ports": "the set of active RDMA ports",
}


@dataclass(frozen=True)
class Group:
    code: str
    nodes: str
    count: int
    _members: tuple[Entry, ...]


@dataclass(frozen=True)
class Oddity:
    fact: str
    value: str | int
    usual: str | int
    nodes: str
    _tied: bool


class Fleet:
    def __init__(self, nodes: list[str], keep_evidence: bool) -> None:
        self._nodes, self._keep_evidence = nodes, keep_evidence
        self.reports: dict[str, Report] = {}
        self.in_use: set[str] = set()
        # Each node's value, by fact and by the model of GPU among which it is compared.
        self._facts: dict[tuple[str, str], dict[str, str | int]] = defaultdict(dict)

    def add(self, node: str, report: Report) -> None:
        e, listed = report._evidence, report._evidence.nvml.gpus
        gpus = burnt_gpus(e) or [gpu.health for gpu in usable_gpus(e)]
        model = ", ".join(sorted({gpu.name for gpu in gpus if gpu.name}))
        known = {
            "driver": Case(e).driver_version,
            "torch": report.pytorch.version,
            "gpu_count": (len(report.devices) or None) if listed is None else len(listed),
            "gpu_name": model or None,
        }
        alike = _hardware_facts(gpus)
        alike["rdma_ports"] = None if e.rdma.ports is None else described(fabric_ports(e.rdma))
        for among, facts in (("", known), (model, alike)):
            for fact, value in facts.items():
                if value is not None:
                    self._facts[fact, among][node] = value
        if _is_in_use(report):
            self.in_use.add(node)
        self.reports[node] = report if self._keep_evidence else replace(report, _evidence=_slim(e))

    def batch(self, **further: object) -> Batch:
        """`further` are more keys for the JSON."""
        entries = tuple(Entry(node, self.reports[node]) for node in self._nodes)
        summary = {"groups": groups_of(entries), "odd_ones_out": self.oddities(), **further}
        return Batch(entries, to_data(summary))

    def oddities(self) -> list[Oddity]:
        found = []
        for fact, among in sorted(self._facts, key=lambda key: (list(FACTS).index(key[0]), key)):
            values = self._facts[fact, among]
            counts = Counter(values[node] for node in self._nodes if node in values).most_common()
            for value, count in counts[1:]:
                nodes = fold(node for node, own in values.items() if own == value)
                found.append(Oddity(fact, value, counts[0][0], nodes, count == counts[0][1]))
        return found


def _is_in_use(report: Report) -> bool:
    """An integrated GPU's memory is the host's, so its use says nothing."""
    e = report._evidence
    seen = [*e.torch.gpus, *e.libcuda.gpus]
    seen += (gpu for part in e.gpu_parts for gpu in (*part.torch.gpus, *part.libcuda.gpus))
    sizes = ((gpu.memory_total_mib, gpu.memory_free_mib) for gpu in report.devices)
    return not any(gpu.integrated for gpu in seen) and any(
        total and free is not None and total - free > max(IN_USE_MIB, IN_USE_SHARE * total)
        for total, free in sizes
    )


def _hardware_facts(gpus: list[GpuHealth]) -> dict[str, str | int | None]:
    """What nodes with one model of GPU should have alike. A node's worst GPU speaks for it."""

    def least(values: Iterable[float | None]) -> int | None:
        return min((round(value) for value in values if value is not None), default=None)

    links = [
        (gpu.max_pcie_generation, gpu.best_pcie_width)
        for gpu in gpus
        if gpu.max_pcie_generation and gpu.best_pcie_width
    ]
    ecc = least(gpu.ecc_enabled for gpu in gpus)
    return {
        "power_limit_w": least(gpu.power_limit_w for gpu in gpus),
        "pcie_link": "Gen {} x{}".format(*min(links)) if links else None,
        "nvlinks_up": least(links_up(gpu) for gpu in gpus if gpu.nvlinks),
        "ecc": None if ecc is None else "on" if ecc else "off",
        "slowed_gpus": sum(map(is_slowed, gpus))
        if any(g.clock_limits is not None for g in gpus)
        else None,
    }


def _slim(evidence: Evidence) -> Evidence:
    """A large fleet keeps only what its text and its metrics need."""
    gpus = usable_gpus(evidence)
    listed = tuple(Gpu(g.index, address=g.health.address) for g in gpus if g.index is not None)
    return Evidence(
        evidence.target,
        evidence.plan,
        run=evidence.run and replace(evidence.run, stages=()),
        check_parts=tuple(part for part in evidence.check_parts if part.check == "hardware"),
        python=Python(variables=evidence.python.variables),
        torch=Torch(backend=evidence.torch.backend, gpus=listed),
    )


def warnings_of(entries: Iterable[Entry]) -> list[tuple[Finding, list[str]]]:
    """Each kind of warning about hardware or network, as the first node gave it, and all with it."""
    found: dict[tuple[str, str | None], tuple[Finding, dict[str, None]]] = {}
    for entry in entries:
        for finding in entry.report.findings:
            if finding.severity == "warning" and finding._stage in ("hardware", "burn", "network"):
                kind = finding.code, finding.next_step
                found.setdefault(kind, (finding, {}))[1][entry.name] = None
    return [(finding, list(nodes)) for finding, nodes in found.values()]


def groups_of(entries: tuple[Entry, ...]) -> list[Group]:
    """Failures first. Nodes with one code and different causes are told apart."""
    members: dict[Any, list[Entry]] = {}
    for entry in sorted(entries, key=lambda entry: entry.report.ok):
        first = entry.report.findings[0] if not entry.report.ok else None
        cause = first and first.next_step
        if first and first.code == "not_checked":  # One step can serve several reasons.
            cause = (first._local or first).summary
        members.setdefault((entry.report.code, cause), []).append(entry)
    return [
        Group(code, fold(entry.name for entry in group), len(group), tuple(group))
        for (code, _), group in members.items()
    ]


def failed_gpus(group: Group) -> dict[str, str]:
    """Which GPUs failed and how, with the nodes of which that is true."""
    nodes: dict[str, list[str]] = {}
    for entry in group._members:
        devices = entry.report.devices
        failed = [f"GPU {d.index} {d.code}" for d in devices if d.status == "failed"]
        if failed and len(devices) > 1:
            nodes.setdefault(", ".join(failed), []).append(entry.name)
    return {gpus: fold(names) for gpus, names in nodes.items()}
