"""Runs checks with progress on the terminal, and delivers what they found."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from kernodeck._check.collect import check
from kernodeck._formats import json, text
from kernodeck._model.plan import Plan, Target
from kernodeck._supervise.launch import without_inherited
from kernodeck._support import files
from kernodeck._terminal import live
from kernodeck._terminal.output import Output, Terminal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from kernodeck._discovery.environments import Found
    from kernodeck._model.batch import Batch
    from kernodeck._model.report import Finding, Report


def check_one(target: Target, plan: Plan, terminal: Terminal, cancel: threading.Event) -> "Report":
    if terminal.wants_text:
        terminal.write(text.header(target, terminal.style))
    started_at = time.monotonic()
    with live.display(terminal) as show:
        return check(target, plan, cancel, lambda at: show(lambda: live.stage_line(at, started_at)))


def check_all(
    found: Sequence["Found"],
    plan: Plan,
    jobs: int | None,
    terminal: Terminal,
    cancel: threading.Event,
) -> list["Report"]:
    from kernodeck._check.collect.many import check_many
    from kernodeck._formats.batch import in_progress

    with live.display(terminal) as show:
        return check_many(
            [one.target for one in found],
            plan,
            jobs,
            cancel,
            lambda so_far: show(
                lambda: in_progress(found, so_far, terminal.style, terminal.rows - 4)
            ),
        )


def deliver_one(
    report: "Report",
    wanted: Output,
    terminal: Terminal,
    as_text: Callable[["Report", text.Style], str] = text.render,
) -> None:
    from kernodeck._check.build_report import overruled

    if failure := save(lambda: data_of(report, wanted), wanted):
        report = overruled(report, failure)
    if wanted.form == "text":
        terminal.write(as_text(report, terminal.style) + _offer_of_a_fix(report, terminal))
    elif wanted.form == "json":
        terminal.write(json.render(data_of(report, wanted)))
    else:
        from kernodeck._model.batch import Batch, Entry

        terminal.write(_shareable(Batch((Entry("kernodeck", report),)), wanted.form, named=False))
    terminal.exit(report.exit_code)


def _offer_of_a_fix(report: "Report", terminal: Terminal) -> str:
    from kernodeck._packages.applicable import offer

    # The command inherits those variables too, so it need not spell out their values.
    evidence = replace(report._evidence, target=without_inherited(report._evidence.target))
    return text.offer(offer(replace(report, _evidence=evidence)), terminal.style)


def deliver_all(
    batch: "Batch",
    wanted: Output,
    terminal: Terminal,
    as_text: Callable[["Batch", text.Style], str] | None = None,
) -> None:
    from kernodeck._check.build_report import overruled
    from kernodeck._formats.batch import render

    if failure := save(lambda: _data_of_all(batch, wanted), wanted):
        first, *rest = batch.entries
        first = replace(first, report=overruled(first.report, failure), excused=False)
        batch = replace(batch, entries=(first, *rest))
    if wanted.form == "text":
        terminal.write((as_text or render)(batch, terminal.style))
    elif wanted.form == "json":
        terminal.write(json.render(_data_of_all(batch, wanted)))
    else:
        terminal.write(_shareable(batch, wanted.form, named=True))
    terminal.exit(batch.exit_code)


def data_of(report: "Report", wanted: Output, further: Sequence[str] = ()) -> dict[str, Any]:
    """The report as JSON data. `further` are secrets that its target does not show."""
    if not wanted.details:
        return report.to_dict()
    from kernodeck._reports.secrets import masked

    return masked(report, further).to_dict(details=True)


def _data_of_all(batch: "Batch", wanted: Output) -> dict[str, Any]:
    if not wanted.details:
        return batch.to_dict()
    from kernodeck._reports.secrets import masked

    entries = tuple(replace(entry, report=masked(entry.report)) for entry in batch.entries)
    return replace(batch, entries=entries).to_dict(details=True)


def save(data: Callable[[], object], wanted: Output) -> "Finding | None":
    """Write --output, if it was asked for. Returns the finding if that fails."""
    from kernodeck._rules.own import OUTPUT_FAILED

    try:
        if wanted.path is not None:
            mode = files.OWNER_ONLY if wanted.details else files.AS_THE_UMASK_SAYS
            files.write_new(wanted.path, json.render(data()).encode(), mode)
    except OSError as error:
        summary = f"The report could not be written to the --output file: {error.strerror}."
        return OUTPUT_FAILED.finding(summary)
    return None


def _shareable(batch: "Batch", form: str, named: bool) -> str:
    from kernodeck._formats import junit, markdown

    if form == "prometheus":
        from kernodeck._check.health import health_of
        from kernodeck._formats import prometheus

        healths = (
            (health_of(e.report, strict=False), e.name if named else None) for e in batch.entries
        )
        return prometheus.render(
            [prometheus.Sample(h, time.time(), name=name) for h, name in healths]
        )
    if form == "junit":
        return junit.render(batch)
    return "\n".join(markdown.render(e.report, e.name if named else None) for e in batch.entries)
