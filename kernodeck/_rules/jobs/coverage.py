"""A watched job has finished, but not on the GPU, or not all of it was seen."""

from collections.abc import Iterator
from dataclasses import replace

from kernodeck._model.job import Job, JobEvidence
from kernodeck._model.report import Severity
from kernodeck._model.text import listed
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, Findings
from kernodeck._rules.jobs.wording import about_a_job, reworded

GPU_UNUSED = CAUSES["gpu_unused"]
NOT_WATCHED = CAUSES["not_watched"]

REASONS = {
    "flag": ("It was started with -I, -E or -S.", "Start Python without that option."),
    "variable": (
        "Its PYTHONPATH was replaced.",
        'Add to PYTHONPATH and keep what it holds, as in PYTHONPATH="$PYTHONPATH:src".',
    ),
}
LOST_SIGHT = {
    "folder_emptied": (
        "kernodeck lost sight of the job when its temporary folder was emptied.",
        "Start kernodeck with a TMPDIR that nothing cleans, and give the job its own with --env.",
    ),
    "folder_full": (
        "kernodeck lost sight of the job when its temporary folder was full.",
        "Start kernodeck with TMPDIR set to a folder with free space.",
    ),
    "own_fault": (
        "kernodeck lost sight of the job through a fault of its own.",
        "Please report this, with the error that kernodeck printed.",
    ),
}
ON_EACH_NODE = (
    "Start the job's part on each machine with kernodeck run --trial DIR, and then give all those "
    "folders to kernodeck explain."
)


def may_lack_the_gpu(job: Job) -> bool:
    """Whether a follow-up check is to say if there was a GPU for it, and why it was not used."""
    if job.exit_status != 0 or job.has_used_a_gpu:
        return False
    if job.lost_sight:  # It may have moved its model after that.
        return job.requires_gpu
    return (
        job.requires_gpu
        or any(one.program.model_devices for one in job.models)
        or bool(_cpu_tensor_s(job))
    )


def _cpu_tensor_s(job: Job) -> float:
    """A script that loads weights and has no model converts them, which needs no GPU."""
    own = (one for one in job.processes if one.role in ("rank", "program"))
    computing = (one for one in own if not one.program.phase("load_weights").begun)
    return max((one.observed.cpu_tensor_s for one in computing), default=0)


@GPU_UNUSED.remark()
@about_a_job
def ran_without_the_gpu(evidence: JobEvidence) -> Findings:
    job = evidence.job
    if not may_lack_the_gpu(job):
        return
    severity: Severity = "error" if job.requires_gpu else "warning"
    seen = "The model ran only on the CPU." if job.models else "No use of the GPU was seen."
    if not job.models and (seconds := _cpu_tensor_s(job)):
        seen += f" The program computed for {seconds:.0f} s with large tensors on the CPU."
    check = evidence.check
    has_gpu = check and (check.ok or Case(check._evidence).vendors)
    if not has_gpu and not job.requires_gpu:
        return
    was_seen = job.was_watched and not job.lost_sight
    if check is None or check.status == "error" or not was_seen:
        step = None if was_seen else "Make sure that kernodeck can watch it: see not_watched."
        yield GPU_UNUSED.finding(seen, step, confidence="likely", severity=severity)
    elif check.ok:
        summary = f"{seen} A check of the GPU passes, so this was the program's own choice."
        if job.models or not _cpu_tensor_s(job):
            yield GPU_UNUSED.finding(summary, severity=severity)
        else:
            step = "Make the tensors on the GPU, with device=device or x = x.to(device)."
            yield GPU_UNUSED.finding(summary, step, confidence="likely", severity=severity)
    else:
        why = check.findings[0]
        unused = GPU_UNUSED.finding(severity=severity)
        yield replace(
            reworded(why, before=f"{seen} PyTorch cannot use a GPU here:"),
            code=unused.code,
            layer=unused.layer,
            severity=severity,
        )
        yield replace(why, severity="warning")


@NOT_WATCHED.remark()
@about_a_job
def out_of_sight(evidence: JobEvidence) -> Findings:
    if gaps := list(_gaps(evidence.job)):
        summary = " ".join(sentence for sentence, _ in gaps)
        job = evidence.job
        is_blind = job.lost_sight or job.stall_was_not_judged
        severity: Severity = "note" if job.models and not is_blind else "warning"
        yield NOT_WATCHED.finding(summary, gaps[0][1], severity=severity)


def _gaps(job: Job) -> Iterator[tuple[str, str | None]]:
    """Each thing that was not watched, and what to do about it."""
    unwatched, ranks = job.unwatched, job.ranks
    has_torch = any(process.torch.imported for process in job.processes)
    # A tool that the job calls on the side does not matter, unless nothing else was seen.
    count = unwatched.pythons_with_torch if has_torch else unwatched.pythons
    reason, step = REASONS.get(unwatched.reason or "", ("", None))
    if job.lost_sight:
        yield LOST_SIGHT[job.lost_sight]
    if count:
        what = "One Python process was" if count == 1 else f"{count} Python processes were"
        yield f"{what} not watched. {reason}".strip(), step
    elif not job.was_watched:
        yield "No Python process was watched.", ON_EACH_NODE if unwatched.remote_tools else None
    world_size = job.world_size or 0
    if world_size > len(ranks) and not count:
        summary = f"Only {len(ranks)} of the job's {world_size} ranks were watched."
        yield f"{summary} The others ran on other machines, or never started.", ON_EACH_NODE
    elif unwatched.remote_tools and not job.models:
        tools = listed(unwatched.remote_tools)
        yield (
            f"Whatever {tools} started on another machine or in a container was not.",
            ON_EACH_NODE,
        )
    if job.stall_was_not_judged:
        yield (
            "It seemed to stall, but --stall does not end a job that is partly out of sight.",
            None,
        )
    uses_torch = any(one.ended_at is None and one.torch.imported for one in job.processes)
    if job.left_running and (job.failed or job.interrupted_by or job.ended_with):
        summary = "Processes that the command had started are still running."
        yield summary, "End them if they are not meant to go on. They may hold GPU memory."
    elif job.left_running and uses_torch:
        summary = "The command exited while a process that uses PyTorch was still running."
        yield summary, "End the shell script with `wait`."
    if any(process.observed.hook_fault for process in job.processes) and not job.lost_sight:
        summary = "One of kernodeck's hooks failed, so something may have been missed."
        yield summary, "Please report this, with hook_fault from the output of --json --details."
