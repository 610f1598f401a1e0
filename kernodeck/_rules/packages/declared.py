"""A package in the traceback declares a requirement that does not hold, and that explains the error."""

from collections.abc import Iterator
from dataclasses import replace

from kernodeck._model.report import Confidence, Finding, Severity
from kernodeck._model.text import private
from kernodeck._packages import dependents, packages
from kernodeck._packages.dependents import Need
from kernodeck._packages.pins import without_tags
from kernodeck._packages.requirement_lines import in_force, is_met, pin_of
from kernodeck._rules.build.reinstall import Remedy
from kernodeck._rules.case import Case
from kernodeck._rules.cause import Findings, Tier
from kernodeck._rules.packages import remedies
from kernodeck._rules.packages.conflict import PACKAGE_CONFLICT
from kernodeck._rules.packages.lacks import lack_in
from kernodeck._rules.packages.missing import PACKAGE_MISSING
from kernodeck._rules.wording import sentence


def _in_the_traceback(case: Case) -> list[str]:
    """Its installed distributions, the innermost first."""
    e = case.evidence
    owners = (packages.owner_of(frame.file) for frame in case.error.frames)
    named = (packages.installed_as(e, owner.name) for owner in owners if owner.kind == "package")
    return list(dict.fromkeys([*e.requirements.of_callers, *filter(None, named)]))


def _unmet_by(case: Case, callers: list[str]) -> Iterator[Need]:
    e = case.evidence
    lines = dependents.lines_by_package(e)
    for caller in callers:
        for need in (Need(caller, one) for one in in_force(lines.get(caller, ()), e.python)):
            version = e.requirements.installed.get(need.name)
            if not (need.requirement.url or (version and is_met(need.requirement, version))):
                yield need


@PACKAGE_CONFLICT.rule(supersedes=("import_failed",))
def a_caller_asks_for_it(case: Case) -> Findings:
    installed = case.evidence.requirements.installed
    lack = lack_in(case) if installed else None
    if lack is None:
        return
    # The error of a missing member or keyword does not say which package should have had it.
    module = lack.what.partition(".")[0] if lack.is_of_module else lack.provider
    provider = module and packages.normalized(packages.distribution_of(module) or module)
    callers = _in_the_traceback(case)
    for need in _unmet_by(case, callers):
        is_there = need.name in installed
        # What torch itself lacks has a rule of its own.
        is_absent = lack.what == module and need.name != "torch" and case.stage != "import"
        if need.name == provider and (is_there or is_absent):
            yield unmet_need(case, need, "confirmed")
            return
        if is_there and provider is None and need.by == callers[0]:
            yield unmet_need(case, need, "likely")
            return


@PACKAGE_CONFLICT.rule(tier=Tier.PREREQUISITE)
def fails_in_what_it_rules_out(case: Case) -> Findings:
    """An import fails inside a package, and the importer says that it cannot use that version."""
    if not (case.evidence.requirements.installed and packages.imported_package(case.error)):
        return
    innermost = packages.owner_of(case.error.frames[0].file)
    callers = _in_the_traceback(case)
    if innermost.kind != "package" or innermost.name == "torch" or len(callers) < 2:
        return
    if need := next((n for n in _unmet_by(case, callers[1:2]) if n.name == callers[0]), None):
        yield unmet_need(case, need, "likely")


def unmet_need(
    case: Case, need: Need, confidence: Confidence, severity: Severity | None = None
) -> Finding:
    e, module = case.evidence, packages.module_named(need.name)
    who = sentence(remedies.with_its_version(e, need.by))
    pin = without_tags(pin_of(need.requirement))
    shown = pin if module else private(pin, "the package that it asks for")
    if need.name in e.requirements.installed:
        has = remedies.with_its_version(e, need.name)
        cause, summary = PACKAGE_CONFLICT, f"{who} needs {shown}, and {has} is installed."
    else:
        cause, summary = PACKAGE_MISSING, f"{who} needs {shown}, which this Python does not have."
    if module is None:
        change = remedies.install(case, pin, need.by).command
        finding = cause.finding(summary, f"Install {shown}.", change, confidence=confidence)
        return replace(finding, fix=finding.next_step or "")
    if remedies.brings_its_torch(module) and need.by != "torch":
        remedy = Remedy(
            f"Install {pin}, in a build that goes with your other PyTorch packages and your GPU."
        )
    else:
        remedy = remedies.install(case, pin, need.by)
    return cause.finding(
        summary, remedy.step, remedy.command, confidence=confidence, severity=severity
    )
