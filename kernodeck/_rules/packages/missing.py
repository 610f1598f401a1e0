"""A package is not installed."""

import re
import sys

from kernodeck import _knowledge
from kernodeck._gpu.log_patterns import NO_MODULE
from kernodeck._model.report import Confidence, Finding
from kernodeck._model.text import private
from kernodeck._packages import packages, project
from kernodeck._packages.managers import COMPANIONS, Manager
from kernodeck._packages.pins import without_tags
from kernodeck._packages.requirement_lines import pin_of
from kernodeck._rules.build.reinstall import Remedy
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, OPTIONAL, Findings, Tier
from kernodeck._rules.packages.fitting import published_build
from kernodeck._rules.packages.remedies import BUILT_AGAINST_TORCH, PINS_TORCH, brings_its_torch
from kernodeck._rules.wording import in_that_python, sentence
from kernodeck._text.phrases import pattern

PACKAGE_MISSING = CAUSES["package_missing"]
NOT_ON_WINDOWS = _knowledge.read("libraries.toml")["not_on_windows"]
_NAME = r"[`'\"]?([A-Za-z][\w.-]{1,40}?)[`'\"]?"
# How libraries say that an optional package is absent.
ASKED_FOR = pattern(
    ("was not found in your environment", rf"requires the {_NAME} library but it was not"),
    ("seems to be not installed", rf"the package {_NAME} seems to be not"),
    ("No package metadata was found for", r"was found for ([\w.-]{2,40})"),
    ("PackageNotFoundError: ", r"PackageNotFoundError: ([\w.-]{2,40})$"),
    ("were not found in your environment", r"in your environment: ([\w.-]{2,40}?)[.,]"),
    ("distribution was not found", r"The '([\w.-]{2,40})[^']{0,20}' distribution was not"),
    (
        "not installed",
        rf"(?:^|[:.] |\s){_NAME}\s(?:(?:package|library|module) )?(?:is )?not installed",
    ),
    ("is required", rf"(?:^|[:.] |\s){_NAME}\s(?:(?:package|library|module) )?is required"),
    ("install", rf"(?:please|need to|must|have to) install\s(?:the )?{_NAME}(?=[\s,]|\.?$|\. )"),
    ("installed", rf"(?:make sure you|unless you|need to) have {_NAME}\sinstalled"),
    ("backend is required", rf"{_NAME}\sbackend is required"),
    ("has been moved to", rf"has been moved to the {_NAME} package"),
    ("pip install", r"pip install\s(?:-U |--upgrade )?[`'\"]?([A-Za-z][\w-]{1,40})"),
)
XFORMERS_BLOCKED = pattern("No module 'xformers'. Proceeding without it")
COMPILED_PART = re.compile(
    r"(?:^|\.)(?:_C\w*|_ext|_\w*cuda\w*|_core)$|_cuda$|^amp_C$|^_ext\.|^_[a-z]\w+$"
)
INSISTS = re.compile("requires|is required|metadata|seems to be|Please install")
ABOUT_A_VERSION = pattern(
    "upgrade", "latest version", "newer version", "but found", "is too old", "your version"
)


def is_compiled_part(module: str) -> bool:
    return bool(COMPILED_PART.search(module)) and module not in sys.stdlib_module_names


@PACKAGE_MISSING.rule(OPTIONAL, tier=Tier.CIRCUMSTANTIAL)
def no_such_module(case: Case) -> Findings:
    module = (case.text.value(NO_MODULE) or "").rstrip(".")
    top = module.partition(".")[0]
    if module in NOT_ON_WINDOWS and case.evidence.python.system == "Windows":
        summary = f"The program needs {module}, which does not exist on Windows."
        step = "Run it on Linux, or under WSL 2."
        yield PACKAGE_MISSING.finding(summary, step, action="change_interpreter")
    elif module == "xformers.ops" and case.context.has(XFORMERS_BLOCKED):
        summary = "The web UI keeps xformers from loading unless it is started with --xformers."
        yield PACKAGE_MISSING.finding(summary, "Add that option.", action="change_setting")
    elif module == "pip":
        step = (
            "Run `python -m ensurepip` with that Python, or create the environment again. On "
            "Debian and Ubuntu, install python3-venv first."
        )
        yield PACKAGE_MISSING.finding("This Python has no pip.", step)
    elif top and top != "torch" and top not in sys.stdlib_module_names:
        # Python names the first part that it cannot find, so with a dot the package is there.
        is_absent = module == top or packages.is_installed_apart(module)
        if is_compiled_part(module):
            return
        if is_absent:
            yield missing(case, module)
        elif not packages.is_public(top):
            yield _missing_part(module)


def _missing_part(module: str) -> Finding:
    package, _, part = module.rpartition(".")
    found, lacked = private(package, "a package"), private(part, "the part that is imported")
    return PACKAGE_MISSING.finding(
        f"Python found {found}, but not {lacked} in it.",
        "Print that package's __path__. If it is the right copy, put the missing file there, or "
        "install the release that has it. If it is not, put the right one first on PYTHONPATH.",
        confidence="likely",
    )


