"""What metadata shows before a program runs into it: requirements that do not hold."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from kernodeck._model.text import listed
from kernodeck._packages import packages
from kernodeck._packages.managers import Manager
from kernodeck._packages.requirement_lines import in_force, is_met, pin_of
from kernodeck._rules.build.reinstall import same_build
from kernodeck._rules.case import Case
from kernodeck._rules.cause import Findings
from kernodeck._rules.packages.conflict import PACKAGE_CONFLICT
from kernodeck._rules.packages.extension import mismatched
from kernodeck._rules.packages.missing import PACKAGE_MISSING

if TYPE_CHECKING:
    from packaging.requirements import Requirement


@PACKAGE_MISSING.remark()
def unmet_requirements(case: Case) -> Findings:
    """Only a PyTorch that imports is looked at: any other has a verdict and a fix already."""
    e = case.evidence
    if not (e.torch.imported and e.requirements.declared):
        return
    installed, manager = e.requirements.installed, Manager(e)
    absent: list[Requirement] = []
    for needed_by, requirement in _in_force(case):
        name = packages.normalized(requirement.name)
        if name not in installed:
            if name not in e.requirements.unlisted:
                absent.append(requirement)
        elif is_met(requirement, installed[name]) or _is_by_conda(case):
            continue
        elif name == "torch":
            yield mismatched(case, needed_by, severity="warning")
        elif packages.module_named(name):
            summary = (
                f"{needed_by} needs {pin_of(requirement)}, and {installed[name]} is installed."
            )
            command = manager.install(pin_of(requirement))
            yield PACKAGE_CONFLICT.finding(
                summary, "Install a version that fits.", command, severity="warning"
            )
    # Triton's builds for other GPUs are only on PyTorch's own index.
    if absent := [r for r in absent if packages.module_named(r.name)]:
        names = listed(dict.fromkeys(requirement.name for requirement in absent))
        summary = (
            f"PyTorch needs {names}, which this Python does not have. A program can fail later, "
            "as when it makes an optimizer."
        )
        command = manager.install(*dict.fromkeys(map(pin_of, absent)))
        yield PACKAGE_MISSING.finding(summary, f"Install {names}.", command, severity="warning")


@PACKAGE_MISSING.remark()
def damaged_packages(case: Case) -> Findings:
    e = case.evidence
    for name in e.requirements.damaged if e.torch.imported else ():
        version = e.requirements.installed.get(name)
        if not (version and packages.module_named(name)):
            continue
        if name == "torch":
            remedy = same_build(case)
            step, command = remedy.step, remedy.command
        else:
            step, command = "Reinstall it.", Manager(e).install(f"{name}=={version}", again=True)
        summary = f"{name} {version} is listed as installed, but some of its files are gone."
        yield PACKAGE_MISSING.finding(
            summary, step, command, severity="warning", action="reinstall_package"
        )


def _in_force(case: Case) -> Iterator[tuple[str, "Requirement"]]:
    """The requirements whose markers hold for the target, each with the package that has it."""
    reached = [name for name in ("torch", *_built_for_torch(case)) if packages.module_named(name)]
    for needed_by in reached:
        lines = case.evidence.requirements.declared.get(needed_by, ())
        for requirement in in_force(lines, case.evidence.python):
            name = packages.normalized(requirement.name)
            if name not in reached and packages.module_named(name):
                reached.append(name)
            yield needed_by, requirement


def _built_for_torch(case: Case) -> list[str]:
    declared = case.evidence.requirements.declared
    return [
        name for name, lines in declared.items() if any(line.startswith("torch") for line in lines)
    ]


def _is_by_conda(case: Case) -> bool:
    """conda's packages have pins of their own, which often differ from those in the metadata."""
    return "pytorch" in case.evidence.environment.conda_packages
