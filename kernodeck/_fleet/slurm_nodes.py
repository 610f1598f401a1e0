"""Which of Slurm's nodes can be had, and what to ask for on them."""

import os
import re
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from kernodeck._fleet import node_names
from kernodeck._fleet.asking import Refused, ask
from kernodeck._model.plan import Plan

CPUS_PER_GPU = 2  # One feeds the GPU, and one serves NCCL's or the driver's own threads.
MIB_PER_GPU = 8192
USUAL_GPUS = 8  # Of a node whose GPUs Slurm does not count.
_GPU_COUNT = re.compile(r"(?:\bgpu:|--gpus-per-(?:node|task)[= ])(?:[\w.-]+:)?(\d{1,4})(?![\w.:-])")


class SlurmNode(NamedTuple):
    state: str = "unknown"  # A word, to which sinfo may add a sign.
    cpus: int | None = None
    memory_mib: int | None = None
    gpus: int = 0
    reservations: tuple[str, ...] = ()


class Chance(Enum):
    """Of getting a node at once."""

    SURE = auto()
    DOUBTFUL = auto()
    NONE = auto()  # Its state says why.
    ELSEWHERE = auto()  # It lies outside the job or the reservation that srun is confined to.


def listed(partition: str | None) -> dict[str, SlurmNode]:
    command = ["sinfo", "--noheader", "--Node", "--format=%N %T %c %m %G"]
    if partition:
        command.append(f"--partition={partition}")
    rows = (line.split() for line in ask(command, "Slurm's sinfo").splitlines())
    nodes = {row[0]: _node(*row[1:5]) for row in rows if len(row) > 1}
    for reservation, members in _active_reservations():
        for name in nodes.keys() & members:
            nodes[name] = nodes[name]._replace(
                reservations=(*nodes[name].reservations, reservation)
            )
    return nodes


def _node(state: str, cpus: str = "", memory: str = "", gres: str = "") -> SlurmNode:
    def number(text: str) -> int | None:
        return int(text) if text.isdecimal() else None

    return SlurmNode(state, number(cpus), number(memory), _gpus_in(gres))


def _active_reservations() -> list[tuple[str, list[str]]]:
    """Each one's name and nodes. A site may hide them, and the nodes' states must then do."""
    try:
        table = ask(["sinfo", "--noheader", "--reservation"], "Slurm's sinfo")
    except Refused:
        return []
    rows = re.findall(r"^(\S+) +ACTIVE .* \d\S* +([A-Za-z]\S*) *$", table, re.M)
    return [(name, node_names.expand(nodes)) for name, nodes in rows]


def _gpus_in(text: str) -> int:
    return sum(map(int, _GPU_COUNT.findall(text)))


def of_this_job() -> list[str]:
    nodes = os.environ.get("SLURM_JOB_NODELIST")
    return node_names.expand(nodes) if nodes else []


def chances(nodes: Mapping[str, SlurmNode], options: Sequence[str]) -> dict[str, Chance]:
    if "SLURM_JOB_ID" in os.environ:
        own = set(of_this_job() or nodes)
        return {name: _in_a_job(node, name in own) for name, node in nodes.items()}
    named = re.findall(r"--reservation[= ](\S+)", " ".join(options))
    wanted = named[-1] if named else os.environ.get("SLURM_RESERVATION")
    return {
        name: _chance(node, wanted.split(",") if wanted else []) for name, node in nodes.items()
    }


def _in_a_job(node: SlurmNode, is_ours: bool) -> Chance:
    """A job keeps its nodes, also those that are draining or reserved."""
    if node.state.endswith("*") or node.state.startswith(("down", "unknown")):
        return Chance.NONE
    return Chance.SURE if is_ours else Chance.ELSEWHERE


def _chance(node: SlurmNode, reservations: Sequence[str]) -> Chance:
    # `-`: backfill has planned a job there. `+`: a job is completing. `$`: in maintenance.
    word = node.state.rstrip("-+$")
    is_reserved = word in ("reserved", "maint") or "$" in node.state
    if word not in ("idle", "mixed", "planned", "completing", "reserved", "maint"):
        return Chance.NONE
    if not reservations:
        is_free = node.state == "idle" and not node.reservations
        return Chance.NONE if is_reserved else Chance.SURE if is_free else Chance.DOUBTFUL
    if node.reservations and set(node.reservations).isdisjoint(reservations):
        return Chance.ELSEWHERE
    return Chance.SURE if node.state in ("idle$", "reserved", "maint") else Chance.DOUBTFUL


def resources(nodes: Sequence[SlurmNode], plan: Plan, options: Sequence[str]) -> list[str]:
    """srun gives a task one CPU. That is too little for a process on each GPU."""
    if not plan.all_devices:
        return []
    if "SLURM_JOB_ID" in os.environ:  # Such as `72(x2),36`. A step can have no more than its job.
        counts = re.findall(r"(?:^|,)(\d{1,6})", os.environ.get("SLURM_JOB_CPUS_PER_NODE", ""))
        cpus, memory_mib = min(map(int, counts), default=None), None
    else:
        gpus = _gpus_in(" ".join(options)) or max(node.gpus for node in nodes)
        gpus = gpus or plan.expect_gpus or USUAL_GPUS
        cpus = min(CPUS_PER_GPU * gpus, *(node.cpus or 1 for node in nodes))
        has_it = all((node.memory_mib or 0) > MIB_PER_GPU * gpus for node in nodes)
        memory_mib = MIB_PER_GPU * gpus if has_it else None
    asked = []
    if cpus and not any(option.startswith(("-c", "--cpus-per")) for option in options):
        asked.append(f"--cpus-per-task={cpus}")
    if memory_mib and not any(re.match("--mem(?!-bind)", option) for option in options):
        asked.append(f"--mem={memory_mib}M")
    return asked
