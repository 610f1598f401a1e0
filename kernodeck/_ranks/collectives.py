"""What torch's flight recorder says of a job's ranks: who is absent, who differs, and who is late."""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from kernodeck._model.process import Collective, Process, ProcessGroup

# In other collectives, the ranks' inputs may differ by design.
SAME_TENSORS = ("all_reduce", "reduce", "broadcast")
DEFAULT_GROUP = "0"

# A rank is a straggler only if it is late often, noticeably, and far more than any other.
MIN_WAITS, MIN_WAIT_S, MIN_SHARE, MIN_LEAD = 6, 0.025, 0.25, 4
EXCUSED_WAITS = 2  # The longest ones, such as for a rank that saves a checkpoint.


@dataclass(frozen=True)
class Absence:
    """Some ranks have begun a collective that the others never began."""

    call: Collective
    absent: tuple[int, ...]
    waiting: tuple[int, ...]


@dataclass(frozen=True)
class Mismatch:
    """At one point in a group's sequence, the ranks made different calls. The odd one is first."""

    calls: tuple[tuple[Collective, tuple[int, ...]], ...]
    rank: int | None  # None if nothing says which side is wrong.


@dataclass(frozen=True)
class Straggler:
    rank: int
    wait_s: float  # The usual wait of the others.
    share: float  # Of the time that they spend waiting.


def _by_group(ranks: Sequence[Process]) -> list[dict[int, ProcessGroup]]:
    groups: dict[str, dict[int, ProcessGroup]] = defaultdict(dict)
    for process in ranks:
        for group in process.groups:
            if process.rank is not None and group.calls:
                groups[group.name][process.rank] = group
    return list(groups.values())


def mismatch(ranks: Sequence[Process]) -> Mismatch | None:
    for members in _by_group(ranks):
        for number in sorted({call.number for group in members.values() for call in group.calls}):
            sides: dict[tuple[str, str], list[tuple[int, Collective]]] = defaultdict(list)
            for rank, group in sorted(members.items()):
                for call in group.calls:
                    if call.number == number:
                        sides[_signature(call)].append((rank, call))
            if len(sides) > 1:
                return _odd_side_first(list(sides.values()), members)
    return None


def _signature(call: Collective) -> tuple[str, str]:
    return call.name, call.tensors if call.name in SAME_TENSORS else ""


def _odd_side_first(
    sides: list[list[tuple[int, Collective]]], members: Mapping[int, ProcessGroup]
) -> Mismatch:
    def usualness(side: list[tuple[int, Collective]]) -> tuple[int, int]:
        """Between equal numbers of ranks, the call that the job has made more often is right."""
        rank, call = side[0]
        earlier = [_signature(one) for one in members[rank].calls if one.number < call.number]
        return len(side), earlier.count(_signature(call))

    sides.sort(key=usualness)
    is_clear = usualness(sides[0]) < usualness(sides[1])
    calls = tuple((side[0][1], tuple(rank for rank, _ in side)) for side in sides)
    return Mismatch(calls, sides[0][0][0] if is_clear else None)


def absence(ranks: Sequence[Process]) -> Absence | None:
    current = [process for process in ranks if process.groups_are_current]
    joined = [p.rank for p in current if p.rank is not None and p.identity.joined_as is not None]
    found = []
    for members in _by_group(current):
        last = {rank: group.calls[-1].number for rank, group in members.items()}
        sample = max(members.values(), key=lambda group: group.calls[-1].number)
        if sample.name.rpartition(":")[2] == DEFAULT_GROUP:  # Every rank is in it.
            unused = {p.rank for p in current if not p.groups}
            last |= {rank: 0 for rank in joined if rank in unused}
        behind = min(last.values())
        call = next((call for call in sample.calls if call.number > behind), None)
        if call:
            absent = tuple(sorted(rank for rank in last if last[rank] == behind))
            found.append(Absence(call, absent, tuple(sorted(last.keys() - set(absent)))))
    # A rank that is absent from one group because it waits in another is not the cause.
    waiting = {rank for one in found for rank in one.waiting}
    causes = (replace(one, absent=tuple(sorted(set(one.absent) - waiting))) for one in found)
    return max((one for one in causes if one.absent), key=lambda one: len(one.absent), default=None)


def straggler(ranks: Sequence[Process]) -> Straggler | None:
    """Times of day are compared only on one machine. Durations are compared across machines."""
    if any(map(_runs_ahead, ranks)):
        return None
    nodes = {process.node for process in ranks}
    groups = (g for node in nodes for g in _by_group([p for p in ranks if p.node == node]))
    found = [_late_to_collectives(members) for members in groups if len(members) > 1]
    if not found or len(nodes) > 1:
        found.append(_waits_least(ranks))
    return max(filter(None, found), key=lambda one: one.share, default=None)


def _runs_ahead(process: Process) -> bool:
    """With NCCL the host does not wait. A rank that reads its loss does, and so only seems late."""
    uses_nccl = any(not group.name.startswith("gloo:") for group in process.groups)
    return process.program.has_host_times or (uses_nccl and not process.program.synchronized)


def _late_to_collectives(members: Mapping[int, ProcessGroup]) -> Straggler | None:
    begun_at = {
        rank: dict(
            zip(range(group.calls[-1].number, 0, -1), reversed(group.begun_at), strict=False)
        )
        for rank, group in members.items()
    }
    numbers = sorted(set.intersection(*map(set, begun_at.values())))
    waits: dict[int, list[float]] = {rank: [] for rank in members}
    waited_until = 0.0
    for number in numbers:
        *early, (last_at, last) = sorted((at[number], rank) for rank, at in begun_at.items())
        # Collectives that overlap, such as DDP's buckets, make one wait and not several.
        wait_s = last_at - max(statistics.median_low(at for at, _ in early), waited_until)
        waited_until = last_at
        if wait_s >= MIN_WAIT_S:
            waits[last].append(wait_s)
    usual = {rank: sorted(own)[:-EXCUSED_WAITS] for rank, own in waits.items()}
    late, second = sorted(usual, key=lambda rank: -sum(usual[rank]))[:2]
    if len(usual[late]) < MIN_WAITS or sum(usual[late]) < MIN_LEAD * sum(usual[second]):
        return None
    first_at = min(at[numbers[0]] for at in begun_at.values())
    excused_s = sum(sum(own) - sum(usual[rank]) for rank, own in waits.items())
    share = sum(usual[late]) / (waited_until - first_at - excused_s)
    return Straggler(late, statistics.median(usual[late]), share) if share >= MIN_SHARE else None


def _waits_least(ranks: Sequence[Process]) -> Straggler | None:
    """Without the recorder: ranks wait for each other between backward() and the optimizer."""
    timed = [p for p in ranks if p.observed.timed_steps >= MIN_WAITS and p.observed.gradient_sync_s]
    if len(timed) < 2:
        return None
    late, *others = sorted(timed, key=lambda process: process.observed.gradient_sync_s or 0)
    theirs_s = statistics.median(process.observed.gradient_sync_s or 0 for process in others)
    wait_s = theirs_s - (late.observed.gradient_sync_s or 0)
    step_s = statistics.median(process.program.steady_step_s or 0 for process in others)
    # Ranks that wait for one another take their steps at one pace.
    in_step = abs((late.program.steady_step_s or 0) - step_s) < step_s / 10
    if late.rank is None or not in_step or wait_s < max(MIN_WAIT_S, MIN_SHARE * step_s):
        return None
    return Straggler(late.rank, wait_s, min(wait_s / step_s, 1.0))
