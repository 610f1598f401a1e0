"""There are fewer GPUs than `--expect-gpus` says."""

from collections.abc import Sequence

from kernodeck._gpu.usable_gpus import UsableGpu
from kernodeck._model.hardware import Hardware
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, Findings

GPU_MISSING = CAUSES["gpu_missing"]


def missing_gpus(seen: Hardware, usable: Sequence[UsableGpu], case: Case) -> Findings:
    expected, count = case.evidence.plan.expect_gpus, _count(seen, usable, case)
    if expected is None or (count is not None and count >= expected):
        return
    if count is None:
        yield GPU_MISSING.finding(
            "The GPUs could not be counted, so --expect-gpus was not checked.",
            "Once the driver works, check again without --quick.",
            confidence="unknown",
            severity="warning",
            action="investigate",
        )
        return
    summary = f"This Python can use {count} of the {expected} expected GPUs."
    if case.masks:  # Slurm sets one for its prolog too, so the node may well have them all.
        step = f"{case.masks[0]} is set. Unset it, or expect only the GPUs that it names."
        yield GPU_MISSING.finding(summary, step, action="change_setting")
    else:
        yield GPU_MISSING.finding(summary)


def _count(seen: Hardware, usable: Sequence[UsableGpu], case: Case) -> int | None:
    """A build that cannot start the driver counts 0, which says nothing of the machine."""
    evidence = case.evidence
    if listed := evidence.torch.count or len(evidence.libcuda.gpus):
        return listed
    if case.event is None and (usable or seen.count is not None):
        return len(usable)
    return 0 if case.has_no_gpu else None
