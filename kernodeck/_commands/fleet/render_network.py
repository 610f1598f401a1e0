"""`fleet --network` at a terminal."""

from collections.abc import Mapping

from kernodeck._fleet.network.verdict import Network, NodeResult
from kernodeck._fleet.node_names import fold
from kernodeck._formats.table import table
from kernodeck._formats.text import Style
from kernodeck._model.units import rate

TITLES = ("", "Node", "Interface", "Transport", "Bus bandwidth", "")
MARKS = {"good": "ok", "at_fault": "failed", "unplaced": "failed", "not_tested": "skipped"}
FAULTS = {
    "unreachable": "cannot reach its peers",
    "wrong_interface": "wrong interface",
    "large_messages_hang": "large messages hang",
    "wrong_values": "wrong values",
    "slow": "slow",
    "failed": "failed",
    "lost": "stopped answering",
}


def rows(network: Network, style: Style) -> str:
    backend = "NCCL" if network.backend == "nccl" else "gloo"
    heading = f"Network: {backend}, {network.rounds} round{'s' if network.rounds != 1 else ''}"
    if network.bus_bytes_per_s:
        heading += f". The good nodes together reach {rate(network.bus_bytes_per_s, 'B/s')}"
    cells = [_row(node, style) for node in network.nodes]
    return "\n".join([style.wrap(f"{heading}."), *table(TITLES, cells, style)]) + "\n"


def _row(node: NodeResult, style: Style) -> list[str]:
    speed = rate(node.bus_bytes_per_s, "B/s") if node.bus_bytes_per_s else None
    remark = FAULTS[node.fault] if node.fault else "not tested" if node.state != "good" else ""
    if node.state == "unplaced":
        remark += " (or a peer's fault)"
    known = (cell or "-" for cell in (node.interface, node.transport, speed))
    return [style.mark(MARKS[node.state]), node.name, *known, remark]


def conclusion(network: Network, machines: Mapping[str, str], style: Style) -> str:
    """The verdict, and the lists to paste. Where the nodes are pods, their machines are named."""

    def those(state: str) -> list[str]:
        return [node.name for node in network.nodes if node.state == state]

    at_fault, unplaced = those("at_fault"), those("unplaced")
    sentences = []
    if at_fault:
        where = f", on {fold(machines[pod] for pod in at_fault)}" if machines else ""
        sentences.append(f"The fault is with {fold(at_fault)}{where}.")
    if unplaced:
        sentences.append(f"There is a fault among {fold(unplaced)} that cannot be placed.")
    if network.verdict == "sound":
        sentences.append("The network is sound.")
    elif not sentences:
        is_tested = bool(network.good)
        sentences.append(
            f"The network is sound among {network.good}."
            if is_tested
            else "The network was not tested."
        )
    if lost := [node.name for node in network.nodes if node.fault == "lost"]:
        sentences.append(f"{fold(lost)} stopped answering.")
    lines = [style.paint(style.wrap(" ".join(sentences)), bold=True)]
    if network.good and not machines:
        lines.append(f"  Good nodes: --nodelist={network.good}")
        if network.exclude:
            lines.append(f"  The others: --exclude={network.exclude}")
    elif network.good:
        suspect = {machines[pod] for pod in (*at_fault, *unplaced)}
        lines.append(f"  Good nodes: {fold({machines[pod] for pod in those('good')} - suspect)}")
    return "\n".join(lines) + "\n"
