"""`kernodeck diff`."""

import click

from kernodeck._commands.diff import render
from kernodeck._formats import json
from kernodeck._reports import compare
from kernodeck._support import files
from kernodeck._terminal import options
from kernodeck._terminal.output import Terminal


@click.command("diff")
@click.argument("a")
@click.argument("b")
@options.shared("as_json", "details")
def command(a: str, b: str, as_json: bool, details: bool) -> None:
    """Show what changed between two trials or reports.

    \b
    Example:
      kernodeck diff runs/a runs/b
    """
    with options.usage_errors():
        first, second = compare.read(a), compare.read(b)
    setup = list(compare.setup_changes(first, second))
    outcome = list(compare.outcome_changes(first, second))
    terminal = Terminal()
    if as_json and details:
        files.keep_stdout_private()
    if as_json:
        terminal.write(json.render(render.as_data(setup, outcome, details)))
    else:
        terminal.write(render.render((a, b), setup, outcome, terminal.style))
    terminal.exit(0)
