"""A library or an installer says itself that versions do not go together."""

from kernodeck import _knowledge
from kernodeck._gpu.tables import numbers
from kernodeck._model.text import listed
from kernodeck._packages import packages
from kernodeck._rules.build.reinstall import Remedy
from kernodeck._rules.case import Case
from kernodeck._rules.cause import OPTIONAL, Findings, Tier
from kernodeck._rules.packages import remedies
from kernodeck._rules.packages.conflict import PACKAGE_CONFLICT
from kernodeck._rules.packages.lacks import caller_of, named
from kernodeck._rules.packages.moved import TORCH_FAMILY
from kernodeck._rules.wording import sentence
from kernodeck._text.phrases import pattern, pattern_of

_NAME = r"[`'\"]?\b(?P<name>[A-Za-z][\w-]{1,40})[`'\"]?"
_VERSION = r"v?(?P<least>\d[\d.]{0,10}(?<!\.))"
_RANGE = r"(?P<range>(?:[<>=!~]=?\d[\d.]{0,10}(?<!\.),?){1,4})"
WANTS_A_VERSION = pattern(
    ("is required for a normal functioning", rf"{_NAME}{_RANGE} is required for a normal"),
    ("require", rf"requires? {_NAME}{_RANGE}"),
    (
        "require",
        rf"requires? (?:the )?{_NAME}\s(?:version )?(?:>=|of at least|at least) {_VERSION}",
    ),
    ("is required", rf"{_NAME} (?:version )?>= {_VERSION}`? is required"),
    ("requirement", rf"{_NAME}{_RANGE}`? requirement"),
    ("needs", rf"needs {_NAME}\s(?P<most>\d[\d.]{{0,10}}) or less"),
    ("require", rf"requires? {_NAME}\sversion {_RANGE}"),
    ("install", rf"(?:please|must|need to) install `?{_NAME}{_RANGE}"),
    ("or newer", rf"{_NAME}\s(?:version )?{_VERSION} or (?:newer|above|greater)"),
    ("or higher", rf"{_NAME}\s(?:version )?{_VERSION} or higher"),
    ("or later", rf"{_NAME}\s(?:version )?{_VERSION} or later"),
    ("to at least", rf"upgrade {_NAME} to at least {_VERSION}"),
    ("latest version of", rf"latest version of {_NAME}"),
    ("incompatible version of", rf"incompatible version of {_NAME}"),
    ("upgrade", rf"(?:please|try to|need to) upgrade\s(?:your |to )?{_NAME}"),
    ("please update", rf"please update\s(?:your )?{_NAME}"),
    ("but incompatible", r"\b(?P<name>mmcv|mmengine|mmdet)==\S{1,20} is used but incompatible"),
)
OTHER_NAMES: dict[str, str] = _knowledge.read("libraries.toml")["other_names"]
UNRESOLVABLE = pattern_of(_knowledge.read("wordings.toml")["unresolvable"]["says"])
DEPENDS_ON = pattern_of(_knowledge.read("wordings.toml")["in_a_conflict"]["says"])


@PACKAGE_CONFLICT.rule(OPTIONAL, tier=Tier.CIRCUMSTANTIAL, supersedes=("package_missing",))
def asks_for_another_version(case: Case) -> Findings:
    if not case.has_exception and not _opens_the_log(case):
        return  # Programs that run well print such advice too.
    for found in case.text.find(WANTS_A_VERSION):
        groups = found.match.groupdict()
        said = groups["name"].lower()
        module = packages.module_named(OTHER_NAMES.get(said, said))
        if module is None or module == "pip":
            continue
        name = packages.distribution_of(module) or module
        wanted = groups.get("range") or (groups.get("least") and f">={groups['least']}")
        if most := groups.get("most"):  # "2.1 or less" allows 2.1.3.
            major, minor = (*numbers(most), 0)[:2]
            wanted = f"<{major}.{minor + 1}"
        pin = f"{name}{wanted.rstrip(',')}" if wanted else None
        caller, has = caller_of(case, module), packages.installed_version(case.evidence, module)
        summary = f"{named(case, caller)} needs {pin or f'another version of {name}'}"
        summary += f", and {has} is installed." if has else ", which is not what is installed."
        if module in TORCH_FAMILY:
            remedy = Remedy(
                f"Upgrade to {pin or f'a newer {name}'}, with torchvision and torchaudio of the "
                "same release and for your GPU."
            )
        elif pin and packages.distribution_of(module):
            needed_by = caller and packages.installed_as(case.evidence, caller.name)
            remedy = remedies.install(case, pin, needed_by)
        else:
            remedy = Remedy(
                f"Install or upgrade {name} to the version that the error names, then restart "
                "Python."
            )
        yield from remedy.findings(PACKAGE_CONFLICT, sentence(summary), "likely")
        return


def _opens_the_log(case: Case) -> bool:
    """Whether it is all that was pasted, as when someone copies the message without its type."""
    lines = [line for line in case.context.lines if line.text.strip()]
    if any("but you have" in line.text for line in lines):
        return False  # pip says so after an installation that has succeeded.
    return len(lines) <= 2 and not any(line.level in ("warning", "info") for line in lines)


@PACKAGE_CONFLICT.rule(OPTIONAL, tier=Tier.CIRCUMSTANTIAL)
def installer_finds_no_solution(case: Case) -> Findings:
    if case.text.has(UNRESOLVABLE):
        public = filter(packages.module_named, case.context.values(DEPENDS_ON))
        names = list(dict.fromkeys(map(packages.normalized, public)))[:4]
        among = f" of {listed(names)}" if names else ""
        yield PACKAGE_CONFLICT.finding(
            f"The installer found no versions{among} that meet every requirement together.",
            "Loosen or remove the pin that the installer names, which may be Python's own. Or "
            "install the packages that "
            "disagree in separate environments.",
        )
