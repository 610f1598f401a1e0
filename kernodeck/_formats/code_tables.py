"""docs/codes.md: every code, Xid and SXid, from the knowledge."""

from collections.abc import Iterable, Iterator

from kernodeck._gpu import xids
from kernodeck._rules.cause import CAUSES, EXIT_MEANINGS


def page() -> str:
    lines = [
        "# Codes",
        "",
        "`make docs` writes this page from `kernodeck/_knowledge/causes.toml`. A finding's own text is",
        "more exact than the general next step given here.",
    ]
    for exit_code, meaning in EXIT_MEANINGS.items():
        lines += ["", f"## Exit {exit_code}: {meaning}", ""]
        lines += ["| Code | Meaning | Next step | Action | Blame |", "|---|---|---|---|---|"]
        lines += [
            f"| `{code.name}` | {code.meaning} | {code.remedy} | `{code.action}` | {code.blame} |"
            for _, code in sorted(CAUSES.items())
            if code.exit_code == exit_code
        ]
    return "\n".join([*lines, *_xids()]) + "\n"


def _xids() -> Iterator[str]:
    yield from ("", "## Xids and SXids", "")
    yield "From `kernodeck/_knowledge/xids.toml`. [Hardware](hardware.md#xids) says when a line counts."
    yield from _table("Xid", xids.table("xid"))
    yield from _table("SXid", xids.table("sxid"))


def _table(title: str, entries: dict[int, xids.Entry]) -> Iterator[str]:
    numbers: dict[xids.Entry, list[int]] = {}
    for number, entry in sorted(entries.items()):
        numbers.setdefault(entry, []).append(number)
    yield from ("", f"| {title} | Meaning | First action |", "|---|---|---|")
    for (meaning, remedy, _), own in numbers.items():
        yield f"| {_spans(own)} | {meaning[0].upper()}{meaning[1:]} | {remedy.value} |"


def _spans(numbers: Iterable[int]) -> str:
    """`1, 2, 4 to 6`."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][-1] == number - 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    return ", ".join(
        f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs
    )
