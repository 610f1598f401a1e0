"""One verdict for a watched job: finds its first failure, has the engine judge it, and reports."""

import errno
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from kernodeck._check.build_report import diagnose, pytorch_of, runtime_of, status_of
from kernodeck._engine import engine
from kernodeck._jobs.errors import ErrorJudge
from kernodeck._jobs.failures import Failures, ProcessFailure, failures_of
from kernodeck._model.event import Event, Kind
from kernodeck._model.job import Job, JobEvidence
from kernodeck._model.process import Process, Raised
from kernodeck._model.program import ProgramReport, RankRow, RankState
from kernodeck._model.report import Execution, Finding, Report, errors_first
from kernodeck._model.run import Error
from kernodeck._model.text import private
from kernodeck._ranks.process_states import last_frames
from kernodeck._ranks.rank_stacks import ranks_named
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, Tier
from kernodeck._rules.jobs.coverage import NOT_WATCHED
from kernodeck._rules.jobs.deaths import PROGRAM_CRASH
from kernodeck._rules.jobs.stalls import PROGRAM_STALLED, whereabouts
from kernodeck._rules.jobs.wording import first_line, followed_by, name_of, reworded
from kernodeck._rules.own import INTERRUPTED, OUTPUT_FAILED, PROGRAM_OK
from kernodeck._rules.program.unknown_error import PROGRAM_FAILED

DISK_FULL = CAUSES["disk_full"]

BELOW_THE_PROGRAM = ("interpreter", "package", "import", "build", "driver")
HANGS_AND_CRASHES = ("program_crash", "program_stalled", "collective_timeout")
# A faulty GPU can cause any of these, though each looks like the program's own fault.
SYMPTOMS = (*HANGS_AND_CRASHES, "non_finite_loss", "non_finite_weights")
SHOWS_A_STACK = (*HANGS_AND_CRASHES, "collective_mismatch", "interrupted")


@dataclass(frozen=True)
class Verdict:
    evidence: JobEvidence  # As seen by the process that the verdict is about.
    failures: Failures
    findings: tuple[Finding, ...]
    check: Report | None = None  # The follow-up check of that process, if there was one.

    @property
    def error(self) -> Finding | None:
        return next((finding for finding in self.findings if finding.severity == "error"), None)

    @property
    def is_unsettled(self) -> bool:
        """Whether a check, with its experiments, can say more than a traceback."""
        first = self.error
        if first is None:
            return False
        is_below = first.layer in BELOW_THE_PROGRAM or first.code == "devices_masked"
        errors = (f for f in self.findings if f.severity == "error")
        return is_below or any(f.confidence == "unknown" and f.layer != "program" for f in errors)


def judge_job(evidence: JobEvidence) -> Verdict:
    job, errors = evidence.job, ErrorJudge(evidence)
    if job.follow_ups:
        evidence = replace(evidence, check=diagnose(job.follow_ups[0].evidence))
    failures = failures_of(job, errors.consequence_of)
    failed = failures.first or next(iter(failures.victims), None)
    ranks = sorted(job.main_launch, key=lambda process: process.rank or 0)
    evidence = evidence.as_seen_by(failed.process if failed else next(iter(ranks), Process()))
    ending = [*_with_our_part(_ending(evidence, failures, errors), job), *_lost_output(job)]
    silent = _explained(evidence, "wrong_result") + _in_forks(evidence, errors)
    # A mask that came too late is behind whatever followed. A bad loss may be only a symptom.
    early = [] if job.interrupted_by else [f for f in silent if f._tier == Tier.PREREQUISITE]
    # Remarks about the install belong to a check.
    of_a_job = ("program", "distributed")
    matches = (m for m in engine.remark_matches(Case(evidence)) if m.rule.cause.layer in of_a_job)
    remarks = (finding for match in matches for finding in match.findings)
    findings = [*early, *ending, *silent, *_lesser_failures(evidence, failures, errors), *remarks]
    verdict = Verdict(evidence, failures, _ordered(findings))
    at_fault = verdict.error.rank if verdict.error else None
    launches = (job.launch(evidence.subject.launch), job.processes)
    culprits = (one for some in launches for one in some if one.rank == at_fault)
    if at_fault is not None and (culprit := next(culprits, None)):
        verdict = replace(verdict, evidence=evidence.as_seen_by(culprit))
    return _with_follow_up(verdict)


def _ordered(findings: Sequence[Finding]) -> tuple[Finding, ...]:
    return tuple(engine.distinct(errors_first(findings)))


def _explained(evidence: JobEvidence, kind: Kind) -> list[Finding]:
    failure = Event(kind, has_one_cause=kind != "wrong_result", may_concern_gpu=False)
    return engine.explain(Case(evidence, event=failure))


