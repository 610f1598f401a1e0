"""Who meets whom in each round, and who is at fault. It knows nothing of processes or networks.

A node is good once a pair with it has passed. It is at fault once it has failed with two good
nodes, and passed with none. One failure alone may be the partner's, or chance.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Generic, Literal, NamedTuple, TypeVar

MAX_ROUNDS_OF_PAIRS = 4
MAX_ROUNDS = MAX_ROUNDS_OF_PAIRS + 2  # All together, and once more if a node drops out of that.
SLOW_SHARE = 0.7  # One rail at half its rate halves a ring's, so this lies well above a half.
WITNESSES = 2

Fault = Literal[
    "unreachable",
    "wrong_interface",
    "large_messages_hang",
    "wrong_values",
    "slow",
    "failed",
    "lost",
]
Group = tuple[str, ...]


class Member(NamedTuple):
    kind: Hashable  # Speeds are compared only within a kind.
    machine: str  # Two pods on one machine do not cross the network.


@dataclass(frozen=True)
class Trial:
    """One group's all-reduces."""

    nodes: Group
    fault: Fault | None = None
    bytes_per_s: float | None = None  # The bus bandwidth.
    culprits: Group = ()  # Those whose own facts show the fault. The trial then tells of no other.
    possible_bytes_per_s: float = 0  # What their links allow, where that is known.


AnyTrial = TypeVar("AnyTrial", bound=Trial)


@dataclass(frozen=True)
class Standing(Generic[AnyTrial]):
    good: set[str]
    at_fault: set[str]
    failures: dict[str, list[AnyTrial]]  # Each node's pairs that failed or were slow.
    best: dict[str, float]  # Each node's best speed.
    usual: dict[Hashable, float]  # By kind.


class Search(Generic[AnyTrial]):
    def __init__(self, members: Mapping[str, Member]) -> None:
        # Pods on one machine share its card, and so are slower than those that have their own.
        sharing = Counter(member.machine for member in members.values())
        self.members = {
            node: member._replace(kind=(member.kind, sharing[member.machine]))
            for node, member in members.items()
        }
        self.pairs: list[AnyTrial] = []
        self.together: AnyTrial | None = None  # The good nodes in one collective.
        self.culprits: dict[str, AnyTrial] = {}
        self.rounds = 0
        self._place = {node: place for place, node in enumerate(members)}
        self._met: set[frozenset[str]] = set()
        self._is_pairing = True

    def next_round(self) -> list[Group]:
        """The groups that are to run at once. None are left when the search is over."""
        if self._is_pairing and self.rounds < MAX_ROUNDS_OF_PAIRS and (pairs := self._next_pairs()):
            return pairs
        self._is_pairing = False
        good = self.standing().good
        is_due = self.together is None or (self.together.culprits and self.rounds < MAX_ROUNDS)
        everyone = tuple(node for node in self.members if node in good)
        return [everyone] if is_due and len(everyone) > 2 else []

    def record(self, trials: Sequence[AnyTrial]) -> None:
        self.rounds += 1
        for trial in trials:
            self.culprits |= dict.fromkeys(trial.culprits, trial)
            if not self._is_pairing:
                self.together = trial
            elif not trial.culprits:
                self.pairs.append(trial)
                self._met.add(frozenset(trial.nodes))

    def standing(self, usual_at: float = 0.5) -> Standing[AnyTrial]:
        """The usual speed is that quantile of the nodes' best. By the median, most are never slow."""
        best: dict[str, float] = {}
        for trial in filter(self._is_comparable, self.pairs):
            for node in trial.nodes:
                best[node] = max(best.get(node, 0), trial.bytes_per_s or 0)
        usual = {}
        for kind, nodes in self._by_kind(best).items():
            usual[kind] = sorted(best[node] for node in nodes)[int(usual_at * len(nodes))]
        slow = {n for n in best if best[n] < SLOW_SHARE * usual[self.members[n].kind]}
        good: set[str] = set()
        failures = defaultdict(list)
        for trial in self.pairs:
            if trial.fault or (self._is_comparable(trial) and not slow.isdisjoint(trial.nodes)):
                for node in trial.nodes:
                    failures[node].append(trial)
            else:
                good.update(trial.nodes)
        good -= slow
        witnesses = set(good)  # One that drops out later was good at the time.
        at_fault = {
            node
            for node, trials in failures.items()
            if node not in good
            and sum(not witnesses.isdisjoint(trial.nodes) for trial in trials) >= WITNESSES
        }
        culprits = set(self.culprits)
        return Standing(good - culprits, at_fault | culprits, dict(failures), best, usual)

    def _is_comparable(self, trial: Trial) -> bool:
        one, other = (self.members[node] for node in trial.nodes)
        return not trial.fault and one.kind == other.kind and one.machine != other.machine

    def _by_kind(self, nodes: Iterable[str]) -> dict[Hashable, list[str]]:
        kinds = defaultdict(list)
        for node in nodes:
            kinds[self.members[node].kind].append(node)
        return kinds

    def _next_pairs(self) -> list[Group]:
        # A slow node slows its partner, so at first up to twice as many nodes look slow as are.
        now = self.standing(usual_at=0.75)
        pairing = _Pairing(self._place, now.good, self._met)
        present = [node for node in self.members if node not in self.culprits]
        kinds = self._by_kind(node for node in present if node not in now.at_fault)
        for nodes in self._by_kind(present).values():
            if len(nodes) == 3:  # Two of their three pairs would be slow alike.
                pairing.take_one_of(combinations(nodes, 2))

        def are_apart(one: str, other: str) -> bool:
            return self.members[one].machine != self.members[other].machine

        for nodes in kinds.values():
            pairing.match(nodes, are_apart)
        # A pair of another sort says nothing of speed, so it only serves a node that has none yet.
        rest = [n for nodes in kinds.values() for n in nodes if n in now.good or n not in now.best]
        pairing.match(rest, are_apart)
        pairing.match(rest, lambda one, other: True)
        # With a slow node in every pair, all pairs are alike. Only the links' own rate gives a
        # reason to try other partners. The last round is kept for the suspects that this finds.
        if self.rounds < MAX_ROUNDS_OF_PAIRS - 1:
            doubtful = now.good & self._below_their_links(now.best)
            for nodes in kinds.values():
                pairing.match_together([node for node in nodes if node in doubtful], are_apart)
        return pairing.pairs

    def _below_their_links(self, best: Mapping[str, float]) -> set[str]:
        return {
            node
            for trial in filter(self._is_comparable, self.pairs)
            for node in trial.nodes
            if best[node] < SLOW_SHARE * trial.possible_bytes_per_s
        }


