"""Makes a change that works as small as it can be: in fewer packages, and less far back."""

from bisect import bisect_left
from contextlib import suppress
from dataclasses import replace
from itertools import islice, takewhile

from packaging.version import InvalidVersion, Version

from kernodeck._fix.search.errors import Impossible
from kernodeck._fix.search.ideas import MOST_RELEASES, Kind
from kernodeck._fix.search.states import State, Wishes
from kernodeck._fix.search.trials import MOST_TRIALS, Node, OutOfTrials, Trials


class Refiner:
    def __init__(self, best: Node, trials: Trials) -> None:
        self._best, self._trials, self._lab = best, trials, trials.lab

    def run(self) -> Node:
        self._trials.limit = MOST_TRIALS
        with suppress(OutOfTrials):
            self._shrink()
            for name in sorted(self._best.wishes):
                self._do_with_its_company(name)
            for name in sorted(self._best.dated):
                before = self._best
                if name in before.wishes:
                    with suppress(Impossible):
                        self._bring_forward(name)
                if self._best is not before:  # A later release may need less of the others.
                    self._shrink()
        return self._best

    def _shrink(self) -> None:
        """Drop wishes, many at a time and then one by one."""
        size = len(self._best.wishes)
        while size > 1:
            size, names = (size + 1) // 2, list(self._best.wishes)
            for start in reversed(range(0, len(names), size)):
                dropped = names[start : start + size]
                if rest := {n: wish for n, wish in self._best.wishes.items() if n not in dropped}:
                    with suppress(Impossible):
                        self._do_with(rest)

    def _do_with(self, wishes: Wishes) -> None:
        state = self._lab.resolve(wishes)
        if state == self._best.state:
            self._best = replace(self._best, wishes=wishes)
        elif len(state.pins) < len(self._best.state.pins):
            self._is_as_good("shrink", "Do with less", wishes, state)

    def _do_with_its_company(self, name: str) -> None:
        """An older release drags others along, and it may be one of those that mends the failure."""
        best, installed = self._best, self._lab.constraints.start.versions
        pins = dict(best.state.pins)
        older = {n for n in pins if n in installed and _is_older(pins[n], installed[n])}
        dragged = {n: f"{n}=={version}" for n, version in pins.items() if n not in best.wishes}
        is_accused = name in self._trials.first.named[:1]
        if dragged and name in older.intersection(best.wishes) and not is_accused:
            others = {n: wish for n, wish in best.wishes.items() if n != name}
            with suppress(Impossible):
                self._do_with({**others, **dragged})
            if self._best.state == best.state:
                self._best = best
            else:
                self._shrink()

    def _bring_forward(self, name: str) -> None:
        """A date gives a release that works, but seldom the newest."""
        later = self._later_releases(name)
        if self._best.imports:  # Replays are cheap, and the release that they find mostly works.
            later = later[bisect_left(later, True, key=lambda one: self._works(name, one, True)) :]
            if not later or self._works(name, later.pop(0)):
                return
        bisect_left(later, True, key=lambda one: self._works(name, one))

    def _later_releases(self, name: str) -> list[str]:
        """Those between the chosen one and the user's, from the newest down."""
        installed = self._lab.constraints.start.versions.get(name)
        chosen = dict(self._best.state.pins).get(name)
        if not (installed and chosen):
            return []
        now = self._lab.enter(self._best.state)
        earlier = self._lab.resolver.releases_before(name, installed, now.bounds(name, now.needs))
        later = takewhile(lambda version: Version(version) > Version(chosen), earlier)
        return list(islice(later, MOST_RELEASES))

    def _works(self, name: str, version: str, replay_only: bool = False) -> bool:
        """A later release is not worth a further changed package, or a pin of the project."""
        self._trials.mind_the_bounds()
        best, offences = self._best.state, self._lab.constraints.offences
        wishes = {**self._best.wishes, name: f"{name}=={version}"}
        with suppress(Impossible):
            state = self._lab.resolve(wishes)
            if len(state.pins) <= len(best.pins) and offences(state) <= offences(best):
                label = f"{'Replay with' if replay_only else 'Try'} a later {name}"
                return self._is_as_good("bisection", label, wishes, state, replay_only)
        return False

    def _is_as_good(
        self, kind: Kind, label: str, wishes: Wishes, state: State, replay_only: bool = False
    ) -> bool:
        """Whether the goal gets as far there. After a whole trial, that state is then the best."""
        if state in self._trials.seen and self._best.failure is None:
            return False  # Had it worked, the search would have ended with it.
        result, node = self._trials.run(self._best, kind, label, wishes, state, replay_only)
        if replay_only:
            return result == "works"
        if result != "works":
            self._trials.seen.add(state)
        gets_as_far = result == "same" and self._best.failure is not None
        if result == "works" or (gets_as_far and not self._lab.broken_import(state)):
            self._best = node
        return self._best is node


def _is_older(version: str, other: str) -> bool:
    try:
        return Version(version) < Version(other)
    except InvalidVersion:
        return False
