"""The build has no kernels for the GPU. Or only seems to have none."""

import re

from kernodeck._gpu import tables
from kernodeck._gpu.errors import Cuda
from kernodeck._gpu.log_patterns import ARCH_WARNING, NO_KERNELS
from kernodeck._gpu.tables import has_kernels, numbers
from kernodeck._packages.shell import Commands
from kernodeck._rules.build.reinstall import Remedy, another_build
from kernodeck._rules.candidates import candidates, in_general
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, GPU_STAGES, WORK_STAGES, Findings, Tier
from kernodeck._rules.first_failure import architectures
from kernodeck._rules.packages.extension import EXTENSION_MISMATCH, WITH_OWN_KERNELS, loader_of
from kernodeck._text.phrases import pattern

ARCH_UNSUPPORTED = CAUSES["arch_unsupported"]

OWN_KERNEL_FILE = pattern((".cu", r" at (?!\S{0,200}(?:aten|ATen|THC|pytorch))\S{1,200}\.cu:\d"))
ARCH_RANGE = re.compile(r"version of PyTorch is\s+\((\d{1,2}\.\d)\) - \((\d{1,2}\.\d)\)")


@ARCH_UNSUPPORTED.rule(*WORK_STAGES, backends=("cuda", "rocm"))
def kernel_not_found(case: Case) -> Findings:
    if _found_no_kernel(case):
        yield from _architecture(case, failed=True)


@ARCH_UNSUPPORTED.rule(*GPU_STAGES, backends=("cuda", "rocm"), tier=Tier.WEAK)
def gpu_not_served(case: Case) -> Findings:
    """The error does not say so, but the build's list lacks the GPU."""
    if case.may_concern_gpu and not _found_no_kernel(case):
        yield from _architecture(case, failed=False)


def _found_no_kernel(case: Case) -> bool:
    return case.cuda_error(Cuda.NO_KERNEL_IMAGE) or case.text.has(NO_KERNELS)


def _architecture(case: Case, failed: bool) -> Findings:
    gpu, archs = case.gpu, architectures(case.evidence)
    target = (gpu.gfx if case.backend == "rocm" else gpu.capability) if gpu else None
    served = target and _is_served(case, target, archs)
    in_extension = loader_of(case) in WITH_OWN_KERNELS or case.text.has(OWN_KERNEL_FILE)
    in_extension = in_extension and not (target or case.context.has(ARCH_WARNING))
    if served or (in_extension and case.stage is None):
        if failed and case.stage is None:
            package = loader_of(case) if loader_of(case) in WITH_OWN_KERNELS else None
            yield EXTENSION_MISMATCH.finding(
                f"{package or 'A compiled package'} has no kernels for this GPU.",
                "Install a build of it for this GPU, or rebuild it with TORCH_CUDA_ARCH_LIST set "
                "to the GPU's capability.",
                alternative=None
                if served
                else "`kernodeck` shows whether PyTorch itself has them.",
                confidence="likely",
            )
    elif target and archs:
        yield from _without_kernels(case, target, archs, failed)
    elif failed or case.context.has(ARCH_WARNING):
        remedy = another_build(case, (case.backend or "cuda") if target else None)
        builds = "CUDA 12.8 or later for an RTX 50, an older CUDA for an old card"
        builds = "a newer ROCm" if case.backend == "rocm" else builds
        remedy = in_general(remedy, f"Install a PyTorch build that has them: {builds}.")
        yield from remedy.findings(ARCH_UNSUPPORTED, ARCH_UNSUPPORTED.meaning, "likely")
        if case.backend == "rocm" and case.stage is None:
            yield from candidates("HIP found no kernels.", "integrated_gpu_selected")


def _is_served(case: Case, target: str, archs: tuple[str, ...]) -> bool:
    e = case.evidence
    if archs or case.backend == "rocm":
        return target in archs or has_kernels(archs, target, e.torch.cuda)
    if stated := ARCH_RANGE.search(e.log):  # torch warns above its range by a minor too.
        lowest, highest = map(numbers, stated.groups())
        return lowest <= numbers(target) and numbers(target)[0] <= highest[0]
    # The build is not known, but every build of the release may do.
    row = tables.release(e.torch.version) or {"cuda": ()}
    builds = [tables.architectures(row["torch"], c, "x86_64", e.python.system) for c in row["cuda"]]
    warned = case.context.has(ARCH_WARNING)
    return bool(builds) and not warned and all(has_kernels(build, target) for build in builds)


def _without_kernels(case: Case, target: str, archs: tuple[str, ...], failed: bool) -> Findings:
    gpu = target if case.gpu_name == target else f"{case.gpu_name} ({target})"
    summary = f"{case.torch_name} has no kernels for the {gpu}"
    summary += f". It was built for {' '.join(archs)}."
    warned, compiles = case.context.has(ARCH_WARNING), tables.has_ptx(archs, target)
    if not (case.stage or failed or warned):
        # A list of GPUs alone does not say which one the program uses, and an override may help.
        others = (gpu.capability or gpu.gfx or "" for gpu in case.gpus)
        overridden = "HSA_OVERRIDE_GFX_VERSION" in case.variables
        if overridden or any(other and _is_served(case, other, archs) for other in others):
            return
    remedy = (
        _rocm_remedy(case, target, archs) if case.backend == "rocm" else another_build(case, "cuda")
    )
    if failed or not compiles:
        yield from remedy.findings(ARCH_UNSUPPORTED, summary, "confirmed" if failed else "likely")
    elif warned and case.stage is None:
        summary += " The driver must compile them at first use, which is slow and can fail."
        yield ARCH_UNSUPPORTED.finding(
            summary, remedy.step, remedy.command, confidence="likely", severity="warning"
        )


def _rocm_remedy(case: Case, gfx: str, archs: tuple[str, ...]) -> Remedy:
    """The RX 6000 cards run each other's kernels, so a setting is the smaller change there."""
    remedy = another_build(case, "rocm")
    tried = case.variables.get("HSA_OVERRIDE_GFX_VERSION") == "10.3.0"
    if not (gfx.startswith("gfx103") and "gfx1030" in archs) or (tried and remedy.command):
        return remedy
    return Remedy(
        "Set HSA_OVERRIDE_GFX_VERSION=10.3.0 to use the kernels of gfx1030.",
        Commands(case.evidence).export("HSA_OVERRIDE_GFX_VERSION", "10.3.0"),
        obstacle=remedy.obstacle,
        action="change_setting",
        alternative=f"Or install a build for this card.{remedy.in_words}"
        if remedy.command
        else None,
    )
