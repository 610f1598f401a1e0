"""Reads the Requires-Dist lines of packages, as the target's own installer would."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from kernodeck._model.facts import Python

if TYPE_CHECKING:
    from packaging.requirements import Requirement

PLATFORMS = {"Linux": ("linux", "posix"), "Windows": ("win32", "nt"), "Darwin": ("darwin", "posix")}


def in_force(lines: Iterable[str], python: Python) -> Iterator["Requirement"]:
    """The requirements whose markers hold for that interpreter."""
    from packaging.requirements import Requirement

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
            requirement = Requirement(line)
            applies = requirement.marker is None or requirement.marker.evaluate(target)
        except ValueError:
            continue  # Metadata that no installer would take asks for nothing.
        if applies:
            yield requirement


def is_met(requirement: "Requirement", version: str) -> bool:
    """The build's tag is left out: metadata does not always have it. A nightly is not judged."""
    from packaging.specifiers import Specifier
    from packaging.version import Version

    found = Version(version)
    parts = (Specifier(str(part).partition("+")[0]) for part in requirement.specifier)
    return found.is_prerelease or all(part.contains(found.public) for part in parts)


def pin_of(requirement: "Requirement") -> str:
    return f"{requirement.name}{requirement.specifier}"
