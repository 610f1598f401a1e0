"""After the job: a check of the interpreter and the GPU, where that can add to the verdict."""

import threading
from dataclasses import replace

from kernodeck._check.collect import check
from kernodeck._jobs.verdict import Verdict, judge_job
from kernodeck._model.evidence import Evidence
from kernodeck._model.job import FollowUp, JobEvidence
from kernodeck._model.plan import IMPORT_STAGES, Plan, Target
from kernodeck._model.process import Process
from kernodeck._model.program import ProgramReport
from kernodeck._model.report import Report
from kernodeck._rules.jobs.coverage import may_lack_the_gpu
from kernodeck._rules.own import INTERRUPTED
from probe_worker.stages.interpreter import VARIABLES

HARDWARE = ("hardware",)


def judged(evidence: JobEvidence, cancel: threading.Event) -> Verdict:
    verdict = judge_job(evidence)
    process = verdict.evidence.subject
    report = None if cancel.is_set() else _checked(verdict, _target_of(evidence, process), cancel)
    if report and report.code == "interrupted" and not verdict.error:
        # The job's own error is still the answer, but a job that passed has not been judged yet.
        summary = "The program finished, and the check of the GPU after it was interrupted."
        return replace(verdict, findings=(INTERRUPTED.finding(summary), *verdict.findings))
    if report is None or report.status == "error":
        return verdict
    follow_up = FollowUp(pid=process.identity.pid, evidence=report._evidence)
    return judge_job(replace(evidence, job=replace(evidence.job, follow_ups=(follow_up,))))


def _target_of(evidence: Evidence, process: Process) -> Target:
    """That process's interpreter, with the settings that its script or launcher gave it."""
    python, given = process.python, evidence.target
    if not python.executable:
        return given
    variables = {name: python.variables.get(name) for name in VARIABLES}
    if process.observed.gpu_index is not None:  # The index counts within this mask.
        variables["CUDA_VISIBLE_DEVICES"] = process.observed.gpu_mask
    return replace(given, python=python.executable, env={**given.env, **variables})


def _checked(verdict: Verdict, target: Target, cancel: threading.Event) -> Report | None:
    process, error = verdict.evidence.subject, verdict.error
    gpu_index = process.observed.gpu_index
    if error and error.code == "interrupted":
        return None
    tried_torch = process.program.phase("import").begun or (error and error.layer == "package")
    if verdict.is_unsettled and tried_torch:
        if not process.torch.imported:
            return _check_the_import(target, cancel)
        return _check_its_gpus(process, target, cancel)
    if may_lack_the_gpu(verdict.evidence.job):
        # The quick check imports no torch, so a machine without a GPU hardly waits for it.
        quick = check(target, Plan(quick=True), cancel)
        return check(target, Plan(), cancel) if quick.ok else quick
    found_it_full = error and error.action == "free_gpu"
    if found_it_full or ((error or verdict.failures.victims) and gpu_index is not None):
        return _check_its_gpus(process, target, cancel)
    return None


def _check_the_import(target: Target, cancel: threading.Event) -> Report:
    """The program may want no GPU, so only a failure that the CPU has too is an answer.

    Its remedy must still come from the plain check, which chooses a build for this machine's GPU.
    """
    on_cpu = check(target, Plan(device="cpu"), cancel)
    has_hung = on_cpu.failure and on_cpu.failure.kind == "timeout"
    if on_cpu.ok or on_cpu.stage not in IMPORT_STAGES or has_hung:
        return on_cpu
    return check(target, Plan(), cancel)


def _check_its_gpus(process: Process, target: Target, cancel: threading.Event) -> Report:
    """The first check that fails, or else the one with the most to say."""
    reports = []
    for index in (process.observed.gpu_index or 0, *process.observed.further_gpus):
        reports.append(check(target, Plan(device_index=index, checks=HARDWARE), cancel))
        if not reports[-1].ok:
            return reports[-1]
    return max(reports, key=lambda report: len(report.findings))


def described(report: ProgramReport, cancel: threading.Event) -> Evidence:
    """What a bug report says of the job's environment. No torch is imported, and no GPU is used."""
    target = _target_of(report._evidence, report._subject)
    return check(target, Plan(quick=True, inventory=True, describe=True), cancel)._evidence
