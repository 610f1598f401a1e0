"""`fleet --burn`: each GPU against those of the same model on all the nodes."""

from collections.abc import Iterator, Mapping
from statistics import median, median_high
from typing import NamedTuple

from kernodeck._check.build_report import with_failing_gpus
from kernodeck._check.optional._burn_speed import MEMORY, PRODUCTS, Measure, slow
from kernodeck._formats.burn_text import figures_of, kind_of
from kernodeck._model.report import Finding, Report
from kernodeck._model.text import printable


class Speed(NamedTuple):
    node: str
    gpu: int
    figure: float


def _by_kind(
    reports: Mapping[str, Report], measure: Measure
) -> dict[tuple[str, str, int], list[Speed]]:
    kinds: dict[tuple[str, str, int], list[Speed]] = {}
    for node, report in reports.items():
        for gpu in figures_of(report):
            if (kind := kind_of(gpu)) and gpu.get(measure.key):
                speed = Speed(node, gpu["index"], gpu[measure.key])
                kinds.setdefault(kind, []).append(speed)
    return kinds


def _usual(speeds: list[Speed]) -> float:
    """With two nodes a plain median would lie between them, and hide half of the gap."""
    by_node: dict[str, list[float]] = {}
    for speed in speeds:
        by_node.setdefault(speed.node, []).append(speed.figure)
    return median_high(map(median, by_node.values()))


def compared(reports: Mapping[str, Report]) -> dict[str, Report]:
    """A node whose GPUs are all slow, or that has only one, passes alone and fails here."""
    behind: dict[str, dict[int, Finding]] = {}
    # A GPU's products are the more telling, so their finding replaces that of its memory.
    for measure in (MEMORY, PRODUCTS):
        for speeds in _by_kind(reports, measure).values():
            usual = _usual(speeds)
            for node, gpu, own in speeds:
                if reports[node].ok and own < measure.share * usual:
                    finding = slow(measure, own, usual, " in the fleet")
                    behind.setdefault(node, {})[gpu] = finding
    return {
        node: with_failing_gpus(report, "burn", behind[node]) if node in behind else report
        for node, report in reports.items()
    }


def summary(reports: Mapping[str, Report]) -> Iterator[str]:
    """A sentence for each model."""
    if short := [n for n, r in reports.items() if any(g["short_of_cores"] for g in figures_of(r))]:
        yield f"Speed was not judged on {len(short)} of the nodes, which gave it fewer cores than GPUs."
    for (name, dtype, _), speeds in _by_kind(reports, PRODUCTS).items():
        slowest = min(speeds, key=lambda speed: speed.figure)
        yield printable(
            f"{len(speeds)} x {name}: the usual speed is {PRODUCTS.shown(_usual(speeds))} in "
            f"{dtype}. The slowest is GPU {slowest.gpu} of {slowest.node}, at "
            f"{PRODUCTS.shown(slowest.figure)}."
        )
