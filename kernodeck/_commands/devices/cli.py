"""`kernodeck devices`."""

from typing import Any

import click

from kernodeck._check.inventory import inventory
from kernodeck._commands.devices import render
from kernodeck._terminal import checking, options
from kernodeck._terminal.output import Terminal, interruptible


@click.command("devices")
@options.shared("python", "timeout", "env", "via", "as_json", "details", "path")
@click.pass_obj
def command(as_module: bool, /, **given: Any) -> None:
    """List each GPU, with its indices, its memory and who holds it.

    \b
    Examples:
      kernodeck devices
      CUDA_VISIBLE_DEVICES=1 kernodeck devices    as a job with that mask sees them
    """
    with options.usage_errors():
        target = options.one_target_of(given, as_module)
        plan, wanted = options.plan_of(given, inventory=True), options.output_of(given)
    terminal = Terminal(wanted.form)
    with interruptible() as cancel:
        found = inventory(checking.check_one(target, plan, terminal, cancel))
        checking.deliver(found, wanted, terminal, render.render, render.as_data)
