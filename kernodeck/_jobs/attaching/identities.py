"""What a process would say of itself to the hooks, worked out from what shows on its outside."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from kernodeck._model.loading import load
from kernodeck._model.process import Identity, Process
from kernodeck._model.run import Frame
from kernodeck._ranks.roles import with_roles
from kernodeck._support.errors import UsageError
from probe_worker.watch.launchers import launcher_facts, number_in

LAUNCHER_COMMAND = re.compile(
    r"(.*[\\/])?(torchrun|accelerate(-launch)?|deepspeed)(\.exe)?"
    r"|torch\.distributed\.(run|launch)|deepspeed\.launcher\.\w+|accelerate\.commands\.\w+"
)
HELPER_COMMAND = re.compile(r"multiprocessing\.resource_tracker|_inductor[\\/]compile_worker")


@dataclass
class Outside:
    """What the system and py-spy show of one process."""

    pid: int
    parent: int = 0
    is_python: bool = False
    argv: Sequence[str] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    frames: tuple[Frame, ...] = ()
    spawn_index: int | None = None

    def is_inside(self, file: str, function: str) -> bool:
        places = ((f.file.replace("\\", "/"), f.function) for f in self.frames)
        return any(path.endswith(file) and name == function for path, name in places)

    @property
    def is_a_tool(self) -> bool:
        return not self.is_python or any(map(HELPER_COMMAND.search, self.argv))

    @property
    def is_spawned(self) -> bool:
        return self.is_inside("/torch/multiprocessing/spawn.py", "_wrap") and not self.is_loader

    @property
    def is_loader(self) -> bool:
        return self.is_inside("/torch/utils/data/_utils/worker.py", "_worker_loop")

    @property
    def identity(self) -> Identity:
        program = next((word for word in self.argv[1:] if not word.startswith("-")), "")
        is_launcher = LAUNCHER_COMMAND.fullmatch(program)
        return replace(
            load(Identity, launcher_facts(self.variables)),
            pid=self.pid,
            parent_pid=self.parent,
            command="tool" if self.is_a_tool else "launcher" if is_launcher else "python",
            spawn_index=self.spawn_index,
            loads_data=self.is_loader,
        )


def processes_of(job: Sequence[Outside]) -> list[Process]:
    """Each with its role and rank. Raises UsageError if they are of more than one job."""
    identities = _with_lightnings_ranks(job)
    pairs = zip(identities, job, strict=True)
    processes = with_roles([Process(identity=own, frames=one.frames) for own, one in pairs])
    first: dict[int, Process] = {}
    for one in processes:
        if one.rank is not None and (twin := first.setdefault(one.rank, one)) is not one:
            parents = (twin.identity.parent_pid, one.identity.parent_pid)
            apart = parents if parents[0] != parents[1] else (twin.pid, one.pid)
            raise UsageError(
                f"process {job[0].pid} runs more than one job, each with a rank {one.rank}. "
                f"Attach to one of them: process {apart[0]} or {apart[1]}"
            )
    return processes


def _with_lightnings_ranks(job: Sequence[Outside]) -> list[Identity]:
    """Lightning's first process is a rank itself, and starts the others with LOCAL_RANK alone.

    The variables that it sets for itself cannot be seen from outside.
    """
    known = {one.pid: one.identity for one in job}
    numbered = [one for one in job if "LOCAL_RANK" in one.variables and "RANK" not in one.variables]
    others = [one for one in numbered if one.parent == numbered[0].parent]
    local_ranks = {one.pid: known[one.pid].local_rank or 0 for one in others}
    first = known.get(others[0].parent) if others else None
    if first and first.command == "python" and all(local_ranks.values()):
        per_node = max(local_ranks.values()) + 1
        offset = (number_in(others[0].variables, "NODE_RANK") or 0) * per_node
        size = known[others[0].pid].world_size
        for pid, local_rank in {first.pid: 0, **local_ranks}.items():
            known[pid] = replace(known[pid], joined_as=offset + local_rank, world_size=size)
    return list(known.values())


def exited_ranks(job: Sequence[Outside], processes: Sequence[Process]) -> list[int]:
    """The ranks that the launcher, if it is among these processes, started and no longer has."""
    if processes[0].role != "launcher" or all(p.identity.command != "launcher" for p in processes):
        return []
    ranks = {process.rank for process in processes}
    for one, process in zip(job, processes, strict=True):
        local, count = process.identity.local_rank, number_in(one.variables, "LOCAL_WORLD_SIZE")
        if process.rank is not None and local is not None and count:
            first = process.rank - local
            return [rank for rank in range(first, first + count) if rank not in ranks]
    return []