def _ending(evidence: JobEvidence, failures: Failures, errors: ErrorJudge) -> list[Finding]:
    """Why the job ended as it did."""
    job, first = evidence.job, failures.first
    if job.interrupted_by:
        summary = f"kernodeck was sent {job.interrupted_by}. {whereabouts(evidence)}".strip()
        step = "If it seemed to hang, look at that place. --stall ends such a wait by itself."
        has_a_place = bool(evidence.subject.frames or evidence.subject.observed.raised)
        if job.exit_status == 0:
            summary = f"kernodeck was sent {job.interrupted_by}. The job then exited with status 0."
            has_a_place = False
        is_real = first and first.raised and first.raised.error.type != "KeyboardInterrupt"
        earlier = errors.findings(first) if first and is_real else []
        return [INTERRUPTED.finding(summary, step if has_a_place else None), *earlier]
    if first:
        return [
            *_with_the_others(errors.findings(first), first, failures),
            *_bad_shutdown(evidence),
        ]
    if job.stalled_after_s or failures.victims:
        if found := _explained(evidence, "timeout"):
            return found
        # No rank of these is at fault, so the first victim's own error is all that is known.
        return [replace(finding, rank=None) for finding in errors.findings(failures.victims[0])]
    if job.signal:
        return _explained(evidence, "crash")
    if job.exit_status:
        return errors.of_a_status(None, job.exit_status)
    return errors.unseen_errors() if job.ran_unseen else []  # A pipe into tee hides the status.


def _with_our_part(found: list[Finding], job: Job) -> list[Finding]:
    if not found or not job.ended_with:
        return found
    return followed_by(found, f"kernodeck ended the job with {job.ended_with}.")


def _lost_output(job: Job) -> Iterator[Finding]:
    """The program was not told of this, so the verdict must not be that all is well."""
    if job.write_error:
        cause = DISK_FULL if job.write_error in (errno.ENOSPC, errno.EDQUOT) else OUTPUT_FAILED
        summary = f"Some of the program's output was lost: {os.strerror(job.write_error)}."
        yield cause.finding(summary, "Make room where its output goes, or send that elsewhere.")


def _with_the_others(
    found: list[Finding], first: ProcessFailure, failures: Failures
) -> list[Finding]:
    """Say what became of the other ranks. An error that every rank raised is no one rank's."""
    alike = [one.process.rank or 0 for one in failures.alike]
    victims = [rank for one in failures.victims if (rank := one.process.rank or 0) not in alike]
    if alike and len(alike) + 1 == first.process.identity.world_size:
        found = [replace(finding, rank=None) for finding in found]
        return followed_by(found, "Every rank raised this error.")
    for ranks, fate in ((alike, "raised this error too"), (victims, "failed only after that")):
        if ranks:
            found = followed_by(found, f"{ranks_named(ranks).capitalize()} {fate}.")
    return found


def _bad_shutdown(evidence: JobEvidence) -> Iterator[Finding]:
    """A hang or crash that follows a failure, which remains the first error."""
    process, step = evidence.subject, "Correct the first error."
    if evidence.job.stalled_after_s:
        summary = f"After that error, the job did not exit in {evidence.job.stalled_after_s:g} s."
        yield PROGRAM_STALLED.finding(summary, step, severity="warning")
    elif process.observed.raised and process.program.signal not in (None, "SIGTERM", "SIGKILL"):
        summary = f"After the exception, it died of {process.program.signal} while shutting down."
        yield PROGRAM_CRASH.finding(summary, step, severity="warning")


def _in_forks(evidence: JobEvidence, errors: ErrorJudge) -> list[Finding]:
    """A child that cannot use CUDA need not fail its parent, but its work is not done."""
    found = (
        errors.in_exception(one, raised)
        for one in evidence.job.processes[-8:]
        if one.role == "helper" and (raised := one.observed.raised) and one.torch.imported
    )
    return [finding for some in found for finding in some if finding.code == "fork_after_cuda"]


def _lesser_failures(
    evidence: JobEvidence, failures: Failures, errors: ErrorJudge
) -> Iterator[Finding]:
    """Errors after which the job went on."""
    for failure in failures.recovered[:1]:
        finding = errors.findings(failure)[0]
        yield replace(reworded(finding, after="The job went on after that."), severity="warning")
    for process in evidence.job.processes:
        if error := process.observed.thread_error:
            yield _in_a_thread(process, error, errors)
            return


def _in_a_thread(process: Process, error: Error, errors: ErrorJudge) -> Finding:
    known = errors.in_exception(process, Raised(error))
    known = [f for f in known if f.confidence != "unknown" and f.code != PROGRAM_FAILED.name]
    cause = CAUSES[known[0].code] if known else PROGRAM_FAILED
    said = private(first_line(error), error.type)
    summary = f"{name_of(process)} has a thread that ended with {said}."
    step = "Correct that error. Its traceback is above."
    if known and known[0]._local:
        step = private(known[0]._local.next_step, known[0].next_step or step)
    return cause.finding(summary, step, severity="warning", rank=process.rank)


