"""What became of a fix, and of each trial on the way to it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from kernodeck._fix.packages import Difference
from kernodeck._fix.search.failure import Failure
from kernodeck._fix.search.trials import Trial
from kernodeck._model.report import SCHEMA_VERSION, Report, to_data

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
    trials: tuple[Trial, ...] = ()
    lasting: tuple[str, ...] = ()  # The requirements that would keep the fix.


@dataclass
class Result:
    before: Report
    after: Report  # The last check or run that describes the packages as they now are.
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

    def to_dict(self, details: bool, data_of: Callable[[Report], object]) -> dict[str, Any]:
        changes = [to_data(attempt) for attempt in self.attempts]
        for change in () if details else changes:
            # The names of a project's own packages are private, as the messages of errors are.
            del change["packages"], change["lasting"]
            for trial in change["trials"]:
                del trial["label"], trial["packages"], trial["error"]
            if change["undo"]:
                del change["undo"]["moved_aside"], change["undo"]["differing"]
        return {
            "schema_version": SCHEMA_VERSION,
            "outcome": self.outcome,
            "exit_code": self.exit_code,
            "changes": changes,
            "before": data_of(self.before),
            "after": data_of(self.after),
        }


def judge(first: Failure, expected: Failure | None, found: Failure | None) -> Outcome:
    """`expected` was left in the copy, and `found` is left in the real environment."""
    if found is None:
        return "fixed"
    if found.report and found.report.code == "interrupted":
        return "interrupted"
    if found.undoes(first):
        return "made_worse"
    if not (expected and found.is_like(expected)):
        return "not_helped"
    # A warning can be mended where the check fails for another reason, such as a missing GPU.
    was_there = first.report and found.finding in first.report.findings
    return "fixed" if was_there and not found.concerns_packages else "next_fault"
