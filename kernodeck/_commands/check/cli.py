"""`kernodeck check`."""

from typing import Any

import click

from kernodeck._terminal import checking, options
from kernodeck._terminal.output import Terminal, interruptible


@click.command("check")
@options.shared()
@click.pass_obj
def command(as_module: bool, /, **given: Any) -> None:
    """Diagnose interpreters, up to a verified computation on the GPU.

    \b
    Examples:
      kernodeck                              this project's Python
      kernodeck --python ~/a --python ~/b    two environments, side by side
      kernodeck --all-devices                every GPU
      kernodeck --with extensions,compile    the libraries above torch too
      kernodeck --quick --with extensions    do compiled packages fit?
      kernodeck --via 'docker exec -i web'   inside a container
    """
    with options.usage_errors():
        targets, plan = options.targets_of(given, as_module), options.plan_of(given)
        wanted = options.output_of(given)
    terminal = Terminal(wanted.form)
    if len(targets) == 1:
        with interruptible() as cancel:
            report = checking.check_one(targets[0], plan, terminal, cancel)
            checking.deliver_one(report, wanted, terminal)
        return
    from kernodeck._discovery.environments import Found, distinct, short_name
    from kernodeck._formats import batch
    from kernodeck._model.batch import Batch, Entry

    names = distinct([short_name(target.python) for target in targets])
    with interruptible() as cancel:
        found = list(map(Found, targets, names))
        reports = checking.check_all(found, plan, given["jobs"], terminal, cancel)
        checking.deliver(Batch(tuple(map(Entry, names, reports))), wanted, terminal, batch.render)
