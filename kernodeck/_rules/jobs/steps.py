"""A watched program runs to its end, and its steps do not do what was meant."""

from kernodeck._model.job import JobEvidence
from kernodeck._model.process import Process
from kernodeck._model.report import Finding
from kernodeck._model.text import local, private
from kernodeck._rules.cause import CAUSES, Findings
from kernodeck._rules.jobs.wording import about_a_job, at_line, first_line, name_of

NO_TRAINING = CAUSES["no_training"]
GRADIENTS_NOT_ZEROED = CAUSES["gradients_not_zeroed"]
PARAMETERS_NOT_UPDATED = CAUSES["parameters_not_updated"]
INFERENCE_IN_TRAINING_MODE = CAUSES["inference_in_training_mode"]
INFERENCE_WITH_GRADIENTS = CAUSES["inference_with_gradients"]

NEARLY_ALL = 0.9  # A search for the largest batch makes some passes fail on purpose.
MIN_UNZEROED_STEPS = 3


@NO_TRAINING.remark()
@about_a_job
def does_not_train(evidence: JobEvidence) -> Findings:
    """Steps may be out of sight: in another process, or inside a compiled graph."""
    processes = _finished(evidence)
    found = list(map(_passes_fail, processes))
    if not evidence.job.unwatched.pythons_with_torch and not any(map(_may_train, processes)):
        found += map(_why_no_step, processes)
    yield from [finding for finding in found if finding][:1]


def _passes_fail(process: Process) -> Finding | None:
    for name in ("forward", "backward"):
        phase, error = process.program.phase(name), process.observed.pass_error
        failed = phase.begun - phase.finished
        is_fruitless = process.observed.has_optimizer and not _may_train(process)
        if error and failed and (is_fruitless or failed >= NEARLY_ALL * phase.begun):
            first = private(
                f" The first{local(at_line(error.frames))}, was {first_line(error)}.", ""
            )
            summary = (
                f"{failed} of {phase.begun} {name} passes raised an exception, "
                f"which the program caught.{first}"
            )
            step = "Let that exception through, and correct its cause."
            return NO_TRAINING.finding(summary, step, rank=process.rank)
    return None


def _may_train(process: Process) -> bool:
    program = process.program
    steps, backwards = program.phase("optimizer_step"), program.phase("backward")
    return bool(steps.finished or backwards.finished > 1 or process.observed.compiled)


def _why_no_step(process: Process) -> Finding | None:
    observed = process.observed
    summary = f"{name_of(process)} made an optimizer, and took no step."
    if not observed.has_optimizer:
        return None
    if observed.empty_loader:
        step = (
            "See that the dataset is not empty. With drop_last=True, it needs at least one whole "
            "batch for each rank."
        )
        return NO_TRAINING.finding(f"{summary} Its DataLoader gave no batch.", step)
    # A script that only evaluates often makes its optimizer all the same.
    only_evaluates = process.ran_a_model and not observed.training_forwards
    if only_evaluates or observed.skipped_at_step:
        return None
    return NO_TRAINING.finding(summary, confidence="likely")


def _finished(evidence: JobEvidence) -> tuple[Process, ...]:
    job = evidence.job
    ended_by_itself = job.exit_status == 0 and not (job.interrupted_by or job.left_running)
    is_whole = not (job.lost_sight or any(one.observed.raised for one in job.processes))
    return job.processes if ended_by_itself and is_whole else ()


@GRADIENTS_NOT_ZEROED.remark()
@about_a_job
def gradients_pile_up(evidence: JobEvidence) -> Findings:
    for process in evidence.job.models:
        if (steps := process.observed.unzeroed_steps) >= MIN_UNZEROED_STEPS:
            seen = (
                f"In {steps} steps in a row, backward() added to the gradients of the step before"
            )
            yield GRADIENTS_NOT_ZEROED.finding(f"{seen}, which were not zeroed.")
            return


@PARAMETERS_NOT_UPDATED.remark()
@about_a_job
def parameters_stay(evidence: JobEvidence) -> Findings:
    for process in evidence.job.models:
        program, observed, code = process.program, process.observed, PARAMETERS_NOT_UPDATED
        backwards = program.phase("backward").finished
        may_step = program.phase("optimizer_step").finished or observed.compiled
        never_steps = observed.has_optimizer and not may_step
        if observed.idle_steps > 1:
            summary = f"{observed.idle_steps} steps of an optimizer changed none of its"
            yield code.finding(f"{summary} sampled parameters.", rank=process.rank)
        elif never_steps and backwards > 1 and evidence.job.exit_status == 0:
            summary = f"backward() ran {backwards} times, and no optimizer step was seen."
            step = (
                "Call optimizer.step(). If a GradScaler has left its first steps out, run longer."
            )
            yield code.finding(summary, step, confidence="likely")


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
def infers_in_training_mode(evidence: JobEvidence) -> Findings:
    if any(one.observed.training_mode for one in _infers(evidence)):
        yield INFERENCE_IN_TRAINING_MODE.finding(severity="note")


@INFERENCE_WITH_GRADIENTS.remark()
@about_a_job
def infers_with_gradients(evidence: JobEvidence) -> Findings:
    if any(one.observed.gradients_on for one in _infers(evidence)):
        yield INFERENCE_WITH_GRADIENTS.finding(severity="note")
