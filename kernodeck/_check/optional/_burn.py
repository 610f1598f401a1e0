"""`kernodeck burn` on one GPU: what it measured, and what that says about the card."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from statistics import median
from typing import Any, Literal

from kernodeck._check.optional._accuracy import ROUNDING, accurate
from kernodeck._check.optional._declaration import Check, Outcome, failed, passed
from kernodeck._gpu.datasheets import MEMORY_FLOOR, Datasheet, datasheet
from kernodeck._gpu.log_patterns import NO_GPU_MEMORY
from kernodeck._gpu.usable_gpus import UsableGpu
from kernodeck._model import sensor_text
from kernodeck._model.evidence import Evidence
from kernodeck._model.facts import Gpu, Holder
from kernodeck._model.hardware import ClockLimit, GpuHealth
from kernodeck._model.report import Finding
from kernodeck._model.units import rate
from kernodeck._rules.case import Case
from kernodeck._rules.devices.busy import DEVICE_BUSY, held_by
from kernodeck._rules.hardware import readings
from kernodeck._rules.hardware.faults import PCIE_DEGRADED
from kernodeck._rules.hardware.wrong_result import WRONG_RESULT
from kernodeck._rules.optional_checks import no_result
from kernodeck._rules.resources.gpu_memory import OUT_OF_MEMORY
from kernodeck._rules.slow_gpu import GPU_SLOW, behind_its_like

# The share of the others' median under which a GPU is slow. Sound cards differ by 5% or so.
PRODUCTS_SHARE, MEMORY_SHARE = 0.9, 0.8
HOST_COPY_SHARE = 0.6  # It counts only together with a link that is worse than the others'.
SHORTEST_PRODUCT_S = 50e-6  # The time of a shorter one is that of the CPU which launches it.
BFLOAT16_CHECKSUM = 1e-2
FULL_SIZE = 4096  # Smaller products cannot reach a datasheet's figure.
LASTING = 0.25  # A clock limit counts if this share of the samples shows it. One can just flash.


@dataclass(frozen=True)
class Sample:
    seconds: float = 0.0
    tflops: float = 0.0
    temperature_c: int | None = None
    power_w: float | None = None
    clock_mhz: int | None = None
    clock_limits: tuple[ClockLimit, ...] | None = None


@dataclass(frozen=True)
class BurnResult:
    in_use: bool = False
    holders: tuple[Holder, ...] | None = None
    cores: float | None = None
    dtype: Literal["bfloat16", "float16", "float32"] | None = None
    size: int | None = None
    products: int | None = None
    wrong_products: int | None = None
    cpu_error: float | None = None
    memory_tested_mib: int | None = None
    wrong_words: int | None = None
    memory_gb_s: float | None = None
    memory_copy: bool | None = None
    to_gpu_gb_s: float | None = None
    to_host_gb_s: float | None = None
    host_copy: bool | None = None  # None on the CPU.
    samples: tuple[Sample, ...] = ()
    before: GpuHealth | None = None
    under_load: GpuHealth | None = None
    after: GpuHealth | None = None

    @property
    def warm(self) -> tuple[Sample, ...]:
        """The second half of the run, when the card has warmed up."""
        return self.samples[len(self.samples) // 2 :]

    @property
    def tflops(self) -> float | None:
        return median(sample.tflops for sample in self.warm) if self.samples else None

    @property
    def health(self) -> GpuHealth | None:
        """The counters as the burn left them, with the sensors as they were under load."""
        latest, load = self.after or self.before, self.under_load
        if latest is None or load is None:
            return latest
        limits = [limit for sample in self.warm for limit in sample.clock_limits or ()]
        often = LASTING * len(self.warm)
        return replace(
            latest,
            temperature_c=_hottest(self),
            memory_temperature_c=load.memory_temperature_c,
            power_w=load.power_w,
            clock_mhz=load.clock_mhz,
            clock_limits=tuple(one for one in dict.fromkeys(limits) if limits.count(one) >= often),
            pcie_generation=load.pcie_generation,
            pcie_width=load.pcie_width,
        )


def burnt_gpus(evidence: Evidence) -> list[GpuHealth]:
    """What each GPU of a burn reported of itself."""
    results = (CHECK.values_of(part) for part in evidence.check_parts if part.check == CHECK.name)
    return [health for seen in results if (health := seen.health)]


def is_comparable(figures: Mapping[str, Any]) -> bool:
    """Whether the speed in a GPU's reported figures is its own: no share of it, nor the CPU's."""
    is_held_back = figures.get("in_use") or figures.get("short_of_cores")
    return not is_held_back and _outlasts_its_launch(figures.get("size"), figures.get("tflops"))


def _outlasts_its_launch(size: int | None, tflops: float | None) -> bool:
    return bool(size and tflops and 2 * size**3 / (tflops * 1e12) >= SHORTEST_PRODUCT_S)


def _is_short_of_cores(seen: BurnResult, evidence: Evidence) -> bool:
    """A GPU then waits for its process to get a turn, which even its own clock counts."""
    return seen.cores is not None and seen.cores < len(evidence.gpu_parts)


def _ran_freely(seen: BurnResult, evidence: Evidence) -> bool:
    return not (seen.in_use or _is_short_of_cores(seen, evidence))


def judge(seen: BurnResult, case: Case) -> Outcome:
    if None in (seen.tflops, seen.wrong_products, seen.wrong_words):
        return failed(no_result(case))
    limit = BFLOAT16_CHECKSUM if seen.dtype == "bfloat16" else ROUNDING
    steady = accurate({"Against the CPU, a product": seen.cpu_error}, limit).findings
    found = [
        *_wrong_values(seen),
        *steady,
        *_from_sensors(seen, case),
        *_behind_datasheet(seen, case),
    ]
    found.sort(key=lambda finding: finding.severity != "error")
    return failed(*found) if found and found[0].severity == "error" else passed(*found)


def unfinished(seen: BurnResult, case: Case) -> Outcome | None:
    if seen.in_use and not case.has_exception and seen.dtype is None:
        held = held_by(Gpu(holders=seen.holders))
        return failed(
            DEVICE_BUSY.finding(
                f"Another program is using this GPU, so it was not tested.{held}",
                "Wait until it is free. To test it anyway, add --force: the other program will "
                "slow down, and may run out of memory.",
            )
        )
    if seen.size and not seen.products and case.text.has(NO_GPU_MEMORY):
        summary = f"The matrices of {seen.size} x {seen.size} do not fit in the free GPU memory."
        step = "Choose a smaller --size, or leave it out."
        return failed(OUT_OF_MEMORY.finding(summary, step, action="change_setting"))
    # A fault that the GPU reports itself explains why its burn broke off.
    reported = (finding for finding in _from_sensors(seen, case) if finding.severity == "error")
    found = [*_wrong_values(seen), *reported]
    return failed(*found) if found else None


def _wrong_values(seen: BurnResult) -> Iterator[Finding]:
    if seen.wrong_products:
        yield WRONG_RESULT.finding(
            f"{seen.wrong_products} of {seen.products} products differed from the first product "
            "of the same matrices."
        )
    if seen.wrong_words:
        yield WRONG_RESULT.finding(
            f"In {seen.memory_tested_mib} MiB of memory, {seen.wrong_words} of the values came "
            "back changed."
        )
    if seen.memory_copy is False:
        yield WRONG_RESULT.finding("Data changed in a copy within the device's memory.")
    if seen.host_copy is False:
        yield WRONG_RESULT.finding("Data changed on its way to the GPU and back.")


def _from_sensors(seen: BurnResult, case: Case) -> Iterator[Finding]:
    if seen.health is None:
        return
    integrated = bool(case.gpu and case.gpu.integrated)
    gpu = UsableGpu(case.evidence.plan.device_index, seen.health, integrated)
    yield from readings.faults(gpu, burnt_gpus(case.evidence), seen.under_load is not None)
    if seen.before and seen.after and seen.samples:
        yield from readings.Growth(gpu, seen.before, seen.samples[-1].seconds).findings()


def _datasheet_for(seen: BurnResult, case: Case) -> Datasheet | None:
    """None also where this card, or this run, is not what a datasheet describes."""
    state = seen.before or GpuHealth()
    capped = (state.power_limit_w or 0) < (state.default_power_limit_w or 0) * 0.99
    is_whole_card = not (state.mig or state.virtual or capped)
    if not (is_whole_card and _ran_freely(seen, case.evidence)) or (seen.size or 0) < FULL_SIZE:
        return None
    return datasheet(case.gpu.name if case.gpu else None)


def _behind_datasheet(seen: BurnResult, case: Case) -> Iterator[Finding]:
    sheet = _datasheet_for(seen, case)
    if sheet is None:
        return
    figures = (
        ("multiplies", seen.tflops, sheet.tflops, sheet.floor, 1e12, "FLOP/s"),
        ("copies memory", seen.memory_gb_s, sheet.memory_gb_s, MEMORY_FLOOR, 1e9, "B/s"),
    )
    for verb, own, promised, floor, scale, unit in figures:
        if own and own < floor * promised:
            summary = (
                f"This GPU {verb} at {rate(own * scale, unit)}, which is {own / promised:.0%} of its "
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
    for index, own, usual in behind_its_like(products, PRODUCTS_SHARE):
        yield index, slow("multiplies", own * 1e12, usual * 1e12, "FLOP/s")
    for index, own, usual in behind_its_like(copies, MEMORY_SHARE):
        yield index, slow("copies memory", own * 1e9, usual * 1e9, "B/s")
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


def slow(verb: str, own: float, usual: float, unit: str, where: str = "") -> Finding:
    """The summary is to follow the name of the GPU."""
    return GPU_SLOW.finding(
        f"It {verb} at {rate(own, unit)}. That is {1 - own / usual:.0%} behind the other GPUs of "
        f"the same model{where}, which reach {rate(usual, unit)}."
    )


def _hottest(seen: BurnResult) -> int | None:
    return max((s.temperature_c for s in seen.samples if s.temperature_c is not None), default=None)


def derived(seen: BurnResult, case: Case) -> dict[str, object]:
    powers = [sample.power_w for sample in seen.warm if sample.power_w is not None]
    sheet = _datasheet_for(seen, case)
    return {
        "name": case.gpu.name if case.gpu else None,
        "tflops": seen.tflops,
        "short_of_cores": _is_short_of_cores(seen, case.evidence),
        "datasheet_tflops": sheet.tflops if sheet else None,
        "max_temperature_c": _hottest(seen),
        "power_w": median(powers) if powers else None,
    }


def describe(seen: BurnResult, case: Case) -> str:
    return (
        f"{seen.products} products in {seen.dtype} at {rate((seen.tflops or 0) * 1e12, 'FLOP/s')}, "
        f"and {seen.memory_tested_mib} MiB of memory, without a wrong value"
    )


CHECK = Check(
    name="burn",
    position=110,
    probe="burn.one_gpu.burn",
    values=BurnResult,
    judge=judge,
    describe=describe,
    each_gpu=True,
    unfinished=unfinished,
    compare=compare,
    derived=derived,
    unreported=("holders", "before", "under_load", "after"),
)
