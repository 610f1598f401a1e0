"""Several targets at a terminal: one table, and below it each distinct cause once."""

from collections.abc import Iterator, Sequence

from kernodeck._discovery.environments import Found
from kernodeck._formats import text
from kernodeck._formats.table import table
from kernodeck._formats.text import Style
from kernodeck._model.batch import Batch, Entry
from kernodeck._model.plan import Target
from kernodeck._model.report import Finding, Report
from kernodeck._model.text import listed, printable
from kernodeck._rules.cause import CAUSES

TITLES = ("", "Name", "Python", "PyTorch", "Backend", "Verdict", "")
MAX_NAMES, MAX_COMMANDS = 8, 8
OF_PACKAGES = ("package", "import", "extensions")
ALIKE = ("cpu_build", "torch_missing")


def marks(is_shells: bool, kernels: Sequence[str], target: Target) -> str:
    notes = ["the shell's python"] if is_shells else []
    if target.is_kernel:
        notes.append(f"Jupyter {target.origin}, with its own variables")
    elif kernels:
        label = "Jupyter kernel" if len(kernels) == 1 else "Jupyter kernels"
        notes.append(f"{label} {', '.join(kernels)}")
    return printable("; ".join(notes))


def _warnings(report: Report) -> list[str]:
    """The codes of what is wrong with the packages of an environment that has passed."""
    found = (f for f in report.findings if f.severity == "warning" and f.layer in OF_PACKAGES)
    return list(dict.fromkeys(finding.code for finding in found)) if report.ok else []


def _row(name: str, report: Report | None, excused: bool, notes: str, style: Style) -> list[str]:
    if report is None:
        return [" ", printable(name), "", "", "", "...", notes]
    status = "ok" if report.ok else "skipped" if excused else "failed"
    warnings = _warnings(report)
    known = (report.runtime.python, report.pytorch.version, report.pytorch.backend)
    return [
        style.paint("!", "yellow") if warnings else style.mark(status),
        printable(name),
        *(cell or "-" for cell in known),
        report.code + (style.paint(f", but {', '.join(warnings)}", "yellow") if warnings else ""),
        notes,
    ]


def in_progress(
    found: Sequence[Found], reports: Sequence[Report | None], style: Style, height: int
) -> str:
    """If the table is taller than the terminal, the part where work is going on."""
    done = sum(report is not None for report in reports)
    start = max(0, min(done - height // 2, len(found) - height))
    pairs = list(zip(found, reports, strict=True))[start : start + height]
    rows = [_row(one.name, report, False, "", style) for one, report in pairs]
    return "\n".join([*table(TITLES, rows, style), f"  {done} of {len(found)} checked"])


def render(batch: Batch, style: Style) -> str:
    rows = []
    for entry in batch.entries:
        notes = marks(entry.is_shells, entry.kernels, entry.report._evidence.target)
        rows.append(_row(entry.name, entry.report, entry.excused, notes, style))
    passed = sum(entry.report.ok for entry in batch.entries)
    failed = sum(entry.fails for entry in batch.entries)
    others = len(batch.entries) - passed - failed
    warned = sum(bool(_warnings(entry.report)) for entry in batch.entries)
    tally = f"{passed} passed{f' ({warned} with warnings)' if warned else ''}, {failed} failed"
    tally += f", {others} without PyTorch or not run" if others else ""
    return "\n".join([*table(TITLES, rows, style), "", f"{tally}.", *_causes(batch, style)]) + "\n"


def _causes(batch: Batch, style: Style) -> Iterator[str]:
    groups: dict[object, list[tuple[Entry, Finding]]] = {}
    for entry in batch.entries:
        if entry.excused and entry.report.code != "not_checked":
            continue
        for finding in entry.report.findings:
            # A fault of the machine is one fault, however each build of torch words it.
            shared = finding.layer in ("driver", "devices") or finding.code in ALIKE
            summary = finding._local.summary if finding._local else finding.summary
            setting = finding.next_step if finding.action == "change_setting" else None
            key = (finding.code, None if shared else summary, setting)
            groups.setdefault(key, []).append((entry, finding))
    for members in sorted(groups.values(), key=lambda group: group[0][1].severity != "error"):
        names = [printable(entry.name) for entry, _ in members]
        if len(names) > MAX_NAMES:
            names[MAX_NAMES:] = [f"{len(names) - MAX_NAMES} more"]
        who = listed(names)
        first = members[0][1]
        yield from ("", f"{style.paint(f'[{first.code}]', bold=True)} {style.wrap(who)}")
        alike = len({finding.summary for _, finding in members}) == 1
        yield from (text.cause(first, style) if alike else [style.wrap(CAUSES[first.code].meaning)])
        commands = dict.fromkeys(
            f._local.command for _, f in members if f._local and f._local.command
        )
        yield from text.advice(first, style, list(commands)[:MAX_COMMANDS])


def listing(found: Sequence[Found], style: Style) -> str:
    def row(one: Found) -> list[str]:
        origin = one.target.origin
        notes = (marks(one.is_shells, one.kernels, one.target), one.problem)
        versions = (one.python_version or "-", one.torch.version or "-")
        places = (origin.partition(" in ")[0], one.target.python)
        return list(map(printable, (one.name, *versions, *places, "; ".join(filter(None, notes)))))

    if not found:
        return "No Python environment was found.\n"
    titles = ("Name", "Python", "PyTorch", "Found by", "Path", "")
    return "\n".join(table(titles, list(map(row, found)), style)) + "\n"
