"""Prometheus' text format, from shareable values alone."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from prometheus_client import generate_latest
from prometheus_client.core import Metric

from kernodeck._check.health import Health, sensors_read
from kernodeck._formats import hardware_metrics
from kernodeck._gpu.usable_gpus import usable_gpus
from kernodeck._model.text import printable
from kernodeck._rules.hardware.readings import Growth

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
MIB = 1 << 20
GAUGES = {
    "healthy": "1 if the last check passed, or found the GPU only in use.",
    "node_fault": "1 if the last check found a fault of the machine, not of the environment.",
    "computation_verified": "1 if the last check verified the computation.",
    "sensors_read": "1 if every GPU gave its own readings in the last check.",
    "check_info": "The verdict of the last check.",
    "finding_info": "Each finding of the last check.",
    "last_check_timestamp_seconds": "When the last check ended.",
    "check_duration_seconds": "How long the last check took.",
    "stage_duration_seconds": "How long each stage of the last check took.",
    "device_ok": "1 if this GPU passed the last check.",
    "device_memory_total_bytes": "This GPU's memory.",
    "device_memory_free_bytes": "This GPU's free memory during the last check.",
    "ready": "1 if /readyz answers 200.",
    **hardware_metrics.GAUGES,
}
COUNTERS = {"checks": "Checks since the server started.", **hardware_metrics.COUNTERS}


class Sample(NamedTuple):
    health: Health
    finished_at: float
    duration_s: float | None = None
    name: str | None = None  # Among several targets.
    growth: Sequence[Growth] = ()  # Of the GPUs' counters, since an earlier check.


class Server(NamedTuple):
    ready: bool
    checks: Mapping[str, int]  # By code.


class _Families(NamedTuple):
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


def render(samples: Sequence[Sample], server: Server | None = None) -> str:
    metrics = {
        name: Metric(f"kernodeck_{name}", text, kind)
        for kind, described in (("gauge", GAUGES), ("counter", COUNTERS))
        for name, text in described.items()
    }

    def add(name: str, labels: dict[str, str], value: float) -> None:
        suffix = "_total" if name in COUNTERS else ""
        metrics[name].add_sample(f"kernodeck_{name}{suffix}", labels, float(value))

    for sample in samples:
        target = {"target": printable(sample.name)} if sample.name else {}
        for name, labels, value in _values(sample):
            if value is not None:
                add(name, {**target, **labels}, value)
    if server:
        add("ready", {}, server.ready)
        for code, count in server.checks.items():
            add("checks", {"code": code}, count)
    return generate_latest(_Families([m for m in metrics.values() if m.samples])).decode()


def _values(sample: Sample) -> Iterator[hardware_metrics.Value]:
    health, report = sample.health, sample.health.report
    torch = report.pytorch
    about = {
        "code": health.code,
        "stage": report.stage,
        "torch": torch.version,
        "backend": torch.backend,
    }
    yield "healthy", {}, health.healthy
    yield "node_fault", {}, health.node_fault
    yield "computation_verified", {}, report.code in ("ok", "cpu_ok")
    yield "sensors_read", {}, sensors_read(report)
    yield "check_info", {key: value or "" for key, value in about.items()}, 1
    yield "last_check_timestamp_seconds", {}, sample.finished_at
    yield "check_duration_seconds", {}, sample.duration_s
    for code, severity, action in dict.fromkeys(
        (f.code, f.severity, f.action) for f in report.findings
    ):
        yield "finding_info", {"code": code, "severity": severity, "action": action}, 1
    for stage in report.stages:
        yield "stage_duration_seconds", {"stage": stage.name}, stage.duration_s
    for device in report.devices:
        index = {"index": str(device.index)}
        total = device.memory_total_mib
        free = device.memory_free_mib
        yield "device_ok", index, None if device.status == "skipped" else device.status == "ok"
        yield "device_memory_total_bytes", index, total and total * MIB
        yield "device_memory_free_bytes", index, free and free * MIB
    yield from hardware_metrics.values(usable_gpus(report._evidence), sample.growth)
