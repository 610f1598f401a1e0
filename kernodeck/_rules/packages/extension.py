"""A compiled package was built for another PyTorch, CUDA or GPU."""

import re

from kernodeck import _knowledge
from kernodeck._model.report import Confidence, Finding, Severity
from kernodeck._packages import packages
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, OPTIONAL, Findings, Tier
from kernodeck._rules.packages.fitting import (
    is_for_another_torch,
    published_build,
    without_a_published_build,
)
from kernodeck._rules.packages.lacks import lack_in
from kernodeck._rules.packages.missing import is_compiled_part
from kernodeck._rules.wording import sentence
from kernodeck._text.phrases import pattern, pattern_of

EXTENSION_MISMATCH = CAUSES["extension_mismatch"]

OF_TORCH = pattern_of(_knowledge.read("wordings.toml")["built_for_another_torch"]["says"])
TORCH_SYMBOL = pattern_of(_knowledge.read("wordings.toml")["lacks_a_torch_symbol"]["says"])
SYMBOL_IN_FILE = pattern(("undefined symbol", r"(\S{1,400}\.so[.\d]{0,12}): undefined symbol"))
COMPILED_FILE = pattern(
    ("-packages", r"-packages[\\/](\w{1,60})[\w\\/.-]{0,200}\.(?:so|pyd|dylib)\b")
)
NO_GPU_OPERATOR = pattern_of(_knowledge.read("wordings.toml")["no_gpu_operator"]["says"])
WITH_OWN_KERNELS = _knowledge.read("libraries.toml")["with_own_kernels"]
NOTHING_LOADED = pattern_of(_knowledge.read("wordings.toml")["compiled_part_is_none"]["says"])
PACKAGE_OF_MODULE: dict[str, str] = _knowledge.read("libraries.toml")["package_of_module"]


def loader_of(case: Case) -> str | None:
    """The package whose frame was loading a library. torch loads others' on their behalf."""
    innermost = next(iter(packages.callers(case.error.frames)), None)
    if any(re.search(r"\btorch[\\/]_*init_*\.py$", frame.file) for frame in case.error.frames[:4]):
        return "torch"
    if innermost and innermost.kind == "package":
        return innermost.name
    if innermost is None and (installed := case.context.value(COMPILED_FILE)):
        return None if installed == "nvidia" else installed
    return case.subject


def mismatched(
    case: Case,
    package: str | None,
    how: str = "was built for another PyTorch than",
    severity: Severity | None = None,
) -> Finding:
    """The finding for a compiled package, with the matching release if the tables have it."""
    version = case.evidence.torch.version or "the installed one"
    package = PACKAGE_OF_MODULE.get(package or "", package)
    name = packages.with_version(case.evidence, package) if package else "A compiled package"
    return with_a_remedy(case, package, sentence(f"{name} {how} {version}."), severity=severity)


def with_a_remedy(
    case: Case,
    package: str | None,
    summary: str,
    confidence: Confidence | None = None,
    severity: Severity | None = None,
) -> Finding:
    remedy = published_build(case, package) if package else None
    return EXTENSION_MISMATCH.finding(
        summary,
        remedy.step if remedy else without_a_published_build(case, package),
        remedy.command if remedy else None,
        confidence=confidence or ("confirmed" if remedy else case.from_message),
        severity=severity,
    )


@EXTENSION_MISMATCH.rule(OPTIONAL, supersedes=("package_conflict",))
def built_for_another_torch(case: Case) -> Findings:
    if case.text.has(OF_TORCH):
        yield mismatched(case, (case.text.value(OF_TORCH) or "torchvision").lower())
    elif named := case.text.value(NO_GPU_OPERATOR):
        yield mismatched(case, named, "was built without GPU support, unlike PyTorch")
    elif file := case.text.value(SYMBOL_IN_FILE):
        owner = packages.owner_of(file)
        module = re.split(r"[\\/]", file)[-1].partition(".")[0]
        by_its_name = module if packages.is_public(module) or module in PACKAGE_OF_MODULE else None
        package = owner.name if owner.kind == "package" else loader_of(case) or by_its_name
        if package not in ("torch", "nvidia") and (package or case.text.has(TORCH_SYMBOL)):
            yield mismatched(case, package)
    elif case.text.has(TORCH_SYMBOL) and loader_of(case) != "torch":
        yield mismatched(case, loader_of(case))


@EXTENSION_MISMATCH.rule(OPTIONAL, tier=Tier.PREREQUISITE, supersedes=("system_library_missing",))
def fails_to_import_beside_another_torch(case: Case) -> Findings:
    """Its own message may blame something else, as torchcodec's does FFmpeg."""
    package = packages.imported_package(case.error)
    if package and is_for_another_torch(case, package.name):
        yield mismatched(case, package.name)


@EXTENSION_MISMATCH.rule(OPTIONAL, tier=Tier.WEAK)
def compiled_part_is_none(case: Case) -> Findings:
    """Such packages import without their compiled part, and fail at its first use."""
    if case.text.has(NOTHING_LOADED) and (package := loader_of(case)) in WITH_OWN_KERNELS:
        yield EXTENSION_MISMATCH.finding(
            f"The compiled part of {package} did not load, or was never built.",
            f"Install a wheel of {package} for this PyTorch and CUDA, or install the CUDA toolkit "
            "and build it again.",
            confidence="likely",
        )


@EXTENSION_MISMATCH.rule(OPTIONAL, tier=Tier.CIRCUMSTANTIAL)
def compiled_part_missing(case: Case) -> Findings:
    lack = lack_in(case)
    if not (lack and lack.is_of_module) or lack.what.startswith(("torch.", "numpy.")):
        return
    if is_compiled_part(lack.what):
        top = lack.what.partition(".")[0]
        name = packages.shown(PACKAGE_OF_MODULE.get(top, top))
        yield EXTENSION_MISMATCH.finding(
            f"The compiled part of {name} is missing: it was not built, or was built for another "
            "Python.",
            f"Reinstall {name} with its compiled extension for this Python, PyTorch and CUDA. Do "
            "not run from its source folder unless you built it there.",
            confidence="likely",
        )
