"""From wishes, such as `numpy<2`, to the exact versions of an environment that grants them."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from kernodeck._fix import packages
from kernodeck._fix.conflicts import Conflict
from kernodeck._fix.search import project
from kernodeck._fix.search.inventory import Inventory
from kernodeck._model.change import Change
from kernodeck._model.evidence import Evidence
from kernodeck._model.text import listed
from kernodeck._packages.packages import module_named, normalized
from kernodeck._packages.pins import name_of
from kernodeck._packages.requirement_lines import pin_of
from probe_worker.stages.requirements import RUNTIMES

Wishes = Mapping[str, str]  # A requirement for each package.
OF_THE_BUILD = (*RUNTIMES, "triton", "pytorch-triton")


@dataclass(frozen=True)
class State:
    """How an environment differs from the user's. With nothing set, it is the user's."""

    pins: tuple[tuple[str, str], ...] = ()  # Each package with its new version.
    step: Change | None = field(default=None, hash=False)  # Or else a finding's own next step.

    @property
    def requirements(self) -> list[str]:
        return [f"{name}=={version}" for name, version in self.pins]


def is_of_the_build(name: str) -> bool:
    return name == "torch" or name.startswith(OF_THE_BUILD)


class Constraints:
    """What the search may change in the user's environment, and what it should rather not."""

    def __init__(
        self,
        evidence: Evidence,
        start: Inventory,
        replaceable: Collection[str],
        has_a_resolver: bool,
    ) -> None:
        self.evidence, self.start, self.has_a_resolver = evidence, start, has_a_resolver
        self.project = project.find(start.prefix, evidence.python)
        builds = set(map(normalized, packages.own_builds(start.prefix)))
        self.replaceable = set(map(normalized, replaceable))
        self.own = builds - self.replaceable
        locked = evidence.environment.locked
        usual = Counter(one.index for one in locked.values()).most_common(1)
        self.of_conda = {n for n in start.versions if start.note_of(n, "INSTALLER") == "conda"}
        self.of_conda.update(map(normalized, evidence.environment.conda_packages))
        # On the usual index, the name of a checkout or of a private package may be a stranger's.
        self.fixed = {name for name in self.own if not module_named(name)} | self.of_conda
        self.fixed |= {name for name, one in locked.items() if one.index != usual[0][0]}
        self.fixed |= {n for n, v in start.versions.items() if "+" in v or is_of_the_build(n)}
        self.fixed.intersection_update(start.versions)

    def may_move(self, name: str) -> bool:
        return not (name in self.fixed or name in self.own or is_of_the_build(name))

    def why_it_stays(self, name: str) -> str:
        if is_of_the_build(name):
            return "it changes only for a finding about PyTorch's build"
        if name in self.own:
            return f"it is a checkout or a fork, and there is no --replace {name}"
        if name in self.of_conda:
            return "conda installed it, and the search tries only versions from Python indexes"
        return "it came from an index of its own"

    def explained(self, reason: str, wishes: Wishes) -> str:
        """The resolver seeks a checkout that is in its way on the index, and says only that."""
        for name in sorted(self.own & self.fixed):
            needs = self.start.needs[name]
            bounds = [
                pin_of(one) for one in needs if one.specifier and normalized(one.name) in wishes
            ]
            if bounds and name in reason:
                return f"your {name} needs {listed(bounds)}: relax that, and install it again"
        return reason

    def needs_its_own_step(self, change: Change) -> bool:
        """Whether it is more than other versions from the usual index, as a reinstall is."""
        if change.index_url or change.removals or change.edit or not change.requirements:
            return True
        words = {word for step in change.steps for word in step}
        if words & {"--force-reinstall", "reinstall", "-r"} or not self.has_a_resolver:
            return True
        names = map(name_of, change.requirements)
        by_conda = not words & {"pip", "uv", "poetry", "--pypi"}
        return by_conda or any(n in self.fixed or is_of_the_build(n) for n in names)

    def question(self, wishes: Wishes, orphans: Collection[str]) -> tuple[list[str], list[str]]:
        """The requirements for the resolver, and the packages that it must leave out.

        A package that is at odds with the environment already is none of this search's business,
        unless a wish concerns it. Only those of its requirements that hold must go on holding.
        The `orphans` need to stay only if another package needs them.
        """
        start, unmet = self.start, {(c.package, c.requirement) for c in self.start.unmet}
        concerned = {p for p, need in unmet if p in wishes or name_of(need) in wishes}
        left_out = {package for package, _ in unmet} - concerned
        left_out |= start.malformed.difference(wishes)
        lines = list(wishes.values())
        for name, version in start.versions.items():
            if name in left_out:
                needs = map(pin_of, start.needs[name])
                lines += (need for need in needs if (name, need) not in unmet)
            elif name in self.fixed:
                # The libraries of an earlier build may contradict those of the present one.
                is_stale = name.startswith(RUNTIMES) and name not in start.needed
                lines += [] if is_stale else [f"{name}=={version}"]
            elif name not in orphans:
                lines.append(name)
        return lines, sorted(left_out)

    @cached_property
    def dependencies(self) -> set[str]:
        """The packages that seem to be here only because another needs them."""
        movable = filter(self.may_move, self.start.needed.intersection(self.start.versions))
        return set(movable).difference(self.project.requirements)

    @cached_property
    def little_known(self) -> set[str]:
        """Those of the dependencies that people do not import themselves."""
        return {name for name in self.dependencies if not module_named(name)}

    def orphan_in_the_way(self, reason: str, spared: Collection[str]) -> str | None:
        """A well-known package that the resolver complains of, and that only a dependency needs."""
        start = self.start
        tops = start.versions.keys() - self.dependencies
        wanted = {normalized(need.name) for name in tops for need in start.needs[name]}
        may_go = self.dependencies - wanted - set(spared)
        return next((word for word in re.findall(r"[\w-]+", reason) if word in may_go), None)

    def broken_in(self, after: Inventory, by_a_step: bool) -> list[Conflict]:
        """The requirements that do not hold there, less those that did not hold before either.

        What a finding's step has itself installed is for the goal to judge.
        """
        known = {(c.package, name_of(c.requirement)) for c in self.start.unmet}
        new = [c for c in after.unmet if (c.package, name_of(c.requirement)) not in known]
        stayed = {
            n for n, version in after.versions.items() if self.start.versions.get(n) == version
        }
        return [c for c in new if not by_a_step or normalized(c.package) in stayed]

    def build_changed(self, after: Inventory, proved: Mapping[str, str]) -> bool:
        """Whether torch was replaced though the proof had kept it, as a project's sync may do."""
        version = self.start.versions.get("torch")
        return proved.get("torch") == version != after.versions.get("torch") and bool(version)

    def size(self, state: State) -> float:
        """A package that is only added can break less than one that is replaced."""
        return sum(1 if name in self.start.versions else 0.5 for name, _ in state.pins)

    def offences(self, state: State) -> int:
        """How many pins of the project it breaks, and how many of the user's builds it replaces."""
        return sum(self.project.forbids(n, v) or n in self.own for n, v in state.pins)
