"""`kernodeck check`."""

import time
from typing import Any

import click

from kernodeck._check import check
from kernodeck._check.targets import default_python, split_wrapper
from kernodeck._cli import live, output
from kernodeck._cli.terminal import Terminal, interruptible
from kernodeck._model.plan import DEFAULT_TIMEOUT_S, DEVICES, Plan, Target, UsageError
from kernodeck._render import json, text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from kernodeck._model.report import Report

FORMATS = ("text", "json", "markdown")


@click.command("check")
@click.option("--python", metavar="P", help="Interpreter path, environment folder or name on PATH.")
@click.option(
    "--device",
    type=click.Choice(DEVICES),
    default="gpu",
    help="Default: gpu, whichever backend the build has.",
)
@click.option(
    "--device-index", type=int, default=0, metavar="N", help="Which GPU, as torch numbers them."
)
@click.option(
    "--timeout",
    type=float,
    default=DEFAULT_TIMEOUT_S,
    metavar="S",
    help="5 to 120 seconds for the whole check. Default: 30.",
)
@click.option("--host-check", is_flag=True, help="Also ask nvidia-smi.")
@click.option(
    "--env", multiple=True, metavar="NAME=VALUE", help="Set a variable for the target only."
)
@click.option(
    "--via", metavar="CMD", help="Start the interpreter through a wrapper, such as 'ssh gpu7'."
)
@click.option(
    "--format",
    "form",
    type=click.Choice(FORMATS),
    help="Default: text. The others are safe to share.",
)
@click.option("--json", "as_json", is_flag=True, help="Short for --format json.")
@click.option("--details", is_flag=True, help="Add paths, variables and raw errors to the JSON.")
@click.option("--output", "path", metavar="FILE", help="Also write the JSON report to a new file.")
@click.pass_obj
def command(
    as_module: bool,
    /,
    form: str | None,
    as_json: bool,
    details: bool,
    path: str | None,
    **options: Any,
) -> None:
    """Diagnose an interpreter, up to a verified computation on the GPU."""
    try:
        if as_json and form not in (None, "json"):
            raise UsageError(f"--json cannot go with --format {form}")
        target = _target(options.pop("python"), options.pop("via"), options.pop("env"), as_module)
        plan = Plan(**options)
        if path is not None:
            output.refuse_unusable(path)
    except UsageError as error:
        raise click.UsageError(str(error)) from None
    form = "json" if as_json else form or "text"
    terminal = Terminal()
    terminal.interactive &= form == "text"
    with interruptible() as cancel:
        if form == "text":
            terminal.write(text.header(target, terminal.style))
        started_at = time.monotonic()
        with live.display(terminal) as show:
            report = check(
                target,
                plan,
                cancel,
                lambda stages: show(lambda: live.stage_line(stages, len(plan.stages), started_at)),
            )
        if path is not None:
            report = _saved(report, path, details)
        terminal.write(_rendered(report, form, details, terminal.style))
    terminal.exit(report.exit_code)


def _target(python: str | None, via: str | None, env: tuple[str, ...], as_module: bool) -> Target:
    wrapper = () if via is None else split_wrapper(via)
    if malformed := [pair for pair in env if "=" not in pair]:
        raise UsageError(f"--env takes NAME=VALUE: {malformed[0]!r}")
    variables = dict(pair.split("=", 1) for pair in env)
    if python is not None:
        return Target(python, wrapper, variables)
    python, origin = default_python(bool(wrapper), as_module)
    return Target(python, wrapper, variables, origin=origin)


def _saved(report: "Report", path: str, details: bool) -> "Report":
    from kernodeck._diagnose import codes, verdict

    try:
        output.write_new(path, json.render(report.to_dict(details=details)).encode())
    except OSError as error:
        summary = f"The report could not be written to the --output file: {error.strerror}."
        return verdict.overruled(report, codes.OUTPUT_FAILED.finding(summary))
    return report


def _rendered(report: "Report", form: str, details: bool, style: text.Style) -> str:
    if form == "json":
        return json.render(report.to_dict(details=details))
    if form == "markdown":
        from kernodeck._render import markdown

        return markdown.render(report)
    return text.render(report, style)
