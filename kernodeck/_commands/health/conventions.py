"""Each caller's idea of an exit code."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from kernodeck._check.health import Health


class Convention(NamedTuple):
    warning: int
    node_fault: int
    other_fault: int
    unknown: int  # Bad usage, or kernodeck's own failure.


CONVENTIONS = {
    "docker": Convention(0, 1, 1, 1),  # Kubernetes' too. Docker reserves 2.
    "nagios": Convention(1, 2, 2, 3),
    "npd": Convention(0, 1, 1, 2),
    "slurm": Convention(0, 1, 0, 0),  # Anything but 0 drains the node.
}


def exit_code(health: "Health", convention: Convention) -> int:
    if health.report.status == "error":
        return convention.unknown
    if health.healthy:
        return convention.warning if health.warning else 0
    return convention.node_fault if health.node_fault else convention.other_fault
