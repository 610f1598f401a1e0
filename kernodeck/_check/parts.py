"""A check of several GPUs, or with optional checks, as cases that the rules take one at a time."""

from collections.abc import Sequence
from dataclasses import replace

from kernodeck._model.evidence import Evidence, Part
from kernodeck._model.facts import Gpu
from kernodeck._model.run import Run
from kernodeck._rules.case import Case


def gpu_cases(evidence: Evidence) -> list[Case]:
    """A case for each GPU that was checked. Each reads as a check of that GPU alone."""
    assert evidence.run
    if not evidence.gpu_parts:
        return [Case(evidence)]
    gpus = tuple(_gpu_of(evidence, part) for part in evidence.gpu_parts)
    return [Case(_seen_by(evidence, part, gpus)) for part in evidence.gpu_parts]


def check_case(part: Part, gpus: Sequence[Case], needs_torch: bool) -> Case:
    """The case of an optional check, on the evidence of the GPU that it used."""
    own = (case for case in gpus if case.evidence.plan.device_index == part.gpu)
    evidence = next(own, gpus[0]).evidence
    part = replace(part, run=part.run or Run("timeout", greeted=True))
    if needs_torch:
        evidence = replace(evidence, run=part.run, experiments=part.experiments)
    return Case(evidence, part)


def _gpu_of(evidence: Evidence, part: Part) -> Gpu:
    index = part.gpu or 0
    if part.torch.gpus:
        return replace(part.torch.gpus[0], index=index)
    listed = evidence.libcuda.gpus if evidence.torch.backend == "cuda" else ()
    return next((gpu for gpu in listed if gpu.index == index), Gpu(index))


def _seen_by(evidence: Evidence, part: Part, gpus: tuple[Gpu, ...]) -> Evidence:
    """The stages that all GPUs share, and then this one's own, under its real index."""
    assert evidence.run
    run, index, device = part.run or Run("died"), part.gpu or 0, part.compute.device
    common = tuple(stage for stage in evidence.run.stages if run.stage(stage.name) is None)
    started = any(other.run and other.run.passed("driver") for other in evidence.gpu_parts)
    return replace(
        evidence,
        plan=replace(evidence.plan, all_devices=False, device_index=index),
        run=replace(run, greeted=True, stages=common + run.stages),
        torch=replace(
            evidence.torch,
            archs=part.torch.archs,
            available=True if started and not evidence.plan.quick else part.torch.available,
            count=len(gpus) if started else part.torch.count,
            gpus=gpus if started or len(gpus) > 1 else (),
        ),
        libcuda=evidence.libcuda if evidence.libcuda.loaded else replace(part.libcuda, gpus=()),
        compute=replace(part.compute, device=device and device.replace(":0", f":{index}")),
    )
