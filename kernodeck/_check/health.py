"""What a report means to someone who restarts pods and drains nodes."""

from dataclasses import dataclass

from kernodeck._gpu.usable_gpus import spared_gpus, usable_gpus
from kernodeck._model.report import Finding, Report


@dataclass(frozen=True)
class Health:
    report: Report
    healthy: bool
    in_use: bool  # The GPU is full or held, and so could not be verified.
    node_fault: bool
    finding: Finding | None  # The one that decided it.

    @property
    def warning(self) -> bool:
        """It is healthy, but in use, or hot, or a link is slow."""
        return self.healthy and self.finding is not None

    @property
    def code(self) -> str:
        return self.finding.code if self.finding else self.report.code


def unchecked_gpus(report: Report) -> int:
    """How many visible GPUs got no work, because --all-devices was not given."""
    spared = spared_gpus(report._evidence)
    return sum(d.status == "skipped" and d.index not in spared for d in report.devices)


def sensors_read(report: Report) -> bool | None:
    """Whether every GPU gave its own health. None if that was not asked for."""
    stage = next((stage for stage in report.stages if stage.name == "hardware"), None)
    if stage is None or report._evidence.plan.device == "cpu":
        return None
    answered = sum(gpu.health.has_readings for gpu in usable_gpus(report._evidence))
    return stage.status != "skipped" and answered >= len(report.devices)


def missed_sensors(report: Report) -> bool:
    return sensors_read(report) is False


def _is_of_the_gpus(finding: Finding) -> bool:
    return finding._blame == "hardware" or finding.code == "sensors_unreadable"


def health_of(report: Report, strict: bool) -> Health:
    findings = report.findings
    if all(stage.name != "hardware" for stage in report.stages):  # It can run unasked.
        findings = tuple(finding for finding in findings if finding._stage != "hardware")
    errors = [finding for finding in findings if finding.severity == "error"]
    faults = [finding for finding in errors if strict or finding.action != "free_gpu"]
    of_node = [finding for finding in faults if finding._blame in ("hardware", "host")]
    warnings = [f for f in findings if f.severity == "warning" and _is_of_the_gpus(f)]
    return Health(
        report,
        healthy=report.ok or (bool(errors) and not faults),
        in_use=bool(errors) and not faults,
        node_fault=bool(of_node),
        finding=next(iter(of_node or faults or errors or warnings), None),
    )
