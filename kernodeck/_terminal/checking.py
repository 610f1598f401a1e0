"""Runs checks with progress on the terminal, and delivers what they found."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from kernodeck._check.collect import check
from kernodeck._formats import json, text
from kernodeck._model.plan import Plan, Target
from kernodeck._supervise.launch import without_inherited
from kernodeck._support import files
from kernodeck._terminal import live
from kernodeck._terminal.output import Output, Terminal

if TYPE_CHECKING:
    from kernodeck._discovery.environments import Found
    from kernodeck._model.batch import Batch
    from kernodeck._model.report import Finding, Report

Answer = TypeVar("Answer", bound=Any)  # A batch, or a dataclass with a verdict and findings.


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


def data_of(
    answer: "Report | Batch", wanted: Output, further: Sequence[str] = ()
) -> dict[str, Any]:
    """The answer as JSON data. `further` are secrets that its target does not show."""
    if not wanted.details:
        return answer.to_dict()
    from kernodeck._model.batch import Batch
    from kernodeck._reports.secrets import masked

    if not isinstance(answer, Batch):
        return masked(answer, further).to_dict(details=True)
    entries = tuple(replace(entry, report=masked(entry.report)) for entry in answer.entries)
    return replace(answer, entries=entries).to_dict(details=True)


def deliver(
    answer: Answer,
    wanted: Output,
    terminal: Terminal,
    as_text: Callable[[Answer, text.Style], str],
    as_data: Callable[[Answer, Output], object] = data_of,
) -> NoReturn:
    """Write --output, print the answer in the wanted form, and exit with its code."""
    if failure := save(lambda: as_data(answer, wanted), wanted):
        answer = _overruled(answer, failure)
    if wanted.form == "text":
        terminal.write(as_text(answer, terminal.style))
    elif wanted.form == "json":
        terminal.write(json.render(as_data(answer, wanted)))
    else:
        from kernodeck._formats import documents

        terminal.write(documents.render(answer, wanted.form))
    terminal.exit(answer.exit_code)


def deliver_one(
    report: "Report",
    wanted: Output,
    terminal: Terminal,
    as_text: Callable[["Report", text.Style], str] = text.render,
) -> NoReturn:
    """Its text ends with the offer of a fix, if there is one."""

    def with_offer(final: "Report", style: text.Style) -> str:
        from kernodeck._packages.applicable import offer

        # The command inherits those variables too, so it need not spell out their values.
        evidence = replace(final._evidence, target=without_inherited(final._evidence.target))
        return as_text(final, style) + text.offer(offer(replace(final, _evidence=evidence)), style)

    deliver(report, wanted, terminal, with_offer)


def _overruled(answer: Any, failure: "Finding") -> Any:
    from kernodeck._check.build_report import overruled
    from kernodeck._model.batch import Batch

    if not isinstance(answer, Batch):
        return overruled(answer, failure)
    first, *rest = answer.entries
    first = replace(first, report=overruled(first.report, failure), excused=False)
    return replace(answer, entries=(first, *rest))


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
