"""`kernodeck explain`."""

import difflib
import os
import sys
from collections.abc import Sequence
from contextlib import suppress

import click
from click.shell_completion import CompletionItem

from kernodeck._discovery.shell import current_shell
from kernodeck._formats import explanation_text as rendering
from kernodeck._formats import json
from kernodeck._logs.files import logs_in, may_be_a_report, text_of
from kernodeck._model.explanation import Explanation
from kernodeck._reports.explanation import explain_code, explain_files, explain_stream
from kernodeck._rules.cause import CAUSES
from kernodeck._support.errors import UsageError
from kernodeck._terminal.output import Terminal


def _complete(ctx: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    known = [CompletionItem(name) for name in CAUSES if name.startswith(typed)]
    return known or [CompletionItem(typed, type="file")]


@click.command("explain")
@click.argument("subject", metavar="CODE|PATH|-", shell_complete=_complete)
@click.argument("more", nargs=-1, metavar="[PATH]...")
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON, safe to share.")
def command(subject: str, more: tuple[str, ...], as_json: bool) -> None:
    """Find what ended a job in its logs. Or explain a saved report, or a code.

    \b
    Examples:
      kernodeck explain train.log
      kernodeck explain logs/job-1234/
      kernodeck explain slurm-1234.out slurm-1234.err.gz
      kernodeck explain driver_too_old
      python -m torch.utils.collect_env 2>&1 | kernodeck explain -
    """
    terminal = Terminal()
    try:
        if more and any(map(_is_saved_by_us, (subject, *more))):  # Those of one job's nodes.
            from kernodeck._reports.nodes import explain_trials

            terminal.write(explain_trials((subject, *more), as_json, terminal.style))
            terminal.exit(0)
        found = (
            explain_files(_logs((subject, *more)), current_shell()) if more else _explained(subject)
        )
    except UsageError as error:
        raise click.UsageError(str(error)) from None
    except KeyboardInterrupt:
        sys.exit(CAUSES["interrupted"].exit_code)
    if as_json:
        terminal.write(json.render(rendering.as_data(found)))
    else:
        terminal.write(rendering.render(found, terminal.style))
    terminal.exit(0)


def _explained(subject: str) -> Explanation:
    name = subject.strip("[]").lower().replace("-", "_")
    if subject in CAUSES or (name in CAUSES and not os.path.lexists(subject)):
        return explain_code(name)
    if subject == "-":
        if sys.stdin is None:
            raise UsageError("standard input is closed")
        return explain_stream(sys.stdin.buffer, current_shell())
    if not os.path.lexists(subject):
        close = difflib.get_close_matches(name, CAUSES, n=1)
        hint = (
            f" Did you mean {close[0]}?" if close else " To explain a text, pipe it to `explain -`."
        )
        raise UsageError(f"{subject[:200]!r} is neither a code nor a file.{hint}")
    if os.path.isdir(subject) and not _trial_in(subject):
        return explain_files(_logs([subject]), current_shell())
    try:
        return explain_stream(_trial_in(subject) or subject, current_shell(), subject)
    except UsageError as error:
        raise UsageError(f"{subject!r}: {error}") from None


def _trial_in(path: str) -> str | None:
    files = (os.path.join(path, name) for name in ("trial.json", "report.json"))
    return next(filter(os.path.isfile, files), None)


def _is_saved_by_us(path: str) -> bool:
    if not os.path.isfile(path):  # A pipe can be read only once.
        return _trial_in(path) is not None
    with suppress(UsageError):
        return path.endswith(".json") and may_be_a_report(next(text_of(path)))
    return False


def _logs(paths: Sequence[str]) -> list[str]:
    found = []
    for path in paths:
        logs = logs_in(path) if os.path.isdir(path) else [path]
        if not logs:
            raise UsageError(
                f"{path!r} holds no file that is named like a log, and no flight recorder's dump "
                "in JSON. Name the files. A pickled dump is never opened, because it can run code"
            )
        found += logs
    return list(dict.fromkeys(found))
