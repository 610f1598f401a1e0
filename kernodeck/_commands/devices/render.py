"""What `kernodeck devices` prints."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from kernodeck._check.inventory import Inventory, Listed
from kernodeck._formats import text
from kernodeck._formats.table import table
from kernodeck._model import sensor_text
from kernodeck._model.facts import Holder
from kernodeck._model.hardware import GpuHealth
from kernodeck._model.report import to_data
from kernodeck._model.text import listed, printable
from kernodeck._terminal.output import Output

Column = Callable[[Listed], object]
COLUMNS: dict[str, Column] = {
    "torch": lambda device: "hidden" if device.hidden else device.index,
    "nvidia-smi": lambda device: device.physical_index,
    "Name": lambda device: device.name,
    "Capability": lambda device: device.capability,
    "Total MiB": lambda device: device.memory_total_mib,
    "Free MiB": lambda device: device.memory_free_mib,
    "Held by": lambda device: _held_by(device),
}
SENSORS = {
    "Temperature": sensor_text.temperature,
    "Power": sensor_text.power,
    "Busy": sensor_text.utilization,
    "Clock": sensor_text.clock,
    "Limited by": sensor_text.clock_limits,
    "PCIe link": sensor_text.link,
}


def as_data(inventory: Inventory, wanted: Output) -> dict[str, Any]:
    data: dict[str, Any] = to_data(inventory)
    if wanted.details:
        private = [{"uuid": d._uuid, "processes": to_data(d._holders)} for d in inventory.devices]
        data["details"] = {
            "python": inventory._python,
            "masks": inventory._masks,
            "devices": private,
        }
    return data


def render(inventory: Inventory, style: text.Style) -> str:
    devices = inventory.devices
    lines = _table(COLUMNS, devices, style) if devices else ["No GPU could be listed."]
    if any(read(device._health) for device in devices for read in SENSORS.values()):
        number = "nvidia-smi" if any(d.physical_index is not None for d in devices) else "torch"
        sensors = {title: _of_health(read) for title, read in SENSORS.items()}
        lines += ["", *_table({number: COLUMNS[number], **sensors}, devices, style)]
    lines += [line for note in _notes(inventory) for line in ("", style.wrap(printable(note)))]
    return "\n".join([*lines, *text.further(inventory.findings, style)]) + "\n"


def _table(
    columns: Mapping[str, Column], devices: Sequence[Listed], style: text.Style
) -> list[str]:
    """A column that is unknown for every GPU is left out."""
    known = {
        title: read
        for title, read in columns.items()
        if any(read(device) is not None for device in devices)
    }
    rows = [[_cell(read(device)) for read in known.values()] for device in devices]
    return table(list(known), rows, style)


def _cell(value: object) -> str:
    return "unknown" if value is None else printable(str(value))


def _of_health(read: Callable[[GpuHealth], str | None]) -> Column:
    return lambda device: read(device._health)


def _held_by(device: Listed) -> str | None:
    if device._mute:
        return "(it does not answer)"
    if device.process_count is None:
        return None
    return ", ".join(map(_holder, device._holders)) or "nothing"


def _holder(holder: Holder) -> str:
    used = f", {holder.used_mib} MiB" if holder.used_mib is not None else ""
    return f"{holder.name or 'process'} (pid {holder.pid}{used})"


def _notes(inventory: Inventory) -> Iterator[str]:
    """Answers "I set the mask, so why is memory in use on the other card?"."""
    if inventory.devices and all(device.process_count is None for device in inventory.devices):
        yield "The driver does not say here which processes hold the GPUs."
    if inventory._by_driver:
        yield "This PyTorch sees no GPU. The first column is the index that a working one would use."
    for name, value in inventory._masks.items():
        yield f"{name}={value} applies only to programs started with it. nvidia-smi ignores it."
    for device in inventory.devices:
        total, free = device.memory_total_mib, device.memory_free_mib
        if not device.hidden:
            continue
        gpu = f"GPU {device.physical_index} is hidden here"
        if device._holders:
            yield f"{gpu}, and is held by {listed(map(_why, device._holders))}."
        elif total and free is not None and total - free > 1024:
            yield f"{gpu}. Its memory is held by processes that cannot be seen from here."


def _why(holder: Holder) -> str:
    how = {True: ", started with a mask of its own", False: ", started without the mask", None: ""}
    only_draws = holder.graphics and not holder.compute
    return _holder(holder) + (", which draws on it" if only_draws else how[holder.masked])
