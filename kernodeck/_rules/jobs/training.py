"""What goes wrong in a watched program without raising anything."""

from itertools import pairwise

from kernodeck._model.job import JobEvidence, Operation, Process, Program
from kernodeck._model.report import Finding, Severity
from kernodeck._model.text import private
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, Findings, Tier
from kernodeck._rules.jobs.wording import about_a_job, at_line, name_of, with_locate

NON_FINITE_LOSS = CAUSES["non_finite_loss"]
MASK_SET_TOO_LATE = CAUSES["mask_set_too_late"]
MEMORY_GROWTH = CAUSES["memory_growth"]
PARAMETERS_NOT_UPDATED = CAUSES["parameters_not_updated"]
INFERENCE_IN_TRAINING_MODE = CAUSES["inference_in_training_mode"]
INFERENCE_WITH_GRADIENTS = CAUSES["inference_with_gradients"]

MIN_POINTS, MIN_FINITE_LOSSES = 8, 3
GROWTH_MIB = {"allocated_mib": 1, "process_mib": 24}  # A process's own allocator is noisier.


@MASK_SET_TOO_LATE.rule(kinds=("wrong_result",), tier=Tier.PREREQUISITE)
@about_a_job
def mask_came_too_late(evidence: JobEvidence, case: Case) -> Findings:
    """A process that sets a mask and then starts children is choosing their GPU, not its own."""
    processes = evidence.job.processes
    parents = {(one.node, one.identity.parent_pid) for one in processes if one.torch.imported}
    for process in processes:
        mask = process.observed.late_mask
        if mask and (process.ran_a_model or (process.node, process.identity.pid) not in parents):
            summary = f"{name_of(process)} set {mask} after CUDA had started, so it had no effect."
            yield MASK_SET_TOO_LATE.finding(summary, rank=process.rank)
            return


@NON_FINITE_LOSS.rule(kinds=("wrong_result",))
@about_a_job
def loss_is_not_finite(evidence: JobEvidence, case: Case) -> Findings:
    """One rank's NaN reaches the others through the gradients, and shows there a step later."""
    bad = [one for one in evidence.job.models if one.observed.non_finite_step]
    if not bad:
        return
    first = min(bad, key=lambda one: (one.launch, one.observed.non_finite_step))
    step, peers = first.observed.non_finite_step, evidence.job.launch(first.launch)
    is_shared = sum(one.observed.non_finite_step == step for one in peers) == len(peers) > 1
    where = " on every rank" if is_shared else f" on rank {first.rank}" if len(peers) > 1 else ""
    summary = f"The loss was NaN or infinite at step {step}{where}."
    severity: Severity = "error"
    if all(map(_got_over_it, bad)):
        severity, summary = "warning", f"{summary} Training went on with finite losses."
    yield _traced(evidence, first, summary, None if is_shared else first.rank, severity)


def _got_over_it(process: Process) -> bool:
    """GradScaler, for one, leaves out the optimizer's step after a bad loss."""
    program, bad = process.program, process.observed.non_finite_losses
    backwards, steps = program.phase("backward").begun, program.phase("optimizer_step").finished
    is_rare = 2 * bad < backwards and process.observed.finite_since >= MIN_FINITE_LOSSES
    return is_rare and 0 < steps <= backwards - bad


@NON_FINITE_LOSS.rule(kinds=("wrong_result",), tier=Tier.CIRCUMSTANTIAL)
@about_a_job
def batches_are_skipped(evidence: JobEvidence, case: Case) -> Findings:
    for process in evidence.job.models:
        observed = process.observed
        batches = observed.training_forwards // max(observed.forwards_per_batch, 1)
        skipped = batches - process.program.phase("backward").begun
        if observed.skipped_at_step and skipped > 0:
            summary = (
                f"The loss was NaN or infinite at step {observed.skipped_at_step}. "
                f"{name_of(process)} called no backward() for {skipped} of its {batches} batches."
            )
            # Passing over a rare bad batch is a choice. Passing over most is not training.
            severity: Severity = "error" if 2 * skipped > batches else "warning"
            yield _traced(evidence, process, summary, process.rank, severity)
            return


