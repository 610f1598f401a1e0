"""What metadata shows before a program runs into it: requirements that do not hold."""

import re

from kernodeck._model.text import listed
from kernodeck._packages import dependents, extensions, packages
from kernodeck._packages.dependents import Need
from kernodeck._packages.managers import Manager
from kernodeck._packages.requirement_lines import pin_of
from kernodeck._rules.build.reinstall import same_build
from kernodeck._rules.case import Case
from kernodeck._rules.cause import Findings
from kernodeck._rules.packages import binaries, remedies
from kernodeck._rules.packages.declared import unmet_need
from kernodeck._rules.packages.extension import EXTENSION_MISMATCH, mismatched
from kernodeck._rules.packages.fitting import is_for_another_torch
from kernodeck._rules.packages.missing import PACKAGE_MISSING

MAX_NAMES = 6
MAX_CONFLICTS = 5  # Mending these mostly changes the others too.


def _is_looked_at(case: Case) -> bool:
    """A PyTorch that does not import has a verdict and a fix already."""
    e = case.evidence
    return e.torch.imported or (e.plan.quick and "extensions" in e.plan.checks)


def _unmet(case: Case) -> list[Need]:
    """A job is told only of what torch lacks: the other packages may be none of its concern."""
    e = case.evidence
    needs = dependents.unmet(e) if _is_looked_at(case) else ()
    return [need for need in needs if case.job is None or need.by in e.requirements.declared]


@PACKAGE_MISSING.remark()
def unmet_requirements(case: Case) -> Findings:
    needs, installed = _unmet(case), case.evidence.requirements.installed
    conflicts: dict[str, Need] = {}
    unmet = (need for need in needs if need.name in installed)
    # Of several that complain, one that no other needs can be updated by itself.
    for need in sorted(unmet, key=lambda one: bool(dependents.needs_for(case.evidence, one.by))):
        conflicts.setdefault(need.by if need.name == "torch" else need.name, need)
    for need in list(conflicts.values())[:MAX_CONFLICTS]:
        module = packages.module_named(need.by)
        if need.name != "torch" or not remedies.brings_its_torch(str(module)):
            yield unmet_need(case, need, "confirmed", "warning")
        elif not binaries.misfit(case, need.by):  # Its files then say more.
            yield mismatched(case, module, severity="warning")
    yield from _absent(case, [need for need in needs if need.name not in installed])


def _absent(case: Case, needs: list[Need]) -> Findings:
    e = case.evidence
    # Triton's builds for other GPUs are only on PyTorch's own index.
    needs = [need for need in needs if not re.fullmatch(r"torch|.*triton-(rocm|xpu)", need.name)]
    if not needs:
        return
    every = list(dict.fromkeys(need.requirement.name for need in needs))
    more = [f"{len(every) - MAX_NAMES} more"] if len(every) > MAX_NAMES else []
    names = listed([*every[:MAX_NAMES], *more])
    of_torch = e.requirements.declared
    users = list(dict.fromkeys("PyTorch" if n.by in of_torch else n.by for n in needs))
    summary = (
        f"{listed(users)} {'needs' if len(users) == 1 else 'need'} {names}, which this Python does "
        "not have. A program can fail on that later."
    )
    modules = {str(packages.module_named(need.name)) for need in needs} - {"triton"}
    if any(map(remedies.brings_its_torch, modules)):
        step = f"Install {names}, in builds that go with this PyTorch."
        yield PACKAGE_MISSING.finding(summary, step, severity="warning")
    else:
        command = Manager(e).install(*{n.name: pin_of(n.requirement) for n in needs}.values())
        yield PACKAGE_MISSING.finding(summary, f"Install {names}.", command, severity="warning")


@EXTENSION_MISMATCH.remark()
def for_another_torch_by_the_tables(case: Case) -> Findings:
    for module in extensions.known() if _is_looked_at(case) and case.job is None else ():
        if is_for_another_torch(case, module) and not binaries.misfit(case, module):
            yield mismatched(case, module, severity="warning")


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
