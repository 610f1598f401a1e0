"""One group's turn in a round: plain TCP first, and then the all-reduces. Every wait is bounded."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from kernodeck._fleet.network.agents import (
    RANK_STAGES,
    TIMEOUTS_IN_A_ROUND,
    Agent,
    Step,
    Waiting,
    until,
)
from kernodeck._fleet.network.search import Fault, Trial
from kernodeck._gpu.nccl_lines import NcclChoice, choice_in
from kernodeck._model import limits
from kernodeck._model.loading import load
from kernodeck._model.network import Interface
from kernodeck._model.run import Error
from kernodeck._supervise.journal import Journal
from kernodeck._text.phrases import Text

OTHERS_FAIL_WITHIN_S = 1.0  # Of the first rank. Its peer's error may be the telling one.
MAX_TRIED = 32  # Of a node's addresses.
TCP_BYTES_PER_S = 1.25e9  # A few TCP streams are not expected to fill a faster link.


@dataclass
class Side:
    """What was seen of one node in one meeting."""

    agent: Agent
    interface: Interface | None = None  # The one that gloo or NCCL chose.
    reached_at: tuple[str, ...] | None = None  # Its addresses that a peer got an answer from.
    reaches: tuple[str, ...] | None = None  # The same of the peer that it tried.
    nccl: NcclChoice | None = None
    errors: list[Error] = field(default_factory=list)
    output: str = ""  # NCCL's telling lines, and the last words of ranks that died.

    @property
    def is_unreached_where_it_listens(self) -> bool:
        if self.interface is None or self.reached_at is None:
            return False
        tried = _addresses(self.agent)
        return self.interface.address in tried and self.interface.address not in self.reached_at

    @property
    def transport(self) -> str | None:
        return self.nccl.transport if self.nccl else "TCP"

    @property
    def link_bytes_per_s(self) -> float:
        """The links' own rate, or 0 if it is unknown. A GPU fills one RDMA port at most."""
        if self.transport == "TCP":
            mbit = self.interface.rate_mbit if self.interface else None
            return (mbit or 0) * 1e6 / 8
        used = self.nccl.rdma_ports if self.nccl else {}
        ports = [p for p in self.agent.rdma.ports or () if p.device in used and p.state == "ACTIVE"]
        rates = sorted(port.rate_gbit for port in ports if port.rate_gbit)
        return sum(rates[: len(self.agent.gpus)]) * 1e9 / 8

    @property
    def possible_bytes_per_s(self) -> float:
        link = self.link_bytes_per_s
        return min(link, TCP_BYTES_PER_S) if self.transport == "TCP" else link

    def suspect_socket_interfaces(self) -> None:
        """Over TCP, NCCL spreads its data across all that it finds. One that leads nowhere stalls it."""
        if not self.nccl or self.nccl.transport != "TCP" or self.is_unreached_where_it_listens:
            return
        interfaces = self.agent.own.interfaces
        reached = {one.name for one in interfaces if one.address in (self.reached_at or ())}
        unreached = set(self.nccl.socket_interfaces) - reached if reached else set()
        self.interface = next((one for one in interfaces if one.name in unreached), self.interface)


@dataclass(frozen=True)
class Meeting(Trial):
    sides: dict[str, Side] = field(default_factory=dict)
    stage: str | None = None  # The one that did not end.
    has_hung: bool = False


def _addresses(agent: Agent) -> list[str]:
    chosen = agent.own.gloo_interface
    own = sorted(agent.own.interfaces, key=lambda one: one.is_loopback)[:MAX_TRIED]
    return list(dict.fromkeys(one.address for one in (chosen, *own) if one and one.address))


