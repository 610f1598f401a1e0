"""From the rounds to a result for each node, and one for the network."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from kernodeck._check.build_report import status_of
from kernodeck._fleet.network import faults
from kernodeck._fleet.network.meeting import Meeting, Side
from kernodeck._fleet.network.preflight import Preflight
from kernodeck._fleet.network.search import Fault
from kernodeck._fleet.node_check import Unreached
from kernodeck._fleet.node_names import fold
from kernodeck._model.report import Failure, Finding, Report, Stage
from kernodeck._model.units import rate
from kernodeck._rules.cause import CAUSES
from kernodeck._rules.network_fallback import fallback

STAGE = "network"
LINK_SHARE = 0.3  # Of the links' own rate. Sound clusters reach 0.75 to 0.95 of it.
MORE_NODES = "Test again with at least two more nodes that are known to work."
BETWEEN = (
    "Have the switches between these nodes checked. To narrow it down, test each half of them."
)

State = Literal["good", "at_fault", "unplaced", "not_tested"]
Verdict = Literal["sound", "node_at_fault", "unplaced", "incomplete"]
# The first state that any node has gives the verdict.
VERDICTS: dict[State, Verdict] = {
    "at_fault": "node_at_fault",
    "unplaced": "unplaced",
    "not_tested": "incomplete",
    "good": "sound",
}


@dataclass(frozen=True)
class NodeResult:
    name: str
    state: State
    fault: Fault | None = None
    interface: str | None = None
    transport: str | None = None
    bus_bytes_per_s: int | None = None  # Of its best pair.
    _findings: tuple[Finding, ...] = ()


@dataclass(frozen=True)
class Network:
    backend: Literal["nccl", "gloo"]
    verdict: Verdict
    rounds: int
    bus_bytes_per_s: int | None  # Of the good nodes together.
    good: str
    exclude: str
    nodes: tuple[NodeResult, ...]


def judge(preflight: Preflight, reports: dict[str, Report]) -> Network:
    """`reports` are the nodes' own checks."""
    of_nodes = _Judge(preflight)
    nodes = tuple(
        of_nodes.result(node) if report.ok else NodeResult(node, "not_tested")
        for node, report in reports.items()
    )
    states, together = {node.state for node in nodes}, preflight.search.together
    return Network(
        backend="gloo" if preflight.plan.device == "cpu" else "nccl",
        verdict=next(verdict for state, verdict in VERDICTS.items() if state in states),
        rounds=preflight.search.rounds,
        bus_bytes_per_s=round(together.bytes_per_s) if together and together.bytes_per_s else None,
        good=fold(node.name for node in nodes if node.state == "good"),
        exclude=fold(node.name for node in nodes if node.state != "good"),
        nodes=nodes,
    )


def with_network(report: Report, result: NodeResult) -> Report:
    """A node's own report, with the network as its last stage."""
    findings = [replace(finding, _stage=STAGE) for finding in result._findings]
    errors = [finding for finding in findings if finding.severity == "error"]
    status: Literal["ok", "failed", "skipped"] = "failed" if errors else "ok"
    stage = Stage(name=STAGE, status=status if report.ok else "skipped", duration_s=None)
    report = replace(report, stages=(*report.stages, stage), findings=(*findings, *report.findings))
    if not errors:
        return report
    exit_code = CAUSES[errors[0].code].exit_code_of_failure
    return replace(
        report,
        status=status_of(exit_code),
        code=errors[0].code,
        exit_code=exit_code,
        stage=STAGE,
        failure=Failure(kind="wrong_result" if result.fault == "wrong_values" else "error"),
    )


