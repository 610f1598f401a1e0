"""Judges the GPUs in the output of `nvidia-smi -q`, by the rules that judge NVML's readings."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from kernodeck import _knowledge
from kernodeck._engine.links import Judged
from kernodeck._gpu.usable_gpus import UsableGpu
from kernodeck._logs.smi_query import DEPTH, Section, Value
from kernodeck._logs.verdict import Reading
from kernodeck._model.event import Event
from kernodeck._model.hardware import GpuHealth
from kernodeck._model.loading import load
from kernodeck._model.report import Finding, Quote
from kernodeck._rules.cause import Tier
from kernodeck._rules.hardware import readings

_NUMBER = re.compile(r"(\d{1,15})(?:\.\d+)? ?(?:C|W|MHz|%|x)?", re.ASCII)


class Field(NamedTuple):
    value: object
    source: Value


def with_gpu_health(reading: Reading, sections: Iterable[Section], name: str) -> Reading:
    """Where a GPU was queried several times, the last answer holds."""
    latest: dict[object, tuple[Section, dict[str, Field]]] = {}
    for section in sections:
        fields = _fields(section.values())
        uuid = fields["uuid"].value if "uuid" in fields else None  # Nodes share their addresses.
        _, earlier = latest.get((section.address, uuid), (None, {}))
        # A query of one subject, as with `-d ECC`, says nothing new of the others.
        latest[section.address, uuid] = section, fields if uuid else {**earlier, **fields}
    found = [one for section, fields in latest.values() for one in _findings(section, fields, name)]
    errors = [
        Judged(Event(went_on=True, quote=one._quote), [one], counts_by_itself=True)
        for one in found
        if one.severity == "error"
    ]
    warnings = [one for one in found if one.severity != "error"]
    return reading._replace(
        events=[*errors, *reading.events], remarks=[*reading.remarks, *warnings]
    )


def health_of(section: Section) -> GpuHealth:
    return _health(section, _fields(section.values()))


def _health(section: Section, fields: dict[str, Field]) -> GpuHealth:
    values = {name: field.value for name, field in fields.items()}
    return load(GpuHealth, {**values, "address": section.address})


def _findings(section: Section, fields: dict[str, Field], name: str) -> Iterator[Finding]:
    def judged(without: str = "") -> list[Finding]:
        rest = {key: field for key, field in fields.items() if key != without}
        return readings.faults(UsableGpu(None, _health(section, rest)))

    for finding in judged():
        # Its line is that of the first value without which it would not be found.
        needed = (key for key in fields if all(f.code != finding.code for f in judged(key)))
        source = next((fields[key].source for key in needed), None)
        line = (source.line, source.quote) if source else (section.line, f"GPU {section.address}")
        yield replace(
            finding,
            line=line[0],
            _quote=Quote(name, (line,)),
            _tier=Tier.HARDWARE,
            _rule=f"{finding.code}:nvidia-smi",
        )


def _fields(values: Sequence[Value]) -> dict[str, Field]:
    """What is absent, or says N/A, is unknown."""
    places = _knowledge.read("nvidia_smi.toml")
    by_place: dict[str, Value] = {}
    for value in values:
        for depth in range(1, DEPTH + 1):
            by_place.setdefault("/".join(value.path[-depth:]), value)

    def at(names: Iterable[str]) -> list[Value]:
        return [by_place[name.lower()] for name in names if name.lower() in by_place]

    fields: dict[str, Field] = {}
    for key, names in places["texts"].items():
        if said := at(names):
            fields[key] = Field(said[0].text, said[0])
    for key, names in places["flags"].items():
        if said := [value for value in at(names) if value.text in ("Yes", "Enabled", "VGPU")]:
            fields[key] = Field(True, said[0])
    for key, names in places["numbers"].items():
        numbers = [(int(found[1]), v) for v in at(names) if (found := _NUMBER.fullmatch(v.text))]
        if numbers:
            fields[key] = Field(sum(number for number, _ in numbers), max(numbers)[1])
    limits = places["clock_limits"].items()
    if active := {key: v for key, names in limits for v in at(names) if v.text == "Active"}:
        fields["clock_limits"] = Field(list(active), list(active.values())[-1])
    for state in places["state"]:
        for field in _states(at(state["places"]), state["values"]):
            fields.setdefault(state["of"], field)
    return fields


def _states(values: Sequence[Value], meanings: Sequence[dict[str, Any]]) -> Iterator[Field]:
    for value in values:
        for meaning in meanings:
            if re.fullmatch(meaning["says"], value.text.strip("[]")[:80], re.IGNORECASE):
                yield Field(meaning["value"], value)
