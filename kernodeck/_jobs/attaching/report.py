"""The answer of `kernodeck attach`. Its attributes mirror the JSON, and are shareable."""

from dataclasses import dataclass, field
from typing import Any

from kernodeck._check.build_report import status_of
from kernodeck._engine import engine
from kernodeck._model.evidence import Evidence
from kernodeck._model.live_job import HeldGpu, LiveJob, NoStack, Role
from kernodeck._model.report import SCHEMA_VERSION, Finding, Status, to_data
from kernodeck._ranks.process_states import State, state_of, subjects
from kernodeck._ranks.rank_stacks import locate
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES
from kernodeck._rules.jobs.live_job import SuspectedStall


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
    _job: LiveJob = field(repr=False)

    def to_dict(self, *, details: bool = False) -> dict[str, Any]:
        data: dict[str, Any] = to_data(self)
        if details:
            data["details"] = {"processes": to_data(self._job.processes)}
        return data


def report_on(job: LiveJob) -> AttachReport:
    findings = engine.explain(Case(Evidence(), event=SuspectedStall("timeout", job=job)))
    exit_code = CAUSES[findings[0].code].exit_code
    rows = (
        ProcessRow(
            one.pid,
            one.parent,
            one.role,
            one.rank,
            state_of(one),
            one.cpu_percent,
            locate(one.frames).collective,
            one.gpus,
        )
        for one in job.processes
    )
    return AttachReport(
        status=status_of(exit_code),
        code=findings[0].code,
        exit_code=exit_code,
        watched_s=job.seconds,
        world_size=job.world_size,
        exited_ranks=job.exited_ranks,
        no_stacks=next((one.no_stack for one in subjects(job) if one.no_stack), None),
        processes=tuple(rows),
        findings=tuple(findings),
        _job=job,
    )
