"""The one line of a health probe."""

from typing import TYPE_CHECKING

from kernodeck._model.text import printable

if TYPE_CHECKING:
    from kernodeck._check.health import Health
    from kernodeck._model.report import Report

MAX_BYTES = 80  # With its newline. node-problem-detector cuts there.
PASSES = {
    "ok": "GPU verified by a small computation",
    "cpu_ok": "CPU verified; no GPU was checked",
    "quick_ok": "no fault found; nothing was computed",
}


def line(health: "Health", suffix: str = "") -> str:
    if health.in_use:
        devices = health.report.devices
        busy = ",".join(str(device.index) for device in devices if device.status == "failed")
        which = f"GPU {busy}" if busy and len(devices) > 1 else "the GPU"
        return fitted(health.code, f"warning: {which} is in use, and was not verified", suffix)
    if health.finding:
        label = "warning: " if health.warning else ""
        return fitted(health.code, label + health.finding.summary, suffix)
    return fitted(health.code, passed(health.report), suffix)


def passed(report: "Report") -> str:
    """What a pass proves, and what it leaves out."""
    from kernodeck._check.health import missed_sensors, unchecked_gpus
    from kernodeck._gpu.usable_gpus import spared_gpus

    if any(finding.code == "quick_ok" for finding in report.findings):
        return "files only; no driver or GPU was checked"
    said, left_out = PASSES[report.code], []
    if spared := spared_gpus(report._evidence):
        said = f"no fault found; no work on {_gpus(len(spared))} in exclusive mode"
    if count := unchecked_gpus(report):
        left_out.append(_gpus(count))
    if missed_sensors(report):
        left_out.append("sensors")
    return f"{said}; {' and '.join(left_out)} not checked" if left_out else said


def _gpus(count: int) -> str:
    return "1 GPU" if count == 1 else f"{count} GPUs"


def fitted(code: str, text: str, suffix: str = "") -> str:
    """ASCII, with no `|` but the one before Nagios' performance data."""
    plain = printable(f"{code} {text}").encode("ascii", "replace").decode().replace("|", "/")
    room = MAX_BYTES - 1 - len(suffix)
    return (plain if len(plain) <= room else plain[: room - 3] + "...") + suffix + "\n"
