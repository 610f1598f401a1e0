"""The order of the trials: the smallest change first, on through each next failure, then shrink."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Literal

from kernodeck._fix.packages import Difference
from kernodeck._fix.search.errors import Impossible, Obstacle
from kernodeck._fix.search.failure import Failure, Progress
from kernodeck._fix.search.ideas import Idea, Ideas, Kind
from kernodeck._fix.search.lab import Lab
from kernodeck._fix.search.states import Constraints, State, Wishes, package_of
from kernodeck._model.change import Change
from kernodeck._model.report import Report

MOST_TRIALS, MOST_RUNS, MOST_MINUTES = 40, 15, 30
KEPT_FOR_SHRINKING = 10  # Trials.
MOST_RELEASES = 64
# A candidate's rank is the number of packages that it changes, up to LARGE, and these on top.
LARGE, OFFENCE, MET_BEFORE = 7, 8, 3
DETOUR: Mapping[Progress, int] = {"elsewhere": 2, "earlier": 4}

Result = Literal["works", "same", "earlier", "elsewhere", "later", "breaks", "impossible"]


@dataclass(frozen=True)
class Trial:
    kind: Kind | Literal["shrink"]
    result: Result
    label: str
    packages: tuple[Difference, ...] = ()
    error: str | None = None


@dataclass(frozen=True)
class Node:
    """A state that was tried, and what is left to mend there."""

    state: State = field(default_factory=State)
    wishes: Wishes = field(default_factory=dict)
    failure: Failure | None = None
    imports: tuple[str, ...] = ()  # Replays of all the failures on the way here.
    handicap: float = 0
    is_ahead: bool = False  # Whether the goal was seen to get past the first failure.

    @property
    def replay(self) -> str:
        return "\n".join(self.imports)


@dataclass(frozen=True)
class Candidate:
    node: Node
    idea: Idea
    wishes: Wishes | None = None  # With `state`, known once it has been resolved.
    state: State | None = None


@dataclass(frozen=True)
class Proof:
    """A change, and what the goal did with it in the copy."""

    state: State
    wished: tuple[str, ...]
    step: Change | None
    orphans: tuple[str, ...]
    versions: Mapping[str, str]
    replay: str
    report: Report
    left: Failure | None  # What the goal met after it had got past its first failure.


class OutOfTrials(Exception):
    pass


class Search:
    def __init__(
        self,
        first: Failure,
        lab: Lab,
        constraints: Constraints,
        runs_a_command: bool,
        on_start: Callable[[int, str, tuple[Difference, ...]], None],
        on_end: Callable[[Trial], None],
    ) -> None:
        self._lab, self._constraints, self._runs_a_command = lab, constraints, runs_a_command
        self._first, self._on_start, self._on_end = first, on_start, on_end
        self._ends_at = time.monotonic() + 60 * MOST_MINUTES
        self._waiting: list[Candidate] = []
        self._seen = {State()}
        self._ahead: list[Node] = []
        self._met: list[Failure] = []
        self._count, self._limit = 0, MOST_TRIALS - KEPT_FOR_SHRINKING
        self.reached_its_bound = False

    def run(self) -> Proof | None:
        root = self._with_its_replay(Node(failure=self._first))
        if self._runs_a_command and not root.imports and not self._lab.failure(State(), None):
            raise Obstacle("The command did not fail a second time, so no trial can prove a fix.")
        self._expand(root)
        found = None
        try:
            while self._waiting and not found:
                candidate = min(self._waiting, key=self._rank)
                self._waiting = [one for one in self._waiting if one is not candidate]
                found = self._take_up(candidate)
        except OutOfTrials:
            self.reached_its_bound = True
        harmless = (node for node in self._ahead[::-1] if not self._lab.broken_import(node.state))
        found = found or next(harmless, None)
        return self._proof(self._shrunk(found)) if found else None

    def _rank(self, candidate: Candidate) -> float:
        node, state = candidate.node, candidate.state
        if state is None or state.step:
            size, state = self._size(node.state) + candidate.idea.size, node.state
        else:
            size = self._size(state)
        rank = node.handicap + min(size, self._size(node.state) + LARGE)
        # Keeping the project's pins is worth half of the trials, and not all.
        is_early = self._count < self._limit // 2
        return rank + (OFFENCE if is_early else 1) * bool(self._constraints.offences(state))

    def _size(self, state: State) -> float:
        """A package that is only added can break less than one that is replaced."""
        return sum(1 if name in self._constraints.start.versions else 0.5 for name, _ in state.pins)

    def _with_its_replay(self, node: Node) -> Node:
        """A replay counts only if it fails as the goal did."""
        failure = node.failure
        if failure and failure.report and failure.replay and failure.concerns_packages:
            longer = replace(node, imports=(*node.imports, failure.replay))
            again = self._lab.failure(node.state, longer.replay)
            if again and again.is_in(failure):
                named = tuple(dict.fromkeys((*again.named, *failure.named)))
                again = replace(again, finding=failure.finding, named=named, replay=failure.replay)
                return replace(longer, failure=again)
        return node

    def _expand(self, node: Node) -> bool:
        """Whether there is anything to try for its failure."""
        assert node.failure
        if any(map(node.failure.is_like, self._met)):  # Its candidates are waiting already.
            node = replace(node, handicap=node.handicap + MET_BEFORE)
        assert node.failure
        self._met.append(node.failure)
        ideas = Ideas(node.failure, self._lab.enter(node.state), self._constraints).all()
        # A finding's own step is spelled for the real environment only if it was found there.
        usable = [idea for idea in ideas if not (idea.step and node.state.pins)]
        self._waiting += (Candidate(node, idea) for idea in usable)
        return bool(usable)

    def _take_up(self, candidate: Candidate) -> Node | None:
        """One step with it. The result is a node at which the search can end."""
        node, idea = candidate.node, candidate.idea
        self._mind_the_bounds()
        try:
            if idea.releases:
                return self._bisect(node, idea, idea.releases(self._lab.resolver))
            if candidate.state is None:
                self._waiting.insert(0, self._resolved(candidate))
            elif candidate.state not in self._seen:
                return self._try(node, idea, candidate.wishes or {}, candidate.state)
        except Impossible as error:
            self._on_end(Trial(idea.kind, "impossible", idea.label, error=str(error)))
        return None

    def _resolved(self, candidate: Candidate) -> Candidate:
        node, idea = candidate.node, candidate.idea
        if idea.step:
            state = State(step=idea.step.steps)
            self._lab.steps[state] = idea.step
            return replace(candidate, state=state)
        wishes = idea.wishes(self._lab.resolver)
        if idea.is_divisible:
            granted = self._grantable(node.wishes, list(wishes.items()))
            wishes = (
                wishes if granted == node.wishes else granted
            )  # Then the resolver says why not.
        wishes = {**node.wishes, **wishes}
        return replace(candidate, wishes=wishes, state=self._lab.resolve(wishes))

    def _grantable(self, granted: Wishes, wishes: list[tuple[str, str]]) -> Wishes:
        """`granted`, with as many of these as can be had. The first matter most."""
        self._mind_the_bounds()
        with suppress(Impossible):
            self._lab.resolve({**granted, **dict(wishes)})
            return {**granted, **dict(wishes)}
        if half := len(wishes) // 2:
            return self._grantable(self._grantable(granted, wishes[:half]), wishes[half:])
        return granted

    def _try(self, parent: Node, idea: Idea, wishes: Wishes, state: State) -> Node | None:
        self._seen.add(state)
        result, node = self._trial(parent, idea.kind, idea.label, wishes, state)
        if node.failure is None:
            return node
        if result == "same" or (state.step and result != "later"):
            return None
        if node.is_ahead and node.failure.report:
            self._ahead.append(node)
        if state.step:  # What comes after a new build is for a search of its own.
            self._waiting.clear()
            return None
        is_final = result == "later" and not node.failure.is_of_an_interface
        has_ideas = self._expand(self._with_its_replay(node))
        if is_final and not has_ideas and not self._lab.broken_import(state):
            return node
        return None

    def _trial(
        self,
        parent: Node,
        kind: Kind | Literal["shrink"],
        label: str,
        wishes: Wishes,
        state: State,
        replay_only: bool = False,
    ) -> tuple[Result, Node]:
        self._mind_the_bounds()
        self._count += 1
        versions = self._constraints.start.versions
        packages = tuple(Difference(name, versions.get(name), new) for name, new in state.pins)
        self._on_start(self._count, label, packages)
        node = replace(parent, state=state, wishes=wishes)
        result, node = self._observed(parent, node, replay_only)
        error = node.failure.headline if node.failure and result != "same" else None
        self._on_end(Trial(kind, result, label, packages, error))
        return result, node

    def _observed(self, parent: Node, node: Node, replay_only: bool) -> tuple[Result, Node]:
        lab, state, before = self._lab, node.state, parent.failure
        failure = lab.failure(state, node.replay) if node.imports and not state.step else None
        if failure is None and not (replay_only and node.imports):
            failure = lab.failure(state, None)
            if failure is None and not replay_only and (broken := lab.broken_import(state)):
                node = replace(node, imports=(*node.imports, broken))
                failure = lab.failure(state, node.replay)
                return "breaks", replace(node, failure=failure, handicap=parent.handicap + 1)
        if failure is None:
            return "works", replace(node, failure=None)
        progress: Progress = "earlier"
        before = self._first if state.step else before  # A step is judged by the goal alone.
        if before and bool(before.report) == bool(failure.report):
            now = lab.enter(state)
            changed = (n for n, _ in set(state.pins) ^ set(parent.state.pins) if n in now.versions)
            progress = failure.progress_from(
                before, [m for n in changed for m in now.modules_of(n)]
            )
        elif before and failure.report:  # The replay has passed, and the goal has not.
            progress = "elsewhere" if before.is_in(failure) else "later"
            progress = "earlier" if failure.undoes(self._first) else progress
        grown = self._size(state) - self._size(parent.state)
        handicap = parent.handicap + DETOUR.get(progress, -min(grown, 3) - 0.5)
        moved = {name for name, _ in set(state.pins) - set(parent.state.pins)}
        if progress in DETOUR and failure.caller in moved and set(failure.named[:1]) - moved:
            handicap = parent.handicap  # An old release often needs an old dependency too.
        is_ahead = progress == "later" and bool(failure.report)
        return progress, replace(node, failure=failure, handicap=handicap, is_ahead=is_ahead)

    def _bisect(self, node: Node, idea: Idea, releases: Iterator[str]) -> Node | None:
        """Find the newest release without this failure. Most often it is a near one."""
        known: list[str] = []
        is_replayed = bool(node.failure and node.failure.report is None)
        low, high, nearest = 0, MOST_RELEASES, None
        while low < high:
            middle = min((low + high) // 2, 3 * low + 3)
            known += islice(releases, max(middle + 1 - len(known), 0))
            if middle >= len(known):
                high = len(known)
                continue
            wishes = {**node.wishes, package_of(known[middle]): known[middle]}
            try:
                state = self._lab.resolve(wishes)
                result, _ = self._trial(node, idea.kind, idea.label, wishes, state, is_replayed)
            except Impossible:
                high = middle
                continue
            if result == "same":
                low = middle + 1
                continue
            high = middle
            # A failure that is merely another one is worth less than a release that works.
            if nearest is None or result == "works" or nearest[0] != "works":
                nearest = result, Candidate(node, idea, wishes, state)
        if nearest is None:
            raise Impossible("no release that can be installed is without the failure")
        label = f"Take the {package_of(known[0])} that the bisection found"
        self._waiting.insert(0, replace(nearest[1], idea=Idea(idea.kind, label)))
        return None

    def _shrunk(self, best: Node) -> Node:
        """Drop wishes, many at a time and then one by one, while the goal gets as far."""
        self._limit, size = MOST_TRIALS, len(best.wishes)
        with suppress(OutOfTrials):
            while size > 1:
                size, names = (size + 1) // 2, list(best.wishes)
                for start in reversed(range(0, len(names), size)):
                    dropped = names[start : start + size]
                    rest = {n: wish for n, wish in best.wishes.items() if n not in dropped}
                    with suppress(Impossible):
                        best = self._if_as_good(best, rest) if rest else best
        return best

    def _if_as_good(self, best: Node, wishes: Wishes) -> Node:
        state = self._lab.resolve(wishes)
        if state == best.state:
            return replace(best, wishes=wishes)
        is_known_to_fail = state in self._seen and best.failure is None
        if len(state.pins) >= len(best.state.pins) or is_known_to_fail:
            return best
        result, node = self._trial(best, "shrink", "Do with less", wishes, state)
        if result == "works" or (result == "same" and not self._lab.broken_import(state)):
            return node
        return best

    def _mind_the_bounds(self) -> None:
        # The last run is kept for the real environment.
        has_run_enough = self._runs_a_command and len(self._lab.reports) >= MOST_RUNS - 1
        if self._count >= self._limit or has_run_enough or time.monotonic() > self._ends_at:
            raise OutOfTrials

    def _proof(self, node: Node) -> Proof:
        lab, state = self._lab, node.state
        return Proof(
            state=state,
            wished=tuple(node.wishes),
            step=lab.steps.get(state),
            orphans=tuple(lab.orphans[state]),
            versions=lab.versions[state],
            replay=node.replay,
            report=lab.reports[state],
            left=lab.failure(state, None),
        )
