"""Prometheus' text format, from shareable values alone."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from prometheus_client import generate_latest
from prometheus_client.core import Metric

from kernodeck import _knowledge
from kernodeck._check.health import Health, sensors_read
from kernodeck._gpu.usable_gpus import UsableGpu, usable_gpus
from kernodeck._model.text import printable
from kernodeck._rules.hardware.readings import Growth, links_up

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
MIB = 1 << 20
METRICS = _knowledge.read("metrics.toml")
ERROR_KINDS = (
    "ecc_corrected",
    "ecc_uncorrected",
    "pcie_replays",
    "nvlink_errors",
    "nvlink_crc_errors",
)
Value = tuple[str, dict[str, str], float | None]  # A metric's name, its labels and its value.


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
        name: Metric(f"kernodeck_{name}", about["help"], about.get("type", "gauge"))
        for name, about in METRICS.items()
    }

    def add(name: str, labels: dict[str, str], value: float) -> None:
        suffix = "_total" if metrics[name].type == "counter" else ""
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


def _values(sample: Sample) -> Iterator[Value]:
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
    yield from _hardware(usable_gpus(report._evidence), sample.growth)


def _hardware(gpus: Sequence[UsableGpu], growth: Sequence[Growth]) -> Iterator[Value]:
    """What a GPU does not report has no sample."""
    # A GPU that CUDA does not list has nvidia-smi's number, which must not displace torch's.
    unlisted_first = sorted(gpus, key=lambda gpu: gpu.index is not None)
    for number, gpu in {gpu.number: gpu.health for gpu in unlisted_first}.items():
        index, percent = {"index": str(number)}, gpu.utilization_percent
        for name, about in METRICS.items():
            if "reads" in about:
                yield name, index, getattr(gpu, about["reads"])
        yield "device_utilization_ratio", index, percent and percent / 100
        yield "device_clock_hertz", index, gpu.clock_mhz and gpu.clock_mhz * 1e6
        yield "device_nvlinks_up", index, links_up(gpu) if gpu.nvlinks else None
        for reason in gpu.clock_limits or ():
            yield "device_clock_limit_info", {**index, "reason": reason}, 1
        for kind in ERROR_KINDS:
            yield "device_errors", {**index, "kind": kind}, getattr(gpu, kind)
    for number, grown in {grown.gpu.number: grown for grown in growth}.items():
        for kind in ERROR_KINDS:
            increase = grown.increase(kind)
            labels = {"index": str(number), "kind": kind}
            yield "device_error_rate", labels, increase and increase / grown.seconds