def _with_follow_up(verdict: Verdict) -> Verdict:
    """Join the failure to the state of that process's install and GPU."""
    process, first = verdict.evidence.subject, verdict.error
    own = (process.node, process.identity.pid)
    follow_up = next((f for f in verdict.evidence.job.follow_ups if (f.node, f.pid) == own), None)
    if follow_up is None:
        return verdict
    check = diagnose(follow_up.evidence)
    if first is None or first.code == "gpu_unused" or check.status == "error":
        return replace(verdict, check=check)
    found = [replace(finding, rank=process.rank) for finding in check.findings]
    of_hardware = [finding for finding in found if finding._blame == "hardware"]
    gpu_has_failed = not check.ok and (found[0] in of_hardware or check.code == "driver_timeout")
    findings = [*verdict.findings, *(replace(f, severity="warning") for f in of_hardware)]
    is_still_full = first.action == "free_gpu" and check.code == first.code
    if check.ok:
        findings = _not_the_machines(findings) if verdict.is_unsettled else findings
    elif verdict.is_unsettled or is_still_full or (gpu_has_failed and _may_be_a_symptom(first)):
        used = f"{name_of(process)} failed, and a check of its Python and GPU then found this:"
        cause = reworded(found[0], before=used if process.python.version else "")
        rest = (f for f in verdict.findings if f.layer == "program")
        findings = [cause, *found[1:], *(replace(f, severity="warning") for f in rest)]
    return replace(verdict, findings=_ordered(findings), check=check)


def _may_be_a_symptom(finding: Finding) -> bool:
    return finding.code in SYMPTOMS or finding._blame != "program" or finding.layer != "program"


def _not_the_machines(findings: list[Finding]) -> list[Finding]:
    """A check has just passed, which rules out the mere candidates."""
    kept = [
        f for f in findings if f.confidence != "unknown" or f.layer in ("program", "extensions")
    ]
    if any(finding.severity == "error" for finding in kept):
        return kept
    summary = "The program failed with a GPU error, though a check of its interpreter passes."
    step = "Look at what the program sets or loads before PyTorch, such as CUDA_VISIBLE_DEVICES."
    rank = findings[0].rank
    return [PROGRAM_FAILED.finding(summary, step, confidence="likely", rank=rank), *kept]


def report_on(verdict: Verdict, further: Sequence[Finding] = ()) -> ProgramReport:
    verdict = replace(verdict, findings=_ordered([*verdict.findings, *further]))
    evidence, error, check = verdict.evidence, verdict.error, verdict.check
    job, process = evidence.job, evidence.subject
    cause = CAUSES[error.code] if error else NOT_WATCHED if job.ran_unseen else PROGRAM_OK
    exit_code = cause.exit_code_of_failure if error else 0
    first = verdict.failures.first
    raised = first.raised if first else process.observed.raised
    program = replace(
        process.program,
        exit_status=job.exit_status,
        signal=job.signal,
        error_type=raised.public_type if raised else None,
        failed_in=raised.phase if raised else process.program.failed_in,
    )
    stack = last_frames(process) if error and error.code in SHOWS_A_STACK else ()
    return ProgramReport(
        status=status_of(exit_code),
        code=cause.name,
        exit_code=exit_code,
        stage=check.stage if check else "program",
        runtime=runtime_of(evidence),
        pytorch=pytorch_of(evidence),
        execution=check.execution if check else Execution(),
        host=None,
        devices=check.devices if check else (),
        stages=check.stages if check else (),
        failure=check.failure if check else None,
        findings=verdict.findings,
        rank=error.rank if error else None,
        blame=error._blame if error else None,
        program=program,
        ranks=tuple(_rank_rows(verdict)),
        _evidence=evidence,
        _job=job,
        _subject=process,
        _trace=raised.trace if raised else (),
        _stack=tuple(frame for frame in stack if not frame.file.startswith("<probe_worker")),
    )


def _rank_rows(verdict: Verdict) -> Iterator[RankRow]:
    evidence, failures = verdict.evidence, verdict.failures
    at_fault = verdict.error.rank if verdict.error else None
    failed = {one.process.rank: one for one in (failures.first, *failures.victims) if one}
    culprits = [failures.first, *failures.alike] if failures.alike else []
    for rank, process in evidence.ranks.items():
        program, failure = process.program, failed.get(rank)
        raised = failure.raised if failure else None
        state: RankState = "finished" if process.identity.exiting_at else "ended"
        if rank == at_fault or failure in culprits:
            state = "at_fault"
        elif failure or (state == "ended" and at_fault is not None):
            state = "ended" if evidence.job.interrupted_by else "victim"
        yield RankRow(
            rank=rank,
            state=state,
            steps=program.steps,
            phase=raised.phase if raised else program.failed_in,
            exit_status=program.exit_status,
            signal=program.signal,
            error_type=raised.public_type if raised else None,
            steady_step_s=program.steady_step_s,
            account=program.account,
            peak_allocated_mib=program.peak_allocated_mib,
            _frames=raised.error.frames if raised else tuple(last_frames(process)),
        )
