"""Tells the ranks of a job from its launchers and helpers, and which ranks belong together."""

from collections.abc import Sequence
from dataclasses import replace

from kernodeck._model.job import Process, Role


def with_roles(processes: Sequence[Process]) -> list[Process]:
    """`processes` are one node's, in the order in which they started."""
    by_pid = {process.identity.pid: process for process in processes}
    ranks = [_rank(one, by_pid.get(one.identity.parent_pid), processes) for one in processes]
    launchers = {
        one.identity.parent_pid
        for one, rank in zip(processes, ranks, strict=True)
        if rank is not None
    }
    placed: list[Process] = []
    for process, rank in zip(processes, ranks, strict=True):
        role: Role = "program" if rank is None else "rank"
        works = process.ran_a_model or process.identity.joined_as is not None
        if process.identity.pid in launchers and (rank is None or not works):
            role, rank = "launcher", None  # Under srun, a launcher has a rank's variables too.
        elif rank is None and process.identity.parent_pid in by_pid and not works:
            role = "helper"
        launch = _launch(process, rank, placed)
        placed.append(replace(process, role=role, rank=rank, launch=launch))
    return placed


def _rank(process: Process, parent: Process | None, everyone: Sequence[Process]) -> int | None:
    own = process.identity
    if own.joined_as is not None:
        return own.joined_as
    if own.spawn_index is not None:
        # On a further node, the program adds an offset to the index. A sibling shows which.
        for sibling in (other.identity for other in everyone):
            known = sibling.joined_as is not None and sibling.spawn_index is not None
            if known and sibling.parent_pid == own.parent_pid:
                return own.spawn_index + (sibling.joined_as or 0) - (sibling.spawn_index or 0)
        return own.spawn_index
    inherited = parent and (parent.identity.launched_as, parent.identity.local_rank)
    return None if inherited == (own.launched_as, own.local_rank) else own.launched_as


def _launch(process: Process, rank: int | None, earlier: Sequence[Process]) -> int:
    """A rank belongs to the latest launch of its attempt, unless that has this rank already."""
    attempt = process.identity.attempt
    peers = [one for one in earlier if one.rank is not None and one.identity.attempt == attempt]
    if rank is not None and peers:
        latest = max(one.launch for one in peers)
        if all(one.rank != rank for one in peers if one.launch == latest):
            return latest
    return max((one.launch for one in earlier), default=-1) + 1
