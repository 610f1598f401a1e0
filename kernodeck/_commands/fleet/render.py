"""A fleet at a terminal."""

from collections.abc import Iterator, Mapping

from kernodeck._check.health import missed_sensors, unchecked_gpus
from kernodeck._fleet.node_names import fold
from kernodeck._fleet.summary import FACTS, Group, Oddity, failed_gpus, warnings_of
from kernodeck._formats import text
from kernodeck._formats.table import table
from kernodeck._model.report import Finding
from kernodeck._model.text import printable

BAR = 30


def progress(done: int, total: int, failed: int, style: text.Style) -> str:
    return f"  {style.bar(done / total, BAR)} {done} of {total} nodes, {failed} failed"


def render(groups: list[Group], oddities: list[Oddity], style: text.Style) -> str:
    lines = [f"  {style.mark(_status(group))} {group.nodes}: {group.code}" for group in groups]
    if oddities:
        lines += ["", "Odd ones out:", *map(_oddity, oddities)]
    if warnings := warnings_of(entry for group in groups for entry in group._members):
        lines += ["", "Warnings:", *(line for each in warnings for line in _warning(*each, style))]
    passed = sum(group.count for group in groups if _status(group) == "ok")
    lines += ["", f"{passed} of {sum(group.count for group in groups)} nodes passed."]
    lines += map(style.wrap, _left_out(groups))
    return "\n".join([*lines, *(line for group in groups for line in _cause(group, style))]) + "\n"


def machines_of(groups: list[Group], machines: Mapping[str, str], style: text.Style) -> str:
    """The Kubernetes node that each pod is on."""
    rows = [
        [style.mark(_status(group)), entry.name, machines.get(entry.name, "none yet"), group.code]
        for group in groups
        for entry in group._members
    ]
    return "\n".join(table(("", "Pod", "Node", "Verdict"), rows, style)) + "\n"


def _left_out(groups: list[Group]) -> Iterator[str]:
    """What the nodes that passed were not checked for."""
    passed = [entry for group in groups for entry in group._members if entry.report.ok]
    if nodes := [entry.name for entry in passed if unchecked_gpus(entry.report)]:
        yield f"On {fold(nodes)}, only one GPU was checked. To check every GPU, add --all-devices."
    if nodes := [entry.name for entry in passed if missed_sensors(entry.report)]:
        yield f"On {fold(nodes)}, the GPUs' sensors and error counters could not all be read."


def _status(group: Group) -> str:
    status = group._members[0].report.status
    return "skipped" if status == "error" else status


def _oddity(odd: Oddity) -> str:
    others = "as many other" if odd._tied else "most"
    unit = " W" if odd.fact.endswith("_w") else ""
    own = f"{FACTS[odd.fact]} is {odd.value}{unit}"
    return f"    {odd.nodes}: {own}. On {others} nodes it is {odd.usual}{unit}."


def _warning(finding: Finding, nodes: list[str], style: text.Style) -> Iterator[str]:
    example = f" (as seen on {printable(nodes[0])})" if len(nodes) > 1 else ""
    yield f"    [{finding.code}] {fold(nodes)}{example}"
    wording = finding._local or finding
    yield "      " + style.wrap(f"{wording.summary} {wording.next_step}", 6)


def _cause(group: Group, style: text.Style) -> Iterator[str]:
    report, node = group._members[0].report, printable(group._members[0].name)
    if not report.ok:
        example = f" (as seen on {node})" if group.count > 1 else ""
        yield from ("", f"{style.paint(f'[{group.code}]', bold=True)} {group.nodes}{example}")
        yield from text.cause(report.findings[0], style)
        yield from (f"  {nodes}: {gpus}" for gpus, nodes in failed_gpus(group).items())
        yield from text.last_words(report._evidence.run)
        yield from text.advice(report.findings[0], style)
