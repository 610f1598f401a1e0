"""Takes the trials of several nodes together, as one job with one verdict."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

import orjson

from kernodeck._discovery.shell import current_shell
from kernodeck._formats import job_text, json, text
from kernodeck._formats.explanation_text import as_data, quoted
from kernodeck._formats.rank_table import stack_lines
from kernodeck._jobs.verdict import judge_job, report_on
from kernodeck._model.explanation import Explanation
from kernodeck._model.job import Job, JobEvidence, Unwatched
from kernodeck._model.loading import load
from kernodeck._model.program import ProgramReport
from kernodeck._reports import untrusted
from kernodeck._reports.migrations import details_of
from kernodeck._reports.trial_folder import LOG, READABLE_VERSIONS, TRIAL
from kernodeck._support.errors import UsageError
from probe_worker.files import read

MAX_TRIAL_MIB = 64
LOG_TAIL = 20_000  # Of each node.


@dataclass(frozen=True)
class _Node:
    path: str
    job: Job
    log: str

    @property
    def ranks(self) -> list[int]:
        return sorted(one.rank for one in self.job.main_launch if one.rank is not None)


def explain_trials(paths: Sequence[str], as_json: bool, style: text.Style) -> str:
    report = report_on_trials(paths)
    findings = tuple(map(untrusted.as_advice, report.findings))
    if as_json:
        return json.render(as_data(Explanation("report", report.code, findings)))
    quotes = untrusted.private_summaries(report.findings)
    if not report.ok:
        quotes += stack_lines(report._stack) or report._trace[-job_text.SHOWN_TRACE_LINES :]
    own = replace(report, findings=findings, _trace=(), _stack=())
    return job_text.render(own, style).lstrip() + quoted(quotes, style)


def report_on_trials(paths: Sequence[str]) -> ProgramReport:
    """Raises UsageError unless each is the trial of a different part of one job."""
    nodes = sorted(map(_read, paths), key=lambda node: node.ranks or [float("inf")])
    owners: dict[int, str] = {}
    for node in nodes:
        for rank in node.ranks:
            if rank in owners:
                raise UsageError(
                    f"{owners[rank]!r} and {node.path!r} both hold rank {rank}, so they are not "
                    "parts of one job. To compare two runs, use kernodeck diff"
                )
            owners[rank] = node.path
    if not owners:
        raise UsageError("these trials hold no ranks. To compare two runs, use kernodeck diff")
    if (
        len({one.identity.world_size for node in nodes for one in node.job.main_launch} - {None})
        > 1
    ):
        raise UsageError("these trials are of jobs with different numbers of ranks")
    log = "\n".join(node.log[-LOG_TAIL:] for node in nodes)
    return report_on(judge_job(JobEvidence(shell=current_shell(), log=log, job=_merged(nodes))))


def _read(path: str) -> _Node:
    file_path = os.path.join(path, TRIAL) if os.path.isdir(path) else path
    if not os.path.isfile(file_path):
        raise UsageError(f"{path!r} is not a trial. Only trials can be explained together")
    try:
        if os.path.getsize(file_path) > MAX_TRIAL_MIB << 20:
            raise UsageError(f"{file_path!r} is over {MAX_TRIAL_MIB} MiB, and so is no trial")
        with open(file_path, "rb") as file:
            trial = orjson.loads(file.read().removeprefix(b"\xef\xbb\xbf"))
    except OSError as error:
        raise UsageError(f"{file_path!r} cannot be read: {error.strerror}") from None
    except orjson.JSONDecodeError as error:
        raise UsageError(f"{file_path!r} is damaged, or is not a trial: {error}") from None
    match trial:
        case {"trial_version": version, "details": {"job": dict()}} if version in READABLE_VERSIONS:
            log = read(os.path.dirname(file_path), LOG) or ""
            return _Node(
                path, untrusted.without_free_text(load(Job, details_of(trial)["job"])), log
            )
        case {"trial_version": _}:
            raise UsageError(f"{path!r} is from another release, and can only be explained alone")
    raise UsageError(f"{path!r} is not a trial. Only trials can be explained together")


def _merged(nodes: Sequence[_Node]) -> Job:
    """Each node's main launch is a part of the same launch, which gets the highest number."""
    jobs = [node.job for node in nodes]
    shared = 1 + max((one.launch for job in jobs for one in job.processes), default=0)
    processes = []
    for number, job in enumerate(jobs):
        main = {one.launch for one in job.main_launch if one.rank is not None}
        for one in job.processes:
            launch = shared if one.launch in main else one.launch - shared * (number + 1)
            processes.append(replace(one, node=number, launch=launch))
    failed = next((job for job in jobs if job.failed), jobs[0])
    stalled = next((job.stalled_after_s for job in jobs if job.stalled_after_s), None)
    # Once one node has failed, a scheduler or a person ends the others. That is not the verdict.
    has_own_end = any(
        not job.interrupted_by and (job.failed or job.stalled_after_s) for job in jobs
    )
    interruptions = (job.interrupted_by for job in jobs if job.interrupted_by and not has_own_end)
    return Job(
        processes=tuple(processes),
        exit_status=failed.exit_status,
        signal=failed.signal,
        interrupted_by=next(interruptions, None),
        stalled_after_s=stalled,
        quiet=next((job.quiet for job in jobs if job.quiet), None),
        oom_kills=sum(job.oom_kills for job in jobs),
        write_error=next((job.write_error for job in jobs if job.write_error), None),
        unwatched=next((job.unwatched for job in jobs if job.unwatched.pythons), Unwatched()),
        follow_ups=tuple(
            replace(one, node=number) for number, job in enumerate(jobs) for one in job.follow_ups
        ),
        requires_gpu=any(job.requires_gpu for job in jobs),
        locate_command=jobs[0].locate_command,
    )
