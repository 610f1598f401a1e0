"""Several reports from one command."""

from dataclasses import dataclass, field
from typing import Any

from kernodeck._model.report import SCHEMA_VERSION, Report, to_data


@dataclass(frozen=True)
class Entry:
    name: str
    report: Report
    excused: bool = False  # It is listed, and does not fail the run.
    is_shells: bool = False
    kernels: tuple[str, ...] = ()

    @property
    def fails(self) -> bool:
        return not (self.report.ok or self.excused)


@dataclass(frozen=True)
class Batch:
    entries: tuple[Entry, ...]
    summary: dict[str, Any] = field(default_factory=dict)  # Further keys for the JSON.

    @property
    def decisive(self) -> Report | None:
        """The first failing report. An interruption outranks it: the run is not complete."""
        failing = [entry.report for entry in self.entries if entry.fails]
        # A node that had no partner left for the network test only echoes another's failure.
        failing.sort(key=lambda report: (report.code, report.stage) == ("not_checked", "network"))
        return min(failing, key=lambda report: report.code != "interrupted", default=None)

    @property
    def exit_code(self) -> int:
        return self.decisive.exit_code if self.decisive else 0

    def to_dict(self, *, details: bool = False) -> dict[str, Any]:
        return {
            "schema_version": SCHEMA_VERSION,
            "status": self.decisive.status if self.decisive else "ok",
            "exit_code": self.exit_code,
            **self.summary,
            "reports": [
                {
                    "name": to_data(entry.name),
                    "shell": entry.is_shells,
                    "kernels": to_data(entry.kernels),
                    **entry.report.to_dict(details=details),
                }
                for entry in self.entries
            ],
        }
