"""What a report means to someone who restarts pods and drains nodes."""

from dataclasses import dataclass

from kernodeck._model.report import Finding, Report

NODE_ACTIONS = ("update_driver", "reboot", "reset_gpu", "inspect_hardware", "configure_host")
NODE_LAYERS = ("driver", "devices", "computation")
# Whatever they ask for, it is the environment's choice of build that makes these a fault.
ENVIRONMENTS_OWN = ("driver_too_old", "forward_compat_unsupported", "driver_stub")


@dataclass(frozen=True)
class Health:
    report: Report
    healthy: bool
    warning: bool  # The GPU is in use, and so could not be verified.
    node_fault: bool
    finding: Finding | None  # The one that decided it.

    @property
    def code(self) -> str:
        return self.finding.code if self.finding else self.report.code


def health_of(report: Report, strict: bool) -> Health:
    errors = [finding for finding in report.findings if finding.severity == "error"]
    faults = [finding for finding in errors if strict or finding.action != "free_gpu"]
    of_node = [finding for finding in faults if _is_the_nodes(finding, report)]
    return Health(
        report,
        healthy=report.ok or (bool(errors) and not faults),
        warning=bool(errors) and not faults,
        node_fault=bool(of_node),
        finding=next(iter(of_node or faults or errors), None),
    )


def _is_the_nodes(finding: Finding, report: Report) -> bool:
    """When in doubt, no: a wrongly drained node costs more than a failed job."""
    if finding.layer not in NODE_LAYERS or finding.code in ENVIRONMENTS_OWN:
        return False
    if finding.code == "driver_init_failed":  # The node's, if it fails without torch too.
        return bool(report._evidence.libcuda.init)
    if finding.code == "compute_failed":  # Our own tiny kernels do not fault on a sound GPU.
        return report.failure is not None and report.failure.error_code in (*range(700, 720), 999)
    return finding.action in (*NODE_ACTIONS, "free_gpu")
