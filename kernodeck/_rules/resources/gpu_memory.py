"""The GPU has no memory for the work."""

import re
from typing import NamedTuple

from kernodeck import _knowledge
from kernodeck._gpu.errors import Cuda
from kernodeck._gpu.log_patterns import NO_GPU_MEMORY, wordings
from kernodeck._model.facts import Gpu
from kernodeck._model.report import Finding
from kernodeck._model.units import size
from kernodeck._rules.case import Case
from kernodeck._rules.cause import ANY_GPU, CAUSES, WORK_STAGES, Findings, Tier
from kernodeck._rules.devices.busy import held_by, is_idle
from kernodeck._text.phrases import Pattern, Text, pattern, pattern_of

OUT_OF_MEMORY = CAUSES["out_of_memory"]

ROOM_FOR_A_CONTEXT_MIB = 2048
ABSURD_MULTIPLE = 20
MAX_CONTEXT_MIB = 1536  # Older messages leave the process's own context out of what it holds.
_SIZE = r"([\d.]{1,20} (?:[kmg]ib|bytes))"
CAPACITY = pattern(
    ("total capacity", f"{_SIZE} total capacity"),
    ("has a total capac", f"total capacit?y of {_SIZE}"),
)
FREE_MEMORY = pattern(("out of memory", f"(?:;|which) {_SIZE} (?:is)? free"))
OWN_MEMORY = pattern(
    ("reserved in total", f"{_SIZE} reserved in total"),
    ("is allocated by pytorch", f"{_SIZE} is allocated by pytorch"),
)
ASKED_FOR = pattern(("tried to allocate", f"tried to allocate {_SIZE}"))
OWN_RESERVE = pattern(("is reserved by pytorch but", f"{_SIZE} is reserved by pytorch but"))
OWN_IN_ALL = pattern(("this process has", f"this process has {_SIZE} memory in use"))
OTHER_WORDINGS = wordings("gpu_memory_full")
SETTINGS_OF_PROGRAMS: list[tuple[Pattern, str]] = [
    (pattern_of(program["shown_by"]), program["step"])
    for program in _knowledge.read("advice.toml")["less_memory"]
]
ALLOCATOR_ASSERT = wordings("allocator_assert")
NO_WORKSPACE = wordings("no_workspace")
FAILED_KERNEL = pattern(("Assertion `", r"block: \[.{1,80}assertion `|assertion `.{0,20}index"))
SMALLER = "Use a smaller batch, a lower precision or a smaller model."


def _mib(size: str | None) -> float | None:
    found = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(\w)\w+", (size or "").lower())
    return float(found[1]) * 1024.0 ** ("bkmg".index(found[2]) - 2) if found else None


class Figures(NamedTuple):
    """In MiB, as torch's message gives them."""

    total: float | None
    others: float | None  # What is neither free nor this process's.
    unused_reserve: float | None
    asked_for: float | None

    @property
    def is_absurd(self) -> bool:
        """Whether the one allocation is so large that no ordinary saving would make it fit."""
        return bool(self.total and (self.asked_for or 0) > ABSURD_MULTIPLE * self.total)

    @property
    def is_held_by_others(self) -> bool:
        return (self.others or 0) > max((self.total or 0) / 4, MAX_CONTEXT_MIB)


def figures_in(message: Text) -> Figures:
    total, free, own, reserve, in_all = (
        _mib(message.value(figure))
        for figure in (CAPACITY, FREE_MEMORY, OWN_MEMORY, OWN_RESERVE, OWN_IN_ALL)
    )
    own = in_all or (None if own is None else own + (reserve or 0))
    others = None if total is None or own is None else total - own - (free or 0)
    return Figures(total, others, reserve, _mib(message.value(ASKED_FOR)))


def _full(case: Case, gpu: Gpu | None) -> Finding:
    code, summary = OUT_OF_MEMORY, "The GPU refused even a tiny allocation"
    if gpu is None or gpu.free_mib is None:
        return code.finding(f"{summary} for lack of memory.{held_by(gpu)}")
    if gpu.free_mib < ROOM_FOR_A_CONTEXT_MIB:
        free = f"{gpu.free_mib} of {gpu.total_mib} MiB are free"
        return code.finding(f"{summary}: {free}.{held_by(gpu)}")
    return code.finding(
        f"{summary} for lack of memory, though {gpu.free_mib} MiB are free now.",
        "Check again. If it stays, look for a limit on this process's memory, such as ulimit -v.",
        confidence="likely",
        action="investigate" if is_idle(gpu) else None,
    )


@OUT_OF_MEMORY.rule(*WORK_STAGES, backends=ANY_GPU)
def out_of_memory(case: Case) -> Findings:
    if not (case.cuda_error(Cuda.OUT_OF_MEMORY) or case.text.has(NO_GPU_MEMORY + OTHER_WORDINGS)):
        return
    code, gpu = OUT_OF_MEMORY, case.managed_gpu
    if case.stage:
        yield _full(case, gpu)
        return
    figures = figures_in(case.text)
    total, others, reserve = figures.total, figures.others, figures.unused_reserve
    settings = _settings(case)
    if figures.is_absurd:
        yield code.finding(
            f"One tensor was to take {size(figures.asked_for or 0)}, far more than the whole GPU.",
            "Look at the shapes at that line. A size may be wrong, as after an unwanted broadcast "
            "or an overflow. If it is right, do that work in much smaller pieces.",
            action="change_code",
        )
    elif others is None and settings:
        yield code.finding(
            step=f"{SMALLER} {settings}",
            alternative="If another process holds the memory, end it or use another GPU.",
            action="change_setting",
        )
    elif total is None or others is None:
        yield code.finding(
            step="If nvidia-smi shows another process that holds the memory, end it or use "
            f"another GPU. Otherwise, {SMALLER.lower()}"
        )
    elif figures.is_held_by_others:
        yield code.finding(
            f"Other processes hold about {others / 1024:.1f} GiB of the GPU's memory."
        )
    else:
        alternative = None
        if reserve and reserve > total / 10:
            alternative = (
                f"{reserve / 1024:.1f} GiB are reserved but unused. Set "
                "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True to reduce this fragmentation."
            )
        yield code.finding(
            "The program itself filled the GPU's memory.",
            f"{SMALLER} {settings}".strip(),
            alternative=alternative,
            action="change_code",
        )


def _settings(case: Case) -> str:
    return next((step for marks, step in SETTINGS_OF_PROGRAMS if case.context.has(marks)), "")


@OUT_OF_MEMORY.rule(tier=Tier.WEAK)
def failure_that_hides_it(case: Case) -> Findings:
    """A program's large allocations make these likely. The check's tiny ones do not."""
    if case.stage or case.context.has(FAILED_KERNEL):
        return
    if case.text.has(ALLOCATOR_ASSERT):
        summary = (
            "The GPU probably ran out of memory. PyTorch then failed to ask NVML for the details, "
            "as happens on MIG slices, on Jetson and in some containers."
        )
    elif case.text.has(NO_WORKSPACE):
        summary = "A CUDA library could not get its working memory. The GPU is probably full."
    else:
        return
    yield OUT_OF_MEMORY.finding(
        summary,
        f"{SMALLER} {_settings(case)}".strip(),
        alternative="If memory is free, run `kernodeck` to check the driver and the libraries. An "
        "earlier error can look like this too, which CUDA_LAUNCH_BLOCKING=1 shows.",
        confidence="likely",
        action="change_setting",
    )
