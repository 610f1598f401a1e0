"""`kernodeck explain`."""

import difflib
import os
import sys

import click
from click.shell_completion import CompletionItem

from kernodeck._collect.shell import current_shell
from kernodeck._commands.explain import render as rendering
from kernodeck._commands.explain.explanation import Explanation, explain_code, explain_stream
from kernodeck._diagnose.catalogue import CAUSES
from kernodeck._formats import json
from kernodeck._model.plan import UsageError
from kernodeck._terminal.output import Terminal


def _complete(ctx: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    known = [CompletionItem(name) for name in CAUSES if name.startswith(typed)]
    return known or [CompletionItem(typed, type="file")]


@click.command("explain")
@click.argument("subject", metavar="CODE|FILE|-", shell_complete=_complete)
@click.argument("more", nargs=-1, metavar="[TRIAL]...")
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON, safe to share.")
def command(subject: str, more: tuple[str, ...], as_json: bool) -> None:
    """Explain a code, a saved report, an error log or collect_env output.

    \b
    Examples:
      kernodeck explain driver_too_old
      kernodeck explain train.log
      kernodeck explain runs/node0 runs/node1
      python -m torch.utils.collect_env 2>&1 | kernodeck explain -
    """
    terminal = Terminal()
    try:
        if more:  # The trials of one job's nodes.
            from kernodeck._commands.run.nodes import explain_trials

            terminal.write(explain_trials((subject, *more), as_json, terminal.style))
            terminal.exit(0)
        found = _explained(subject)
    except UsageError as error:
        raise click.UsageError(str(error)) from None
    except OSError as error:
        raise click.UsageError(f"{subject!r} cannot be read: {error.strerror}") from None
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
    in_a_trial = (os.path.join(subject, file) for file in ("trial.json", "report.json"))
    with open(next(filter(os.path.isfile, in_a_trial), subject), "rb") as file:
        return explain_stream(file, current_shell())
