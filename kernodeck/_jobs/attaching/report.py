"""The answer of `kernodeck attach`. Its attributes mirror the JSON, and are shareable."""

from dataclasses import dataclass, field
from typing import Any

from kernodeck._check.build_report import status_of
from kernodeck._engine import engine
from kernodeck._model.event import Event
from kernodeck._model.job import Job, JobEvidence
from kernodeck._model.live_job import HeldGpu, NoStack
from kernodeck._model.process import Process, Role
from kernodeck._model.report import SCHEMA_VERSION, Finding, Status, to_data
from kernodeck._ranks.process_states import State, state_of, subjects
from kernodeck._ranks.rank_stacks import locate
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES


@dataclass(frozen=True)
class ProcessRow:
    pid: int
    parent: int | None
    role: Role
    rank: int | None
    state: State
    cpu_percent: float | None
    collective: str | None
    gpus: tuple[HeldGpu, ...]


@dataclass(frozen=True, kw_only=True)
class AttachReport:
    schema_version: int = SCHEMA_VERSION
    status: Status
    code: str
    exit_code: int
    watched_s: float
    world_size: int | None
    exited_ranks: tuple[int, ...]
    no_stacks: NoStack | None
    processes: tuple[ProcessRow, ...]
    findings: tuple[Finding, ...]
    _job: Job = field(repr=False)

    def to_dict(self, *, details: bool = False) -> dict[str, Any]:
        data: dict[str, Any] = to_data(self)
        if details:
            data["details"] = {"processes": list(map(_in_detail, self._job.processes))}
        return data


def _in_detail(process: Process) -> dict[str, Any]:
    place = {"pid": process.pid, "parent": process.identity.parent_pid, "role": process.role}
    return {**place, "rank": process.rank, "library": process.library, **to_data(process.activity)}


def report_on(job: Job) -> AttachReport:
    assert job.visit
    evidence = JobEvidence(job=job, subject=(subjects(job) or job.processes)[0])
    findings = engine.explain(Case(evidence, event=Event("timeout", may_concern_gpu=False)))
    exit_code = CAUSES[findings[0].code].exit_code
    rows = (
        ProcessRow(
            one.pid,
            one.identity.parent_pid,
            one.role,
            one.rank,
            state_of(one),
            one.activity.cpu_percent,
            locate(one.frames).collective,
            one.activity.gpus,
        )
        for one in job.processes
    )
    return AttachReport(
        status=status_of(exit_code),
        code=findings[0].code,
        exit_code=exit_code,
        watched_s=job.visit.seconds,
        world_size=job.world_size,
        exited_ranks=job.visit.exited_ranks,
        no_stacks=next(
            (one.activity.no_stack for one in subjects(job) if one.activity.no_stack), None
        ),
        processes=tuple(rows),
        findings=tuple(findings),
        _job=job,
    )
