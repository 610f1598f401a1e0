"""The finding for each way in which a node's network fails."""

from collections.abc import Collection, Sequence

from kernodeck._engine import engine
from kernodeck._fleet.network.agents import Agent
from kernodeck._fleet.network.meeting import Meeting, Side
from kernodeck._fleet.network.search import Fault
from kernodeck._fleet.node_names import fold
from kernodeck._model.event import Event
from kernodeck._model.evidence import Evidence
from kernodeck._model.network import Interface
from kernodeck._model.report import Finding
from kernodeck._model.text import private
from kernodeck._model.units import rate
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, Tier
from kernodeck._text.phrases import Text

NETWORK_FAILED, NETWORK_SLOW = CAUSES["network_failed"], CAUSES["network_slow"]
NOT_CHECKED, NODE_UNREACHABLE = CAUSES["not_checked"], CAUSES["node_unreachable"]
WRONG_RESULT = CAUSES["wrong_result"]

PLACES = {
    "listen": "while it opened a port",
    "device": "while its GPUs started",
    "join": "while the ranks connected",
    "small": "in a small all-reduce",
    "large": "in a large all-reduce",
}
LINK_STEP = "Have its cable and switch port checked, and let the nodes through its firewall."
MTU_STEP = (
    "Give the nodes and every switch port between them the same MTU. To test a path, run "
    "ping -M do -s SIZE PEER, where SIZE is the MTU less 28."
)
LEFT_OUT = {
    "unable": (
        "The network test needs Linux and a PyTorch with NCCL, or with gloo for --device cpu.",
        "Use --device cpu, or another build of PyTorch.",
    ),
    "in_use": (
        "Its network was not tested, because another program is using its GPUs.",
        "Test it when it is free. --force tests it now, and may leave that program short of memory.",
    ),
    "alone": (
        "Its network was not tested, because no other node was left to test it with.",
        "Mend the other nodes, or name more.",
    ),
}


def named(nodes: Collection[str]) -> str:
    return private(fold(nodes), "another node" if len(nodes) == 1 else "other nodes")


def _library(agent: Agent) -> str:
    return "NCCL" if agent.gpus else "gloo"


def _set_interface(agent: Agent, name: str | None) -> str:
    variable = f"{_library(agent).upper()}_SOCKET_IFNAME"
    if name is None:
        return f"Set {variable} to the interface that joins the nodes. `ip addr` lists them."
    return f"Set {variable}={name} for the job. To test that here, add --env {variable}={name}."


def _reached_on(side: Side, working: Collection[str | None] = ()) -> str | None:
    """The best of the interfaces at which a peer did get an answer."""
    reached = [one for one in side.agent.own.interfaces if one.address in (side.reached_at or ())]
    best = max(reached, key=lambda one: (one.name in working, one.rate_mbit or 0), default=None)
    return best.name if best else None


def lost() -> Finding:
    summary = "The node passed its own check, and then stopped answering in the network test."
    return NODE_UNREACHABLE.finding(summary, "Check again. If it recurs, look at its system log.")


def no_such_interface(agent: Agent) -> Finding:
    summary = f"The interface that {_library(agent)} is told to use has no address on this node."
    names = {one.name for one in agent.own.interfaces if not one.is_loopback}
    return NETWORK_FAILED.finding(
        summary, _set_interface(agent, names.pop() if len(names) == 1 else None)
    )


def slow(own: float, usual: float) -> Finding:
    return NETWORK_SLOW.finding(
        f"Its all-reduces reach {rate(own, 'B/s')} at best, with partners that are fast with "
        f"others. Nodes like it reach {rate(usual, 'B/s')}."
    )


