"""`kernodeck fix`."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from kernodeck._model.plan import Plan, Target
from kernodeck._supervise.launch import LaunchError
from kernodeck._support.errors import UsageError
from kernodeck._terminal import checking, options
from kernodeck._terminal.output import Output, Terminal, interruptible, warn

if TYPE_CHECKING:
    from kernodeck._fix.outcome import Result


@click.command("fix", context_settings={"allow_interspersed_args": False})
@click.argument("argv", nargs=-1, metavar="[-- COMMAND|SCRIPT|-m MODULE [ARGS]...]")
@click.option("--yes", is_flag=True, help="Consent to the search and its change, unasked.")
@click.option("--dry-run", is_flag=True, help="List what would be tried, and try nothing.")
@click.option("--undo", is_flag=True, help="Go back to before the last fix.")
@click.option(
    "--run-for",
    type=float,
    metavar="S",
    help="Stop a trial of the command after S seconds. Default: thrice the failed run, plus 30.",
)
@click.option(
    "--replace",
    "replaceable",
    multiple=True,
    metavar="PACKAGE",
    help="Let the fix replace this editable checkout or fork.",
)
@options.shared(without=("jobs", "form"))
@click.pass_obj
def command(as_module: bool, /, argv: tuple[str, ...], **given: Any) -> None:
    """Make your command or the check work, by changing packages.

    It tries each change in a copy, and asks first.

    \b
    Examples:
      kernodeck fix -- app.py             make this program work
      kernodeck fix --import diffusers    make this import work
      kernodeck fix                       mend what the check finds
      kernodeck fix --dry-run             only list what would be tried
      kernodeck fix --undo                put back what the last fix replaced
    """
    from kernodeck._commands.fix.dialogue import Dialogue
    from kernodeck._commands.fix.mend import Mender
    from kernodeck._commands.fix.undo import undo
    from kernodeck._fix.search.goals import Check, Command, Goal
    from kernodeck._formats import json

    with options.usage_errors():
        target, plan = options.one_target_of(given, as_module), options.plan_of(given)
        _refuse_bad_usage(argv, plan, given)
        target = _target_for(argv, target, bool(given["python"])) if argv else target
        wanted = options.output_of(given)
    terminal = Terminal(wanted.form)
    with interruptible() as cancel, options.usage_errors():
        dialogue = Dialogue(terminal, cancel, given["yes"], given["dry_run"])
        check = partial(checking.check_one, target, terminal=terminal, cancel=cancel)
        if given["undo"]:
            result = undo(check(plan), partial(check, plan), dialogue)
        else:
            goal: Goal = Check(target, plan, cancel, check)
            if argv:
                stdout_to, is_named = 1 if terminal.wants_text else 2, bool(given["python"])
                goal = Command(target, is_named, argv, given["run_for"], stdout_to, cancel, warn)
            result = Mender(goal, dialogue, given["replaceable"]).run()
    data = _data_of(result, wanted, argv, target)
    if unsaved := checking.save(lambda: data, wanted):
        warn(unsaved.summary)
        data["exit_code"] = 1
    if not terminal.wants_text:
        terminal.write(json.render(data))
    terminal.exit(data["exit_code"])


def _refuse_bad_usage(argv: tuple[str, ...], plan: Plan, given: dict[str, Any]) -> None:
    if given["run_for"] is not None and not (argv and 0 < given["run_for"] < float("inf")):
        raise UsageError("--run-for needs a command, and more than 0 seconds")
    if argv and given["undo"]:
        raise UsageError("--undo takes no command")
    if argv and (plan != Plan() or given["via"] is not None):
        raise UsageError(
            "a command cannot go with --via or the options of a check, such as --device"
        )


def _target_for(argv: tuple[str, ...], target: Target, python_was_named: bool) -> Target:
    from kernodeck._jobs.watching.command_line import resolve, target_for

    target = target_for(target, argv)
    with suppress(LaunchError):  # A Python that cannot start gets a verdict, as in a check.
        resolve(argv, target, python_was_named)
    return target


def _data_of(
    result: "Result", wanted: Output, argv: tuple[str, ...], target: Target
) -> dict[str, Any]:
    from kernodeck._reports import secrets

    hidden = [*secrets.in_arguments(argv), *secrets.given_to(target)]
    for number, attempt in enumerate(result.attempts):
        trials = (
            replace(trial, error=trial.error and secrets.masked_text(trial.error, hidden))
            for trial in attempt.trials
        )
        result.attempts[number] = replace(attempt, trials=tuple(trials))
    return result.to_dict(wanted.details, lambda report: checking.data_of(report, wanted, hidden))
