"""A report as a few rows, one for each layer, from shareable values alone."""

from kernodeck._model.plan import COMPUTE_STAGES, STAGES
from kernodeck._model.report import Device, Report
from kernodeck._model.report import Row as Row

LAYERS = {
    "Python": ("interpreter",),
    "PyTorch": ("package", "import", "build"),
    "Driver": ("driver",),
    "Devices": ("devices",),
    "Computation": COMPUTE_STAGES,
}
ENDINGS = {
    "error": "failed",
    "timeout": "no answer",
    "crash": "crashed",
    "wrong_result": "wrong values",
}
# Each stage as it follows "failed" or "crashed".
MOMENTS = {
    "interpreter": "while starting",
    "package": "while looking for it",
    "import": "during the import",
    "build": "while reading how it was built",
    "driver": "while starting",
    "devices": "while listing the GPUs",
    "allocate": "while putting data on the device",
    "matmul": "in the matrix product",
    "gradient": "in the backward pass",
    "synchronize": "while waiting for the device to finish",
}
SMI_ENDINGS = {
    "missing": "was not found, which does not count against the verdict",
    "failed": "gave an error, which does not count against the verdict",
    "timeout": "gave no answer, which does not count against the verdict",
}


def rows(report: Report) -> list[Row]:
    statuses = {stage.name: stage.status for stage in report.stages}
    plan, found = report._evidence.plan, []
    for label, stages in LAYERS.items():
        mine = [statuses[stage] for stage in stages]
        status = "failed" if "failed" in mine else "ok" if "ok" in mine else "skipped"
        parts = [] if status == "skipped" else [_facts(report, label)]
        if status == "failed":
            parts.append(_ending(report, stages[mine.index("failed")], bool(parts[0])))
        elif status == "skipped" and (report.ok or not set(stages) & set(plan.stages)):
            if report.stage in ("interpreter", *LAYERS["PyTorch"]):
                continue  # It would stand between the failure and what that kept from running.
            parts = ["not asked"]
        found.append(Row(status, label, "; ".join(filter(None, parts))))
    if plan.all_devices and len(report.devices) > 1:
        if any(device.status == "ok" for device in report.devices):
            found[-3] = Row("ok", "Driver", _facts(report, "Driver"))
        found[-2:] = [
            Row(d.status, f"GPU {d.index}", f"{_device(d)}: {_outcome(d)}") for d in report.devices
        ]
    return found + [row for stage in report.stages[len(STAGES) :] for row in stage._rows]


def _outcome(device: Device) -> str:
    words = {"ok": "computation verified", "quick_ok": "memory verified", None: "not checked"}
    return words.get(device.code) or f"failed [{device.code}]"


def _device(device: Device) -> str:
    about = []
    if device.capability:
        is_amd = device.capability.startswith("gfx")
        about.append(f"{'architecture' if is_amd else 'compute capability'} {device.capability}")
    if mib := device.memory_total_mib:
        about.append(f"{mib / 1024:.0f} GiB" if mib >= 1024 else f"{mib} MiB")
    return (device.name or "unknown") + (f" ({', '.join(about)})" if about else "")


def headline(report: Report) -> str:
    plan = report._evidence.plan
    if plan.burn and report.status != "error" and (report.ok or report.stage not in STAGES):
        return _after_a_burn(report, plan.burn.seconds)
    if report.code == "quick_ok":
        return "No fault found. Nothing was computed, so the GPU is not verified."
    if report.code == "ok":
        return "PyTorch can use the GPU."
    if report.ok:
        return "PyTorch works on the CPU. No GPU was checked."
    if report.status == "error":
        return "No verdict."
    if report.stage == "hardware":
        return "A GPU is missing." if report.code == "gpu_missing" else "A GPU reports a fault."
    if report.stage not in STAGES and report._evidence.plan.quick:
        on_cpu = report._evidence.plan.device == "cpu"
        return (
            "An optional check fails."
            if on_cpu
            else "The driver works, and an optional check fails."
        )
    if report.stage not in STAGES:
        return "The small computation passes, and an optional check fails."
    if any(device.status == "ok" for device in report.devices):
        return "PyTorch cannot use every GPU."
    on_cpu = report._evidence.plan.device == "cpu"
    return "PyTorch does not work." if on_cpu else "PyTorch cannot use the GPU."


