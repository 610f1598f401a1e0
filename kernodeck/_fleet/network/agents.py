"""The parent's side of the agents, which `probe_worker.network.agent` describes."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import orjson

from kernodeck._fleet.network.search import MAX_ROUNDS
from kernodeck._fleet.node_check import NodeRequest
from kernodeck._model.loading import load
from kernodeck._model.network import Address, Interface, Rdma
from kernodeck._model.plan import IMPORT_STAGES, Plan, Target
from kernodeck._supervise import Job
from kernodeck._supervise.journal import Journal
from kernodeck._supervise.transcript import new_marker

RANK_STAGES = ("device", "join", "small", "large", "stay")
PROBES = {
    "network": "network.agent.serve",
    "listen": "network.reach.listen",
    "knock": "network.reach.knock",
    **{stage: f"network.rank.{stage}" for stage in RANK_STAGES},
}
TIMEOUTS_IN_A_ROUND = 4  # At most, in all of its steps.
Waiting = Iterator[None]  # A generator that yields for as long as it waits.


def request_for(target: Target, plan: Plan) -> NodeRequest:
    """The agents' own limits lie beyond the parent's, and serve where the parent is gone."""
    job = Job(
        (*IMPORT_STAGES, "network"),
        probes=PROBES,
        device=plan.device,
        silence_s=2 * plan.timeout,
        takes_orders=True,
    )
    limit_s = (MAX_ROUNDS + 1) * TIMEOUTS_IN_A_ROUND * plan.timeout
    return NodeRequest(target, plan, job, new_marker(), limit_s)


@dataclass(frozen=True)
class Introduction:
    name: str = ""
    is_able: bool = False  # Whether its torch has the backend.
    interfaces: tuple[Interface, ...] = ()
    gloo_interface: Interface | None = None


@dataclass(frozen=True)
class Step:
    """What one of an agent's forks has found."""

    port: int | None = None
    store_port: int | None = None
    reached: tuple[Address, ...] | None = None
    wrong_at_bytes: int | None = None
    size: int | None = None
    seconds: float | None = None


class Agent:
    def __init__(self, node: str, gpus: tuple[int, ...]) -> None:
        self.node, self.gpus = node, gpus  # With none, it has one rank on the CPU.
        self.journal = Journal()
        self.is_gone = False
        self.own = Introduction()
        self.unsent = b""

    @property
    def has_spoken(self) -> bool:
        return "agent" in self.journal.facts

    @property
    def rdma(self) -> Rdma:
        return load(Rdma, self.journal.facts.get("rdma"))

    @property
    def variables(self) -> Mapping[str, str]:
        variables: Mapping[str, str] = self.journal.facts.get("python", {}).get("variables", {})
        return variables

    def note_introduction(self) -> None:
        self.own = load(Introduction, self.journal.facts.get("agent"))

    def order(self, **order: Any) -> None:
        self.unsent += self.own.name.encode() + b" " + orjson.dumps(order) + b"\n"

    def start(self, part: str, stages: Iterable[str], **options: Any) -> None:
        self.order(start=[{"part": part, "stages": list(stages), "options": options}])

    def part(self, name: str) -> Journal:
        return self.journal.parts.get(name) or _SILENT

    def step(self, name: str) -> Step:
        return load(Step, self.part(name).facts.get("step"))

    def has_stopped(self, round_number: int) -> bool:
        return self.journal.facts["agent"].get("stopped") == round_number


_SILENT = Journal()  # Of a fork that has not spoken yet.


def until(condition: Callable[[], object], seconds: float) -> Waiting:
    end = time.monotonic() + seconds
    while not condition() and time.monotonic() < end:
        yield
