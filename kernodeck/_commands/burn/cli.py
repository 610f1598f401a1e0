"""`kernodeck burn`."""

from typing import Any

import click

from kernodeck._check.collect import check
from kernodeck._formats import burn_text, text
from kernodeck._model import limits
from kernodeck._terminal import checking, live, options
from kernodeck._terminal.burn_options import burn_options, with_burn
from kernodeck._terminal.output import Terminal, interruptible


@click.command("burn")
@burn_options
@options.shared("python", "device", "expect_gpus", "env", "via")
@click.option(
    "--timeout",
    type=float,
    metavar="S",
    help=f"How long one step may take before it is a hang. Default: {limits.BURN_SILENCE_S:g}.",
)
@options.shared("form", "as_json", "details", "path")
@click.pass_obj
def command(as_module: bool, /, **given: Any) -> None:
    """Load every GPU at once, and see which is wrong, slow or hot.

    \b
    Examples:
      kernodeck burn                                  one minute, on every GPU
      kernodeck burn --seconds 600 --output a.json    ten minutes, with a report to keep
      kernodeck burn --env CUDA_VISIBLE_DEVICES=2,3   two of them
    """
    with options.usage_errors():
        target = options.one_target_of(given, as_module)
        plan = with_burn(options.plan_of(given, hardware=True), given)
        wanted = options.output_of(given)
    terminal = Terminal(wanted.form)
    if terminal.wants_text:
        terminal.write(text.header(target, terminal.style))
    with interruptible() as cancel:
        with live.display(terminal) as show:
            report = check(
                target,
                plan,
                cancel,
                lambda journal: show(lambda: burn_text.progress(journal, plan, terminal.style)),
            )
        checking.deliver_one(report, wanted, terminal, burn_text.render)
