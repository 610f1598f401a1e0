"""`kernodeck attach`."""

import sys
from typing import Any

import click

from kernodeck._commands.attach import render
from kernodeck._jobs.attaching.report import report_on
from kernodeck._jobs.attaching.watch import watch
from kernodeck._reports.secrets import without_secrets
from kernodeck._rules.own import INTERRUPTED
from kernodeck._terminal import checking, options
from kernodeck._terminal.output import Terminal, interruptible


@click.command("attach")
@click.argument("pid", type=click.IntRange(1, 2**31 - 1), metavar="PID")
@click.option(
    "--seconds",
    type=click.IntRange(1, 600),
    default=3,
    metavar="N",
    help="How long to watch. Default: 3.",
)
@options.shared("as_json", "details", "path")
def command(pid: int, seconds: int, **given: Any) -> None:
    """Look at a job that is already running, and change nothing.

    \b
    Examples:
      kernodeck attach 4242                 the launcher, such as torchrun, and all below it
      kernodeck attach 4242 --seconds 60    for a job whose steps are slow
    """
    with options.usage_errors(), interruptible() as cancel:
        wanted = options.output_of(given)
        try:
            job = watch(pid, seconds, cancel)
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED.exit_code)
    checking.deliver(
        report_on(without_secrets(job)),
        wanted,
        Terminal(wanted.form),
        lambda report, style: render.header(pid, seconds, style) + render.render(report, style),
        lambda report, wanted: report.to_dict(details=wanted.details),
    )
