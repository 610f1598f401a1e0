"""A watched job has stalled, or its ranks have waited for one another in vain."""

import re

from kernodeck._model.job import Job, JobEvidence, Quiet
from kernodeck._model.process import Collective, Process
from kernodeck._model.report import Confidence, Finding
from kernodeck._ranks.collectives import absence, mismatch
from kernodeck._ranks.process_states import last_frames, standoff_of
from kernodeck._ranks.rank_stacks import LOADING_DATA, Standoff, describe, locate, ranks_named
from kernodeck._rules.cause import CAUSES, Findings, Tier
from kernodeck._rules.jobs.wording import about_a_job, at_line, name_of, when

COLLECTIVE_MISMATCH = CAUSES["collective_mismatch"]
COLLECTIVE_TIMEOUT = CAUSES["collective_timeout"]
PROGRAM_STALLED = CAUSES["program_stalled"]

GPU_LIBRARIES = ("libcuda.", "libnvidia-ml.", "libnccl.", "libamdhip64.", "libhsa-runtime64.")
SAVES_OR_EVALUATES = re.compile("state_dict|full_tensor|save|evaluat|validat")
SAME_ORDER = (
    "Make every rank call the same collectives in the same order. Look for one that is inside a "
    "condition, such as `if rank == 0`."
)
SAME_BATCHES = (
    "Give every rank the same number of batches, as DistributedSampler does, and no collective "
    "that only some ranks reach. With DistributedDataParallel, model.join() allows uneven inputs."
)
FIND_THE_WAIT = (
    "Look at why that rank stays there while the others go on. If it only needs more time, "
)


def how_sure(job: Job) -> str:
    if job.visit:
        return (
            f"Nothing advanced in {job.visit.seconds:g} s, but a slower step would look the same."
        )
    return f"The job made no progress for {job.stalled_after_s:g} s." if job.stalled_after_s else ""


def _has_left(process: Process) -> bool:
    return process.identity.left_at is not None or process.identity.exiting_at is not None


@COLLECTIVE_MISMATCH.rule(kinds=("timeout",), tier=Tier.PREREQUISITE)
@about_a_job
def rank_0_is_alone(evidence: JobEvidence) -> Findings:
    """`if rank == 0: save()` hides a collective, while the others wait at a barrier or finish."""
    ranks = list(evidence.ranks.values())
    if len(ranks) < 2 or ranks[0].rank != 0 or not _is_in_a_collective_alone(ranks):
        return
    first, others = ranks[0], ranks[1:]
    if first.program.phase("backward").begun > min(map(_backwards, others)):
        return  # It has more batches than the others.
    names = ranks_named([one.rank or 0 for one in others])
    if all(map(_is_at_a_barrier, others)):
        fate = f"waited at a barrier{at_line(last_frames(others[0]))}"
    elif all(map(_has_finished, others)) and _saves_or_evaluates(first):
        fate = "had finished"
    else:
        return
    summary = f"Rank 0 called a collective alone{at_line(last_frames(first))}."
    summary += f" Meanwhile {names} {fate}."
    step = (
        "Run that line on every rank, and keep only the writing of the file or the printing under "
        "`if rank == 0`. Gathering a sharded model's weights and evaluating it need all the ranks."
    )
    yield COLLECTIVE_MISMATCH.finding(summary, step, rank=0)


def _is_in_a_collective_alone(ranks: list[Process]) -> bool:
    """`ranks` starts with rank 0."""
    if _is_at_a_barrier(ranks[0]) or not last_frames(ranks[0]):
        return False
    absent, differing = absence(ranks), mismatch(ranks)
    return bool(
        locate(last_frames(ranks[0])).collective
        or (absent and absent.waiting == (0,))
        or (differing and any(callers == (0,) for _, callers in differing.calls))
    )


def _is_at_a_barrier(process: Process) -> bool:
    return locate(last_frames(process)).collective in ("barrier", "monitored_barrier")


def _backwards(process: Process) -> int:
    return process.program.phase("backward").finished


def _has_finished(process: Process) -> bool:
    return _has_left(process) and not process.observed.raised


