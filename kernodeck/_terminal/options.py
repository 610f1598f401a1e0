"""The options that commands share, and what they turn into."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

import click

from kernodeck._check import optional
from kernodeck._check.collect import validate
from kernodeck._check.collect.probe_table import imports_torch
from kernodeck._check.collect.targets import default_target, split_wrapper
from kernodeck._model.plan import DEVICES, Plan, Target, default_timeout
from kernodeck._supervise.launch import is_shell_name
from kernodeck._support import files
from kernodeck._support.errors import UsageError
from kernodeck._terminal.output import Output as Output

F = TypeVar("F", bound=Callable[..., Any])
FORMATS = ("text", "json", "markdown", "junit", "prometheus")

# fmt: off
# What `health` and `serve` take of the options of a check.
PROBING = {
    "python": click.option("--python", multiple=True, metavar="P",
        help="Interpreter path, environment folder or name on PATH."),
    "device": click.option("--device", type=click.Choice(DEVICES), default="gpu",
        help="Default: gpu, whichever backend the build has."),
    "device_index": click.option("--device-index", type=int, metavar="N",
        help="Which GPU, as torch numbers them. Default: 0."),
    "all_devices": click.option("--all-devices", is_flag=True,
        help="Verify each GPU, apart from the others."),
    "quick": click.option("--quick", is_flag=True,
        help="Import no torch: ask the driver for a context and a memory round trip."),
    "checks": click.option("--with", "checks", multiple=True, metavar="A,B",
        help=f"Optional checks: {', '.join(optional.names())}."),
    "deep": click.option("--deep", is_flag=True, help="All the optional checks."),
    "imports": click.option("--import", "imports", multiple=True, metavar="MODULE",
        help="Import this module too, after torch."),
    "timeout": click.option("--timeout", type=float, metavar="S",
        help="5 to 120 seconds for each target. Default: 30, or 120 if it imports torch again."),
    "expect_gpus": click.option("--expect-gpus", type=int, metavar="N",
        help="Fail if there are fewer GPUs than this."),
    "host_check": click.option("--host-check", is_flag=True, help="Also ask nvidia-smi."),
    "env": click.option("--env", multiple=True, metavar="NAME[=VALUE]",
        help="Set a variable for the target only. NAME alone passes on its present value."),
    "via": click.option("--via", metavar="CMD",
        help="Start the interpreter through a wrapper, such as 'ssh gpu7'."),
}
OPTIONS = {
    **PROBING,
    "jobs": click.option("--jobs", type=click.IntRange(1, 256), metavar="N",
        help="Targets to check at once. Default: what cores and memory allow."),
    "form": click.option("--format", "form", type=click.Choice(FORMATS),
        help="Default: text. The others are safe to share."),
    "as_json": click.option("--json", "as_json", is_flag=True, help="Print JSON."),
    "details": click.option("--details", is_flag=True,
        help="Add paths, variables and raw errors to the JSON."),
    "path": click.option("--output", "path", metavar="FILE",
        help="Also write the JSON to a new file."),
}
STRICT = click.option("--strict", is_flag=True,
    help="Count a GPU that is full or held exclusively as unhealthy.")
NO_HARDWARE = click.option("--no-hardware", is_flag=True,
    help="Do not read what the GPUs report of their own health.")
CLAIM_EXCLUSIVE = click.option("--claim-exclusive", is_flag=True,
    help="Also give work to a GPU in exclusive mode. No job can start on it meanwhile.")
# fmt: on


def shared(*names: str, without: tuple[str, ...] = ()) -> Callable[[F], F]:
    """Give a command these options, or all of them."""

    def decorate(function: F) -> F:
        for name in reversed(names or OPTIONS):
            function = function if name in without else OPTIONS[name](function)
        return function

    return decorate


@contextmanager
def usage_errors() -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise click.UsageError(str(error)) from None


def output_of(options: dict[str, Any]) -> Output:
    form, path = options.get("form"), options.get("path")
    if options["as_json"] and form not in (None, "json"):
        raise UsageError(f"--json cannot go with --format {form}")
    if path is not None:
        files.refuse_unusable(path)
    wanted = Output("json" if options["as_json"] else form or "text", options["details"], path)
    if wanted.details and wanted.form == "json":
        files.keep_stdout_private()
    return wanted


def plan_of(options: dict[str, Any], inventory: bool = False, hardware: bool = False) -> Plan:
    """With `hardware`, that check is included where it can apply, unless --no-hardware is given."""
    checks = [name.strip() for group in options.get("checks", ()) for name in group.split(",")]
    if options.get("deep"):
        checks += optional.names()
    device, imports = options.get("device", "gpu"), options.get("imports", ())
    timeout = options["timeout"]
    if timeout is None:
        slow = (imports_torch(check, options.get("quick", False)) for check in checks)
        timeout = default_timeout(bool(imports) or any(slow))
    hardware = hardware and device in ("gpu", "cuda", "rocm") and not options.get("no_hardware")
    if hardware or options.get("expect_gpus"):  # That check also counts the GPUs.
        checks.append("hardware")
    if options.get("all_devices") and options["device_index"] is not None:
        raise UsageError("--all-devices cannot go with --device-index")
    plan = Plan(
        device=device,
        device_index=options.get("device_index") or 0,
        timeout=timeout,
        host_check=options.get("host_check", False),
        all_devices=options.get("all_devices", False),
        checks=tuple(dict.fromkeys(checks)),
        imports=imports,
        quick=options.get("quick", False),
        inventory=inventory,
        describe=options.get("form") == "markdown",
        expect_gpus=options.get("expect_gpus"),
        spare_exclusive=not options.get("claim_exclusive", True),  # Only probes have the option.
    )
    validate(plan)
    return plan


def variables_of(options: dict[str, Any]) -> dict[str, str | None]:
    variables: dict[str, str | None] = {}
    for given in options["env"]:
        name, has_value, value = given.partition("=")
        if not (name if has_value else is_shell_name(name)):
            raise UsageError(f"--env takes NAME=VALUE or NAME: {given!r}")
        if not has_value and name not in os.environ:
            raise UsageError(f"--env {name}: that variable is not set. Export it, or give a value")
        variables[name] = value if has_value else os.environ[name]
    return variables


def targets_of(options: dict[str, Any], as_module: bool) -> list[Target]:
    wrapper = () if options["via"] is None else split_wrapper(options["via"])
    variables = variables_of(options)
    if options["python"]:
        return [Target(python, wrapper, variables) for python in options["python"]]
    return [replace(default_target(bool(wrapper), as_module), via=wrapper, env=variables)]


def one_target_of(options: dict[str, Any], as_module: bool) -> Target:
    target, *others = targets_of(options, as_module)
    if others:
        raise UsageError("this command takes one --python")
    return target
