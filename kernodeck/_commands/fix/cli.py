"""`kernodeck fix`."""

from typing import TYPE_CHECKING, Any

import click

from kernodeck._terminal import checking, options
from kernodeck._terminal.output import Terminal, interruptible, warn

if TYPE_CHECKING:
    from kernodeck._model.report import Report


@click.command("fix")
@click.option("--yes", is_flag=True, help="Consent to every change, without being asked.")
@click.option("--dry-run", is_flag=True, help="Show the change, and make none.")
@click.option("--undo", is_flag=True, help="Go back to before the last fix.")
@click.option(
    "--replace",
    multiple=True,
    metavar="PACKAGE",
    help="Let --yes replace this editable checkout or fork.",
)
@options.shared(without=("jobs", "form"))
@click.pass_obj
def command(
    as_module: bool, /, yes: bool, dry_run: bool, undo: bool, replace: tuple[str, ...], **given: Any
) -> None:
    """Apply the package fix that the check gives, and prove it. It asks first.

    \b
    Examples:
      kernodeck fix                       this project's environment
      kernodeck fix --dry-run             only show what would change
      kernodeck fix --python ~/env --yes  in a script
      kernodeck fix --undo                put back what the last fix replaced
    """
    from kernodeck._commands.fix import apply
    from kernodeck._commands.fix.dialogue import Dialogue
    from kernodeck._commands.fix.undo import undo as take_back
    from kernodeck._formats import json

    with options.usage_errors():
        target, plan = options.one_target_of(given, as_module), options.plan_of(given)
        wanted = options.output_of(given)
    terminal = Terminal(wanted.form)
    with interruptible() as cancel:
        dialogue = Dialogue(terminal, cancel, yes, dry_run)

        def check() -> "Report":
            return checking.check_one(target, plan, terminal, cancel)

        first = check()
        if undo:
            result = take_back(first, check, dialogue)
        else:
            result = apply.Fixer(first, check, dialogue, replace).run()
    data = result.to_dict(wanted.details)
    if unsaved := checking.save(lambda: data, wanted):
        warn(unsaved.summary)
        data["exit_code"] = 1
    if not terminal.wants_text:
        terminal.write(json.render(data))
    terminal.exit(data["exit_code"])
