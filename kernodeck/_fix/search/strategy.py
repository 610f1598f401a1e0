"""The order of the trials: the smallest change first, and on through each next failure."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from kernodeck._fix.search.errors import Impossible, Obstacle
from kernodeck._fix.search.failure import Failure
from kernodeck._fix.search.ideas import MOST_RELEASES, Idea, Ideas
from kernodeck._fix.search.refining import Refiner
from kernodeck._fix.search.states import State, Wishes
from kernodeck._fix.search.trials import LARGE, Node, OutOfTrials, Trial, Trials
from kernodeck._model.report import Report
from kernodeck._packages.pins import name_of

# A candidate's rank is the number of packages that it changes, up to LARGE, and these on top.
OFFENCE, MET_BEFORE = 8, 3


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
    orphans: tuple[str, ...]
    versions: Mapping[str, str]
    replay: str
    report: Report
    left: Failure | None  # What the goal met after it had got past its first failure.


class Search:
    def __init__(self, trials: Trials) -> None:
        self._trials, self._lab, self._constraints = trials, trials.lab, trials.lab.constraints
        self._waiting: list[Candidate] = []
        self._ahead: list[Node] = []  # Where the goal was seen to get past a failure.
        self._met: list[Failure] = []
        # The size of the change that takes this package back to a date, from this state.
        self._dated_sizes: dict[tuple[State, str | None], float] = {}
        self.reached_its_bound = False

    def run(self) -> Proof | None:
        root = self._with_its_replay(Node(failure=self._trials.first))
        self._expand(root)
        found = None
        try:
            while self._waiting and not found:
                candidate = min(self._waiting, key=self._rank)
                self._waiting = [one for one in self._waiting if one is not candidate]
                found = self._take_up(candidate)
        except OutOfTrials:
            self.reached_its_bound = True
        found = found or self._furthest()
        if found and self._lab.goal.argv and not root.imports:
            self._rule_out_chance(found)
        return self._proof(Refiner(found, self._trials).run()) if found else None

    def _furthest(self) -> Node | None:
        """The latest that got past a failure. Of several that got as far, the least change."""

        def rank(node: Node) -> tuple[int, int, float]:
            alike = (at for at, other in enumerate(self._ahead) if _fail_alike(node, other))
            constraints = self._constraints
            return -max(alike), constraints.offences(node.state), constraints.size(node.state)

        ranked = sorted(self._ahead, key=rank)
        return next((node for node in ranked if not self._lab.broken_import(node.state)), None)

    def _rule_out_chance(self, found: Node) -> None:
        """A command may fail only now and then, or use up the input on which it fails."""
        again = self._lab.failure(State(), None)
        if again is None or again.may_be_a_hang or (found.failure and again.is_like(found.failure)):
            raise Obstacle(
                "With no package changed, the command did not fail a second time, so no trial can "
                "prove a fix. If it keeps results between runs, give a command that starts afresh."
            )

    def _rank(self, candidate: Candidate) -> tuple[float, float]:
        node, idea, state = candidate.node, candidate.idea, candidate.state
        size_of = self._constraints.size
        if state is None or state.step:
            # A bisection may end where the date did, and takes several trials to get there.
            dated = self._dated_sizes.get((node.state, idea.lowers), 0) if idea.releases else 0
            size, state = max(size_of(node.state) + idea.size, dated), node.state
        else:
            size = size_of(state)
        rank = node.handicap + min(size, size_of(node.state) + LARGE)
        # Keeping the project's pins is worth half of the trials, and not all.
        is_early = self._trials.count < self._trials.limit // 2
        lowers_a_pin = self._constraints.project.pins(idea.lowers or "")
        offends = lowers_a_pin or self._constraints.offences(state) > 0
        return rank + (OFFENCE if is_early else 1) * offends, size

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
        failure = node.failure
        assert failure
        if any(map(failure.is_like, self._met)):  # Its candidates are waiting already.
            node = replace(node, handicap=node.handicap + MET_BEFORE)
        self._met.append(failure)
        ideas = Ideas(failure, self._lab.enter(node.state), self._constraints).all()
        # A finding's own step is spelled for the real environment only if it was found there.
        usable = [idea for idea in ideas if not (idea.step and node.state.pins)]
        self._waiting += (Candidate(node, idea) for idea in usable)
        return bool(usable)

    def _take_up(self, candidate: Candidate) -> Node | None:
        """One step with it. The result is a node at which the search can end."""
        node, idea = candidate.node, candidate.idea
        self._trials.mind_the_bounds()
        try:
            if idea.releases:
                self._waiting.insert(
                    0, self._bisected(node, idea, idea.releases(self._lab.resolver))
                )
            elif candidate.state is None:
                self._waiting.insert(0, self._resolved(node, idea))
            elif candidate.state not in self._trials.seen:
                return self._try(node, idea, candidate.wishes or {}, candidate.state)
        except Impossible as error:
            self._trials.on_end(Trial(idea.kind, "impossible", idea.label, error=str(error)))
        return None

    def _resolved(self, node: Node, idea: Idea) -> Candidate:
        if idea.step:
            return Candidate(node, idea, state=State(step=idea.step))
        new = idea.wishes(self._lab.resolver)
        wishes: Wishes = {**node.wishes, **new}
        if idea.is_divisible:
            granted = self._grantable(node.wishes, list(new.items()))
            if granted != node.wishes:  # If none can be had, the resolver is to say why not.
                wishes = granted
        state = self._lab.resolve(wishes)
        if idea.kind == "back":
            node = replace(node, dated=node.dated.union(new))
        if idea.lowers:
            self._dated_sizes[node.state, idea.lowers] = self._constraints.size(state)
        return Candidate(node, idea, wishes, state)

    def _grantable(self, granted: Wishes, wishes: list[tuple[str, str]]) -> Wishes:
        """`granted`, with as many of these as can be had. The first matter most."""
        self._trials.mind_the_bounds()
        with suppress(Impossible):
            self._lab.resolve({**granted, **dict(wishes)})
            return {**granted, **dict(wishes)}
        if half := len(wishes) // 2:
            return self._grantable(self._grantable(granted, wishes[:half]), wishes[half:])
        return granted

    def _try(self, parent: Node, idea: Idea, wishes: Wishes, state: State) -> Node | None:
        self._trials.seen.add(state)
        result, node = self._trials.run(parent, idea.kind, idea.label, wishes, state)
        if node.failure is None:
            return node
        if result in ("same", "unproved") or (state.step and result != "later"):
            return None
        if result == "later" and idea.lowers:  # Refining will bisect it, once the goal works.
            self._dated_sizes[parent.state, idea.lowers] = math.inf
        if result == "later" and node.failure.report:
            self._ahead.append(node)
        if state.step:  # What comes after a new build is for a search of its own.
            self._waiting.clear()
            return None
        is_final = result == "later" and not node.failure.is_of_an_interface
        has_ideas = self._expand(self._with_its_replay(node))
        if is_final and not has_ideas and not self._lab.broken_import(state):
            return node
        return None

    def _bisected(self, node: Node, idea: Idea, releases: Iterator[str]) -> Candidate:
        """The newest release without this failure. Most often it is a near one."""
        known: list[str] = []
        is_replayed = bool(node.failure and node.failure.report is None)
        low, high, nearest = 0, MOST_RELEASES, None
        while low < high:
            middle = min((low + high) // 2, 3 * low + 3)
            known += islice(releases, max(middle + 1 - len(known), 0))
            if middle >= len(known):
                high = len(known)
                continue
            wishes = {**node.wishes, name_of(known[middle]): known[middle]}
            try:
                state = self._lab.resolve(wishes)
                result, _ = self._trials.run(
                    node, idea.kind, idea.label, wishes, state, is_replayed
                )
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
            raise Impossible("each release that fits and needs no compiling has the failure")
        label = f"Take the {name_of(known[0])} that the bisection found"
        return replace(nearest[1], idea=Idea(idea.kind, label))

    def _proof(self, node: Node) -> Proof:
        lab, state = self._lab, node.state
        return Proof(
            state=state,
            wished=tuple(node.wishes),
            orphans=tuple(lab.orphans[state]),
            versions=lab.versions[state],
            replay=node.replay,
            report=lab.reports[state],
            left=lab.failure(state, None),
        )


def _fail_alike(one: Node, other: Node) -> bool:
    return bool(one.failure and other.failure and one.failure.is_like(other.failure))
