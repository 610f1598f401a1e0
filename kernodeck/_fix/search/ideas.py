"""The candidates for one failure. Listing them takes no network; working one out asks the index."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial
from typing import Literal

from packaging.version import InvalidVersion, Version

from kernodeck._fix.search.errors import Impossible
from kernodeck._fix.search.failure import Failure
from kernodeck._fix.search.inventory import Inventory
from kernodeck._fix.search.resolver import Resolver
from kernodeck._fix.search.states import Constraints, Wishes, is_of_the_build
from kernodeck._model.change import Change
from kernodeck._model.text import listed
from kernodeck._packages.applicable import why_not_this_step
from kernodeck._packages.pins import name_of
from kernodeck._packages.requirement_lines import admits, pin_of

Kind = Literal["requirement", "project", "known", "back", "forward", "bisection", "shrink"]
A_MONTH = timedelta(30)
MOST_NAMED, MOST_CALLERS, MOST_RELEASES = 2, 4, 64


@dataclass(frozen=True)
class Idea:
    kind: Kind
    label: str
    wishes: Callable[[Resolver], Wishes] = lambda _: {}
    size: float = 1  # The packages that it is expected to change, until it has been resolved.
    is_divisible: bool = False  # Whether wishes that cannot be granted are simply dropped.
    step: Change | None = None  # A finding's own step, in place of wishes.
    releases: Callable[[Resolver], Iterator[str]] | None = None  # Or requirements to bisect.
    lowers: str | None = None  # The one package that it takes back, by its date or by bisection.


class Ideas:
    def __init__(self, failure: Failure, now: Inventory, constraints: Constraints) -> None:
        self._failure, self._now, self._constraints = failure, now, constraints
        self._named = failure.named[:MOST_NAMED]
        self._involved = [*dict.fromkeys((*self._named, *failure.chain[:MOST_CALLERS]))]
        self._involved += [name for name in failure.chain[-1:] if name not in self._involved]
        self._suspects = [name for name in self._involved if self._may_move(name)]

    def all(self) -> list[Idea]:
        """In the order in which they are tried, among those that change equally much."""
        if not self._failure.concerns_packages:
            return []
        parts = (self._unmet(), self._of_the_project(), self._known(), self._back())
        ideas = (idea for part in (*parts, self._forward(), self._wider()) for idea in part)
        if self._failure.only_goes_forward:
            ideas = (idea for idea in ideas if idea.kind == "forward")
        usable = (idea for idea in ideas if idea.step or self._constraints.has_a_resolver)
        return list({idea.label: idea for idea in usable}.values())

    def staying(self) -> dict[str, str]:
        """The packages that take part in the failure and are left alone, each with the reason."""
        constraints = self._constraints
        names = (name for name in self._involved if not constraints.may_move(name))
        return {name: constraints.why_it_stays(name) for name in names}

    def _may_move(self, name: str) -> bool:
        try:
            Version(self._now.versions.get(name, "0"))
        except InvalidVersion:
            return False
        return self._constraints.may_move(name)

    def _unmet(self) -> Iterator[Idea]:
        for conflict in self._now.unmet:
            package, name = conflict.package, name_of(conflict.requirement)
            if package in self._involved or name in self._involved:
                if self._may_move(name):
                    label = f"Install {conflict.requirement}, which {package} needs"
                    yield _plain("requirement", label, conflict.requirement)
                elif self._may_move(package):
                    other = f"{package}!={self._now.versions[package]}"
                    yield _plain("requirement", f"Find the {package} that fits {name}", other)

    def _of_the_project(self) -> Iterator[Idea]:
        failure, project, versions = self._failure, self._constraints.project, self._now.versions
        # Only the project may know which package a missing module belongs to.
        may_be_absent = failure.missing in project.requirements or failure.lacks_a_strange_module
        unmet = {
            name: pin_of(requirement)
            for name, requirement in project.requirements.items()
            if self._may_move(name)
            and (project.forbids(name, versions[name]) if name in versions else may_be_absent)
        }
        if unmet:
            label = f"Install what {project.path} asks for"
            yield Idea("project", label, lambda _: unmet, is_divisible=True)

    def _known(self) -> Iterator[Idea]:
        finding, missing = self._failure.finding, self._failure.missing
        if finding and (change := finding._change) and not why_not_this_step(finding):
            label = f"Install {listed(change.requirements or ['packages'])}, as the finding says"
            if self._constraints.needs_its_own_step(change):
                yield Idea("known", label, step=change, size=0)
            else:
                yield _plain("known", label, *change.requirements)
        is_new = not (finding and finding._change)
        if missing and is_new and not is_of_the_build(missing):
            yield _plain("known", f"Install {missing}", missing)

    def _users_of(self, name: str) -> list[str]:
        """The package that called it, and the one that the program called."""
        chain = self._failure.chain
        outer = chain[chain.index(name) + 1 :] if name in chain else chain
        outer = tuple(one for one in outer if not is_of_the_build(one))
        return list(dict.fromkeys((*outer[:1], *outer[-1:])))

    def _back(self) -> Iterator[Idea]:
        for name in self._suspects:
            for user in self._users_of(name):
                label = f"Take the {name} of the time of {user} {self._now.versions[user]}"
                yield Idea("back", label, partial(self._of_the_time, name, user), lowers=name)

    def _forward(self) -> Iterator[Idea]:
        callers_first = sorted(self._suspects, key=lambda name: name in self._named[:1])
        newer = [f"{name}>{self._now.versions[name]}" for name in callers_first]
        for name, requirement in zip(callers_first, newer, strict=True):
            yield Idea("forward", f"Upgrade {name}", partial(_if_published, requirement))
        if len(newer) > 1:
            wishes = dict(zip(callers_first, newer, strict=True))
            label = f"Upgrade {listed(callers_first)}"
            yield Idea("forward", label, lambda _: wishes, size=6, is_divisible=True)

    def _wider(self) -> Iterator[Idea]:
        failure = self._failure
        outermost = next(iter(failure.chain[-1:]), None)
        # No other package brings back what PyTorch or Python has dropped.
        is_gone = failure.lacks_in_python or any(map(is_of_the_build, self._named[:1]))
        if is_gone and failure.is_of_an_interface and failure.caller == outermost:
            return
        inner = [name for name in self._suspects if name != outermost or name in self._named]
        for name, size in zip(inner, (2.5, 5.5), strict=False):
            label = f"Bisect the releases of {name} before {self._now.versions[name]}"
            earlier = partial(self._earlier, name)
            yield Idea("bisection", label, size=size, releases=earlier, lowers=name)
        for user in dict.fromkeys(filter(None, (outermost, failure.caller))):
            if not is_of_the_build(user) and any(map(self._may_move, self._now.below(user))):
                label = f"Take all that {user} {self._now.versions[user]} needs back to its time"
                yield Idea("back", label, partial(self._all_back, user), 4.5, is_divisible=True)

    def _day_of(self, user: str, resolver: Resolver) -> date:
        if day := resolver.date_of(user, self._now.versions[user]):
            return day + A_MONTH
        raise Impossible(f"the index gives no date for {user}")

    def _bounded(self, name: str, user: str) -> str:
        return name + self._now.bounds(name, {user, *self._constraints.fixed})

    def _of_the_time(self, name: str, user: str, resolver: Resolver) -> Wishes:
        version = resolver.as_of(self._bounded(name, user), self._day_of(user, resolver))
        if version is None:
            raise Impossible(f"no wheel of {name} fits")
        series = ".".join(map(str, Version(version).release[:2]))
        if Version(self._now.versions[name]).release[:2] != Version(version).release[:2]:
            bounds = self._now.bounds(name, {user, *self._constraints.fixed})
            # The later releases of a series mend its bugs, and keep its names.
            version = resolver.newest(f"{name}=={series}.*,{bounds}".rstrip(",")) or version
        elif self._now.versions[name] != self._constraints.start.versions.get(name):
            return {}  # The search has taken it back to that series already.
        return {name: f"{name}=={version}"}

    def _all_back(self, user: str, resolver: Resolver) -> Wishes:
        day, now, fixed = self._day_of(user, resolver), self._now, self._constraints.fixed
        tree = resolver.tree_as_of(f"{user}=={now.versions[user]}", day, fixed)
        # Much of what it needs today was no part of it then, and may not even have existed.
        below = [*now.below(user), *tree]
        below = [name for name in below if name in now.versions and (name in tree or not tree)]
        names = dict.fromkeys((*self._suspects, *below, *sorted(now.uses[user])))
        movable = [name for name in names if name != user and self._may_move(name)]

        def version_then(name: str) -> str | None:
            bounded = self._bounded(name, user)
            is_in_tree = name in tree and admits(bounded, tree[name])
            return tree[name] if is_in_tree else resolver.as_of(bounded, day)

        with ThreadPoolExecutor(8) as pool:
            found = list(pool.map(version_then, movable))
        return {
            name: f"{name}<={then}"
            for name, then in zip(movable, found, strict=True)
            if then and Version(then) < Version(now.versions[name])
        }

    def _earlier(self, name: str, resolver: Resolver) -> Iterator[str]:
        bounds = self._now.bounds(name, {*self._users_of(name)[-1:], *self._constraints.fixed})
        for version in resolver.releases_before(name, self._now.versions[name], bounds):
            yield f"{name}=={version}"


def _if_published(requirement: str, resolver: Resolver) -> Wishes:
    if resolver.newest(requirement) is None:
        raise Impossible("the index has no later release for this Python")
    return {name_of(requirement): requirement}


def _plain(kind: Kind, label: str, *requirements: str) -> Idea:
    return Idea(kind, label, lambda _: {name_of(one): one for one in requirements})
