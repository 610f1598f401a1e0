"""The answer of `explain`. Attributes mirror the JSON keys; those with an underscore stay local."""

from dataclasses import dataclass, field
from typing import Literal

from kernodeck._model.report import Finding

Advice = Literal["run_again", "leave_node_out", "change_code", "change_setup"]


@dataclass(frozen=True)
class JobSummary:
    """What the logs show of the job as a whole."""

    files: int
    advice: Advice | None = None
    ranks_alike: tuple[int, ...] = ()  # The other ranks that failed in the same way.
    ranks_affected: tuple[int, ...] = ()  # Those that only suffered from it.
    is_order_known: bool = True  # Whether the logs show which failure came first.
    errors_skipped: int = 0
    _node: str | None = None
    _files_alike: int = 0


@dataclass(frozen=True)
class Explanation:
    source: Literal["code", "report", "log"]
    code: str | None  # None when a log shows no fault that kernodeck knows.
    findings: tuple[Finding, ...]
    _quotes: tuple[str, ...] = field(default=(), repr=False)  # A saved report's own words.
    job: JobSummary | None = None
