"""Where a run stopped, and whether the numbers were right."""

from typing import NamedTuple

from kernodeck._gpu import tables
from kernodeck._model.event import Kind
from kernodeck._model.evidence import Evidence, Part

# Small integers, so that float32, and TF32 too, must give them exactly.
EXPECTED: dict[str, dict[str, object]] = {
    "allocate": {"a": ((1, 2), (3, 4)), "b": ((2, 0), (1, 2))},
    "matmul": {"product": ((4, 4), (10, 8))},
    "gradient": {"loss": 196, "grad_a": ((16, 24), (40, 52)), "grad_b": ((68, 56), (96, 80))},
}


class Stop(NamedTuple):
    stage: str
    kind: Kind


def first_failure(evidence: Evidence, part: Part | None = None) -> Stop | None:
    """None only if every planned stage ran to its end, and the core stages' values are right.
    A GPU that was spared has no stages from `allocate` on.

    With `part`, it is about that optional check, whose values are for its own judge.
    """
    run = part.run if part else evidence.run
    assert run
    if part and part.measured.skipped:
        return None
    for name in (str(part.check),) if part else evidence.plan.stages:
        stage = run.stage(name)
        if stage is None or not stage.ended:
            if run.ending == "timeout":
                return Stop(name, "timeout")
            crashed = run.ending == "died" and (run.greeted or run.signal)
            return Stop(name, "crash" if crashed and not run.launch_problem else "error")
        if name == "allocate" and evidence.compute.spared:
            return None
        if stage.error:
            return Stop(name, "error")
        if evidence.plan.quick and _cannot_work(evidence, name):
            return Stop(name, "error")
        if wrong_value(evidence, name):
            return Stop(name, "wrong_result")
    return None


def asks_driver_itself(evidence: Evidence) -> bool:
    """Whether a quick check has a way to the GPU without torch."""
    return evidence.torch.backend == "cuda" and evidence.plan.device != "cpu"


def architectures(evidence: Evidence) -> tuple[str, ...]:
    """The build's own list or, if it was not imported, the tables' for a published wheel."""
    torch = evidence.torch
    published = torch.cuda and tables.release(torch.version) and "+cu" in str(torch.version)
    rocm = (torch.version or "").partition("+rocm")[2]
    if rocm and not torch.imported and tables.release(torch.version):
        return tables.gfx_targets(rocm, torch.version)
    if torch.archs or torch.imported or not published:
        return torch.archs
    machine = (evidence.python.machine or "x86_64").replace("AMD64", "x86_64")
    system = evidence.python.system
    return tables.architectures(str(torch.version), str(torch.cuda), machine, system)


def _cannot_work(evidence: Evidence, stage: str) -> bool:
    """What torch would have refused, had a quick check imported it."""
    torch, driver, index = evidence.torch, evidence.libcuda.cuda, evidence.plan.device_index
    if not asks_driver_itself(evidence):
        return False
    if stage == "driver":
        return bool(driver) and tables.numbers(driver)[:1] < tables.numbers(torch.cuda)[:1]
    capability = torch.gpus[index].capability if index < len(torch.gpus) else None
    if stage != "devices" or not capability:
        return False
    if tables.numbers(capability) in tables.JETSON_CAPABILITIES:
        return False
    archs = architectures(evidence)
    return bool(archs) and not tables.has_kernels(archs, capability)


def wrong_value(evidence: Evidence, stage: str) -> tuple[str, object, object] | None:
    """The name of the stage's first wrong value, what it was, and what it should be."""
    expected = EXPECTED.get(stage, {})
    if evidence.plan.quick:
        expected = (
            {"wrong_bytes": 0} if stage == "allocate" and asks_driver_itself(evidence) else {}
        )
    if stage == "matmul":
        expected = {"device": expected_device(evidence), **expected}
    for name, wanted in expected.items():
        if (found := getattr(evidence.compute, name)) != wanted:
            return name, found, wanted
    return None


def expected_device(evidence: Evidence) -> str:
    plan, backend = evidence.plan, evidence.torch.backend
    if plan.device == "cpu":
        return "cpu"
    if backend == "mps":
        return "mps"
    return f"{'xpu' if backend == 'xpu' else 'cuda'}:{plan.device_index}"