@PACKAGE_MISSING.rule(OPTIONAL, tier=Tier.CIRCUMSTANTIAL)
def asked_for_by_a_library(case: Case) -> Findings:
    found = case.text.first(ASKED_FOR)
    if not (found and (case.has_exception or INSISTS.search(found.line.text))):
        return  # Outside an exception, such words are mostly advice.
    if case.text.has(NO_MODULE) or case.text.has(ABOUT_A_VERSION):
        return
    named = (packages.module_named(name.rstrip(".")) for name in case.text.values(ASKED_FOR))
    if module := next((name for name in named if name not in (None, "torch", "pip")), None):
        yield missing(case, module, "likely")


def missing(case: Case, module: str, confidence: Confidence = "confirmed") -> Finding:
    caller = next(iter(packages.callers(case.error.frames)), packages.Owner("user"))
    if caller.name == module.partition(".")[0]:  # Its script was started by another Python.
        caller = packages.Owner("user")
    name = packages.shown(module, "a module")
    summary = sentence(f"{caller.shown} needs {name}, which this Python does not have.")
    if case.subject and case.subject.partition(".")[0] == module:  # It was asked for by --import.
        summary = sentence(f"{name} is not installed for this interpreter.")
    distribution = packages.distribution_of(module)
    if module == "triton" and case.evidence.python.system == "Windows":
        distribution = "triton-windows"
    if distribution is None:
        return _without_a_known_distribution(case, module, summary)
    if version := case.evidence.requirements.installed.get(packages.normalized(distribution)):
        summary = f"{distribution} {version} is listed as installed, but {name} cannot be found."
        command = Manager(case.evidence).install(f"{distribution}=={version}", again=True)
        return PACKAGE_MISSING.finding(
            summary, "Reinstall it.", command, action="reinstall_package"
        )
    if brings_its_torch(module) and case.evidence.torch.version:
        remedy = published_build(case, module)
    else:
        remedy = _as_the_project_asks(case, distribution)
    remedy = remedy or _by_its_name(case, module, distribution)
    return remedy.findings(PACKAGE_MISSING, summary, confidence)[0]


def _by_its_name(case: Case, module: str, distribution: str) -> Remedy:
    """There is a command only where a plain install gives the right build."""
    is_a_mac, where = case.evidence.python.system == "Darwin", in_that_python(case)
    if module in COMPANIONS:
        return Remedy(
            f"Install the {module} that goes with this PyTorch, from the same index.{where}"
        )
    if module in PINS_TORCH and not is_a_mac:
        return Remedy(
            f"Install the release of {distribution} that goes with this PyTorch. The newest one "
            f"may replace your torch.{where}"
        )
    if module in BUILT_AGAINST_TORCH:
        return Remedy(
            f"Install {distribution} with --no-build-isolation, or a wheel of it that was built "
            f"for this PyTorch and CUDA.{where}"
        )
    if is_a_mac and module in ("triton", "xformers"):
        step = f"{module} is not made for Macs. Turn off the option that needs it."
        return Remedy(step, action="change_setting")
    return Remedy(f"Install {distribution}.{where}", Manager(case.evidence).install(distribution))


def _as_the_project_asks(case: Case, distribution: str) -> Remedy | None:
    """All of its requirements if several are absent, unless they would replace torch."""
    e, manager = case.evidence, Manager(case.evidence)
    asked, file = project.requirements(e), project.file_name(e)
    requirement = asked.get(packages.normalized(distribution))
    if requirement is None or packages.module_named(distribution) in BUILT_AGAINST_TORCH:
        return None
    absent = [name for name in asked if name not in e.requirements.installed]
    pins, has_torch = project.torch_pins(e), "torch" in e.requirements.installed
    keeps_torch = not (pins and has_torch) or project.admits_installed_torch(e)
    if len(absent) > 1 and keeps_torch and (change := manager.install_project()):
        step = f"Install the project's requirements: {len(absent)} of those in {file} are absent."
        if pins and not has_torch:
            step += " `kernodeck` first shows whether its PyTorch suits this Python and GPU."
        return Remedy(step, change)
    pin = without_tags(pin_of(requirement))
    return Remedy(f"Install {pin}, as {file} asks.", manager.install(pin))


def _without_a_known_distribution(case: Case, module: str, summary: str) -> Finding:
    if packages.is_public(module):
        step = (
            f"Install {module.partition('.')[0]} as its own instructions say. A plain pip install "
            "of that name may give another package, or the wrong build."
        )
    else:
        step = (
            f"Install the project's requirements.{in_that_python(case)} If "
            f"{private(module, 'the module')} "
            "is part of the project, run from the project's top folder, put that on PYTHONPATH, "
            "or build it as the project's instructions say."
        )
    return PACKAGE_MISSING.finding(summary, step, confidence="likely")