def _traced(
    evidence: JobEvidence,
    process: Process,
    summary: str,
    rank: int | None,
    severity: Severity = "error",
) -> Finding:
    origin, step = process.observed.nan_origin, "Look at the data of that step."
    if origin and origin.came_in:
        summary += f" The NaN was in the data already when it reached {operation(origin)}."
        step = "Find the sample or the weights that hold the NaN, and correct or drop them."
    elif origin:
        value = "NaN" if origin.value == "nan" else "infinity"
        summary += f" It stems from step {origin.step}, where the first {value} came out of"
        summary += f" {operation(origin)}."
        step = (
            "Keep that operator's input in its range, as with clamp() or a small epsilon. If the "
            "input is huge, lower the learning rate or use bfloat16 in place of float16."
        )
    elif process.observed.located:
        summary += " No operator that was watched produced it, so it probably came with the data."
    finding = NON_FINITE_LOSS.finding(summary, step, rank=rank, severity=severity)
    return with_locate(finding, evidence.as_seen_by(process), "the operator that made the NaN")


def operation(call: Operation) -> str:
    """Such as "aten.log.default, in the module head (Linear), at train.py line 40"."""
    backward = f" in the backward pass ({call.backward_of})" if call.backward_of else ""
    module = private(f", in the module {call.module}", "") if call.module else ""
    name = (
        call.operator
        if call.operator.startswith("aten.")
        else private(call.operator, "an operator")
    )
    return f"{name}{backward}{module}{at_line([call.frame] if call.frame else [])}"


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
def memory_grows(evidence: JobEvidence, case: Case) -> Findings:
    for kind, name in (("allocated_mib", "Allocated GPU"), ("process_mib", "The process's")):
        for process in evidence.job.models:
            if grown := growth(process.program, kind):
                summary = f"{name} memory grew steadily, by {grown[0]:.0f} MiB in {grown[1]} steps."
                yield MEMORY_GROWTH.finding(summary, confidence="likely", rank=process.rank)
                return


@PARAMETERS_NOT_UPDATED.remark()
@about_a_job
def parameters_stay(evidence: JobEvidence, case: Case) -> Findings:
    for process in evidence.job.models:
        program, observed, code = process.program, process.observed, PARAMETERS_NOT_UPDATED
        backwards = program.phase("backward").finished
        never_steps = observed.has_optimizer and not program.phase("optimizer_step").finished
        if observed.idle_steps > 1:
            summary = f"{observed.idle_steps} steps of an optimizer changed none of its"
            yield code.finding(f"{summary} sampled parameters.", rank=process.rank)
        elif never_steps and backwards > 1 and evidence.job.exit_status == 0:
            summary = f"backward() ran {backwards} times, and no optimizer step was seen."
            yield code.finding(summary, "Call optimizer.step().", confidence="likely")


def _infers(evidence: JobEvidence) -> list[Process]:
    """The processes of a job that succeeded which only call a model."""
    return [
        one
        for one in (evidence.job.models if evidence.job.exit_status == 0 else ())
        if one.program.phase("forward").finished
        and not (one.program.phase("backward").begun or one.observed.has_optimizer)
    ]


@INFERENCE_IN_TRAINING_MODE.remark()
@about_a_job
def infers_in_training_mode(evidence: JobEvidence, case: Case) -> Findings:
    if any(one.observed.training_mode for one in _infers(evidence)):
        yield INFERENCE_IN_TRAINING_MODE.finding(severity="note")


@INFERENCE_WITH_GRADIENTS.remark()
@about_a_job
def infers_with_gradients(evidence: JobEvidence, case: Case) -> Findings:
    if any(one.observed.gradients_on for one in _infers(evidence)):
        yield INFERENCE_WITH_GRADIENTS.finding(severity="note")
