"""`kernodeck serve`."""

import sys
import time
from typing import Any

import click

from kernodeck._health.shared_check import SharedCheck
from kernodeck._support.errors import UsageError
from kernodeck._terminal import options
from kernodeck._terminal.output import interruptible, warn

ANSWER_WITHIN_S = 2  # Of the timeout.


def _log(message: str) -> None:
    warn(f"{time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime())} {message}")


@click.command("serve")
@click.option("--host", default="127.0.0.1", help="The address to listen on. Default: 127.0.0.1.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=9719,
    metavar="N",
    help="Default: 9719. 0 takes any free one.",
)
@click.option(
    "--interval", type=float, default=30, metavar="S", help="Seconds between checks. Default: 30."
)
@click.option(
    "--failure-threshold",
    type=click.IntRange(1),
    default=2,
    metavar="N",
    help="Failures in a row that end readiness. Default: 2.",
)
@options.shared(*options.PROBING)
@options.NO_HARDWARE
@options.STRICT
@options.CLAIM_EXCLUSIVE
@click.pass_obj
def command(
    as_module: bool, /, host: str, port: int, interval: float, failure_threshold: int, **given: Any
) -> None:
    """Check on a timer, and answer over HTTP.

    The paths are /livez, /readyz, /metrics and /report.

    \b
    Example:
      kernodeck serve --quick --interval 15
    """
    # The server's libraries are slow to import, and `kernodeck --help` loads every command.
    from kernodeck._health import service
    from kernodeck._health.monitor import Monitor

    with options.usage_errors():
        target = options.one_target_of(given, as_module)
        plan = options.plan_of(given, hardware=True)
        if not 0 < interval <= 86_400:
            raise UsageError("--interval must be more than 0 seconds, and at most a day")
        listener = service.listen(host, port)
    stale_after_s = 2 * interval + plan.timeout + ANSWER_WITHIN_S
    monitor = Monitor(
        SharedCheck(target, plan), interval, stale_after_s, failure_threshold, given["strict"], _log
    )
    with interruptible() as stop:
        sys.exit(0 if service.serve(listener, monitor, stop, _log) else 1)
