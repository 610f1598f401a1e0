"""The requirements that a project's own files state. The search keeps them where it can."""

import os
from dataclasses import dataclass, field
from typing import NamedTuple

from packaging.requirements import Requirement

from kernodeck._model import requirements as model
from kernodeck._model.facts import Python
from kernodeck._model.loading import load
from kernodeck._packages.packages import normalized
from kernodeck._packages.requirement_lines import by_name, in_force, is_met
from probe_worker.stages import project


class Line(NamedTuple):
    """A requirement or a constraint, and where it stands."""

    file: str
    requirement: Requirement


@dataclass(frozen=True)
class Project:
    path: str | None = None
    requirements: dict[str, Requirement] = field(default_factory=dict)
    has_own_sources: bool = False
    lines: tuple[Line, ...] = ()
    has_hashes: bool = False

    def forbids(self, name: str, version: str) -> bool:
        return any(not is_met(line.requirement, version) for line in self._lines_about(name))

    def pins(self, name: str) -> bool:
        """Whether it allows only one release."""
        bounds = (one for line in self._lines_about(name) for one in line.requirement.specifier)
        return any(one.operator.startswith("==") and "*" not in one.version for one in bounds)

    def lines_to_replace(self, pin: str) -> list[Line]:
        """Those that rule this exact version out, or else the first about its package."""
        name, _, version = pin.partition("==")
        lines = self._lines_about(name)
        return [line for line in lines if not is_met(line.requirement, version)] or lines[:1]

    def line_for(self, pin: str) -> str:
        old = self.lines_to_replace(pin)
        return in_place_of(old[0].requirement, pin) if old else pin

    def _lines_about(self, name: str) -> list[Line]:
        return [line for line in self.lines if normalized(line.requirement.name) == name]


def in_place_of(old: Requirement, pin: str) -> str:
    new = Requirement(pin)
    new.extras, new.marker = old.extras, old.marker
    return str(new)


def find(prefix: str, python: Python) -> Project:
    """The same project that a check of this environment reads."""
    found = load(model.Project, project.read(prefix))
    if found.file is None:
        return Project()
    texts = {found.file: list(found.requirements)}
    if found.file.endswith(".txt"):
        texts = project.lines_by_file(found.file, project.INCLUDE_OR_CONSTRAIN)
    lines = (
        Line(os.path.normpath(file), requirement)
        for file, text in texts.items()
        for requirement in in_force(project.requirements_in(text), python)
    )
    return Project(
        path=found.file,
        requirements=by_name(in_force(found.requirements, python)),
        has_own_sources=found.has_own_sources,
        lines=tuple(lines),
        has_hashes=any(" --hash" in line for text in texts.values() for line in text),
    )
