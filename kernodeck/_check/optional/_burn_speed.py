"""Whether a GPU was slow in its burn, against its datasheet or against other GPUs."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from kernodeck._check.optional._burn_result import BurnResult
from kernodeck._gpu.datasheets import MEMORY_FLOOR, Datasheet, datasheet
from kernodeck._model import sensor_text
from kernodeck._model.evidence import Evidence
from kernodeck._model.hardware import GpuHealth
from kernodeck._model.report import Finding
from kernodeck._model.units import rate
from kernodeck._rules.case import Case
from kernodeck._rules.hardware import readings
from kernodeck._rules.hardware.faults import PCIE_DEGRADED
from kernodeck._rules.slow_gpu import GPU_SLOW, behind_its_like


class Measure(NamedTuple):
    key: str  # In the reported figures.
    scale: float
    unit: str
    verb: str
    share: float  # Of the others' median, under which a GPU is slow. Sound cards differ by 5%.

    def shown(self, figure: float) -> str:
        return rate(figure * self.scale, self.unit)


PRODUCTS = Measure("tflops", 1e12, "FLOP/s", "multiplies", 0.9)
MEMORY = Measure("memory_gb_s", 1e9, "B/s", "copies memory", 0.8)
HOST_COPY_SHARE = 0.6  # It counts only together with a link that is worse than the others'.
SHORTEST_PRODUCT_S = 50e-6  # The time of a shorter one is that of the CPU which launches it.
FULL_SIZE = 4096  # Smaller products cannot reach a datasheet's figure.


def is_comparable(figures: Mapping[str, Any]) -> bool:
    """Whether the speed in a GPU's reported figures is its own: no share of it, nor the CPU's."""
    is_held_back = figures.get("in_use") or figures.get("short_of_cores")
    return not is_held_back and _outlasts_its_launch(figures.get("size"), figures.get("tflops"))


def _outlasts_its_launch(size: int | None, tflops: float | None) -> bool:
    return bool(size and tflops and 2 * size**3 / (tflops * 1e12) >= SHORTEST_PRODUCT_S)


def is_short_of_cores(seen: BurnResult, evidence: Evidence) -> bool:
    """A GPU then waits for its process to get a turn, which even its own clock counts."""
    return seen.cores is not None and seen.cores < len(evidence.gpu_parts)


def _ran_freely(seen: BurnResult, evidence: Evidence) -> bool:
    return not (seen.in_use or is_short_of_cores(seen, evidence))


def datasheet_for(seen: BurnResult, case: Case) -> Datasheet | None:
    """None also where this card, or this run, is not what a datasheet describes."""
    state = seen.before or GpuHealth()
    capped = (state.power_limit_w or 0) < (state.default_power_limit_w or 0) * 0.99
    is_whole_card = not (state.mig or state.virtual or capped)
    if not (is_whole_card and _ran_freely(seen, case.evidence)) or (seen.size or 0) < FULL_SIZE:
        return None
    return datasheet(case.gpu.name if case.gpu else None)


def behind_datasheet(seen: BurnResult, case: Case) -> Iterator[Finding]:
    sheet = datasheet_for(seen, case)
    if sheet is None:
        return
    figures = (
        (PRODUCTS, seen.tflops, sheet.tflops, sheet.floor),
        (MEMORY, seen.memory_gb_s, sheet.memory_gb_s, MEMORY_FLOOR),
    )
    for measure, own, promised, floor in figures:
        if own and own < floor * promised:
            summary = (
                f"This GPU {measure.verb} at {measure.shown(own)}, which is {own / promised:.0%} of its "
                f"datasheet's figure. Sound cards of its class reach over {floor:.0%}."
            )
            yield GPU_SLOW.finding(summary, confidence="likely", severity="warning")


def compare(seen: Mapping[int, BurnResult], evidence: Evidence) -> Iterator[tuple[int, Finding]]:
    """Only GPUs of one model that did the same work, each with the whole card to itself."""
    models = {gpu.index: gpu.name for gpu in evidence.torch.gpus}
    alone = {
        index: one
        for index, one in seen.items()
        if _ran_freely(one, evidence) and models.get(index)
    }
    kinds = {index: (models[index], one.dtype, one.size) for index, one in alone.items()}
    products = {
        index: (kinds[index], one.tflops)
        for index, one in alone.items()
        if _outlasts_its_launch(one.size, one.tflops)
    }
    copies = {index: (kinds[index], one.memory_gb_s) for index, one in alone.items()}
    for measure, figures in ((PRODUCTS, products), (MEMORY, copies)):
        for index, own, usual in behind_its_like(figures, measure.share):
            yield index, slow(measure, own, usual)
    yield from _in_a_slower_slot(alone, models)


def _in_a_slower_slot(
    seen: Mapping[int, BurnResult], models: Mapping[int, str | None]
) -> Iterator[tuple[int, Finding]]:
    """Such a card runs at the best that its slot allows, so only its siblings show it."""
    links = {index: (models[index], _link_speed(one.health)) for index, one in seen.items()}
    narrow = {index for index, _, _ in behind_its_like(links, 1)}
    copies = {index: (models[index], one.to_gpu_gb_s) for index, one in seen.items()}
    for index, own, usual in behind_its_like(copies, HOST_COPY_SHARE):
        if index in narrow and (health := seen[index].health):
            summary = (
                f"Its PCIe link is only {sensor_text.link(health)}. Data reaches it at "
                f"{rate(own * 1e9, 'B/s')}, and the other GPUs at {rate(usual * 1e9, 'B/s')}."
            )
            yield index, PCIE_DEGRADED.finding(summary)


def _link_speed(gpu: GpuHealth | None) -> float | None:
    if gpu is None:
        return None
    return readings.GIGATRANSFERS.get(gpu.pcie_generation or 0, 0) * (gpu.pcie_width or 0)


def slow(measure: Measure, own: float, usual: float, where: str = "") -> Finding:
    """The summary is to follow the name of the GPU."""
    return GPU_SLOW.finding(
        f"It {measure.verb} at {measure.shown(own)}. That is {1 - own / usual:.0%} behind the other "
        f"GPUs of the same model{where}, which reach {measure.shown(usual)}."
    )
