"""Well-known parts of libraries that came or went with a certain release."""

from kernodeck._packages import packages
from kernodeck._packages.managers import Manager
from kernodeck._rules.case import Case
from kernodeck._rules.cause import OPTIONAL, Findings
from kernodeck._rules.packages.conflict import PACKAGE_CONFLICT
from kernodeck._rules.packages.lacks import caller_of, lack_in, named
from kernodeck._rules.packages.moves import is_the_packages, move_in
from kernodeck._rules.wording import in_that_python, sentence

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
    pin = f"{name}{'>=' if move.added_in else '<'}{move.release}"
    user = caller.shown if caller and caller.kind != "user" else "the code that uses it"
    instead = f" Newer code uses {move.instead}." if move.instead else ""
    together = f"{pin}, with torch, torchvision and torchaudio of one release and for your GPU"
    command = None
    if move.package == "Python":
        step = f"Update {user}, or use a Python before {move.release}.{instead}"
    elif move.package not in (*TORCH_FAMILY, "mmcv"):
        step, command = f"Install {pin}.{in_that_python(case)}", Manager(case.evidence).install(pin)
    elif move.added_in:
        step = f"Upgrade to {together}."
    else:
        step = f"Update {user}.{instead} Or go back to {together}."
    yield PACKAGE_CONFLICT.finding(
        sentence(summary),
        step,
        command,
        alternative=f"Or update {user}.{instead}" if command and move.removed_in else None,
        confidence="confirmed" if version else "likely",
    )