def _saves_or_evaluates(process: Process) -> bool:
    observed, functions = process.observed, (frame.function for frame in last_frames(process))
    evaluates = process.ran_a_model and not (observed.training_mode and observed.gradients_on)
    return evaluates or any(map(SAVES_OR_EVALUATES.search, functions))


@COLLECTIVE_MISMATCH.rule(kinds=("timeout",))
@about_a_job
def recorded_other_calls(evidence: JobEvidence) -> Findings:
    ranks = evidence.ranks
    found = mismatch(list(ranks.values()))
    if found is None:
        return
    names_differ = len({call.name for call, _ in found.calls}) > 1

    def place(call: Collective, process: Process) -> str:
        """A rank may have gone on after the call, and then its stack is of something else."""
        is_last = any(group.calls[-1:] == (call,) for group in process.groups)
        return at_line(last_frames(process)) if is_last else ""

    sides = [
        f"{ranks_named(callers).capitalize()} called {call.name}"
        f"{'' if names_differ else f' on {call.tensors}'}{place(call, ranks[callers[0]])}."
        for call, callers in found.calls[:3]
    ]
    summary = f"The ranks disagree on collective number {found.calls[0][0].number}."
    step = SAME_ORDER if names_differ else "Give that collective tensors of one size and type."
    yield COLLECTIVE_MISMATCH.finding(" ".join([summary, *sides]), step, rank=found.rank)


@PROGRAM_STALLED.rule(kinds=("timeout",), tier=Tier.CIRCUMSTANTIAL)
@about_a_job
def rank_is_absent(evidence: JobEvidence) -> Findings:
    """By the flight recorder, or because it has left."""
    ranks = evidence.ranks
    if len(ranks) < 2:
        return
    if found := absence(list(ranks.values())):
        waiting = f"{ranks_named(found.waiting)} waited in {found.call.name}"
        yield _absent(evidence, [ranks[rank] for rank in found.absent], waiting, "confirmed")
        return
    gone = [one for one in ranks.values() if _has_left(one) and not last_frames(one)]
    if gone and len(gone) < len(ranks):
        yield _absent(evidence, gone, "the others waited for it", "likely")


@COLLECTIVE_MISMATCH.rule(kinds=("timeout",), tier=Tier.CIRCUMSTANTIAL)
@about_a_job
def stacks_show_other_calls(evidence: JobEvidence) -> Findings:
    ranks = list(evidence.ranks.values())
    if len(ranks) > 1 and (seen := standoff_of(ranks)).kind == "mismatch":
        summary = f"{describe(seen)} {how_sure(evidence.job)}".strip()
        yield COLLECTIVE_MISMATCH.finding(summary, SAME_ORDER, confidence="likely", rank=seen.rank)


@PROGRAM_STALLED.rule(kinds=("timeout",), tier=Tier.WEAK)
@about_a_job
def ranks_wait(evidence: JobEvidence) -> Findings:
    """By the ranks' stacks alone."""
    job, ranks = evidence.job, list(evidence.ranks.values())
    with_a_stack = sum(bool(last_frames(one)) for one in ranks)
    is_under_a_launcher = job.visit and job.processes[0].role == "launcher"
    if with_a_stack < (1 if is_under_a_launcher else 2):
        return
    seen = standoff_of(ranks)
    if job.visit or job.stalled_after_s:
        step = _next_step(seen, all_seen=with_a_stack >= (job.world_size or len(ranks)))
        summary = f"{describe(seen)} {how_sure(job)}"
        yield PROGRAM_STALLED.finding(summary, step, confidence="likely", rank=seen.rank)
    elif seen.kind == "absent":
        step = f"{FIND_THE_WAIT}raise the timeout of init_process_group."
        yield COLLECTIVE_TIMEOUT.finding(describe(seen), step, confidence="likely", rank=seen.rank)


def _next_step(found: Standoff, all_seen: bool) -> str:
    suspects = [rank for group in found.suspects for rank in group.ranks]
    if any(group.position.activity == LOADING_DATA for group in found.suspects):
        return (
            "Find what the DataLoader's workers wait for, such as a file, a lock or the network. "
            "With num_workers=0 their line shows in the rank's own stack."
        )
    if any(group.position.activity == "exiting" for group in found.suspects):
        return f"Give every rank the same number of batches. {SAME_ORDER}"
    if suspects:
        return f"Find what keeps {ranks_named(suspects)} at that line. {SAME_ORDER}"
    if not all_seen:
        return (
            "Look at the ranks of the other nodes: the one that these wait for is probably there."
        )
    if found.kind == "all_waiting":
        return (
            "Make sure that the ranks reached it after the same number of collectives, with tensors "
            "of the same size. If so, test the connection with kernodeck --with distributed."
        )
    return f"Find what the ranks wait for at those lines. {SAME_ORDER}"


