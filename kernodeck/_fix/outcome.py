"""What became of a fix, judged from the checks before and after it."""

from dataclasses import dataclass, field
from typing import Any, Literal

from kernodeck._fix.packages import Difference
from kernodeck._model.report import SCHEMA_VERSION, Finding, Report, to_data
from kernodeck._packages.applicable import fixable
from kernodeck._packages.pins import name_of

Outcome = Literal[
    "nothing_to_fix",
    "refused",
    "proposed",
    "fixed",
    "next_fault",
    "not_helped",
    "made_worse",
    "failed",
    "interrupted",
    "undone",
]
UNSUCCESSFUL = ("refused", "not_helped", "made_worse", "failed")


@dataclass(frozen=True)
class Undone:
    whole: bool  # Whether all that the fix changed is back.
    identical: bool = False  # Whether a comparison then found everything as it was before the fix.
    moved_aside: tuple[str, ...] = ()
    differing: tuple[str, ...] = ()


@dataclass(frozen=True)
class Attempt:
    code: str
    command: str | None  # In its shareable form.
    outcome: Outcome
    kept: bool = False  # Whether the environment still has the change.
    packages: tuple[Difference, ...] = ()
    in_use_by: tuple[int, ...] = ()  # Process ids.
    undo: Undone | None = None


@dataclass
class Result:
    before: Report
    after: Report  # The last check that describes the environment as it now is.
    outcome: Outcome = "nothing_to_fix"
    attempts: list[Attempt] = field(default_factory=list)

    @property
    def exit_code(self) -> int:
        """The check's own, unless that would call a fix that went wrong a success."""
        if self.outcome == "interrupted":
            return 130
        if self.outcome == "undone":
            return 0
        return self.after.exit_code or int(self.outcome in UNSUCCESSFUL)

    def to_dict(self, details: bool) -> dict[str, Any]:
        changes = [to_data(attempt) for attempt in self.attempts]
        for change in () if details else changes:
            del change["packages"]  # The names of a project's own packages are private.
            if change["undo"]:
                del change["undo"]["moved_aside"], change["undo"]["differing"]
        return {
            "schema_version": SCHEMA_VERSION,
            "outcome": self.outcome,
            "exit_code": self.exit_code,
            "changes": changes,
            "before": self.before.to_dict(details=details),
            "after": self.after.to_dict(details=details),
        }


def judge(finding: Finding, before: Report, after: Report, broke_others: bool) -> Outcome:
    """`broke_others` says that a requirement of another package held before, and does not now."""
    if after.code == "interrupted":
        return "interrupted"
    if _parts(before, "ok") & _parts(after, "failed"):
        return "made_worse"
    if after.status == "error" or any(_is_same(finding, f, before) for f in after.findings):
        return "not_helped"
    if broke_others:
        return "made_worse"
    if {f.code for f in fixable(after)} - {f.code for f in before.findings}:
        return "next_fault"
    known = after.ok or (after.code != finding.code and after.code == before.code)
    return "fixed" if known else "next_fault"


def _parts(report: Report, status: str) -> set[object]:
    stages = {stage.name for stage in report.stages if stage.status == status}
    return {*stages, *(gpu.index for gpu in report.devices if gpu.status == status)}


def _is_same(finding: Finding, later: Finding, before: Report) -> bool:
    """One code can stand for several faults, such as two packages that are missing."""
    if later.code != finding.code:
        return False
    if later.summary == finding.summary:
        return True
    if later._change and finding._change:
        names = set(map(name_of, later._change.requirements))
        return bool(names.intersection(map(name_of, finding._change.requirements)))
    return later not in before.findings
