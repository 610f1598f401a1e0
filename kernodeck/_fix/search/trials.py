"""One trial: what a state of the copy gives, and how that lies to the failure before it."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from kernodeck._fix.packages import Difference
from kernodeck._fix.search.failure import Failure, Progress
from kernodeck._fix.search.ideas import Kind
from kernodeck._fix.search.lab import Lab
from kernodeck._fix.search.states import State, Wishes

MOST_TRIALS, MOST_RUNS, MOST_MINUTES = 40, 15, 30
KEPT_FOR_REFINING = 10  # Trials.
LARGE = 7  # Packages. Larger changes count as equal.
DETOUR: Mapping[Progress, int] = {"elsewhere": 2, "earlier": 4}  # What it adds to a handicap.

Result = Literal["works", "breaks", "unproved", "impossible"] | Progress


@dataclass(frozen=True)
class Trial:
    kind: Kind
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
    dated: frozenset[str] = frozenset()  # The packages whose release was chosen by its date.

    @property
    def replay(self) -> str:
        return "\n".join(self.imports)


class OutOfTrials(Exception):
    pass


class Trials:
    def __init__(
        self,
        first: Failure,
        lab: Lab,
        on_start: Callable[[int, str, tuple[Difference, ...]], None],
        on_end: Callable[[Trial], None],
    ) -> None:
        self.first, self.lab, self._on_start, self.on_end = first, lab, on_start, on_end
        self._ends_at = time.monotonic() + 60 * MOST_MINUTES
        self.count, self.limit = 0, MOST_TRIALS - KEPT_FOR_REFINING
        self.seen = {State()}  # The candidates that have had their trial.

    def mind_the_bounds(self) -> None:
        # One run is kept for the unchanged copy, and one for the real environment.
        runs = len({State(), *self.lab.reports})
        has_run_enough = self.lab.goal.argv and runs >= MOST_RUNS - 1
        if self.count >= self.limit or has_run_enough or time.monotonic() > self._ends_at:
            raise OutOfTrials

    def run(
        self,
        parent: Node,
        kind: Kind,
        label: str,
        wishes: Wishes,
        state: State,
        replay_only: bool = False,
    ) -> tuple[Result, Node]:
        self.mind_the_bounds()
        self.count += 1
        versions = self.lab.constraints.start.versions
        packages = tuple(Difference(name, versions.get(name), new) for name, new in state.pins)
        self._on_start(self.count, label, packages)
        node = replace(parent, state=state, wishes=wishes)
        result, node = self._observed(parent, node, replay_only)
        error = node.failure.headline if node.failure and result != "same" else None
        self.on_end(Trial(kind, result, label, packages, error))
        return result, node

    def _observed(self, parent: Node, node: Node, replay_only: bool) -> tuple[Result, Node]:
        lab, state = self.lab, node.state
        failure = lab.failure(state, node.replay) if node.imports and not state.step else None
        if failure is None and not (replay_only and node.imports):
            failure = lab.failure(state, None)
            if failure is None and not replay_only and (broken := lab.broken_import(state)):
                node = replace(node, imports=(*node.imports, broken))
                failure = lab.failure(state, node.replay)
                return "breaks", replace(node, failure=failure, handicap=parent.handicap + 1)
        node = replace(node, failure=failure)
        if failure is None:
            return "works", node
        if failure.may_be_a_hang:
            return "unproved", node
        progress = self._progress(parent, state, failure)
        return progress, replace(node, handicap=self._handicap(parent, state, failure, progress))

    def _progress(self, parent: Node, state: State, failure: Failure) -> Progress:
        before = self.first if state.step else parent.failure  # A step is judged by the goal alone.
        if before is None:  # The parent works.
            return "same" if failure.is_like(self.first) else "earlier"
        if bool(before.report) == bool(failure.report):
            now = self.lab.enter(state)
            changed = (n for n, _ in set(state.pins) ^ set(parent.state.pins) if n in now.versions)
            return failure.progress_from(before, [m for n in changed for m in now.modules_of(n)])
        if failure.report is None or failure.undoes(self.first):
            return "earlier"
        # The replay has passed, and the goal has not.
        return "elsewhere" if before.is_in(failure) else "later"

    def _handicap(self, parent: Node, state: State, failure: Failure, progress: Progress) -> float:
        size = self.lab.constraints.size
        grown = size(state) - size(parent.state)
        # A large change must not keep what follows from it behind every other candidate.
        handicap = parent.handicap - max(grown - LARGE, 0)
        moved = {name for name, _ in set(state.pins) - set(parent.state.pins)}
        # An old release often needs an old dependency too, and a missing one is soon installed.
        needs_more = failure.missing or (failure.caller in moved and set(failure.named[:1]) - moved)
        if progress not in DETOUR or needs_more:
            return handicap - min(grown, 3) - 0.5
        return handicap + DETOUR[progress]
