"""The answer. Attributes mirror the JSON keys; those with an underscore stay local."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from kernodeck._model.change import Change
from kernodeck._model.evidence import Evidence
from kernodeck._model.facts import Smi
from kernodeck._model.run import Run

SCHEMA_VERSION = 1
# Of the evidence and the job, which `_reports/migrations.py` brings up to date.
DETAILS_VERSION = 2
Status = Literal["ok", "failed", "error"]
Severity = Literal["error", "warning", "note"]
Confidence = Literal["confirmed", "likely", "unknown"]
# Whose fault it is. Only the first two can take a node out of service.
Blame = Literal["hardware", "host", "environment", "program", "nobody"]


@dataclass(frozen=True)
class Wording:
    """A finding as the terminal shows it, with the paths that a user needs."""

    summary: str
    next_step: str
    command: str | None = None
    alternative: str | None = None


@dataclass(frozen=True)
class Quote:
    """The lines of a log that show a finding. They are private."""

    file: str
    lines: tuple[tuple[int, str], ...]  # Each with its number. The last holds the message.


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One cause. `fix` is the command to run or, where none exists, the next step in words."""

    code: str
    severity: Severity
    layer: str
    confidence: Confidence
    action: str
    summary: str
    fix: str | None
    next_step: str | None = None
    alternative: str | None = None
    rank: int | None = None  # The global rank at fault.
    line: int | None = None  # In a log, the line of its file that holds the error's message.
    _quote: Quote | None = field(default=None, repr=False, compare=False)
    _public: tuple[str, ...] = field(default=(), repr=False, compare=False)
    _blame: Blame = field(default="nobody", repr=False, compare=False)
    # How the engine came to it: the rule's name, its `Tier` (0 until then), and the rules that lost.
    _rule: str | None = field(default=None, repr=False, compare=False)
    _tier: int = field(default=0, repr=False, compare=False)
    _outranked: tuple[str, ...] = field(default=(), repr=False, compare=False)
    _local: Wording | None = field(default=None, repr=False, compare=False)
    _change: Change | None = field(default=None, repr=False, compare=False)
    _stage: str | None = field(default=None, repr=False, compare=False)


def errors_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: finding.severity != "error")


@dataclass(frozen=True, kw_only=True)
class Runtime:
    python: str | None = None
    system: str | None = None
    machine: str | None = None


@dataclass(frozen=True, kw_only=True)
class PyTorch:
    imported: bool = False
    version: str | None = None
    cuda: str | None = None
    hip: str | None = None
    backend: str | None = None
    gpu_available: bool | None = None
    visible_device_count: int | None = None


@dataclass(frozen=True, kw_only=True)
class Execution:
    device: str | None = None
    product_verified: bool = False
    gradient_verified: bool = False
    loss: float | None = None


@dataclass(frozen=True, kw_only=True)
class Device:
    index: int
    name: str | None
    capability: str | None
    memory_total_mib: int | None
    memory_free_mib: int | None
    status: Literal["ok", "failed", "skipped"]
    code: str | None


class Row(NamedTuple):
    """One line of a report's overview."""

    status: str
    label: str
    text: str


@dataclass(frozen=True, kw_only=True)
class Stage:
    name: str
    status: Literal["ok", "failed", "skipped"]
    duration_s: float | None
    reason: str | None = None  # Why an optional check was skipped.
    measured: Mapping[str, object] | None = None  # What an optional check saw.
    _rows: tuple[Row, ...] = field(default=(), repr=False, compare=False)  # The same, in words.


@dataclass(frozen=True, kw_only=True)
class Failure:
    kind: Literal["error", "timeout", "crash", "wrong_result"]
    call: str | None = None
    error_code: int | None = None
    signal: str | None = None
    library: str | None = None
    unkillable: bool = False
    frame: str | None = None
    advancing: bool | None = None


@dataclass(frozen=True, kw_only=True)
class Report:
    """The result of one check. Its attributes and `to_dict()` are safe to share."""

    schema_version: int = SCHEMA_VERSION
    status: Status
    code: str
    exit_code: int
    stage: str
    runtime: Runtime
    pytorch: PyTorch
    execution: Execution
    host: Smi | None
    devices: tuple[Device, ...]
    stages: tuple[Stage, ...]
    failure: Failure | None
    findings: tuple[Finding, ...]
    _evidence: Evidence = field(repr=False, compare=False)
    _driver_version: str | None = field(default=None, repr=False, compare=False)
    _driver_cuda: str | None = field(default=None, repr=False, compare=False)
    _failed_run: Run | None = field(default=None, repr=False, compare=False)

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    def to_dict(self, *, details: bool = False) -> dict[str, Any]:
        """The report as JSON data. `details` adds paths, variables and raw error text."""
        data: dict[str, Any] = to_data(self)
        if details:
            evidence = self._evidence
            data["details"] = {
                "version": DETAILS_VERSION,
                "python": evidence.python.executable or _encodable(evidence.target.python),
                "findings": [to_data(finding._local) for finding in self.findings],
                "outranked": [name for finding in self.findings for name in finding._outranked],
                "evidence": to_data(evidence),
            }
        return data


def to_data(value: Any) -> Any:
    """Dataclasses as JSON data, without their underscored fields."""
    if dataclasses.is_dataclass(value):
        fields = (f for f in dataclasses.fields(value) if not f.name.startswith("_"))
        return {f.name: to_data(getattr(value, f.name)) for f in fields}
    if isinstance(value, dict):
        return {_encodable(key): to_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_data(item) for item in value]
    return _encodable(value) if isinstance(value, str) else value


def _encodable(text: str) -> str:
    """A file name that is not UTF-8 holds lone surrogates, which JSON cannot carry."""
    return text.encode("utf-8", "backslashreplace").decode()
