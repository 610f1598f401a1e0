"""The requirements that a project's own files state. The search keeps them where it can."""

from dataclasses import dataclass, field

from packaging.requirements import Requirement

from kernodeck._model import requirements as model
from kernodeck._model.facts import Python
from kernodeck._model.loading import load
from kernodeck._packages.packages import normalized
from kernodeck._packages.pins import name_of
from kernodeck._packages.requirement_lines import in_force, is_met
from probe_worker.stages import project


@dataclass(frozen=True)
class Project:
    path: str | None = None
    requirements: dict[str, Requirement] = field(default_factory=dict)
    has_own_sources: bool = False

    def forbids(self, name: str, version: str) -> bool:
        return name in self.requirements and not is_met(self.requirements[name], version)

    def line_for(self, pin: str) -> str:
        """The pin as it would stand in the project, with the extras and marker of the old line."""
        old, new = self.requirements.get(name_of(pin)), Requirement(pin)
        if old:
            new.extras, new.marker = old.extras, old.marker
        return str(new)


def find(prefix: str, python: Python) -> Project:
    """The same project that a check of this environment reads."""
    found = load(model.Project, project.read(prefix))
    lines = in_force(found.requirements, python)
    return Project(found.file, {normalized(one.name): one for one in lines}, found.has_own_sources)
