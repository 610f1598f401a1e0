"""Two packages whose versions do not go together, as a traceback shows by who called whom."""

import sys

from kernodeck import _knowledge
from kernodeck._gpu.log_patterns import NO_MODULE
from kernodeck._model.report import Finding
from kernodeck._model.text import private
from kernodeck._packages import packages
from kernodeck._packages.packages import Owner
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, OPTIONAL, Findings, Tier
from kernodeck._rules.packages import remedies
from kernodeck._rules.packages.lacks import NO_KEYWORD, NO_NAME, caller_of, lack_in, named
from kernodeck._rules.packages.missing import is_compiled_part
from kernodeck._rules.program.unknown_error import PROGRAM_FAILED
from kernodeck._rules.wording import sentence
from kernodeck._text.phrases import pattern

PACKAGE_CONFLICT = CAUSES["package_conflict"]
UNDEFINED = pattern(("is not defined", r"NameError: name '(\w{1,60})' is not defined"))
IMPORTED_IF_FIT = _knowledge.read("libraries.toml")["imported_if_fit"]
CIRCULAR = pattern("most likely due to a circular import")
NO_PACKAGE = pattern("' is not a package")
NO_LOCATION = pattern("(unknown location)")
MISSPELT = pattern("Did you mean:")


@PACKAGE_CONFLICT.rule(OPTIONAL, tier=Tier.CIRCUMSTANTIAL)
def lacks_part_of_a_module(case: Case) -> Findings:
    lack = lack_in(case)
    if not (lack and lack.is_of_module and lack.provider) or lack.what == lack.provider:
        return
    provider, innermost = lack.provider, packages.callers(case.error.frames)[:1]
    in_namespace = packages.is_installed_apart(lack.what)
    is_absent = is_compiled_part(lack.what) or in_namespace or case.text.has(NO_PACKAGE)
    if case.text.has(NO_MODULE) and is_absent:
        return
    caller = caller_of(case, provider)
    if innermost == [Owner("user")] and case.text.has(MISSPELT) and not case.text.has(NO_NAME):
        return
    what = private(lack.what, f"a part of {packages.shown(provider)}")
    if provider in sys.stdlib_module_names:
        if caller and caller.kind != "user" and not case.evidence.torch.shadows:
            summary = sentence(
                f"{named(case, caller)} uses {what}, which this version of Python lacks."
            )
            step = f"Update {caller.shown}, or use the Python version that it was written for."
            yield PACKAGE_CONFLICT.finding(summary, step, confidence="likely")
    elif case.text.has(NO_LOCATION) and lack.what.count(".") == 1:
        name = packages.shown(provider)
        yield PACKAGE_CONFLICT.finding(
            f"Python found only a folder named {name}, without the package in it.",
            "Rename that folder if it is yours, or run from another. Otherwise delete what is "
            f"left of {name} in site-packages, and install it again.",
            confidence="likely",
        )
    elif innermost == [Owner("package", provider)] or case.text.has(CIRCULAR):
        name = packages.shown(provider)
        installed = packages.with_version(case.evidence, provider)
        summary = sentence(f"{installed} does not find {what}, which should be its own.")
        step = (
            "Restart Python or the notebook's kernel. If it stays, files of two versions are "
            f"mixed, or a package that it needs is of the wrong version: uninstall {name} and "
            "install it again."
        )
        yield PACKAGE_CONFLICT.finding(summary, step, confidence="likely")
    else:
        yield _between(case, caller, provider, what)


@PACKAGE_CONFLICT.rule(OPTIONAL, tier=Tier.WEAK)
def passes_a_keyword_in_vain(case: Case) -> Findings:
    """An installed package's own line names the keyword, so it is nothing that the user passed in."""
    found, owners = case.text.first(NO_KEYWORD), packages.callers(case.error.frames)
    if not (found and owners and owners[0].kind == "package"):
        return
    keyword = found.match["name"]
    if any(f"{keyword}=" in line.text for line in case.whole.lines[-6:] if line != found.line):
        caller, what = named(case, owners[0]), private(f"{found.match['owner']}()", "a function")
        yield PACKAGE_CONFLICT.finding(
            sentence(f"{caller} calls {what} with a keyword that it does not take."),
            f"If that is a package's, update it together with {owners[0].shown}, or install the "
            "versions that the project pins. If it is your own, make it accept that keyword.",
            confidence="likely",
        )


@PROGRAM_FAILED.rule(only_in_programs=True, tier=Tier.HINTED)
def lacks_a_name_of_its_own(case: Case) -> Findings:
    found, lack = case.text.first(NO_NAME), lack_in(case)
    is_own = any(packages.owner_of(frame.file).kind == "user" for frame in case.error.frames[:1])
    if not (found and lack and is_own) or lack.provider:
        return
    if (path := found.match["path"] or "").endswith(".py") and not case.text.has(CIRCULAR):
        yield PROGRAM_FAILED.finding(
            f"The program imports {private(lack.what, 'a name')}, which "
            f"{private(path, 'that file of the project')} does not define.",
            "Check the spelling. If the project is not yours, update all of it to one version.",
            confidence="likely",
            action="change_code",
        )
    elif case.text.has(NO_LOCATION):
        yield PROGRAM_FAILED.finding(
            f"The program imports {private(lack.what, 'a name')} from a folder that has no __init__.py.",
            "Fetch the whole project again, with its submodules. If another folder has the same "
            "name, rename that one.",
            confidence="likely",
            action="change_code",
        )


def _between(case: Case, caller: Owner | None, provider: str, what: str) -> Finding:
    e = case.evidence
    name, has = packages.as_distribution(e, provider), packages.with_version(e, provider)
    summary = sentence(
        f"{named(case, caller)} expects {what}, which the installed {has} does not have."
    )
    if caller is None or caller.kind == "user":
        step = (
            f"Install the version of {name} that the code was written for, as its requirements "
            f"say. If the code is new, update {name}; if it is your own, check the spelling."
        )
        return PACKAGE_CONFLICT.finding(summary, step, confidence="likely")
    user = packages.as_distribution(e, caller.name) if caller.kind == "package" else caller.shown
    if remedy := remedies.update(case, packages.installed_as(e, caller.name)):
        other = f"If it has no later release, install the {name} of its time."
        return PACKAGE_CONFLICT.finding(
            summary, remedy.step, remedy.command, alternative=other, confidence="likely"
        )
    step = (
        f"Update {user} and {name} together, or install the version of {name} that {user} asks for."
    )
    return PACKAGE_CONFLICT.finding(summary, step, confidence="likely")


@PACKAGE_CONFLICT.rule(OPTIONAL, tier=Tier.WEAK)
def skipped_an_import(case: Case) -> Findings:
    """Libraries import some names only if a dependency is there, and of a version that they accept."""
    name = case.text.value(UNDEFINED)
    needed = next((p for p, names in IMPORTED_IF_FIT.items() if name in names), None)
    caller = next(iter(packages.callers(case.error.frames)), None)
    if needed and caller and caller.kind == "package":
        yield PACKAGE_CONFLICT.finding(
            sentence(
                f"{named(case, caller)} did not import {needed}, because it is missing or too old."
            ),
            f"Install or upgrade {needed}, or use an earlier {caller.shown}. Then restart Python.",
            confidence="likely",
        )
