"""Connects to all the nodes at once, and leads them through the rounds."""

import threading
import time
from collections.abc import Callable, Mapping

from kernodeck._fleet.network.agents import Agent, Waiting, request_for, until
from kernodeck._fleet.network.meeting import Meeting, Turn
from kernodeck._fleet.network.search import Member, Search
from kernodeck._fleet.node_check import Answer, Dispatch, Route, Unreached
from kernodeck._model import limits
from kernodeck._model.plan import Plan, Target
from kernodeck._model.report import Report
from kernodeck._supervise.transcript import Transcript

HEARTBEAT_S = 1.0
LEAVE_WITHIN_S = 3.0


class Preflight:
    """Afterwards, each node that passed its own check is in `search.members` or in `left_out`."""

    def __init__(self, target: Target, plan: Plan, show: Callable[[str], None]) -> None:
        self.plan, self._show = plan, show
        self.request = request_for(target, plan)
        self.agents: dict[str, Agent] = {}
        self.search: Search[Meeting] = Search({})
        self.left_out: dict[str, str] = {}  # Each with the key of its reason.
        self.answers: dict[str, Answer | Unreached] = {}
        self.is_complete = False
        self._members: dict[str, Member] = {}
        self._hang_up = threading.Event()
        self._beat_at = 0.0

    def admit(self, node: str, report: Report, machine: str, is_in_use: bool) -> None:
        gpus = [gpu for gpu in report.devices if gpu.status == "ok"]
        if report.runtime.system != "Linux" or not (gpus or self.plan.device == "cpu"):
            self.left_out[node] = "unable"
        elif is_in_use:
            self.left_out[node] = "in_use"
        else:
            self.agents[node] = Agent(node, tuple(gpu.index for gpu in gpus))
            self._members[node] = Member(tuple(sorted(str(gpu.name) for gpu in gpus)), machine)

    def run(self, route: Route, cancel: threading.Event) -> None:
        script = self._script()

        def dialogue(connected: Mapping[str, Transcript]) -> dict[str, bytes]:
            for node, transcript in connected.items():
                self.agents[node].journal = transcript.journal
            if cancel.is_set() or next(script, "over") == "over":
                self._hang_up.set()
            return self._unsent()

        if len(self.agents) < 2:
            self.left_out |= dict.fromkeys(self.agents, "alone")
            self.is_complete = True
        elif not cancel.is_set():
            dispatch = Dispatch(self.request, self._hang_up, self._note_end, dialogue)
            route.call(list(self.agents), dispatch)
            for _ in () if cancel.is_set() else script:  # If all are gone, nothing in it waits.
                pass

    def _note_end(self, node: str, answer: Answer | Unreached) -> None:
        self.agents[node].is_gone = True
        if not self._hang_up.is_set():
            self.answers[node] = answer

    def _unsent(self) -> dict[str, bytes]:
        beats = time.monotonic() > self._beat_at + HEARTBEAT_S
        self._beat_at = time.monotonic() if beats else self._beat_at
        lines = {}
        for node, agent in self.agents.items():
            if agent.has_spoken and (agent.unsent or beats):
                lines[node], agent.unsent = agent.unsent or b"\n", b""
        return lines

    def _script(self) -> Waiting:
        yield from self._gather()
        while groups := self.search.next_round():
            yield from self._round(groups)
        self.is_complete = True
        present = [agent for agent in self.agents.values() if agent.has_spoken]
        for agent in present:
            agent.order(leave=True)
        yield from until(lambda: all(agent.is_gone for agent in present), LEAVE_WITHIN_S)

    def _gather(self) -> Waiting:
        """It waits for as long as agents keep arriving: only some connect at a time."""
        agents, count = self.agents.values(), None

        def arrived() -> int:
            return sum(agent.has_spoken or agent.is_gone for agent in agents)

        def has_changed() -> bool:
            self._show(f"Network: PyTorch is ready on {arrived()} of {len(agents)} nodes")
            return arrived() != count

        while has_changed() and (count := arrived()) < len(agents):
            yield from until(has_changed, limits.CONNECT_S + 2 * self.plan.timeout)
        for agent in agents:
            agent.note_introduction()
            if not agent.has_spoken:
                self.left_out[agent.node] = "silent"
            elif not agent.own.is_able:
                self.left_out[agent.node] = "unable"
            elif not agent.gpus and agent.own.gloo_interface is None:
                self.left_out[agent.node] = "no_interface"
        self.search = Search({n: one for n, one in self._members.items() if n not in self.left_out})

    def _round(self, groups: list[tuple[str, ...]]) -> Waiting:
        number, started_at = self.search.rounds + 1, time.monotonic()
        turns = [
            Turn([self.agents[n] for n in group], number, self.plan.timeout) for group in groups
        ]
        running = [turn.run() for turn in turns]
        while running := [one for one in running if next(one, "over") != "over"]:
            done = f"{len(turns) - len(running)} of {len(turns)} pairs done"
            what = f"{len(groups[0])} nodes together" if len(groups[0]) > 2 else done
            self._show(f"Network, round {number}: {what}, {time.monotonic() - started_at:.0f} s")
            yield
        self.search.record([turn.meeting for turn in turns])
