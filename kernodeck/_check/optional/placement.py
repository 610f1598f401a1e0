"""Tensors and models land where they are sent, and a training step takes."""

from dataclasses import dataclass

from kernodeck._check.optional._accuracy import accurate
from kernodeck._check.optional._declaration import Check, Outcome, failed, passed
from kernodeck._model.text import listed
from kernodeck._rules.case import Case
from kernodeck._rules.optional_checks import CHECK_FAILED


@dataclass(frozen=True)
class Placement:
    set_device: bool | None = None  # None: this backend has no such call.
    tensor_to: bool | None = None
    model_to: bool | None = None
    parameters_updated: bool | None = None
    step_error: float | None = None
    default_device: bool | None = None  # None: this release has no such call.
    held_gpus: tuple[int, ...] | None = None


def judge(seen: Placement, case: Case) -> Outcome:
    faults = {
        "After set_device(), a new tensor landed on another device.": seen.set_device is False,
        "Tensor.to() put a tensor on another device than it was given.": not seen.tensor_to,
        "Module.to() put a model on another device than it was given.": not seen.model_to,
        "A training step did not change the model's parameters.": not seen.parameters_updated,
        "After set_default_device(), a new tensor landed elsewhere.": seen.default_device is False,
    }
    for summary, found in faults.items():
        if found:
            step = "Look for a sitecustomize, .pth file or package that patches PyTorch."
            return failed(CHECK_FAILED.finding(summary, step))
    outcome = accurate({"The result of a training step": seen.step_error})
    index = case.evidence.plan.device_index
    others = [gpu for gpu in seen.held_gpus or () if gpu != index]
    if outcome.status != "ok" or not others:
        return outcome
    return passed(
        CHECK_FAILED.finding(
            f"Work on GPU {index} also took memory on GPU {listed(others)}.",
            "Choose the GPU with CUDA_VISIBLE_DEVICES, which keeps a process off the others.",
            severity="note",
            action="change_setting",
        )
    )


def _physical(seen: Placement, case: Case) -> tuple[int | None, ...]:
    """The GPUs that it held, as nvidia-smi numbers them."""
    uuids = {gpu.index: gpu.uuid for gpu in case.evidence.libcuda.gpus}
    physical = {gpu.uuid: gpu.index for gpu in case.evidence.nvml.gpus or () if gpu.uuid}
    return tuple(physical.get(uuids.get(index) or "") for index in seen.held_gpus or ())


def derived(seen: Placement, case: Case) -> dict[str, object]:
    return {} if seen.held_gpus is None else {"held_physical_gpus": _physical(seen, case)}


def describe(seen: Placement, case: Case) -> str:
    text = "tensors and models land where they are sent, and a training step is right"
    if not seen.held_gpus:
        return text
    text += f"; it used GPU {listed(seen.held_gpus)}"
    physical = _physical(seen, case)
    if None not in physical and physical != seen.held_gpus:
        text += f" (GPU {listed(physical)} in nvidia-smi)"
    return text


CHECK = Check(
    name="placement",
    position=10,
    probe="checks.placement.probe",
    values=Placement,
    judge=judge,
    describe=describe,
    derived=derived,
)
