"""The options that `burn` and `fleet --burn` share."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import click

from kernodeck._model import limits
from kernodeck._model.plan import Burn, Plan
from kernodeck._support.errors import UsageError

F = TypeVar("F", bound=Callable[..., Any])
SIZES = [str(2**power) for power in range(6, 15)]


def burn_options(command: F) -> F:
    # fmt: off
    for option in (
        click.option("--force", is_flag=True, help="Also test a GPU that another program is using."),
        click.option("--size", type=click.Choice(SIZES), metavar="N",
            help="Side of the matrices: a power of two, 64 to 16384. Default: 8192 where it fits."),
        click.option("--seconds", type=float, metavar="N",
            help=f"How long to multiply, 1 to {limits.MAX_BURN_S}. Default: {Burn.seconds:g}."),
    ):
        command = option(command)
    # fmt: on
    return command


def with_burn(plan: Plan, given: dict[str, Any]) -> Plan:
    if plan.quick or given.get("device_index") is not None:
        raise UsageError(
            "a burn loads every visible GPU, so it cannot go with --quick or --device-index"
        )
    burn = Burn(
        Burn.seconds if given["seconds"] is None else given["seconds"],
        int(given["size"]) if given["size"] else None,
        given["force"],
    )
    timeout = limits.BURN_SILENCE_S if given["timeout"] is None else plan.timeout
    return replace(plan, all_devices=plan.device != "cpu", timeout=timeout, burn=burn)
