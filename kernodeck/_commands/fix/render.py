"""What `kernodeck fix` says: the change that it proposes, and what came of it."""

import difflib
from collections.abc import Iterable, Iterator, Mapping, Sequence

from kernodeck._fix.conflicts import Conflict
from kernodeck._fix.history import History
from kernodeck._fix.manifests import Rewrite
from kernodeck._fix.outcome import Outcome
from kernodeck._fix.packages import Difference
from kernodeck._fix.processes import Users
from kernodeck._formats.text import Style
from kernodeck._model.change import Change
from kernodeck._model.report import Report
from kernodeck._model.text import listed, local, printable

VERDICTS: dict[Outcome, tuple[str, str]] = {
    "fixed": ("Fixed: the failure is gone, and nothing new failed.", "green"),
    "next_fault": ("That failure is gone, and another one is now reached.", "yellow"),
    "not_helped": ("The fix worked in the copy, but not in the environment itself.", "red"),
    "made_worse": ("The fix broke something that worked before.", "red"),
    "interrupted": ("The change was made, but the check of it was interrupted.", "yellow"),
}


def proposal(
    code: str,
    change: Change,
    changed: Sequence[Difference],
    manifests: Sequence[str],
    rewrite: Rewrite | None,
    style: Style,
) -> str:
    table = [*map(difference, changed)] or [("Reinstall", listed(change.requirements))]
    if change.index_url:
        table.append(("From", change.index_url))
    lines = ["", f"{style.paint('The fix', bold=True)}  [{code}]", *rows(table)]
    if rewrite or any("add" in step for step in change.steps):
        lines += rows([("Edit", f"{manifests[0]}, and its lock file")])
    if rewrite:
        lines += (f"{'':13}{printable(line)}" for line in _changed_lines(rewrite))
    lines += rows([("Run", local(change.command))])
    return "\n".join(lines)


def difference(package: Difference) -> tuple[str, str]:
    if package.before and package.after:
        return "Replace", f"{package.name} {package.before} with {package.after}"
    if package.after:
        return "Install", f"{package.name} {package.after}"
    return "Remove", f"{package.name} {package.before}"


def _changed_lines(rewrite: Rewrite) -> Iterator[str]:
    lines = difflib.unified_diff(rewrite.before.splitlines(), rewrite.after.splitlines(), n=0)
    return (f"{line[0]} {line[1:]}" for line in list(lines)[2:] if line[0] != "@" and line[1:])


def own_builds(builds: Mapping[str, str], style: Style) -> list[str]:
    lines = (f"{name} is {what}. The fix replaces it." for name, what in builds.items())
    return [style.paint(style.wrap(printable(line)), "yellow") for line in lines]


def in_use(users: Users, style: Style) -> list[str]:
    lines = []
    if users.names:
        warning = "These running processes use this environment, and may fail if it changes:"
        lines.append(style.paint(style.wrap(warning), "yellow"))
        lines += rows((str(pid), name) for pid, name in users.names.items())
    if not users.complete:
        lines.append(style.wrap("Not every running process could be looked at in time."))
    return lines


def comparison(before: Report, after: Report, packages: Sequence[Difference]) -> str:
    table = [
        ("", "Before", "After"),
        ("Verdict", before.code, after.code),
        ("Warnings", _warnings(before), _warnings(after)),
        *((p.name, p.before or "not installed", p.after or "not installed") for p in packages),
    ]
    first, second = (max(len(row[column]) for row in table) for column in (0, 1))
    lines = [printable(f"  {label:<{first}}  {old:<{second}}  {new}") for label, old, new in table]
    return "\n".join(["", *lines, ""])


def verdict(outcome: Outcome, broken: Sequence[Conflict], style: Style) -> str:
    sentence, colour = VERDICTS[outcome]
    lines = [style.paint(style.wrap(sentence), colour, bold=True)]
    for conflict in broken:
        found = conflict.found or "none"
        unmet = f"{conflict.package} needs {conflict.requirement}, and {found} is installed."
        lines.append(f"  {printable(unmet)}")
    return "\n".join(lines)


def _warnings(report: Report) -> str:
    return ", ".join(f.code for f in report.findings if f.severity == "warning") or "none"


def how_to_undo(command: str, history: History, style: Style) -> str:
    snapshots = history.snapshots()
    size, runs = sum(one.size for one in snapshots), len({one.record.run for one in snapshots})
    subject = "The undo takes" if runs == 1 else f"The undos of {runs} fixes take"
    kept = f"{subject} {size / 2**20:,.0f} MiB in {history.folder}."
    what = "that folder"
    if history.moved_aside:
        kept += f" Files that may be yours are there too, in {listed(history.moved_aside)}."
        what = "the numbered folders"
    advice = style.wrap(printable(f"{kept} Delete {what} to free the space, or go back with:"))
    return f"\n{advice}\n  {style.paint(command, 'cyan')}"


def rows(table: Iterable[tuple[str, str]]) -> Iterator[str]:
    return (f"  {label:<10} {printable(text)}" for label, text in table)
