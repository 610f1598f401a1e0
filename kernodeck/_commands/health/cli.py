"""`kernodeck health`."""

import os
from itertools import pairwise
from typing import Any, NoReturn

import click

from kernodeck._commands.health.conventions import CONVENTIONS, exit_code
from kernodeck._formats import json
from kernodeck._formats.health_line import fitted, line
from kernodeck._health.shared_check import SharedCheck
from kernodeck._support import files
from kernodeck._support.errors import UsageError
from kernodeck._terminal import options
from kernodeck._terminal.output import Terminal, interruptible, warn

DAY_S = 86_400


def _exit(code: int) -> NoReturn:
    """Skip Python's shutdown, which changes the code if a stream is full or PYTHONINSPECT is set."""
    os._exit(code)


def _give_up(code: str, message: str, convention: str) -> NoReturn:
    Terminal().write(fitted(code, message))
    warn(message)
    _exit(CONVENTIONS.get(convention, CONVENTIONS["docker"]).unknown)


class _HealthCommand(click.Command):
    """Bad usage and our own failures get the convention's code, and not click's 2 or Python's 1."""

    def invoke(self, ctx: click.Context) -> None:
        try:
            super().invoke(ctx)
        except UsageError as error:
            _give_up("usage_error", str(error), ctx.params["convention"])
        except KeyboardInterrupt:
            _give_up("interrupted", "The check was interrupted.", ctx.params["convention"])
        except Exception as error:
            _give_up(
                "internal_error", f"kernodeck itself failed: {error!r}", ctx.params["convention"]
            )

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        words = [part for word in args for part in word.split("=", 1)]
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            named = (after for word, after in pairwise(words) if word == "--convention")
            _give_up("usage_error", error.format_message(), next(named, ""))


@click.command("health", cls=_HealthCommand)
@options.shared(*options.PROBING)
@options.NO_HARDWARE
@options.STRICT
@options.CLAIM_EXCLUSIVE
@click.option(
    "--convention",
    type=click.Choice(list(CONVENTIONS)),
    default="docker",
    help="Whose exit codes to use. Default: docker, which is Kubernetes' too.",
)
@click.option(
    "--max-age", type=float, default=0, metavar="S", help="Reuse a result up to S seconds old."
)
@click.option(
    "--textfile", metavar="FILE", help="Also replace this file with the metrics, atomically."
)
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json", "prometheus"]),
    help="Default: text, one line.",
)
@options.shared("as_json", "details", "path")
@click.pass_obj
def command(
    as_module: bool, /, convention: str, max_age: float, textfile: str | None, **given: Any
) -> None:
    """A one-line probe for Docker, Kubernetes, Nagios or Slurm.

    \b
    Examples:
      kernodeck health --quick --max-age 20
      kernodeck health --quick --all-devices --convention slurm
    """
    target, plan = options.one_target_of(given, as_module), options.plan_of(given, hardware=True)
    if not 0 <= max_age <= DAY_S:
        raise UsageError(f"--max-age must be 0 to {DAY_S} seconds")
    wanted = options.output_of(given)
    probe = SharedCheck(target, plan)
    if not probe.is_shared:
        warn("there is no private temporary folder, so results are not shared between probes")
    with interruptible() as cancel:
        result = probe.result(max_age, cancel)
    # The rules and the model have loaded while the workers ran.
    from kernodeck._check import build_report
    from kernodeck._check.health import health_of
    from kernodeck._rules.own import OUTPUT_FAILED
    from kernodeck._terminal.checking import data_of, save

    health = health_of(result.report, given["strict"])

    def metrics() -> str:
        from kernodeck._formats import prometheus

        return prometheus.render([prometheus.Sample(health, result.finished_at, result.duration_s)])

    failure = save(lambda: data_of(result.report, wanted), wanted)
    try:
        if textfile is not None:
            files.replace_file(textfile, metrics().encode())
    except OSError as error:
        failure = OUTPUT_FAILED.finding(f"--textfile could not be written: {error.strerror}.")
    if failure:
        warn(failure.summary)
        if health.healthy:  # A fault of the GPU's matters more than one of ours.
            health = health_of(build_report.overruled(result.report, failure), given["strict"])
    terminal = Terminal()
    if wanted.form == "json":
        terminal.write(json.render(data_of(health.report, wanted)))
    elif wanted.form == "prometheus":
        terminal.write(metrics())
    else:
        performance_data = f"|time={result.duration_s:.2f}s" if convention == "nagios" else ""
        terminal.write(line(health, performance_data))
    _exit(exit_code(health, CONVENTIONS[convention]))
