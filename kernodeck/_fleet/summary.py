"""A fleet's reports, grouped by verdict, with the nodes that differ from the rest."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from kernodeck._diagnose.case import Case
from kernodeck._fleet.nodes import fold
from kernodeck._model.batch import Batch, Entry
from kernodeck._model.evidence import Evidence
from kernodeck._model.report import Report, to_data


@dataclass(frozen=True)
class Group:
    code: str
    nodes: str
    count: int
    _first: Entry


@dataclass(frozen=True)
class Oddity:
    fact: str
    value: str | int
    usual: str | int
    nodes: str


class Fleet:
    def __init__(self, nodes: list[str], keep_evidence: bool) -> None:
        self._nodes, self._keep_evidence = nodes, keep_evidence
        self.reports: dict[str, Report] = {}
        self._facts: dict[str, dict[str, str | int]] = {"driver": {}, "torch": {}, "gpu_count": {}}

    def add(self, node: str, report: Report) -> None:
        e = report._evidence
        known = {
            "driver": Case(e).driver_version,
            "torch": report.pytorch.version,
            "gpu_count": len(e.nvml.gpus)
            if e.nvml.gpus is not None
            else len(report.devices) or None,
        }
        for fact, value in known.items():
            if value is not None:
                self._facts[fact][node] = value
        slim = replace(
            report, _evidence=Evidence(e.target, e.plan, run=e.run and replace(e.run, stages=()))
        )
        self.reports[node] = report if self._keep_evidence else slim

    def batch(self) -> Batch:
        entries = tuple(Entry(node, self.reports[node]) for node in self._nodes)
        return Batch(
            entries,
            {"groups": to_data(groups_of(entries)), "odd_ones_out": to_data(self.oddities())},
        )

    def oddities(self) -> list[Oddity]:
        found = []
        for fact, values in self._facts.items():
            counts = Counter(values[node] for node in self._nodes if node in values).most_common()
            for value, _ in counts[1:]:
                nodes = fold(node for node, own in values.items() if own == value)
                found.append(Oddity(fact, value, counts[0][0], nodes))
        return found


def groups_of(entries: tuple[Entry, ...]) -> list[Group]:
    """Failures first. Nodes with one code and different causes are told apart."""
    members: dict[Any, list[Entry]] = {}
    for entry in sorted(entries, key=lambda entry: entry.report.ok):
        first = entry.report.findings[0] if not entry.report.ok else None
        members.setdefault((entry.report.code, first and first.next_step), []).append(entry)
    return [
        Group(code, fold(entry.name for entry in group), len(group), group[0])
        for (code, _), group in members.items()
    ]