def of_one_node(
    node: str, meetings: Sequence[Meeting], working: Collection[str | None]
) -> tuple[Fault, Finding]:
    """`meetings` place the fault on this node. `working` are the good nodes' interfaces."""
    meeting = next((one for one in meetings if one.fault == "wrong_values"), meetings[-1])
    side, fault = meeting.sides[node], meeting.fault or "failed"
    peers = named({peer for one in meetings for peer in one.nodes} - {node})
    chosen, other = side.interface or Interface(), _reached_on(side, working)
    if fault == "lost":
        return fault, lost()
    if side.nccl and side.nccl.lacks_interface:
        return "wrong_interface", no_such_interface(side.agent)
    # A node with a cut link still answers on a management network, which is no cure.
    is_misplaced = side.is_unreached_where_it_listens and other in set(working) - {
        chosen.name,
        None,
    }
    if fault == "wrong_interface" or (fault == "unreachable" and is_misplaced):
        summary = (
            f"{_library(side.agent)} chose the interface {chosen.name or 'of its host name'}"
            f"{private(f' ({chosen.address})', '')}, at which {peers} cannot reach this node."
        )
        return "wrong_interface", NETWORK_FAILED.finding(summary, _set_interface(side.agent, other))
    if fault == "unreachable":
        where = f" on {chosen.name}" if chosen.name else ""
        summary = (
            f"It cannot connect to its peers{where}, or they to it. That was tried with {peers}."
        )
        return fault, NETWORK_FAILED.finding(
            summary, LINK_STEP, action="configure_host", blame="host"
        )
    if fault == "large_messages_hang":
        mtu = f" The MTU of its {chosen.name} is {chosen.mtu}." if chosen.mtu else ""
        summary = (
            f"Small all-reduces with {peers} pass, and large ones hang. Most often an MTU on the "
            f"way is too small.{mtu}"
        )
        return fault, NETWORK_FAILED.finding(
            summary, MTU_STEP, action="configure_host", blame="host"
        )
    if fault == "wrong_values":
        step = "Keep jobs off this node. Have its network cards, cables and memory tested."
        return fault, WRONG_RESULT.finding(f"All-reduces with {peers} gave wrong values.", step)
    if known := _known_cause([side]):
        return fault, known
    return fault, NETWORK_FAILED.finding(
        f"With {peers}, it {_what_happened(meeting, [side])}", _debug_step(side.agent)
    )


def unplaced(meeting: Meeting, opening: str, next_try: str) -> Finding:
    """For a failure that none of the meeting's nodes can be blamed for."""
    sides = list(meeting.sides.values())
    side, cause = sides[0], NETWORK_FAILED
    if meeting.fault is None:
        what, step = f"reached only {rate(meeting.bytes_per_s or 0, 'B/s')}.", next_try
        cause = NETWORK_SLOW
    elif meeting.fault == "wrong_values":
        what, step = "gave wrong values.", f"Trust no job on these nodes yet. {next_try}"
        cause = WRONG_RESULT
    elif meeting.fault == "large_messages_hang":
        what, step = "passed with small messages, and hung with large ones.", MTU_STEP
    elif meeting.fault == "unreachable":
        what, step = _why_unconnected(sides, next_try)
    elif known := _known_cause(sides):
        what, step = f"failed. {known.summary}", known.next_step or next_try
    else:
        what, step = _what_happened(meeting, sides), _debug_step(side.agent)
    return cause.finding(
        f"{opening} {what} The fault cannot be placed on one node.",
        step,
        confidence="unknown",
        action="investigate",
        blame="environment",
    )


def _why_unconnected(sides: Sequence[Side], next_try: str) -> tuple[str, str]:
    cut_off = [side.agent.node for side in sides[1:] if not side.reaches]
    if len(sides) > 2 and cut_off:
        leader = named([sides[0].agent.node])
        return f"could not connect: {named(cut_off)} cannot reach {leader}.", next_try
    for side in sides:
        if side.is_unreached_where_it_listens and side.interface and (other := _reached_on(side)):
            chosen = side.interface.name
            return (
                f"could not connect on {chosen}, which {_library(side.agent)} chose, though "
                f"{other} works.",
                f"If {chosen} should join the nodes, have its links checked. If not: "
                + _set_interface(side.agent, other),
            )
    return "could not connect.", f"Let the nodes reach each other through any firewall. {next_try}"


def _what_happened(meeting: Meeting, sides: Sequence[Side]) -> str:
    place = PLACES.get(meeting.stage or "", PLACES["large"])
    if meeting.has_hung:
        return f"hung {place}."
    errors = (error for side in (*sides, *meeting.sides.values()) for error in side.errors)
    said = next((": " + error.message.partition("\n")[0][:300].rstrip(".") for error in errors), "")
    return f"failed {place}{private(said, '')}."


def _debug_step(agent: Agent) -> str:
    if agent.gpus:
        return "Test again with --env NCCL_IB_DISABLE=1. If that passes, the fault is in RDMA."
    return "Look at the node's system log and its firewall, then test again."


def _known_cause(sides: Sequence[Side]) -> Finding | None:
    """What the engine makes of the ranks' errors, as it would in a job."""
    for side in sides:
        error = next(iter(side.errors), None)
        text = Text(f"{side.output}\n{error.message if error else ''}")
        event = Event(error=error, text=text, may_concern_gpu=False)
        for finding in engine.explain(Case(Evidence(), event=event))[:1]:
            is_telling = (finding._tier or Tier.UNKNOWN) < Tier.HINTED
            if is_telling and finding.severity == "error" and finding._blame != "program":
                return finding
    return None
