"""PyTorch is not installed here, is installed elsewhere, or cannot be installed."""

from kernodeck._gpu import tables
from kernodeck._gpu.log_patterns import wordings
from kernodeck._gpu.tables import has_kernels, numbers
from kernodeck._model.facts import Neighbour
from kernodeck._model.text import listed, private
from kernodeck._packages.shell import Commands, Secret
from kernodeck._rules.build.reinstall import another_build, chosen_build, wanted_backend
from kernodeck._rules.candidates import in_general
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, OPTIONAL, Findings
from kernodeck._rules.importing.no_wheel import NO_MATCHING_WHEEL, index_was_not_read
from kernodeck._rules.packages.project import build_for_the_project
from kernodeck._text.phrases import pattern

TORCH_MISSING = CAUSES["torch_missing"]
TORCH_IN_OTHER_ENV = CAUSES["torch_in_other_env"]

NO_TORCH = wordings("no_torch")
BUILD_ISOLATION = wordings("build_isolation")


@TORCH_MISSING.rule("package")
def torch_missing(case: Case) -> Findings:
    package = case.evidence.package
    said = case.stage is None and case.text.has(NO_TORCH)
    if not (said or package.found is False):
        return
    if said and case.context.has(BUILD_ISOLATION):
        yield TORCH_MISSING.finding(
            "A package needs PyTorch to build, and the installer builds it in an empty environment.",
            "With PyTorch installed, install that package again with --no-build-isolation.",
            confidence="likely",
            action="change_setting",
        )
        return
    summary = "PyTorch is not installed for this interpreter."
    if package.origin:
        summary += f" {private(package.origin, 'A folder named torch')} holds no PyTorch."
    remedy = chosen_build(case) or build_for_the_project(case) if case.stage else None
    remedy = in_general(
        remedy or another_build(case, wanted_backend(case)), "Install torch with this Python first."
    )
    yield from remedy.findings(TORCH_MISSING, summary)
    if case.stage is None:
        yield TORCH_IN_OTHER_ENV.finding(
            "If you did install it, it went into another environment than the one that ran.",
            confidence="unknown",
            severity="note",
        )


@TORCH_IN_OTHER_ENV.remark("package", "build", needs_stage=True)
def torch_in_other_env(case: Case) -> Findings:
    wanted = wanted_backend(case)
    if case.stage == "build" and wanted == "cpu":
        return  # There is no GPU, so no other build would do better.
    capability = case.gpu.capability if case.gpu else None

    def suits(other: Neighbour) -> bool:
        if wanted in ("cpu", None):
            return case.stage == "package" or other.backend != "cpu"
        if other.backend != wanted or not other.cuda:
            return other.backend == wanted
        system = case.evidence.python.system
        archs = tables.architectures(other.version or "", other.cuda, "x86_64", system)
        known = capability and archs and case.evidence.python.machine in ("x86_64", "AMD64")
        too_new = case.driver_cuda and numbers(other.cuda)[0] > numbers(case.driver_cuda)[0]
        return not too_new and not (known and not has_kernels(archs, str(capability)))

    if other := next(filter(suits, case.evidence.neighbours), None):
        yield TORCH_IN_OTHER_ENV.finding(
            f"{private(other.python, 'Another environment')} has PyTorch {other.version}.",
            "If that is the one you meant, use it there, and install nothing here. To check it:",
            Commands(case.evidence).here(
                "kernodeck", "--python", Secret(other.python, "OTHER_PYTHON")
            ),
        )


NO_WHEEL = wordings("no_torch_wheel")
OTHER_PLATFORMS = pattern("only has wheels for the following platform")
LAST_FOR_INTEL_MACS = (2, 2, 2)
ENDS_FOR_INTEL_MACS = pattern(("from versions", r"from versions:[\d., ]{0,300}2\.2\.2\)"))
ASKED_VERSION = pattern(("torch==", r"(?:requirement|found for|`) torch==(\d\.\d{1,2}\.\d)"))


@NO_MATCHING_WHEEL.rule(OPTIONAL)
def no_wheel(case: Case) -> Findings:
    if not case.text.has(NO_WHEEL) or index_was_not_read(case):
        return
    asked = case.text.value(ASKED_VERSION)
    row, python = tables.release(asked), tables.numbers(case.evidence.python.version)[:2]
    summary = f"No wheel of PyTorch {asked or ''} was found".replace("  ", " ")
    if case.context.has(OTHER_PLATFORMS):
        step = "Use a platform that it has wheels for (on Linux, a newer glibc), or an older torch."
        yield NO_MATCHING_WHEEL.finding(f"{summary} for this platform.", step, severity="error")
        return
    if case.context.has(ENDS_FOR_INTEL_MACS) and tables.numbers(asked) > LAST_FOR_INTEL_MACS:
        step = (
            "The wheels for Intel Macs end at 2.2.2. On Apple silicon, use an arm64 Python. On an "
            "Intel Mac, use a release of the project that accepts torch 2.2.2."
        )
        yield NO_MATCHING_WHEEL.finding(f"{summary}.", step, confidence="likely", severity="error")
        return
    if row is None:
        step = "Ask for a release that exists for this Python version, platform and index."
        yield NO_MATCHING_WHEEL.finding(f"{summary}.", step, severity="error")
        return
    oldest, newest = row["python"]
    step = f"Use a 64-bit Python {oldest} to {newest}"
    if not python or tables.numbers(oldest) <= python <= tables.numbers(newest):
        tags = ["cu" + cuda.replace(".", "") for cuda in row["cuda"]]
        step += f", and an index that has this release: {listed([*tags, 'cpu'], 'or')}"
    yield NO_MATCHING_WHEEL.finding(f"{summary}.", f"{step}.", severity="error")
