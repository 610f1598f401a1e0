"""What the installed packages ask of each other, so that no advice breaks one of them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from kernodeck._gpu.tables import numbers
from kernodeck._model.evidence import Evidence
from kernodeck._packages import packages
from kernodeck._packages.pins import name_of
from kernodeck._packages.requirement_lines import in_force, is_met, parsed

if TYPE_CHECKING:
    from packaging.requirements import Requirement
    from packaging.specifiers import Specifier

PAST_THE_RELEASE = ".0.0.0.1"


class Need(NamedTuple):
    """One requirement of one installed distribution."""

    by: str
    requirement: "Requirement"

    @property
    def name(self) -> str:
        return packages.normalized(self.requirement.name)


def lines_by_package(evidence: Evidence) -> Mapping[str, tuple[str, ...]]:
    known = evidence.requirements
    return {**known.declared, **known.of_callers, **known.of_all}


def needs_for(evidence: Evidence, name: str) -> list[Need]:
    """What the others ask of this distribution."""
    return [
        Need(by, requirement)
        for by, lines in lines_by_package(evidence).items()
        for requirement in in_force(_about(name, lines), evidence.python)
        if by != name and not _has_other_pins(evidence, by)
    ]


def _about(name: str, lines: Iterable[str]) -> Iterator[str]:
    return (line for line in lines if name_of(line) == name)


def _has_other_pins(evidence: Evidence, distribution: str) -> bool:
    """conda and Linux distributions set their own, which often differ from the metadata's."""
    known = evidence.requirements
    if known.of_all:
        return distribution in known.repackaged
    return "pytorch" in evidence.environment.conda_packages


def unmet(evidence: Evidence) -> Iterator[Need]:
    """The requirements among well-known packages that do not hold."""
    for by, lines in lines_by_package(evidence).items():
        if packages.module_named(by) and not _has_other_pins(evidence, by):
            of_known = (line for line in lines if packages.module_named(name_of(line)))
            needs = (Need(by, one) for one in in_force(of_known, evidence.python))
            yield from (need for need in needs if not holds(evidence, need))


def holds(evidence: Evidence, need: Need) -> bool:
    known = evidence.requirements
    if version := known.installed.get(need.name):
        return is_met(need.requirement, version)
    # Another distribution may provide the module, as OpenCV's several do.
    module = packages.module_named(need.name) or need.name
    return need.name in known.unlisted or module.partition(".")[0] in known.modules


def forbidding(evidence: Evidence, pin: str) -> list[Need]:
    """The requirements that no version which meets this one can meet."""
    wanted = _parts_of(pin)
    others = needs_for(evidence, name_of(pin))
    return [need for need in others if not _can_hold([*wanted, *need.requirement.specifier])]


def narrowed(evidence: Evidence, pin: str) -> str:
    """The pin with the bounds that the installed packages add, unless those leave no version."""
    others = needs_for(evidence, name_of(pin))
    if not others or "[" in pin:
        return pin
    own = _parts_of(pin)
    theirs = (part for need in others for part in need.requirement.specifier)
    parts = list(dict.fromkeys([*own, *(part for part in theirs if "+" not in part.version)]))
    versions = _telling_versions(parts)
    admitted = {part: set(part.filter(versions)) for part in parts}

    def common(chosen: Iterable["Specifier"]) -> set[str]:
        return set(versions).intersection(*(admitted[part] for part in chosen))

    agreed = common(parts)
    if not agreed or agreed == common(own):
        return pin
    for part in reversed(list(parts)):
        if common(other for other in parts if other != part) == agreed:
            parts.remove(part)
    return pin[: len(name_of(pin))] + ",".join(sorted(map(str, parts)))


def _parts_of(pin: str) -> list["Specifier"]:
    return list(parsed(pin).specifier)


def is_below(pin: str, version: str) -> bool:
    """Whether only releases before this one meet it."""
    return not _can_hold([*_parts_of(pin), *_parts_of(f"any>={version.partition('+')[0]}")])


def _can_hold(parts: list["Specifier"]) -> bool:
    return any(all(part.contains(one) for part in parts) for one in _telling_versions(parts))


def _telling_versions(parts: Iterable["Specifier"]) -> list[str]:
    """A version from each stretch between these bounds. They stand in for the index's releases."""
    versions = {"0"}
    for part in parts:
        release = numbers(part.version) or (0,)
        plain = ".".join(map(str, release))
        versions |= {plain, plain + PAST_THE_RELEASE}
        if part.operator == "==" and "*" not in part.version:
            versions.add(part.version)
        for place, number in enumerate(release):
            versions.add(".".join(map(str, (*release[:place], number + 1))))
    return sorted(versions)
