"""An installed package fails while it is imported, in words that kernodeck does not know.

None of the user's data has reached it by then, so the fault is in what is installed.
"""

import re

from kernodeck._model.text import listed, private
from kernodeck._packages import packages
from kernodeck._packages.packages import Owner, imported_package
from kernodeck._rules.build.reinstall import Remedy
from kernodeck._rules.case import Case
from kernodeck._rules.cause import Findings, Tier
from kernodeck._rules.importing.import_failed import IMPORT_FAILED
from kernodeck._rules.packages import remedies
from kernodeck._rules.packages.conflict import PACKAGE_CONFLICT
from kernodeck._rules.packages.extension import EXTENSION_MISMATCH, loader_of, mismatched
from kernodeck._rules.packages.lacks import lack_in, named
from kernodeck._rules.packages.missing import PACKAGE_MISSING
from kernodeck._rules.program.unknown_error import is_an_echo
from kernodeck._rules.wording import first_line, raised, sentence

# The others come as well from files, the network, settings and the GPU.
OF_VERSIONS = (
    *("ImportError", "TypeError", "AttributeError", "NameError", "AssertionError"),
    *("ValueError", "KeyError", "RuntimeError", "Exception", "SystemError"),
)
ABOUT_THE_MACHINE = re.compile(
    r"(?i)cuda|gpu|\bhip\b|device|driver|\.so\b|dll|memory|environ|path|file"
)
_LOADS_OPERATORS = re.compile(r"torch[\\/]_ops\.py:load_library")


@PACKAGE_CONFLICT.rule(only_in_programs=True, tier=Tier.HINTED)
def fails_while_it_is_imported(case: Case) -> Findings:
    error, package = case.error, imported_package(case.error)
    is_telling = error.type in OF_VERSIONS and not ABOUT_THE_MACHINE.search(error.message)
    if not (package and is_telling and error.message) or package.name == "torch":
        return
    if lack_in(case) or is_an_echo(case):
        return
    inner = (owner for owner in packages.callers(error.frames)[:1] if owner.kind == "package")
    names = (packages.as_distribution(case.evidence, owner.name) for owner in (package, *inner))
    step = (
        f"Do what the error says, if it says anything. Otherwise upgrade "
        f"{listed(dict.fromkeys(names))}, or install the versions that the project pins. "
        "`pip check` lists unmet requirements."
    )
    remedy = remedies.update_of_the_importer(case) or Remedy(step)
    said = private(f" ({first_line(error)})", "")
    summary = sentence(
        f"{named(case, package)} fails while it is imported{said}. That usually means that it "
        "does not go with another installed package, or with this Python."
    )
    yield from remedy.findings(PACKAGE_CONFLICT, summary, "likely")


@PACKAGE_CONFLICT.rule(only_in_programs=True, tier=Tier.CIRCUMSTANTIAL)
def written_for_another_python(case: Case) -> Findings:
    frames = case.error.frames
    owner = packages.owner_of(frames[0].file) if frames else Owner("user")
    if case.error.type != "SyntaxError" or owner.kind != "package":
        return
    if re.search("null bytes|non-UTF-8|decode", case.error.message):
        summary = f"A file of {owner.shown} is damaged."
        step = f"Reinstall {owner.shown} with --force-reinstall --no-deps --no-cache-dir."
    else:
        summary = sentence(
            f"{named(case, owner)} is written for another version of Python than this one."
        )
        step = (
            f"Use a Python that it supports, or install a version of {owner.shown} for this Python."
        )
    yield PACKAGE_CONFLICT.finding(summary, step, confidence="likely")


@IMPORT_FAILED.rule(only_in_programs=True, tier=Tier.HINTED)
def torch_fails_while_it_is_imported(case: Case) -> Findings:
    is_of_torch = imported_package(case.error) == Owner("package", "torch")
    if is_of_torch and case.error.message and not is_an_echo(case):
        yield IMPORT_FAILED.finding(
            f"Importing PyTorch failed{raised(case)}. Its files are probably damaged, or another "
            "copy of a library hides its own.",
            "Run `kernodeck` with that Python, which tries both. Or reinstall PyTorch in a new "
            "environment.",
            confidence="likely",
        )


@EXTENSION_MISMATCH.rule(only_in_programs=True, tier=Tier.WEAK)
def torch_cannot_load_its_operators(case: Case) -> Findings:
    loading = any(_LOADS_OPERATORS.search(f"{f.file}:{f.function}") for f in case.error.frames[:3])
    if loading and (package := loader_of(case)) not in (None, "torch"):
        how = "cannot load its library, and so was probably built for another PyTorch than"
        yield mismatched(case, package, how)


@PACKAGE_MISSING.rule(only_in_programs=True, tier=Tier.HINTED)
def lacks_a_file_of_its_own(case: Case) -> Findings:
    error, package = case.error, imported_package(case.error)
    if (
        package
        and error.type == "FileNotFoundError"
        and packages.owner_of(error.message) == package
    ):
        summary = f"{package.shown} is installed only in part: one of its own files is missing."
        yield PACKAGE_MISSING.finding(
            sentence(summary),
            f"Reinstall {package.shown}, with --force-reinstall --no-deps and the same version.",
            confidence="likely",
            action="reinstall_package",
        )
