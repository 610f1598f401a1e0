"""The commonest checks, started without loading click.

Loading it takes a third of the time before the worker starts. Any command line that is not
plainly one of these is left to click, which also words every mistake.
"""

import os
from collections.abc import Sequence

from kernodeck._collect.targets import default_target
from kernodeck._model.plan import DEVICES, Plan, Target
from kernodeck._terminal import checking
from kernodeck._terminal.output import Output, Terminal, interruptible

FLAGS, WITH_A_VALUE = ("--quick", "--json"), ("--python", "--device")


def parse(arguments: Sequence[str], as_module: bool) -> tuple[Target, Plan, Output] | None:
    given: dict[str, str] = {}
    words = iter(arguments)
    for word in words:
        value = next(words, "") if word in WITH_A_VALUE else word
        if word in given or word not in (*FLAGS, *WITH_A_VALUE) or not value:
            return None
        given[word] = value
    device = given.get("--device", "gpu")
    if device not in DEVICES or "_KERNODECK_COMPLETE" in os.environ:
        return None
    if "--python" in given:
        target = Target(given["--python"])
    else:
        target = default_target(wrapped=False, as_module=as_module)
    wanted = Output("json" if "--json" in given else "text", details=False, path=None)
    return target, Plan(device, quick="--quick" in given), wanted


def run(target: Target, plan: Plan, wanted: Output) -> None:
    terminal = Terminal(wanted.form)
    with interruptible() as cancel:
        report = checking.check_one(target, plan, terminal, cancel)
        checking.deliver_one(report, wanted, terminal)
