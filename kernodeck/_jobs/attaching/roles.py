"""Which of a job's processes are its ranks, from their variables, commands and stacks."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from kernodeck._model.live_job import Role
from kernodeck._model.run import Frame
from kernodeck._support.errors import UsageError

# The variables that give a rank and the number of ranks. Those of the launcher nearest to the
# program come first: under `srun torchrun`, Slurm's count the nodes.
RANK_VARIABLES = (
    ("RANK", "WORLD_SIZE"),
    ("LOCAL_RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)
OTHER_VARIABLES = ("LOCAL_WORLD_SIZE", "NODE_RANK")
VARIABLES = {*(name for pair in RANK_VARIABLES for name in pair), *OTHER_VARIABLES}
LAUNCHER_COMMAND = re.compile(
    r"(.*[\\/])?(torchrun|accelerate(-launch)?|deepspeed)(\.exe)?"
    r"|torch\.distributed\.(run|launch)|deepspeed\.launcher\.\w+|accelerate\.commands\.\w+"
)
HELPER_COMMAND = re.compile(r"multiprocessing\.resource_tracker|_inductor[\\/]compile_worker")


@dataclass
class Identity:
    """What one process says of itself, and the role that follows from the whole job."""

    pid: int
    parent: int | None = None
    name: str = ""
    is_python: bool = False
    argv: Sequence[str] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    frames: Sequence[Frame] = ()
    spawn_index: int | None = None
    role: Role = "helper"
    rank: int | None = None

    def number(self, variable: str) -> int | None:
        value = self.variables.get(variable, "")
        return int(value) if re.fullmatch(r"[0-9]{1,7}", value) else None

    def is_inside(self, file: str, function: str) -> bool:
        places = ((f.file.replace("\\", "/"), f.function) for f in self.frames)
        return any(path.endswith(file) and name == function for path, name in places)

    @property
    def is_known_helper(self) -> bool:
        return any(map(HELPER_COMMAND.search, self.argv))

    @property
    def is_spawned(self) -> bool:
        return self.is_inside("/torch/multiprocessing/spawn.py", "_wrap")

    @property
    def is_loader(self) -> bool:
        return self.is_inside("/torch/utils/data/_utils/worker.py", "_worker_loop")

    @property
    def is_launcher(self) -> bool:
        program = next((word for word in self.argv[1:] if not word.startswith("-")), "")
        return bool(LAUNCHER_COMMAND.fullmatch(program))

    @property
    def claim(self) -> tuple[str, int, int | None] | None:
        """Where its rank comes from, that rank, and the number of ranks if it is known."""
        if self.spawn_index is not None:
            return "spawn", self.spawn_index, None
        for rank_variable, size_variable in RANK_VARIABLES:
            rank, size = self.number(rank_variable), self.number(size_variable)
            if rank is not None and size and size > 1:
                return rank_variable, rank, size
        return None


def assign(job: Sequence[Identity]) -> None:
    """Give each its role and rank. A parent comes before its children."""
    by_pid = {one.pid: one for one in job}

    def above(one: Identity) -> Iterator[Identity]:
        while one is not job[0] and one.parent in by_pid:
            one = by_pid[one.parent]
            yield one

    workers = [
        one
        for one in job
        if one.is_python and not (one.is_launcher or one.is_loader or one.is_known_helper)
    ]
    for one in workers:
        # A rank's own children inherit its variables.
        owners = (other for other in above(one) if other.rank is not None)
        if one.claim and all(one.claim != owner.claim for owner in owners):
            one.role, one.rank = "rank", one.claim[1]
    _adopt_first_rank(job, by_pid)
    for rank in [one for one in job if one.rank is not None]:
        for other in above(rank):
            # It has a rank only as one of Slurm's tasks, and starts the real ranks below it.
            starts_others = other.claim and rank.claim and other.claim[0] != rank.claim[0]
            if other.rank is None or starts_others:
                other.role, other.rank = "launcher", None
    if not any(one.rank is not None for one in job):
        # A launcher that has started nothing yet is itself the program to look at.
        for one in workers or [one for one in job if one.is_python][:1]:
            if all(other.role != "program" for other in above(one)):
                one.role = "program"
                for other in above(one):
                    other.role = "launcher"
    for one in job:
        if one.is_loader and one.role == "helper":
            one.role = "loader"
    _refuse_several_jobs(job)


def _adopt_first_rank(job: Sequence[Identity], by_pid: Mapping[int, Identity]) -> None:
    """Lightning's first process is a rank itself, and starts the others with LOCAL_RANK alone.

    The variables that it sets for itself cannot be seen from outside.
    """
    local = [
        one for one in job if one.rank is not None and one.claim and one.claim[0] == "LOCAL_RANK"
    ]
    parent = by_pid.get(local[0].parent or 0) if local else None
    if parent and parent.is_python and not parent.is_launcher and all(one.rank for one in local):
        parent.role, parent.rank, parent.variables = (
            "rank",
            0,
            {**local[0].variables, "LOCAL_RANK": "0"},
        )
        on_this_node = max(one.rank or 0 for one in local) + 1
        for one in (parent, *local):
            one.rank = (one.number("NODE_RANK") or 0) * on_this_node + (one.rank or 0)


def _refuse_several_jobs(job: Sequence[Identity]) -> None:
    first: dict[int, Identity] = {}
    for one in job:
        if one.rank is not None and (twin := first.setdefault(one.rank, one)) is not one:
            apart = (twin.parent, one.parent) if twin.parent != one.parent else (twin.pid, one.pid)
            raise UsageError(
                f"process {job[0].pid} runs more than one job, each with a rank {one.rank}. "
                f"Attach to one of them: process {apart[0]} or {apart[1]}"
            )


def world_size(job: Sequence[Identity]) -> int | None:
    return next((one.claim[2] for one in job if one.rank is not None and one.claim), None)


def exited_ranks(job: Sequence[Identity]) -> tuple[int, ...]:
    """The ranks that the launcher, if it is among these processes, started and no longer has."""
    ranks = {one.rank: one for one in job if one.rank is not None}
    if job[0].role != "launcher" or not any(one.is_launcher for one in job):
        return ()
    for rank, one in ranks.items():
        local, count = one.number("LOCAL_RANK"), one.number("LOCAL_WORLD_SIZE")
        if local is not None and count:
            return tuple(r for r in range(rank - local, rank - local + count) if r not in ranks)
    return ()
