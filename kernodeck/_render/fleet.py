"""A fleet at a terminal."""

from collections.abc import Iterator

from kernodeck._fleet.summary import Group, Oddity
from kernodeck._model.text import printable
from kernodeck._render import text

BAR = 30
FACTS = {"driver": "driver", "torch": "PyTorch", "gpu_count": "GPU count"}


def progress(done: int, total: int, failed: int, style: text.Style) -> str:
    filled = BAR * done // total
    bar = ("█" if style.unicode else "#") * filled + ("░" if style.unicode else "-") * (
        BAR - filled
    )
    return f"  {bar} {done} of {total} nodes, {failed} failed"


def render(groups: list[Group], oddities: list[Oddity], style: text.Style) -> str:
    lines = [
        f"  {style.mark('ok' if group._first.report.ok else 'failed')} {group.nodes}: {group.code}"
        for group in groups
    ]
    if oddities:
        lines += ["", "Odd ones out:"]
        lines += [
            f"    {o.nodes}: {FACTS[o.fact]} {o.value}, where most have {o.usual}" for o in oddities
        ]
    passed = sum(group.count for group in groups if group._first.report.ok)
    lines += ["", f"{passed} of {sum(group.count for group in groups)} nodes passed."]
    return "\n".join([*lines, *(line for group in groups for line in _cause(group, style))]) + "\n"


def _cause(group: Group, style: text.Style) -> Iterator[str]:
    report, node = group._first.report, printable(group._first.name)
    if not report.ok:
        example = f" (as seen on {node})" * (group.count > 1)
        yield from ("", f"{style.paint(f'[{group.code}]', bold=True)} {group.nodes}{example}")
        yield from text.cause(report.findings[0], style)
        yield from text.last_words(report._evidence.run)
        yield from text.advice(report.findings[0], style)
