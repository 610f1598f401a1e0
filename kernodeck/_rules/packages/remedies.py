"""Next steps that change a package's version, and go with what else is installed."""

from kernodeck import _knowledge
from kernodeck._gpu.tables import numbers
from kernodeck._model.evidence import Evidence
from kernodeck._model.text import private
from kernodeck._packages import dependents, extensions, packages
from kernodeck._packages.managers import Manager
from kernodeck._packages.pins import name_of, without_tags
from kernodeck._packages.requirement_lines import pin_of
from kernodeck._rules.build.reinstall import Remedy
from kernodeck._rules.case import Case
from kernodeck._rules.wording import in_that_python

BUILT_AGAINST_TORCH = _knowledge.read("libraries.toml")["built_against_torch"]
PINS_TORCH = _knowledge.read("libraries.toml")["pins_torch"]
FIRST_YEAR = 1000  # A larger major version is a date, and promises nothing.


def with_its_version(evidence: Evidence, distribution: str) -> str:
    text = f"{distribution} {evidence.requirements.installed.get(distribution, '')}".strip()
    return text if packages.module_named(distribution) else private(text, "a package")


def at_least(distribution: str, version: str) -> str:
    """Code that needs this version was written before the next major one, which may break it."""
    major = numbers(version)[0]
    return f"{distribution}>={version}" + (f",<{major + 1}" if major < FIRST_YEAR else "")


def install(case: Case, pin: str, for_package: str | None = None) -> Remedy:
    """Install this, unless that would break another package: then update the one that is behind.

    `for_package` is the distribution that needs it.
    """
    e, name = case.evidence, name_of(pin)
    against = dependents.forbidding(e, pin)
    if not against:
        pin = dependents.narrowed(e, pin)
        return Remedy(f"Install {pin}.{in_that_python(case)}", Manager(e).install(pin))
    blocker, installed = against[0], e.requirements.installed.get(name)
    asked = f"{with_its_version(e, blocker.by)} needs {without_tags(pin_of(blocker.requirement))}"
    reason = f"Installing {pin} would break another package: {asked}."
    needs_an_older = installed and dependents.is_below(pin, installed)
    behind = for_package if needs_an_older else blocker.by
    if newer := update(case, behind):
        return Remedy(f"{newer.step} {reason}", newer.command)
    return Remedy(f"{reason} Change the code that needs it, or use separate environments.")


def update(case: Case, distribution: str | None) -> Remedy | None:
    """A later release, if the package is known and the others allow one."""
    e = case.evidence
    version = e.requirements.installed.get(distribution or "")
    module = packages.module_named(distribution or "")
    if not (version and module and packages.distribution_of(module)) or brings_its_torch(module):
        return None
    pin = f"{distribution}>{version.partition('+')[0]}"
    if dependents.forbidding(e, pin):
        return None
    return Remedy(f"Update {distribution}.{in_that_python(case)}", Manager(e).install(pin))


def update_of_the_importer(case: Case) -> Remedy | None:
    """A later release of the package whose import fails, which may know the newer ones below it."""
    package = packages.imported_package(case.error)
    return update(case, package and packages.installed_as(case.evidence, package.name))


def brings_its_torch(module: str) -> bool:
    """A plain install of it may bring a build for another PyTorch, or for no GPU."""
    is_for_one_torch = module in extensions.known() and module != "bitsandbytes"
    return module == "torch" or is_for_one_torch or module in (*PINS_TORCH, *BUILT_AGAINST_TORCH)
