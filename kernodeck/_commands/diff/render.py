"""What `diff` prints."""

from collections.abc import Sequence

from kernodeck._formats.table import table
from kernodeck._formats.text import Style
from kernodeck._model.report import SCHEMA_VERSION, to_data
from kernodeck._model.text import printable
from kernodeck._model.units import duration, size
from kernodeck._reports.compare import Change

MAX_CELL = 70
SHOWN_HASH = 12
LABELS = {
    "system": "System",
    "driver": "Driver",
    "interpreter": "Interpreter",
    "script": "Script (SHA-256)",
    "argument": "Argument",
    "code": "Verdict",
    "stage": "Stage reached",
    "device": "Device",
    "visible_device_count": "Visible GPUs",
    "exit_status": "Exit status",
    "failed_in": "Failed in",
    "steps": "Steps",
    "steady_step_s": "Time of a step",
    "peak_allocated_mib": "Peak GPU memory",
    "peak_process_mib": "Peak RAM",
    "first_loss": "First loss",
    "last_loss": "Last loss",
    "mean_period_s": "Time from step to step",
    "load_data_percent": "Share of loading data",
    "forward_percent": "Share of forward",
    "backward_percent": "Share of backward",
    "optimizer_step_percent": "Share of the optimizer",
    "save_percent": "Share of saving",
    "other_percent": "Share of no phase",
    "utilization_percent": "GPU utilization",
    "weights_mib": "Weights",
    "gradients_mib": "Gradients",
    "optimizer_state_mib": "Optimizer state",
    "error": "Error",
}


def as_data(setup: Sequence[Change], outcome: Sequence[Change], details: bool) -> object:
    def entry(change: Change) -> dict[str, object]:
        if not (change.is_shareable or details):
            return {"name": change.name, "before": None, "after": None}
        return {"name": change.name, "before": change.before, "after": change.after}

    data = {
        "schema_version": SCHEMA_VERSION,
        "changes": list(map(entry, setup)),
        "more_than_one_change": len(setup) > 1,
        "outcome": list(map(entry, outcome)),
    }
    return to_data(data)


def render(
    names: tuple[str, str], setup: Sequence[Change], outcome: Sequence[Change], style: Style
) -> str:
    lines: list[str] = []
    for title, changes in (("What was changed", setup), ("What came of it", outcome)):
        rows = [[_label(c), _value(c.name, c.before), _value(c.name, c.after)] for c in changes]
        if rows:
            lines += [*table((title, *map(printable, names)), rows, style), ""]
    if len(setup) > 1:
        said = f"More than one thing changed ({len(setup)}). To find a cause, change one at a time."
    elif setup:
        said = f"One thing changed: {_label(setup[0])}."
    else:
        said = (
            "No setting that both of them record was changed. "
            "Data, imported files and secrets are not recorded."
        )
    if not outcome:
        said += " The outcome is the same."
    return "\n".join([*lines, style.wrap(said)]) + "\n"


def _label(change: Change) -> str:
    return LABELS.get(change.name) or _cut(change.name)


def _value(name: str, value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, int | float) and name.endswith("_s"):
        return duration(value)
    if isinstance(value, int | float) and name.endswith("_mib"):
        return size(value)
    if isinstance(value, int | float) and name.endswith("_percent"):
        return f"{value:.0f}%"
    if isinstance(value, float):
        return f"{value:.4g}"
    if isinstance(value, list):
        return _cut(", ".join(map(str, value)))
    return _cut(str(value)[:SHOWN_HASH] if name == "script" else str(value))


def _cut(text: str) -> str:
    """Two long paths differ at their ends, and two long errors at their starts."""
    text = printable(text)
    half = MAX_CELL // 2
    return text if len(text) <= MAX_CELL else f"{text[: half - 3]}...{text[-half:]}"