class _Judge:
    def __init__(self, preflight: Preflight) -> None:
        self._preflight, self._search = preflight, preflight.search
        self._now = self._search.standing()
        self._together = self._search.together
        self._sides: dict[str, Side] = {}  # Of each node's best meeting, or else of its last.
        self._speeds: dict[str, float] = {}
        meetings = [*self._search.culprits.values(), *self._search.pairs]
        for meeting in sorted(meetings, key=lambda meeting: meeting.bytes_per_s or 0):
            self._sides |= meeting.sides
            if meeting.bytes_per_s:
                self._speeds |= dict.fromkeys(meeting.nodes, meeting.bytes_per_s)
        self._speeds |= self._now.best
        chosen = (self._sides[node].interface for node in self._now.good)
        self._working = {interface.name for interface in chosen if interface}
        self._failure_of_all = None
        if self._together and self._together.fault and not self._together.culprits:
            count = len(self._together.nodes)
            opening = f"Each of {count} nodes passed in a pair, but their all-reduce together"
            self._failure_of_all = faults.unplaced(self._together, opening, BETWEEN)

    def result(self, node: str) -> NodeResult:
        state, fault, finding = self._state(node)
        side, speed = self._sides.get(node), self._speeds.get(node)
        if side is None:
            return NodeResult(node, state, fault, _findings=(finding,) if finding else ())
        warnings = self._warnings(side) if state == "good" else ()
        agent = side.agent
        fell_back = fallback(side.nccl, agent.rdma, agent.variables) if side.nccl else None
        return NodeResult(
            node,
            state,
            fault,
            interface=side.interface.name if side.interface else None,
            transport=side.transport,
            bus_bytes_per_s=round(speed) if speed else None,
            _findings=tuple(filter(None, (finding, fell_back, *warnings))),
        )

    def _state(self, node: str) -> tuple[State, Fault | None, Finding | None]:
        if not self._preflight.is_complete:
            return "not_tested", None, CAUSES["interrupted"].finding()
        if node in self._preflight.left_out:
            return self._left_out(node)
        failures = self._now.failures.get(node, [])
        if node in self._now.at_fault:
            fault, finding = self._fault_of(node, failures)
            # A connection can break for reasons that are not the network's, such as a cancelled job.
            return "not_tested" if fault == "lost" else "at_fault", fault, finding
        if node in self._now.good:
            # Wrong values that did not come again are still wrong, unless the partner is to blame.
            failures = [one for one in self._unexplained(node) if one.fault == "wrong_values"]
            if not failures and self._together and self._failure_of_all:
                return "unplaced", self._together.fault, self._failure_of_all
            if not failures:
                return "good", None, None
        if not failures:
            return "not_tested", None, faults.NOT_CHECKED.finding(*faults.LEFT_OUT["alone"])
        last = failures[-1]
        opening = f"The all-reduce of {faults.named(last.nodes)}"
        return "unplaced", last.fault or "slow", faults.unplaced(last, opening, MORE_NODES)

    def _left_out(self, node: str) -> tuple[State, Fault | None, Finding]:
        reason, answer = self._preflight.left_out[node], self._preflight.answers.get(node)
        if reason == "no_interface":
            finding = faults.no_such_interface(self._preflight.agents[node])
            return "at_fault", "wrong_interface", finding
        if reason != "silent":
            return "not_tested", None, faults.NOT_CHECKED.finding(*faults.LEFT_OUT[reason])
        # A quick check has not imported torch, so that may fail only now.
        if isinstance(answer, Unreached) or (
            answer and not answer.transcript.journal.reached(STAGE)
        ):
            report = self._preflight.request.report(answer)
            if not report.ok:
                return "not_tested", None, report.findings[0]
        return "not_tested", "lost", faults.lost()

    def _fault_of(self, node: str, failures: list[Meeting]) -> tuple[Fault, Finding]:
        if node in self._search.culprits:
            failures = [self._search.culprits[node]]
        elif with_the_good := [one for one in failures if not self._now.good.isdisjoint(one.nodes)]:
            failures = with_the_good
        if hard := [one for one in failures if one.fault]:
            return faults.of_one_node(node, hard, self._working)
        usual = self._now.usual[self._search.members[node].kind]
        return "slow", faults.slow(self._now.best[node], usual)

    def _unexplained(self, node: str) -> list[Meeting]:
        """Its failures with nodes that are good too."""
        failures = self._now.failures.get(node, [])
        return [one for one in failures if one.fault and self._now.good.issuperset(one.nodes)]

    def _warnings(self, side: Side) -> Iterator[Finding]:
        node = side.agent.node
        for meeting in self._unexplained(node)[:1]:
            opening = f"{faults.named(meeting.nodes)} each passed with another node. Their own pair"
            step = "Test again. If it recurs, have the switches between the two checked."
            yield replace(faults.unplaced(meeting, opening, step), severity="warning")
        usual = self._now.usual.get(self._search.members[node].kind)
        # Pairs are neighbours, so only the collective of all need cross a slow link between switches.
        speeds = {"in pairs": usual, "all together": self._together and self._together.bytes_per_s}
        least = LINK_SHARE * side.possible_bytes_per_s
        slow = [(speed, how) for how, speed in speeds.items() if speed and speed < least]
        for speed, how in slow[:1]:
            yield faults.NETWORK_SLOW.finding(
                f"Nodes like this one reach {rate(speed, 'B/s')} {how}, on links that carry "
                f"{rate(side.link_bytes_per_s, 'B/s')}. No one node is to blame.",
                "Look for other traffic, and for a limit in the switches or the provider's plan.",
                severity="warning",
                action="investigate",
                blame="environment",
            )
