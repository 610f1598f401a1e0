"""What a launcher's variables say of a process. The hooks and `attach` both read them so."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Mapping

# The variables for the global rank, the local rank and the number of ranks. Those of the launcher
# nearest to the program come first: under `srun torchrun`, Slurm's count the nodes.
RANK_VARIABLES = (
    ("RANK", "LOCAL_RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "MPI_LOCALRANKID", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_LOCALID", "SLURM_STEP_NUM_TASKS"),
)
ATTEMPT_VARIABLES = ("TORCHELASTIC_RUN_ID", "MASTER_PORT", "TORCHELASTIC_RESTART_COUNT")


def launcher_facts(variables: Mapping[str, str]) -> dict[str, object]:
    facts: dict[str, object] = {}
    if "TORCHELASTIC_RUN_ID" in variables:
        facts["attempt"] = " ".join(variables.get(name, "") for name in ATTEMPT_VARIABLES)
    for names in RANK_VARIABLES:
        rank, local_rank, size = (number_in(variables, name) for name in names)
        if size and local_rank is not None and (size > 1 or names[0] == "RANK"):
            if rank is None:  # Lightning gives its ranks no global number, and equal nodes.
                rank = None if number_in(variables, "NODE_RANK") else local_rank
            return dict(facts, launched_as=rank, local_rank=local_rank, world_size=size)
        if size and size > 1 and rank is not None:
            return dict(facts, launched_as=rank, world_size=size)
    return facts


def number_in(variables: Mapping[str, str], name: str) -> int | None:
    value = variables.get(name, "")
    return int(value) if value.isdecimal() and len(value) < 10 else None
