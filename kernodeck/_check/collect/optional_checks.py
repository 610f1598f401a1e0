"""The optional checks that need torch: a fresh worker each, in turn, inside the one deadline."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from kernodeck._check import optional
from kernodeck._check.check_results import result_of
from kernodeck._check.collect import experiments
from kernodeck._check.collect.assemble import check_part, gpu_processes
from kernodeck._check.collect.jobs import check_job, on_each_gpu
from kernodeck._check.collect.worker_output import WorkerOutput
from kernodeck._check.optional._declaration import Check
from kernodeck._model import limits
from kernodeck._model.evidence import Evidence, Part
from kernodeck._rules.case import Case
from kernodeck._supervise import Supervisor


def run(supervisor: Supervisor, gpus: Sequence[Case]) -> list[Part]:
    """Each may take the time that the later ones will not need, so one hang starves none.

    `gpus` are the cases of the core stages, which have passed.
    """
    evidence = gpus[0].evidence
    core_s = sum(stage.duration_s for stage in gpus[0].run.stages)
    reserve_s = max(limits.CHECK_RESERVE_S, 2 * core_s)
    planned, done, shares_s = list(_planned(evidence)), [], []
    for number, (check, part) in enumerate(planned):
        left_s, later = supervisor.remaining_s, len(planned) - number - 1
        shares_s.append(max(left_s - later * reserve_s, left_s / (later + 1)))
        parts = [part]
        if left_s > limits.WORTH_STARTING_S:
            parts = _run_one(supervisor, gpus, check, part, shares_s[-1])
            parts = _with_experiments(supervisor, gpus, parts, 2 * reserve_s)
        done.append(parts)
    # On a slow machine a share can be too short. What the others left over tells slow from stuck.
    for number, (check, part) in enumerate(planned):
        if not check.retry and _ran_out(done[number]) and supervisor.remaining_s > shares_s[number]:
            done[number] = _run_one(supervisor, gpus, check, part, supervisor.remaining_s)
    return [part for parts in done for part in parts]


def _planned(evidence: Evidence) -> Iterator[tuple[Check[Any], Part]]:
    checks = [check for check in optional.asked_for(evidence.plan) if check.needs_torch]
    if evidence.plan.quick:
        return
    if evidence.plan.imports:
        checks.append(optional.named("module"))
    for check in checks:
        part = Part(check=check.name)
        if check.subjects is None:
            yield check, part
        else:
            subjects = filter(check.needs_a_worker, check.subjects(evidence))
            yield from ((check, replace(part, subject=name)) for name in subjects)


def _run_one(
    supervisor: Supervisor, gpus: Sequence[Case], check: Check[Any], part: Part, share_s: float
) -> list[Part]:
    evidence, retry = gpus[0].evidence, check.retry
    job = check_job(evidence, check, part.subject, supervisor.folder_for(evidence.target))
    if check.each_gpu and len(gpus) > 1:
        job = on_each_gpu(job)
    limit_s = min(share_s / 2, retry.limit_s()) if retry else share_s

    def attempt(**variables: str) -> WorkerOutput:
        target = replace(evidence.target, env={**evidence.target.env, **variables})
        worker = supervisor.start(target, job, limit_s)
        supervisor.wait_until_gone(worker)  # On an exclusive GPU, the next one needs its place.
        return WorkerOutput.of(worker)

    output = attempt()
    if processes := gpu_processes(output):
        return [check_part(one, check.name, gpu=index) for index, one in enumerate(processes)]
    part = check_part(output, check.name, subject=part.subject)
    if retry and part.run and retry.when(check.values_of(part), part.run):
        second = check_part(attempt(**retry.variables), check.name)
        part = replace(part, cured_by_retry=retry.cured(check.values_of(second)))
    return [part]


def _with_experiments(
    supervisor: Supervisor, gpus: Sequence[Case], parts: list[Part], limit_s: float
) -> list[Part]:
    """A setting would stop the check on every GPU, so it is tried only then, and only once."""
    cases = [result_of(part, gpus).case for part in parts]
    if not all(case.stage for case in cases):
        return parts
    tried = tuple(experiments.run(supervisor, cases[0], limit_s))
    return [replace(part, experiments=tried) for part in parts]


def _ran_out(parts: list[Part]) -> bool:
    runs = [part.run for part in parts if part.run]
    return any(run.ending == "timeout" for run in runs) and not any(run.unkillable for run in runs)