class _Pairing:
    """The pairs of one round. No node is in two, and no two nodes meet again."""

    def __init__(self, place: Mapping[str, int], good: set[str], met: set[frozenset[str]]) -> None:
        self._place, self._good, self._met = place, good, met
        self._busy: set[str] = set()
        self.pairs: list[Group] = []

    def take_one_of(self, pairs: Iterable[Group]) -> None:
        if pair := next((pair for pair in pairs if frozenset(pair) not in self._met), None):
            self._take(pair)

    def match(self, nodes: Iterable[str], fit: Callable[[str, str], bool]) -> None:
        """Each suspect gets a good node, or else another suspect. Near names share a switch."""
        free = sorted(
            (node for node in nodes if node not in self._busy), key=self._place.__getitem__
        )
        suspects = [node for node in free if node not in self._good]
        good = [node for node in free if node in self._good]
        self.match_together([n for n in suspects if not self._give_a_partner(n, good, fit)], fit)

    def match_together(self, nodes: Iterable[str], fit: Callable[[str, str], bool]) -> None:
        """`nodes` are in the order of their names."""
        left = [node for node in nodes if node not in self._busy]
        while left:
            self._give_a_partner(left.pop(0), left, fit)

    def _give_a_partner(
        self, node: str, others: list[str], fit: Callable[[str, str], bool]
    ) -> bool:
        """The next in the order of the names, which then leaves `others`."""
        start = bisect_left(others, self._place[node], key=self._place.__getitem__)
        for at in (step % len(others) for step in range(start, start + len(others))):
            if fit(node, others[at]) and frozenset((node, others[at])) not in self._met:
                self._take((node, others.pop(at)))
                return True
        return False

    def _take(self, pair: Group) -> None:
        self.pairs.append(pair)
        self._busy.update(pair)
