"""Tells the ranks of a job from its launchers and helpers, and which ranks belong together."""

from collections.abc import Sequence
from dataclasses import replace

from kernodeck._model.process import Process, Role

MAX_DEPTH = 64  # Process ids are used again, so a line of parents can be a circle.


def with_roles(processes: Sequence[Process]) -> list[Process]:
    """`processes` are one node's, each after its parent."""
    by_pid = {process.pid: process for process in processes}
    lines = [_ancestors(process, by_pid) for process in processes]
    ranks = [_rank(one, line, processes) for one, line in zip(processes, lines, strict=True)]
    above_a_rank = {
        one.pid for line, rank in zip(lines, ranks, strict=True) if rank is not None for one in line
    }
    above_a_python = {
        one.pid
        for process, line in zip(processes, lines, strict=True)
        if process.identity.command != "tool"
        for one in line
    }
    placed: list[Process] = []
    for process, line, rank in zip(processes, lines, ranks, strict=True):
        role = _role(
            process, line, rank, process.pid in above_a_rank, process.pid in above_a_python
        )
        rank = rank if role == "rank" else None
        placed.append(replace(process, role=role, rank=rank, launch=_launch(process, rank, placed)))
    return placed


def _ancestors(process: Process, by_pid: dict[int, Process]) -> list[Process]:
    """The nearest first."""
    line: list[Process] = []
    while process.identity.parent_pid in by_pid and len(line) < MAX_DEPTH:
        process = by_pid[process.identity.parent_pid]
        line.append(process)
    return line


def _may_work(process: Process) -> bool:
    """Whether the user's own code may run in it."""
    return process.identity.command == "python" and not process.identity.loads_data


def _role(
    process: Process, above: list[Process], rank: int | None, has_ranks: bool, has_pythons: bool
) -> Role:
    """`has_ranks` and `has_pythons` say what runs below it."""
    own = process.identity
    works = process.ran_a_model or own.joined_as is not None
    serves_a_python = any(map(_may_work, above))
    if has_ranks and (rank is None or not works):
        return "launcher"  # Under srun, a launcher has a rank's variables too.
    if rank is not None:
        return "rank"
    if own.loads_data:
        return "loader"
    if serves_a_python and not works:
        return "helper"
    if own.command != "python" and has_pythons:
        return "launcher"
    # A launcher that has started nothing yet is itself the program to look at.
    return "helper" if own.command == "tool" else "program"


def _rank(process: Process, above: list[Process], everyone: Sequence[Process]) -> int | None:
    own = process.identity
    if not _may_work(process):
        return None
    if own.joined_as is not None:
        return own.joined_as
    if own.spawn_index is not None:
        # On a further node, the program adds an offset to the index. A sibling shows which.
        for sibling in (other.identity for other in everyone):
            known = sibling.joined_as is not None and sibling.spawn_index is not None
            if known and sibling.parent_pid == own.parent_pid:
                return own.spawn_index + (sibling.joined_as or 0) - (sibling.spawn_index or 0)
        return own.spawn_index
    # A rank's own children inherit its variables.
    parent = next(filter(_may_work, above), None)
    return None if parent and _numbers(parent) == _numbers(process) else own.launched_as


def _numbers(process: Process) -> tuple[int | None, ...]:
    own = process.identity
    return own.launched_as, own.local_rank, own.world_size


def _launch(process: Process, rank: int | None, earlier: Sequence[Process]) -> int:
    """A rank belongs to the latest launch of its attempt, unless that has this rank already."""
    attempt = process.identity.attempt
    peers = [one for one in earlier if one.rank is not None and one.identity.attempt == attempt]
    if rank is not None and peers:
        latest = max(one.launch for one in peers)
        if all(one.rank != rank for one in peers if one.launch == latest):
            return latest
    return max((one.launch for one in earlier), default=-1) + 1
