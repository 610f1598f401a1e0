"""Where a watched program's memory goes: growth, and what would make training fit a GPU."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from kernodeck._model.job import JobEvidence
from kernodeck._model.process import Process, Raised
from kernodeck._model.report import Finding
from kernodeck._model.text import listed, private
from kernodeck._model.training import Program, mib_of
from kernodeck._model.units import size
from kernodeck._ranks.rank_stacks import locate
from kernodeck._rules.cause import CAUSES, Findings
from kernodeck._rules.jobs.wording import about_a_job, with_locate
from kernodeck._rules.resources.gpu_memory import OUT_OF_MEMORY, figures_in
from kernodeck._text.phrases import Text

MEMORY_GROWTH = CAUSES["memory_growth"]

MIN_POINTS, SHOWN_HOLDERS = 8, 3
GROWTH_MIB = {"allocated_mib": 1, "process_mib": 24}  # A process's own allocator is noisier.
FULL_SHARE = 0.95  # The CUDA context and the smallest batch need the rest.
ENOUGH_SHARE = 0.8  # A change is offered only if it leaves a fifth of the GPU for activations.
BYTES = {"float64": 8, "float32": 4, "float16": 2, "bfloat16": 2}


def growth(program: Program, kind: str, min_points: int = MIN_POINTS) -> tuple[float, int] | None:
    """MiB and steps, if memory rose through every third of the run after its warm-up."""
    points = [(p.step, value) for p in program.memory if (value := getattr(p, kind)) is not None]
    points = points[len(points) // 4 :]
    if len(points) < min_points:
        return None
    marks = [points[(len(points) - 1) * third // 3][1] for third in range(4)]
    total = marks[-1] - marks[0]
    steady = len(points) < MIN_POINTS or all(b - a > total / 10 for a, b in pairwise(marks))
    return (total, points[-1][0] - points[0][0]) if steady and total >= GROWTH_MIB[kind] else None


@MEMORY_GROWTH.remark()
@about_a_job
def memory_grows(evidence: JobEvidence) -> Findings:
    for kind, name in (("allocated_mib", "Allocated GPU"), ("process_mib", "The process's")):
        for process in evidence.job.models:
            if grown := growth(process.program, kind):
                summary = f"{name} memory grew steadily, by {grown[0]:.0f} MiB in {grown[1]} steps."
                yield MEMORY_GROWTH.finding(summary, confidence="likely", rank=process.rank)
                return


@dataclass(frozen=True)
class Need:
    """In MiB, what a program needs on its GPU whatever the batch is."""

    weights: float
    gradients: float
    state: float
    bytes_each: int  # Of most of its weights.

    @property
    def total(self) -> float:
        return self.weights + self.gradients + self.state

    def __str__(self) -> str:
        if not self.gradients:
            return f"The weights take {size(self.weights)}"
        parts = {"weights": self.weights, "gradients": self.gradients, "optimizer": self.state}
        each = listed(f"{name} {size(mib)}" for name, mib in parts.items() if mib)
        return f"Training needs {size(self.total)} before any batch ({each})"


def need_of(process: Process) -> Need | None:
    """None without a model, or if a part of it is kept on the CPU on purpose."""
    account, observed = process.program.account, process.observed
    weights = [one for one in account if one.part == "weights"]
    is_offloaded = process.ran_a_model and len({one.on_gpu for one in account if one.mib >= 1}) > 1
    if not weights or is_offloaded:
        return None
    trains = process.program.phase("backward").begun or observed.gradients_on
    due = (observed.gradients_due_mib, observed.state_due_mib) if trains else (0, 0)
    return Need(
        weights=mib_of(weights),
        gradients=max(mib_of(account, "gradients"), due[0] or 0),
        state=max(mib_of(account, "optimizer_state"), due[1] or 0),
        bytes_each=BYTES.get(max(weights, key=lambda one: one.mib).dtype, 1),
    )


def out_of_memory(general: Finding, evidence: JobEvidence, raised: Raised) -> Finding:
    """In place of the finding that the message alone gives, one that follows from the account."""
    process, figures = evidence.subject, figures_in(Text(raised.error.message))
    need, gpu = need_of(process), process.program.gpu
    # With several GPUs in one process, the account is of all and the message of one.
    is_of_all = not process.observed.further_gpus
    total = (gpu.total_mib if gpu else figures.total) if is_of_all else None
    if need and total and need.total > FULL_SHARE * total:
        summary = f"{need}, and the GPU has {size(total)}. A smaller batch does not help."
        step = next(_changes(need, ENOUGH_SHARE * total))
    elif figures.is_held_by_others or figures.is_absurd:
        return general
    elif figures.total is None and not process.program.peak_allocated_mib:
        # It failed at its first use of the GPU. The follow-up check says who holds the memory.
        summary = "The GPU had no free memory, though the program had put nothing on it yet."
        return OUT_OF_MEMORY.finding(summary, confidence="likely")
    elif need and total and need.total > FULL_SHARE * (room := total - (figures.others or 0)):
        summary = f"{need}, and only {size(room)} of the GPU's {size(total)} are open to it."
        summary += " A smaller batch does not help."
        step = next(_changes(need, ENOUGH_SHARE * room))
    else:
        is_telling = need and total and need.total >= 1
        account = f"{need}, and the GPU has {size(total or 0)}." if is_telling else ""
        return _filled_by_the_rest(general, evidence, raised, account)
    summary = f"The GPU ran out of memory. {summary}"
    return replace(OUT_OF_MEMORY.finding(summary, step, action="change_code"), _tier=general._tier)


def _changes(need: Need, room: float) -> Iterator[str]:
    """Those that are enough, the mildest first. The last always is."""
    unchanged = need.weights + need.gradients
    smaller = [
        (
            need.state and unchanged + need.state / need.bytes_each,
            "Use an optimizer with 8-bit state, such as bitsandbytes' AdamW8bit",
        ),
        (
            need.bytes_each > 2 and need.total * 2 / need.bytes_each,
            "Keep the model in bfloat16, with model.to(torch.bfloat16) before it goes to the GPU",
        ),
        (
            need.gradients and need.weights,
            "Freeze the weights, and train only an adapter such as LoRA",
        ),
        (
            need.gradients and need.weights * min(2 / need.bytes_each, 1),
            "Load the weights in bfloat16, freeze them, and train only an adapter such as LoRA",
        ),
        (
            not need.gradients and need.bytes_each > 1 and need.weights / need.bytes_each / 2,
            "Load the weights quantized to 4 bits",
        ),
    ]
    for mib, change in smaller:
        if mib and mib <= room:
            yield f"{change}. That needs about {size(mib)}."
    count = math.ceil(need.total / max(room, 1))
    yield f"Shard it over {count} such GPUs, as FSDP does. Each holds {size(need.total / count)}."


def _filled_by_the_rest(
    general: Finding, evidence: JobEvidence, raised: Raised, account: str
) -> Finding:
    """The weights and the optimizer fit, or were not seen."""
    process = evidence.subject
    program = process.program
    trains = program.phase("backward").begun
    done = program.phase("optimizer_step" if trains else "forward").finished
    if raised.phase == "load_weights":
        moment = "while loading the weights"
        step = 'Load them with map_location="cpu", in a lower precision, or use a smaller model.'
    elif not process.ran_a_model:
        moment, step = "before the first step", "Put less on the GPU at once."
    elif done and growth(program, "allocated_mib", min_points=2):
        moment, step = f"after growing for {done} steps", MEMORY_GROWTH.remedy
    elif raised.phase == "optimizer_step" and _is_in_an_optimizer(raised):
        moment = "in the optimizer's update"
        step = "Give the optimizer fused=True or foreach=False, so that it copies less at once."
    elif done <= 1:  # The optimizer's state is first there beside a batch in the second step.
        moment = f"in the {'second' if done else 'first'} step"
        step = "Use a smaller batch, since the rest is activations. --sweep finds one that fits."
    else:
        moment = f"after {done} steps that did not grow"
        step = "Look for a batch that is larger than the others, or for another process on the GPU."
    summary = f"The GPU ran out of memory {moment}. {account}".strip() + _holders(process)
    own = OUT_OF_MEMORY.finding(summary, step, action="change_code", confidence=general.confidence)
    own = replace(own, _tier=general._tier)
    return with_locate(own, evidence, "the lines that hold the memory")


def _is_in_an_optimizer(raised: Raised) -> bool:
    """And not in the closure that its step calls."""
    return any("optim" in re.split(r"[\\/]", frame.file) for frame in raised.error.frames[:1])


def _holders(process: Process) -> str:
    holders = [one for one in process.observed.memory_holders if one.mib >= 1][:SHOWN_HOLDERS]
    held = (
        f"{one.mib:.0f} MiB in {one.tensors} tensors"
        + (private(f" from {locate([one.frame]).place}", "") if one.frame else " from backward()")
        for one in holders
    )
    return f" It held {listed(held)}." if holders else ""
