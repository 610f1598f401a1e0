"""Well-known parts of libraries that came or went with a certain release."""

from dataclasses import replace

from kernodeck._packages import dependents, packages
from kernodeck._packages.packages import Owner
from kernodeck._rules.build.reinstall import Remedy
from kernodeck._rules.case import Case
from kernodeck._rules.cause import OPTIONAL, Findings
from kernodeck._rules.packages import remedies
from kernodeck._rules.packages.conflict import PACKAGE_CONFLICT
from kernodeck._rules.packages.lacks import caller_of, lack_in, named
from kernodeck._rules.packages.moves import Move, is_the_packages, move_in
from kernodeck._rules.wording import sentence

# These change only together, and for the right GPU, so one pin would be a wrong command.
TORCH_FAMILY = ("torch", "torchvision", "torchaudio", "triton")


@PACKAGE_CONFLICT.rule(OPTIONAL)
def came_or_went(case: Case) -> Findings:
    lack, move = lack_in(case), move_in(case)
    if not (lack and move and is_the_packages(case, move)):
        return
    caller, name = caller_of(case, move.package), move.distribution
    version = packages.installed_version(case.evidence, move.package)
    # The name is not marked private: it is shared only as far as kernodeck's tables spell it.
    summary = f"{named(case, caller)} uses {lack.what}, which {move.change}."
    summary += f" {name} {version} is installed." if version else ""
    remedy = _remedy(case, move, caller)
    yield PACKAGE_CONFLICT.finding(
        sentence(summary),
        remedy.step,
        remedy.command,
        alternative=remedy.alternative,
        confidence="confirmed" if version else "likely",
        action=remedy.action,
    )


def _remedy(case: Case, move: Move, caller: Owner | None) -> Remedy:
    e, name = case.evidence, move.distribution
    pin = f"{name}{'>=' if move.added_in else '<'}{move.release}"
    is_own = caller is None or caller.kind == "user"
    user = caller.shown if caller and not is_own else "the code that uses it"
    distribution = packages.installed_as(e, caller.name) if caller and not is_own else None
    instead = f" Newer code uses {move.instead}." if move.instead else ""
    if move.package == "Python":
        return Remedy(f"Update {user}, or use a Python before {move.release}.{instead}")
    if move.package in (*TORCH_FAMILY, "mmcv"):
        together = f"{pin}, with torch, torchvision and torchaudio of one release and for your GPU"
        if move.added_in:
            return Remedy(f"Upgrade to {together}.")
        if newer := remedies.update(case, distribution):
            return replace(newer, alternative=f"If it has no later release, edit it.{instead}")
        return Remedy(f"Update {user}.{instead} Or go back to {together}.")
    if move.added_in:
        return remedies.install(case, remedies.at_least(name, move.release))
    if caller and is_own and move.instead and e.requirements.installed:
        # Going back is a change to every other program of this environment.
        other = None if dependents.forbidding(e, pin) else f"Or install {pin}."
        step = f"Change that line of your code. Newer code uses {move.instead}."
        return Remedy(step, alternative=other, action="change_code")
    remedy = remedies.install(case, pin, distribution)
    if dependents.forbidding(e, pin):
        return remedy
    return replace(remedy, alternative=f"Or update {user}.{instead}")
