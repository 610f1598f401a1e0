"""What only a server can know, because it has seen the earlier checks."""

from collections import deque
from collections.abc import Sequence

from kernodeck._check.build_report import failed_by
from kernodeck._gpu.usable_gpus import UsableGpu, address_of, hardware_of
from kernodeck._model.hardware import GpuHealth
from kernodeck._model.report import Finding, Report
from kernodeck._model.text import listed
from kernodeck._rules.hardware.missing import GPU_MISSING
from kernodeck._rules.hardware.readings import RATE_WINDOW_S, Growth
from kernodeck._rules.hardware.wrong_result import WRONG_RESULT


class Faults:
    """The faults that a single check would miss: one that comes and goes, and a GPU that is gone."""

    def __init__(self) -> None:
        self._wrong_result: Finding | None = None
        self._addresses: list[str | None] = []  # Of each GPU, in the check that found the most.

    @property
    def saw_a_wrong_result(self) -> bool:
        return self._wrong_result is not None

    def added_to(self, report: Report) -> Report:
        if gone := self._gone(report):
            report = failed_by(report, "devices", [gone])
        wrong = (
            f for f in report.findings if f.code == WRONG_RESULT.name and f.severity == "error"
        )
        if now := next(wrong, None):
            self._wrong_result = now
        elif earlier := self._wrong_result:
            again = WRONG_RESULT.finding(
                f"In an earlier check: {earlier.summary}",
                f"{earlier.next_step} Then restart this server.",
                action=earlier.action,
            )
            report = failed_by(report, earlier._stage or report.stage, [again])
        return report

    def _gone(self, report: Report) -> Finding | None:
        evidence = report._evidence
        addresses = [address_of(evidence, device.index) for device in report.devices]
        before = len(self._addresses)
        # An administrator who sets up MIG changes how many devices CUDA lists.
        if len(addresses) >= before or any(gpu.mig for gpu in hardware_of(evidence).gpus):
            self._addresses = addresses
            return None
        errors = (finding for finding in report.findings if finding.severity == "error")
        if any(error.action != "free_gpu" for error in errors):
            return None  # The check has a cause of its own, and may not have counted at all.
        gone = [address for address in self._addresses if address and address not in addresses]
        which = f"GPU {listed(gone)} is gone. " if gone and all(addresses) else ""
        return GPU_MISSING.finding(
            f"{which}This Python can use {len(addresses)} of the {before} GPUs that it had.",
            "Look for it in the kernel log, and power the machine off and on. If it was taken out "
            "on purpose, restart this server.",
        )


class Trends:
    """How fast each GPU's error counters grow."""

    def __init__(self) -> None:
        self._earlier: dict[str, deque[tuple[float, GpuHealth]]] = {}  # By address, oldest first.

    def add(self, gpus: Sequence[UsableGpu], at: float) -> list[Growth]:
        """Compare with the latest check that is a whole window old, or else with the first."""
        found = []
        for gpu in gpus:
            if not gpu.health.address:
                continue
            earlier = self._earlier.setdefault(gpu.health.address, deque())
            while len(earlier) > 1 and at - earlier[1][0] >= RATE_WINDOW_S:
                earlier.popleft()
            if earlier and at > earlier[0][0]:
                found.append(Growth(gpu, before=earlier[0][1], seconds=at - earlier[0][0]))
            earlier.append((at, gpu.health))
        return found