def _after_a_burn(report: Report, seconds: float) -> str:
    count = len(report.devices)
    subject = {0: "The CPU", 1: "The GPU", 2: "Both GPUs"}.get(count, f"All {count} GPUs")
    if report.ok:
        warned = any(finding.severity == "warning" for finding in report.findings)
        return f"{subject} passed {seconds:g} s of load{', with a warning' if warned else ''}."
    if report.stage == "links":
        return "The GPUs do not work together."
    failed = [device for device in report.devices if device.status == "failed"]
    if count and not failed:
        return "Not every GPU of the machine could be tested."
    if count > 1 and len(failed) < count:
        subject = f"{len(failed)} of {count} GPUs"
    if all(device.code == "device_busy" for device in failed) and failed:
        return f"{subject} could not be tested."
    return f"{subject} did not pass."


def build_name(report: Report) -> str:
    torch = report.pytorch
    names = {"cuda": f"CUDA {torch.cuda}", "rocm": f"ROCm (HIP {torch.hip})", "cpu": "the CPU only"}
    return names.get(torch.backend or "") or (torch.backend or "").upper()


def _ending(report: Report, stage: str, has_facts: bool) -> str:
    if report.code == "interrupted":
        return "interrupted"
    # The report's failure is another's when an optional check has found something worse.
    kind = report.failure.kind if report.failure and report.stage == stage else "error"
    if kind != "error" or stage in COMPUTE_STAGES:
        return f"{ENDINGS[kind]} {MOMENTS[stage]}"
    if stage == "driver" and has_facts and report.code != "driver_too_old":
        return "PyTorch gets no GPU from it"  # Its version is not what is wrong.
    plain = {"interpreter": "not usable", "package": "not found", "import": "does not import"}
    return plain.get(stage, "" if has_facts else "does not start")


def _facts(report: Report, label: str) -> str:
    runtime, torch, execution = report.runtime, report.pytorch, report.execution
    if label == "Python":
        platform = f" on {runtime.system} {runtime.machine}" if runtime.system else ""
        return f"{runtime.python}{platform}" if runtime.python else ""
    if label == "PyTorch":
        return f"{torch.version}, built for {build_name(report)}" if torch.version else ""
    if label == "Driver":
        if torch.backend == "cuda" and report._driver_cuda:
            driver = f"version {report._driver_version}, which " if report._driver_version else ""
            return f"{driver}supports CUDA {report._driver_cuda}"
        return "started" if torch.gpu_available else ""
    if label == "Devices":
        count = f"{torch.visible_device_count} visible" if report.devices else ""
        chosen = next((d for d in report.devices if d.status != "skipped"), None)
        return f"{count}; GPU {chosen.index} is {_device(chosen)}" if chosen else count
    if report._evidence.compute.spared:
        return "not tried: the GPU is in exclusive mode"
    if report._evidence.plan.quick and (report.ok or report.stage not in STAGES):
        return "memory round trip verified; nothing computed"
    if execution.gradient_verified:
        device = "the CPU" if execution.device == "cpu" else execution.device
        return f"a matrix product and its gradients are right on {device}"
    return ""


def host_line(report: Report) -> str | None:
    host = report.host
    if host is None or host.status != "ok":
        return SMI_ENDINGS.get(host.status) if host else None
    memory = ", ".join(f"{mib} MiB" if mib else "unknown" for mib in host.memory_total_mib or ())
    return f"driver {host.driver_version}; memory {memory}"
