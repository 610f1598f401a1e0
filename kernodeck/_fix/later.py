"""What an undo does to each package, given what was installed after the fix."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from packaging.requirements import Requirement

from kernodeck._fix import conflicts, ownership
from kernodeck._fix.packages import Package
from kernodeck._fix.snapshot import Record, Unusable
from kernodeck._model.facts import Python
from kernodeck._model.text import listed
from kernodeck._packages.pins import name_of
from kernodeck._packages.requirement_lines import in_force, is_met, pin_of

EXTRA = re.compile(r"""extra *== *["']([^"']+)["']""")
ALWAYS = "python_version >= '0'"


@dataclass(frozen=True)
class Undoing:
    packages: Mapping[str, Package]  # The environment's, once the fix is undone.
    later: tuple[str, ...]  # Installed or changed since. They stay.
    needed: Mapping[str, str]  # What the fix added and must stay, each with one that needs it.


def plan(prefix: str, record: Record, now: Mapping[str, Package], python: Python) -> Undoing:
    """It raises `Unusable` if the undo would replace a later package, or break one."""
    before, after, changed = record.packages, record.packages_after, set(record.changed)
    changed.update(map(os.path.dirname, record.changed))
    touched = {name for side in (before, after) for name in side if side[name].metadata in changed}
    later = [n for n in now if not any(_is_same(now[n], side.get(n)) for side in (before, after))]
    if replaced := sorted(touched.intersection(later)):
        raise Unusable(
            f"Going back would destroy later changes to {listed(replaced)}. "
            "To go back all the same, uninstall what you installed there first."
        )

    result = {name: package for name, package in now.items() if name not in touched}
    result |= {name: before[name] for name in touched.intersection(before)}
    added = touched.intersection(now).difference(before)
    spelled = {_key(name): name for name in now}
    needed: dict[str, str] = {}
    waiting = list(later)
    while waiting:
        user = waiting.pop()
        for key, requirement in _needs(prefix, user, now, python):
            name = spelled.get(key, "")
            if name in added and name not in needed:
                needed[name], result[name] = user, now[name]
                waiting.append(name)
            elif requirement and name in touched and name in before:
                old, new = before[name].version, now[name].version
                if _breaks(requirement, old, new):
                    raise Unusable(
                        f"{user}, which came later, needs {pin_of(requirement)}, and going back "
                        f"would install {old}. To go back all the same, uninstall {user} first."
                    )
    return Undoing(result, tuple(later), needed)


def _is_same(present: Package, known: Package | None) -> bool:
    """An undo that was cut off may have taken the files that give the origin."""
    if known is None or present.version != known.version:
        return False
    return present.origin == known.origin or "://" not in present.origin


def _breaks(requirement: Requirement, old: str, new: str) -> bool:
    # conda's versions end with the build's name.
    held, holds = (is_met(requirement, version.partition("-")[0]) for version in (old, new))
    return holds and not held


def _key(name: str) -> str:
    return name if name.endswith(" (conda)") else name_of(name)


def _needs(
    prefix: str, name: str, now: Mapping[str, Package], python: Python
) -> Iterator[tuple[str, Requirement | None]]:
    """The `_key` of each package that this one needs, with the versions if it surely does."""
    package = now[name]
    if package.by_conda:
        for line in map(str, ownership.conda_record(prefix, package).get("depends") or ()):
            other, _, versions = line.partition(" ")
            versions = versions.partition(" ")[0]
            exact = "==" if versions[:1].isdigit() else ""
            yield f"{other} (conda)", next(in_force([f"{other}{exact}{versions}"], python), None)
        return
    lines = conflicts.requirement_lines(prefix, package)
    for requirement in in_force(lines, python):
        yield name_of(requirement.name), requirement
    # Nothing records which extras were asked for. One whose packages are all there may have been.
    present = set(map(_key, now))
    for extra in {extra for line in lines for extra in EXTRA.findall(line)}:
        own = (EXTRA.sub(ALWAYS, line) for line in lines if extra in EXTRA.findall(line))
        wanted = {name_of(requirement.name) for requirement in in_force(own, python)}
        if wanted <= present:
            yield from ((other, None) for other in wanted)
    if package.origin.startswith("conda") or "://" in package.origin:
        # If conda installed it, conda's record of it has to stay too.
        listing = ownership.listing(package)
        for other, candidate in now.items():
            if candidate.by_conda and listing in ownership.files(prefix, [candidate]):
                yield other, None
