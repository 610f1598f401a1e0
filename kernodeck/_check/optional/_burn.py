"""`kernodeck burn` on one GPU: whether the card computed right, and what it reported."""

from collections.abc import Iterator
from statistics import median

from kernodeck._check.optional._accuracy import ROUNDING, accurate
from kernodeck._check.optional._burn_result import BurnResult, burnt_gpus
from kernodeck._check.optional._burn_speed import (
    behind_datasheet,
    compare,
    datasheet_for,
    is_short_of_cores,
)
from kernodeck._check.optional._declaration import Check, Outcome, failed, outcome_of
from kernodeck._gpu.log_patterns import NO_GPU_MEMORY
from kernodeck._gpu.usable_gpus import UsableGpu
from kernodeck._model.facts import Gpu
from kernodeck._model.report import Finding
from kernodeck._model.units import rate
from kernodeck._rules.case import Case
from kernodeck._rules.devices.busy import DEVICE_BUSY, held_by
from kernodeck._rules.hardware import readings
from kernodeck._rules.hardware.wrong_result import WRONG_RESULT
from kernodeck._rules.optional_checks import no_result
from kernodeck._rules.resources.gpu_memory import OUT_OF_MEMORY

BFLOAT16_CHECKSUM = 1e-2


def judge(seen: BurnResult, case: Case) -> Outcome:
    if None in (seen.tflops, seen.wrong_products, seen.wrong_words):
        return failed(no_result(case))
    limit = BFLOAT16_CHECKSUM if seen.dtype == "bfloat16" else ROUNDING
    steady = accurate({"Against the CPU, a product": seen.cpu_error}, limit).findings
    of_the_card = (*_from_sensors(seen, case), *behind_datasheet(seen, case))
    return outcome_of((*_wrong_values(seen), *steady, *of_the_card))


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


def derived(seen: BurnResult, case: Case) -> dict[str, object]:
    powers = [sample.power_w for sample in seen.warm if sample.power_w is not None]
    sheet = datasheet_for(seen, case)
    return {
        "name": case.gpu.name if case.gpu else None,
        "tflops": seen.tflops,
        "short_of_cores": is_short_of_cores(seen, case.evidence),
        "datasheet_tflops": sheet.tflops if sheet else None,
        "max_temperature_c": seen.max_temperature_c,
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