class Turn:
    """The first of `agents` leads. `run` leaves the outcome in `meeting`."""

    meeting: Meeting

    def __init__(self, agents: Sequence[Agent], round_number: int, timeout_s: float) -> None:
        self._agents, self._round, self._timeout_s = agents, round_number, timeout_s
        self._sides = {one.node: Side(one, one.own.gloo_interface) for one in agents}
        self._listener, self._knock = f"{round_number}.listen", f"{round_number}.knock"
        self._ranks = [
            (agent, f"{round_number}.rank{gpu or 0}", gpu)
            for agent in agents
            for gpu in agent.gpus or (None,)
        ]
        self._silent: list[Agent] = []
        self._end_at = time.monotonic() + (TIMEOUTS_IN_A_ROUND - 1) * timeout_s

    def run(self) -> Waiting:
        yield from self._try_plain_tcp()
        if not self._silent and self._are_connected():
            yield from self._all_reduce()
        self.meeting = self._outcome()  # Before the ranks are killed, which makes their peers fail.
        for agent in self._agents:
            agent.order(stop=self._round)
        yield from until(
            lambda: all(one.is_gone or one.has_stopped(self._round) for one in self._agents),
            self._timeout_s,
        )
        if lost := tuple(one.node for one in self._agents if not one.has_stopped(self._round)):
            self.meeting = Meeting(self.meeting.nodes, "lost", culprits=lost, sides=self._sides)

    def _try_plain_tcp(self) -> Waiting:
        """All try the leader, and the leader tries the second."""
        leader, second, *_ = self._agents
        word = os.urandom(8).hex()
        for agent in (leader, second):
            agent.start(
                self._listener, ["listen"], leads=agent is leader, word=word + agent.own.name
            )
        yield from self._until_each_has_said([leader, second], self._listener)
        if self._silent:
            return
        for agent in self._agents:
            peer = second if agent is leader else leader
            agent.start(
                self._knock,
                ["knock"],
                addresses=_addresses(peer),
                needed=peer.own.gloo_interface and peer.own.gloo_interface.address,
                port=peer.step(self._listener).port,
                word=word + peer.own.name,
                within_s=min(limits.CONNECT_S, self._timeout_s / 2),
            )
        yield from self._until_each_has_said(self._agents, self._knock)
        for agent in self._agents:
            self._sides[agent.node].reaches = agent.step(self._knock).reached
        self._sides[leader.node].reached_at = self._sides[second.node].reaches
        self._sides[second.node].reached_at = self._sides[leader.node].reaches

    def _until_each_has_said(self, agents: Sequence[Agent], part: str) -> Waiting:
        def silent() -> list[Agent]:
            return [one for one in agents if "step" not in one.part(part).facts]

        yield from until(
            lambda: all(one.is_gone or one.part(part).exit for one in silent()), self._timeout_s
        )
        self._silent = silent()

    def _are_connected(self) -> bool:
        sides = self._sides.values()
        return all(side.reaches and not side.is_unreached_where_it_listens for side in sides)

    def _all_reduce(self) -> Waiting:
        leader = self._agents[0]
        store_port = leader.step(self._listener).store_port
        for rank, (agent, part, gpu) in enumerate(self._ranks):
            reaches = self._sides[agent.node].reaches or ()
            agent.start(
                part,
                RANK_STAGES,
                store=["127.0.0.1" if agent is leader else reaches[0], store_port],
                rank=rank,
                ranks=len(self._ranks),
                gpu=gpu,
                is_first=gpu in agent.gpus[:1],
            )
        started_at = time.monotonic()
        while not any(agent.is_gone for agent in self._agents):
            journals = self._journals()
            if all(journal.reached("stay") for journal in journals):
                return
            if any(journal.exit or _is_wrong(journal) for journal in journals):
                yield from until(
                    lambda: all(j.exit for j in self._journals()), OTHERS_FAIL_WITHIN_S
                )
                return
            last_message_at = max(started_at, *(journal.last_message_at for journal in journals))
            if time.monotonic() > min(last_message_at + self._timeout_s, self._end_at):
                return
            yield

    def _journals(self) -> list[Journal]:
        return [agent.part(part) for agent, part, _ in self._ranks]

    def _outcome(self) -> Meeting:
        for side in self._sides.values():
            self._read_ranks(side)
        nodes, journals = tuple(self._sides), self._journals()
        places = [RANK_STAGES.index(j.stages[-1].name) if j.stages else 0 for j in journals]
        stage, has_hung = RANK_STAGES[min(places)], not any(journal.exit for journal in journals)

        def failed(fault: Fault, culprits: Sequence[str] = ()) -> Meeting:
            return Meeting(
                nodes,
                fault,
                culprits=tuple(culprits),
                sides=self._sides,
                stage=stage,
                has_hung=has_hung,
            )

        if self._silent:
            stage, has_hung = "listen", not any(side.errors for side in self._sides.values())
            return failed("failed", [agent.node for agent in self._silent])
        if any(map(_is_wrong, journals)):
            return failed("wrong_values")
        result = load(Step, journals[0].facts.get("step"))
        if stage == "stay" and result.size and result.seconds:
            share = 2 * (len(journals) - 1) / len(journals)  # As nccl-tests has it.
            speed = share * result.size / result.seconds
            possible = min(side.possible_bytes_per_s for side in self._sides.values())
            return Meeting(nodes, None, speed, possible_bytes_per_s=possible, sides=self._sides)
        if stage == "large":
            return failed("large_messages_hang" if has_hung else "failed")
        for side in self._sides.values():
            side.suspect_socket_interfaces()
        if culprits := [node for node in nodes if self._chose_wrongly(self._sides[node])]:
            return failed("wrong_interface", culprits)
        if not self._are_connected():
            return failed("unreachable")
        # Until it joins the others, a rank depends on its own node alone.
        ranks = zip(self._ranks, places, journals, strict=True)
        alone = [a.node for (a, _, _), at, j in ranks if at == 0 and (has_hung or j.exit)]
        return failed("failed", list(dict.fromkeys(alone)))

    def _read_ranks(self, side: Side) -> None:
        agent = side.agent
        journals = [agent.part(f"{self._round}.rank{gpu}") for gpu in agent.gpus or (0,)]
        every = (agent.part(self._listener), agent.part(self._knock), *journals)
        side.errors = [stage.error for j in every for stage in j.stages if stage.error]
        lines = [str(line) for j in journals for line in j.facts.get("nccl", {}).values()]
        side.output = "\n".join([*lines, *(j.exit[1] for j in journals if j.exit)])
        if agent.gpus:
            side.nccl = choice_in(Text(side.output))
            if chosen := side.nccl.bootstrap:
                known = (one for one in agent.own.interfaces if one.address == chosen.address)
                side.interface = next(known, chosen)

    def _chose_wrongly(self, side: Side) -> bool:
        """No link could mend it: the address is one that the peer takes for its own."""
        if side.nccl and side.nccl.lacks_interface:
            return True
        if not (side.interface and side.is_unreached_where_it_listens):
            return False
        peers = (agent for agent in self._agents[:2] if agent is not side.agent)
        is_shared = any(side.interface.address in _addresses(peer) for peer in peers)
        return side.interface.is_loopback or is_shared


def _is_wrong(journal: Journal) -> bool:
    return "wrong_at_bytes" in journal.facts.get("step", {})
