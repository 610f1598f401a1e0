"""An installer finds no file of a package that it may install. torch has a rule of its own."""

from kernodeck import _knowledge
from kernodeck._model.text import private
from kernodeck._packages import packages
from kernodeck._rules.case import Case
from kernodeck._rules.cause import Findings, Tier
from kernodeck._rules.importing.no_wheel import NO_MATCHING_WHEEL, index_was_not_read
from kernodeck._rules.packages.missing import PACKAGE_MISSING
from kernodeck._text.phrases import pattern, pattern_of

NOT_FOUND = pattern_of(_knowledge.read("wordings.toml")["no_distribution"]["says"])
OTHER_PLATFORM = pattern(
    ("is not a supported wheel", r"([\w.]{1,60})-\S{1,200} is not a supported")
)
FOR_OTHER_PYTHONS = pattern("versions that require a different python version")
NOT_ON_MAC = _knowledge.read("libraries.toml")["not_on_mac"]


def _shown(name: str) -> str:
    is_public = packages.module_named(name) or name in NOT_ON_MAC
    return name if is_public else private(name, "a package")


@NO_MATCHING_WHEEL.rule(
    only_in_programs=True, tier=Tier.CIRCUMSTANTIAL, supersedes=("package_conflict",)
)
def no_file_of_a_package(case: Case) -> Findings:
    system = case.evidence.python.system
    if name := case.text.value(OTHER_PLATFORM):
        summary = f"That wheel of {_shown(name)} was built for another Python version or platform."
        step = (
            "Take the wheel whose name has your Python (cp312 is 3.12) and your platform. `pip "
            "debug --verbose` lists the names that fit."
        )
    elif (name := case.text.value(NOT_FOUND)) and not index_was_not_read(case):
        name = packages.normalized(name)
        shown = _shown(name)
        summary = f"No release of {shown} that was asked for fits this Python, platform and index."
        step = "Check its name and version, and use a Python version for which it has a wheel."
        if name == "pytorch":
            step = 'For pip, PyTorch is named "torch". Ask for that.'
        elif name == "triton" and system != "Linux":
            step = (
                "triton is made for Linux only. On Windows, install triton-windows. On a Mac, "
                "leave it out."
            )
        elif name in NOT_ON_MAC and system == "Darwin":
            step = f"{name} is not made for Macs. Leave it out of the requirements."
        elif case.context.has(FOR_OTHER_PYTHONS):
            step = "Use a Python version that it supports. pip lists those that it passed over."
    else:
        return
    yield NO_MATCHING_WHEEL.finding(summary, step, confidence="likely", severity="error")


@PACKAGE_MISSING.rule(only_in_programs=True)
def index_not_reached(case: Case) -> Findings:
    if case.text.has(NOT_FOUND) and index_was_not_read(case):
        yield PACKAGE_MISSING.finding(
            "pip could not read its package index, and so found nothing to install.",
            "Check the network, the proxy and the index that `pip config list` names. It must be "
            "an https address with a certificate that this Python accepts.",
            confidence="likely",
            action="change_setting",
        )