def _absent(
    evidence: JobEvidence, absent: list[Process], waiting: str, confidence: Confidence
) -> Finding:
    # A rank that waits in a call such as recv() is held up by another, if there is one.
    absent = [one for one in absent if not locate(last_frames(one)).collective] or absent
    first = absent[0]
    names = ranks_named([one.rank or 0 for one in absent]).capitalize()
    it = "It" if len(absent) == 1 else f"Rank {first.rank}"
    if _has_left(first) and not (first.observed.raised or first.observed.in_flight):
        summary = f"{names} finished after {first.program.steps} steps and left, while {waiting}."
        return COLLECTIVE_MISMATCH.finding(
            summary, SAME_BATCHES, confidence=confidence, rank=first.rank
        )
    frames = last_frames(first)
    doing = locate(frames).doing or "outside any collective"
    after = f" after step {first.program.steps}" if first.program.steps else ""
    summary = f"{how_sure(evidence.job)} {names} never arrived while {waiting}.".lstrip()
    if not (frames or first.program.phases):  # Only its flight recorder was read.
        step = "Read that rank's own log, and run kernodeck health on its node."
        return COLLECTIVE_TIMEOUT.finding(summary, step, confidence=confidence, rank=first.rank)
    summary += f" {it} was {doing}{after}{at_line(frames)}{_inside(first)}."
    if evidence.job.stalled_after_s:
        step = FIND_THE_WAIT + "allow that with --stall."
        return PROGRAM_STALLED.finding(summary, step, confidence=confidence, rank=first.rank)
    step = FIND_THE_WAIT + "raise the timeout of init_process_group."
    return COLLECTIVE_TIMEOUT.finding(summary, step, confidence=confidence, rank=first.rank)


def _inside(process: Process) -> str:
    """A waiting thread's stack holds stale addresses too, so only a GPU's library is worth naming."""
    library = process.library or ""
    return f", inside {library}" if library.startswith(GPU_LIBRARIES) else ""


def whereabouts(evidence: JobEvidence) -> str:
    """Where the ranks were, or the one process."""
    process, ranks = evidence.subject, list(evidence.ranks.values())
    if len(ranks) > 1:
        return describe(standoff_of(ranks))
    raised = process.observed.raised
    place = when(process, raised.phase if raised else process.program.failed_in)
    place += at_line(last_frames(process)) + _inside(process)
    return f"{name_of(process)} was last seen{place}." if place else ""


@PROGRAM_STALLED.rule(kinds=("timeout",), tier=Tier.HINTED)
@about_a_job
def no_progress(evidence: JobEvidence) -> Findings:
    if evidence.job.stalled_after_s:
        yield PROGRAM_STALLED.finding(f"{how_sure(evidence.job)} {whereabouts(evidence)}".strip())


@PROGRAM_STALLED.remark()
@about_a_job
def prints_and_takes_no_step(evidence: JobEvidence) -> Findings:
    quiet = evidence.job.quiet
    if quiet and not evidence.job.stalled_after_s:
        yield quiet_warning(quiet)


def quiet_warning(quiet: Quiet) -> Finding:
    step, seconds, processes = quiet.step, quiet.seconds, quiet.stacks
    summary = f"After step {step}, the program took no step for {seconds:g} s, but went on writing."
    rank = None
    if len(processes) > 1:
        seen = standoff_of(processes)
        summary, rank = f"{summary} {describe(seen)}", seen.rank
    elif processes and processes[0].frames:
        summary += f" Its main thread was outside any step{at_line(processes[0].frames)}."
    advice = "Look at that line. Output counts as progress, so --stall does not end such a program."
    return PROGRAM_STALLED.finding(
        summary, advice, confidence="likely", severity="warning", rank=rank
    )
