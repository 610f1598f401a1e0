"""The report on the user's own job."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from kernodeck._model.evidence import Evidence
from kernodeck._model.job import Job
from kernodeck._model.process import Process
from kernodeck._model.report import DETAILS_VERSION, Report, to_data
from kernodeck._model.run import Frame
from kernodeck._model.training import Holding, Program

# ended: kernodeck ended it or left it running, and it had done nothing wrong.
RankState = Literal["finished", "at_fault", "victim", "ended"]


@dataclass(frozen=True)
class RankRow:
    rank: int
    state: RankState
    steps: int
    phase: str | None  # The phase in which it failed, or was last seen.
    exit_status: int | None
    signal: str | None
    error_type: str | None
    steady_step_s: float | None
    account: tuple[Holding, ...]
    peak_allocated_mib: float | None
    _frames: tuple[Frame, ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class SweepRow:
    value: str | None  # None unless it is a number: any other value may be a secret.
    code: str
    peak_allocated_mib: float | None
    peak_process_mib: float | None
    step_s: float | None
    sample_mib: float | None = None  # For a batch size: the peak's rise for each sample.
    _value: str = field(default="", repr=False)


@dataclass(frozen=True, kw_only=True)
class ProgramReport(Report):
    """The keys that it shares with a check, from `stage` to `failure`, are the follow-up check's."""

    rank: int | None
    blame: str | None
    program: Program  # Of the process that the verdict is about, with the command's exit status.
    ranks: tuple[RankRow, ...]
    outputs: Mapping[str, int | None] | None = None
    sweep: tuple[SweepRow, ...] | None = None
    _job: Job = field(repr=False)
    _subject: Process = field(repr=False)
    _trace: tuple[str, ...] = field(default=(), repr=False)  # Of the exception that came first.
    _stack: tuple[Frame, ...] = field(default=(), repr=False)  # Of a stall, crash or interruption.
    _environment: Evidence | None = field(default=None, repr=False)  # For a bug report.
    _setup: Mapping[str, Any] = field(default_factory=dict)  # The command, with secrets masked.

    def to_dict(self, *, details: bool = False) -> dict[str, Any]:
        data: dict[str, Any] = to_data(self)
        if details:
            e = self._evidence
            private = {
                "version": DETAILS_VERSION,
                "python": e.python.executable or e.target.python,
                **self._setup,
                "variables": {**e.python.variables, **e.target.env},
                "packages": e.environment.packages,
                "findings": [finding._local for finding in self.findings],
                "trace": self._trace,
                "stack": self._stack,
                "job": self._job,
            }
            data["details"] = to_data(private)
        return data
