"""What goes wrong in a watched program without raising anything."""

from itertools import pairwise

from kernodeck._model.job import JobEvidence
from kernodeck._model.process import Operation, Process
from kernodeck._model.report import Finding, Severity
from kernodeck._model.text import private
from kernodeck._model.training import BadWeights, LossCurve
from kernodeck._rules.cause import CAUSES, Findings, Tier
from kernodeck._rules.jobs.wording import about_a_job, at_line, name_of, with_locate

NON_FINITE_LOSS = CAUSES["non_finite_loss"]
NON_FINITE_WEIGHTS = CAUSES["non_finite_weights"]
LOSS_DIVERGED = CAUSES["loss_diverged"]
MASK_SET_TOO_LATE = CAUSES["mask_set_too_late"]

MIN_FINITE_LOSSES = 3
# A loss has diverged if the last ones are huge, or large and each above the one before. The sizes
# are multiples of the first loss.
HUGE, LAST_LOSSES = 1e6, 3
LARGE, RISE, RISING_LOSSES = 1e3, 1.1, 8


@MASK_SET_TOO_LATE.rule(kinds=("wrong_result",), tier=Tier.PREREQUISITE)
@about_a_job
def mask_came_too_late(evidence: JobEvidence) -> Findings:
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
def loss_is_not_finite(evidence: JobEvidence) -> Findings:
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
    """GradScaler leaves out the update after a bad loss. A fused optimizer is called all the same."""
    observed, backwards = process.observed, process.program.phase("backward").begun
    return 2 * observed.non_finite_losses < backwards and observed.finite_since >= MIN_FINITE_LOSSES


@NON_FINITE_WEIGHTS.rule(kinds=("wrong_result",))
@about_a_job
def weights_are_not_finite(evidence: JobEvidence) -> Findings:
    """A loss that stayed NaN is the earlier fault, and says enough."""
    models = evidence.job.models
    if any(one.observed.non_finite_step and not _got_over_it(one) for one in models):
        return
    spoilt = [(one, found) for one in models if (found := _spoilt_weights(one))]
    if spoilt:
        process, found = spoilt[0]
        is_shared = len(spoilt) == len(evidence.job.launch(process.launch))
        who = "The program" if is_shared else name_of(process)
        did = "saved a file" if found.moment == "save" else "ended"
        summary = f"{who} {did} after step {found.step} with weights that were NaN or infinite."
        yield NON_FINITE_WEIGHTS.finding(summary, rank=None if is_shared else process.rank)


def _spoilt_weights(process: Process) -> BadWeights | None:
    """A search for a learning rate drops a model that has failed, and goes on with another."""
    found, backwards = process.observed.non_finite_weights, process.program.phase("backward").begun
    return found if found and (found.moment == "save" or found.backwards == backwards) else None


@LOSS_DIVERGED.remark()
@about_a_job
def loss_has_run_away(evidence: JobEvidence) -> Findings:
    for process in evidence.job.models:
        for curve in filter(_has_diverged, process.program.losses):
            course = f"from {curve.first:.3g} to {curve.last:.3g} in {curve.count} batches"
            yield LOSS_DIVERGED.finding(f"The loss went {course}.")
            return


def _has_diverged(curve: LossCurve) -> bool:
    """A spike comes down again, and the noise of reinforcement learning does not rise each time."""
    sizes = [abs(loss) / max(abs(curve.first), 1) for loss in curve.recent]
    if len(sizes) > LAST_LOSSES and min(sizes[-LAST_LOSSES:]) >= HUGE:
        return True
    keeps_rising = all(later >= RISE * earlier for earlier, later in pairwise(sizes))
    return len(sizes) >= RISING_LOSSES and keeps_rising and sizes[-1] >= LARGE


@NON_FINITE_LOSS.rule(kinds=("wrong_result",), tier=Tier.CIRCUMSTANTIAL)
@about_a_job
def batches_are_skipped(evidence: JobEvidence) -> Findings:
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
