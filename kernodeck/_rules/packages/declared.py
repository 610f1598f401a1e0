"""A package in the traceback declares a requirement that does not hold, and that explains the error."""

from dataclasses import replace
from typing import TYPE_CHECKING

from kernodeck._model.report import Confidence, Finding
from kernodeck._model.text import private
from kernodeck._packages import packages
from kernodeck._packages.managers import Manager
from kernodeck._packages.requirement_lines import in_force, is_met, pin_of
from kernodeck._rules.case import Case
from kernodeck._rules.cause import Findings
from kernodeck._rules.packages.conflict import PACKAGE_CONFLICT
from kernodeck._rules.packages.lacks import lack_in
from kernodeck._rules.packages.missing import BUILT_AGAINST_TORCH, PACKAGE_MISSING
from kernodeck._rules.packages.moved import TORCH_FAMILY

if TYPE_CHECKING:
    from packaging.requirements import Requirement

# A plain install of these may bring a build for another PyTorch, or for no GPU.
NO_PLAIN_INSTALL = tuple(map(packages.normalized, (*TORCH_FAMILY, *BUILT_AGAINST_TORCH)))


@PACKAGE_CONFLICT.rule()
def a_caller_asks_for_it(case: Case) -> Findings:
    known = case.evidence.requirements
    lack = lack_in(case) if known.of_callers else None
    if lack is None:
        return
    # The error of a missing member or keyword does not say which package should have had it.
    module = lack.what.partition(".")[0] if lack.is_of_module else lack.provider
    provider = module and packages.normalized(packages.distribution_of(module) or module)
    for caller, lines in known.of_callers.items():
        for requirement in in_force(lines, case.evidence.python):
            name = packages.normalized(requirement.name)
            version = known.installed.get(name)
            if requirement.url or (version and is_met(requirement, version)):
                continue
            if name == provider and (version or (lack.what == module and name != "torch")):
                yield _unmet(case, caller, requirement, "confirmed")
                return
            if version and provider is None and caller == next(iter(known.of_callers)):
                yield _unmet(case, caller, requirement, "likely")
                return


def _unmet(case: Case, caller: str, requirement: "Requirement", confidence: Confidence) -> Finding:
    name, installed = packages.normalized(requirement.name), case.evidence.requirements.installed
    who = _shown(caller, f"{caller} {installed.get(caller, '')}".strip(), "A package")
    pin = _shown(name, pin_of(requirement), "the package that it asks for")
    if name in installed:
        has = _shown(name, f"{name} {installed[name]}", "another version")
        cause, summary = PACKAGE_CONFLICT, f"{who} needs {pin}, and {has} is installed."
    else:
        cause, summary = PACKAGE_MISSING, f"{who} needs {pin}, which this Python does not have."
    if name in NO_PLAIN_INSTALL:
        step = f"Install {pin}, in a build that goes with your other PyTorch packages and your GPU."
        return cause.finding(summary, step, confidence=confidence)
    command = Manager(case.evidence).install(pin_of(requirement))
    finding = cause.finding(summary, f"Install {pin}.", command, confidence=confidence)
    return finding if packages.module_named(name) else replace(finding, fix=finding.next_step or "")


def _shown(distribution: str, text: str, stand_in: str) -> str:
    return text if packages.module_named(distribution) else private(text, stand_in)
