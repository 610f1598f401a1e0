"""What each GPU reports of its own health."""

from collections.abc import Iterable, Iterator, Sequence

from kernodeck._check.optional._declaration import Check, Outcome, outcome_of, skipped
from kernodeck._gpu.errors import Nvml
from kernodeck._gpu.usable_gpus import UsableGpu, hardware_of, usable_gpus
from kernodeck._model import sensor_text
from kernodeck._model.hardware import GpuHealth, Hardware
from kernodeck._model.report import Finding
from kernodeck._model.text import listed
from kernodeck._rules.case import Case
from kernodeck._rules.hardware import readings
from kernodeck._rules.hardware.faults import SENSORS_UNREADABLE
from kernodeck._rules.hardware.missing import lost_gpus, missing_gpus
from kernodeck._rules.hardware.recent_xids import recent_warnings


def judge(seen: Hardware, case: Case) -> Outcome:
    """A probe that hung or crashed is judged on what it had sent. That alone is no fault."""
    if case.evidence.plan.device == "cpu":
        return skipped("no GPU was to be checked")
    seen, gpus = hardware_of(case.evidence), usable_gpus(case.evidence)
    found = [
        *(f for gpu in gpus for f in _findings(gpu, seen, case)),
        *lost_gpus(seen, gpus, case),
        *missing_gpus(seen, gpus, case),
        *readings.held(case.evidence).values(),
    ]
    unread = list(_unreadable(seen, gpus, case))
    if found or any(gpu.health.has_readings for gpu in gpus):
        return outcome_of(dict.fromkeys([*found, *unread]))
    return Outcome("skipped", tuple(unread), _why_nothing_was_read(seen, case))


def _unreadable(seen: Hardware, gpus: Sequence[UsableGpu], case: Case) -> Iterator[Finding]:
    """CUDA works and NVML does not. A machine that has no NVML at all gets no warning."""
    evidence = case.evidence
    if "hardware" not in evidence.plan.checks or case.backend != "cuda" or not evidence.torch.count:
        return
    silent = [gpu for gpu in gpus if not (gpu.health.has_readings or gpu.health.virtual)]
    silent = [gpu for gpu in silent if gpu.index is not None and not gpu.health.error]
    if seen.nvml_init == Nvml.VERSION_MISMATCH:
        yield SENSORS_UNREADABLE.finding(
            "NVML does not match the driver, so no sensor is read.",
            "Reboot, so that the updated driver is loaded.",
            action="reboot",
        )
    elif seen.nvml_init:
        yield SENSORS_UNREADABLE.finding(f"NVML did not start (error {seen.nvml_init}).")
    elif case.event and case.run.ending != "interrupted":
        yield SENSORS_UNREADABLE.finding(f"NVML {_ending(case)}, so sensors were not read.")
    elif silent:
        yield SENSORS_UNREADABLE.finding(f"{silent[0].name} gives no readings.")


def _findings(gpu: UsableGpu, seen: Hardware, case: Case) -> list[Finding]:
    own = [] if _was_read_under_load(gpu.health, case) else readings.faults(gpu, seen.gpus)
    return [*own, *recent_warnings(gpu, seen.log or ())]


def _was_read_under_load(gpu: GpuHealth, case: Case) -> bool:
    """A burn's readings are later than these, and it judges them itself."""
    if not case.evidence.plan.burn:
        return False
    from kernodeck._check.optional._burn_result import burnt_gpus

    return (gpu.vendor, gpu.index) in ((g.vendor, g.index) for g in burnt_gpus(case.evidence))


def _ending(case: Case) -> str:
    return "did not answer in time" if case.kind == "timeout" else "failed"


def _why_nothing_was_read(seen: Hardware, case: Case) -> str:
    if case.event:
        return f"the reading of the GPUs' health {_ending(case)}"
    if seen.nvml_init:
        return f"NVIDIA's management library did not start (error {seen.nvml_init})"
    return "no GPU that this Python may use reports its health"


def describe(seen: Hardware, case: Case) -> str:
    """The first row gets the check's mark, so after a failure it says what failed."""
    gpus = usable_gpus(case.evidence)
    rows = [f"{gpu.label}: {_state(gpu, seen, case)}" for gpu in gpus]
    if faulty := [gpu.number for gpu in gpus if _errors(_findings(gpu, seen, case))]:
        rows.insert(0, f"a fault on GPU {listed(faulty)}")
    elif _errors(lost_gpus(hardware_of(case.evidence), gpus, case)):
        rows.insert(0, "a GPU of this machine is lost")
    elif _errors(missing_gpus(seen, gpus, case)):
        rows.insert(0, f"fewer than the {case.evidence.plan.expect_gpus} expected GPUs")
    elif held := readings.held(case.evidence):
        rows.insert(0, f"GPU {listed(held)} is in use")
    if seen.count is not None and len(seen.gpus) < seen.count:
        rows.append(f"only {len(seen.gpus)} of {seen.count} GPUs answered")
    return "\n".join(rows) or "no GPU reports its health"


def _errors(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "error"]


def _state(gpu: UsableGpu, seen: Hardware, case: Case) -> str:
    codes = dict.fromkeys(finding.code for finding in _findings(gpu, seen, case))
    text = ", ".join(_readings(gpu.health)) or "it reports nothing"
    return f"{text} [{listed(codes)}]" if codes else text


def _readings(gpu: GpuHealth) -> list[str]:
    link = sensor_text.link(gpu)
    parts = [sensor_text.temperature(gpu), sensor_text.power(gpu), link and f"PCIe {link}"]
    if gpu.ecc_uncorrected is not None:
        errors = "error" if gpu.ecc_uncorrected == 1 else "errors"
        parts.append(f"{gpu.ecc_uncorrected or 'no'} uncorrected memory {errors}")
    elif any(parts):
        parts.append("memory errors are not counted")
    return [part for part in parts if part]


def _usable(seen: Hardware, case: Case) -> dict[str, object]:
    """Each of `gpus` that the target may use, with torch's number for it."""
    usable = usable_gpus(case.evidence)
    return {"usable": tuple({"index": g.health.index, "torch_index": g.index} for g in usable)}


CHECK = Check(
    name="hardware",
    position=5,
    probe="checks.hardware.probe",
    values=Hardware,
    judge=judge,
    describe=describe,
    needs_torch=False,
    unfinished=judge,
    derived=_usable,
    unreported=("log", "count", "bus"),
)
