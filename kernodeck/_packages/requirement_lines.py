"""Reads the Requires-Dist lines of packages, as the target's own installer would."""

from collections.abc import Iterable, Iterator
from copy import copy
from functools import lru_cache
from typing import TYPE_CHECKING

from packaging.version import InvalidVersion, Version

from kernodeck._model.facts import Python
from kernodeck._packages.packages import normalized
from kernodeck._packages.pins import without_tags

if TYPE_CHECKING:
    from packaging.requirements import Requirement

PLATFORMS = {"Linux": ("linux", "posix"), "Windows": ("win32", "nt"), "Darwin": ("darwin", "posix")}


@lru_cache(maxsize=4096)
def parsed(line: str) -> "Requirement":
    """The result is shared, and must not be changed."""
    from packaging.requirements import Requirement  # A quick check does without it.

    return Requirement(line)


def in_force(lines: Iterable[str], python: Python) -> Iterator["Requirement"]:
    """The requirements whose markers hold for that interpreter."""
    platform, os_name = PLATFORMS.get(python.system or "", ("", ""))
    target = {
        "python_full_version": python.version or "3",
        "python_version": ".".join((python.version or "3").split(".")[:2]),
        "platform_system": python.system or "",
        "platform_machine": python.machine or "",
        "sys_platform": platform,
        "os_name": os_name,
    }
    for line in lines:
        try:
            requirement = parsed(line)
            applies = requirement.marker is None or requirement.marker.evaluate(target)
        except ValueError:
            continue  # Metadata that no installer would take asks for nothing.
        if applies:
            yield requirement


def by_name(requirements: Iterable["Requirement"]) -> dict[str, "Requirement"]:
    """One for each package, with the bounds of all the lines about it."""
    found: dict[str, Requirement] = {}
    for requirement in requirements:
        first = found.setdefault(normalized(requirement.name), copy(requirement))
        first.specifier &= requirement.specifier
    return found


def is_met(requirement: "Requirement", version: str) -> bool:
    return admits(pin_of(requirement), version)


@lru_cache(maxsize=4096)
def admits(pin: str, version: str) -> bool:
    """The build's tag is left out: metadata does not always have it.

    A nightly is not judged, nor is a version that is not in the standard form.
    """
    try:
        found = Version(version)
    except InvalidVersion:
        return True
    allowed = parsed(without_tags(pin)).specifier
    return found.is_prerelease or allowed.contains(found.public)


def pin_of(requirement: "Requirement") -> str:
    return f"{requirement.name}{requirement.specifier}"
