"""The compiled packages above PyTorch fit it and the GPU.

One worker reads the files of them all. Outside a quick check, some are then imported too.
"""

from dataclasses import dataclass

from kernodeck._check.optional._declaration import Check, Outcome, failed, passed, skipped
from kernodeck._gpu import tables
from kernodeck._model.evidence import Evidence
from kernodeck._model.facts import Release
from kernodeck._model.text import listed
from kernodeck._packages import extensions, packages
from kernodeck._packages.requirement_lines import admits
from kernodeck._rules.case import Case
from kernodeck._rules.optional_checks import CHECK_FAILED
from kernodeck._rules.packages import binaries
from kernodeck._rules.packages.extension import mismatched
from kernodeck._rules.packages.fitting import triton_for_torch

OTHERS = "others"  # The subject for the packages whose names may be private.


@dataclass(frozen=True)
class Extension:
    version: Release | None = None
    native_op: bool | None = None  # None: it has none that is tried.
    gpu_kernels: bool | None = None


def _distributions(evidence: Evidence) -> dict[str, list[str]]:
    """The installed ones of each subject."""
    found: dict[str, list[str]] = {}
    for name in {**evidence.requirements.installed, **evidence.binaries.packages}:
        module = packages.module_named(name)
        if module in extensions.known() or name in evidence.binaries.packages:
            found.setdefault(module or OTHERS, []).append(name)
    return found


def subjects(evidence: Evidence) -> list[str]:
    found = _distributions(evidence)
    return list(dict.fromkeys([*(name for name in extensions.known() if name in found), *found]))


def _readings(case: Case) -> list[binaries.Reading]:
    names = _distributions(case.evidence).get(str(case.subject), ())
    return [binaries.read(case, name) for name in names if name in case.evidence.binaries.packages]


def _by_its_files(case: Case) -> Outcome:
    found = [f for one in _readings(case) if (f := binaries.misfit(case, one.distribution))]
    if found and found[0].severity == "error":
        return failed(*found, reason="does not fit")
    return passed(*found)


def _was_imported(case: Case) -> bool:
    return case.run.passed("import")


def judge(seen: Extension, case: Case) -> Outcome:
    outcome = _by_its_files(case)
    if outcome.findings:
        return outcome
    if seen.gpu_kernels is False:
        how = "was built without GPU support, unlike PyTorch"
        return failed(mismatched(case, case.subject, how), reason="does not fit")
    if seen.native_op is False:
        return failed(
            CHECK_FAILED.finding(f"A native operator of {case.subject} gave a wrong result.")
        )
    return passed() if _was_imported(case) or _fit(case) else skipped(_why_unknown(case))


def unfinished(seen: Extension, case: Case) -> Outcome | None:
    """The loader stops at the first fault, which may be the least of them. The files show all."""
    if case.run.stage("package") is None and case.run.stage("extensions"):
        return skipped("the files could not be read")
    outcome = _by_its_files(case)
    return outcome if outcome.status == "failed" else None


def _why_unknown(case: Case) -> str:
    if case.subject == "triton":
        return "it is not seen to be the release that this PyTorch takes"
    return "its files do not show whether it fits"


def _fit(case: Case) -> list[str]:
    """What was seen to fit. It is empty if the files tell nothing."""
    if case.subject == "triton":
        pin, version = triton_for_torch(case), _version(Extension(), case)
        is_wanted = pin and version and admits(pin, version)
        return ["is the release that this PyTorch takes"] if is_wanted else []
    readings = _readings(case)
    libraries = [library for one in readings for library in one.libraries]
    if not (libraries and all(one.is_whole for one in readings)):
        return []
    seen = ["finds its symbols in PyTorch"] if any(one.wanted for one in libraries) else []
    archs = {arch for one in readings for kernels in one.kernels for arch in kernels.archs}
    for capability in binaries.capabilities(case) if archs else ():
        is_ready = tables.has_kernels(archs, capability, case.evidence.torch.cuda)
        seen.append(
            f"has {'kernels' if is_ready else 'PTX for the driver to compile'} for this GPU"
        )
    return seen


def _version(seen: Extension, case: Case) -> str | None:
    return seen.version or packages.installed_version(case.evidence, str(case.subject))


def describe(seen: Extension, case: Case) -> str:
    facts = ["imports"] if _was_imported(case) else []
    facts += ["may not fit"] if _by_its_files(case).findings else _fit(case)
    facts += ["runs a native operator correctly"] if seen.native_op else []
    return " ".join(filter(None, (_version(seen, case), listed(facts))))


CHECK = Check(
    name="extensions",
    position=60,
    probe="checks.extensions.extension",
    values=Extension,
    judge=judge,
    unfinished=unfinished,
    describe=describe,
    subjects=subjects,
    needs_a_worker=lambda subject: extensions.named(subject).is_imported,
    derived=lambda seen, case: {"version": _version(seen, case), "imported": _was_imported(case)},
    skip_reasons={"no_extensions": "none of them is installed"},
)
