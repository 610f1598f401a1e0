"""Which of the machine's probes run, and when. They need no torch.

Both schedulers read this table. `survey.Survey` starts a worker for each group as it falls due. A
node of a fleet is reached only once, so there every group that applies runs first, in a fork.
"""

import math
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

from kernodeck._check import optional
from kernodeck._model import limits
from kernodeck._model.plan import Plan

Patience = Literal["never", "briefly", "fully", "to_the_end"]


class Moment(NamedTuple):
    """What is known of the main worker when the table is read."""

    plan: Plan
    found_torch: bool = False
    failed: bool = False  # A stage has failed, although the interpreter works.
    variables: Mapping[str, str] = {}
    asked_driver: bool = False  # A quick check does that itself.
    driver_is_late: bool = False  # It is at the driver, and the time is nearly up.


class Probe(NamedTuple):
    name: str
    group: str  # The probes of one group share a worker, and run in the table's order.
    applies: Callable[[Plan], bool]
    when: Callable[[Moment], bool]
    # How long a check that has passed waits for it. One that has failed waits for every probe.
    awaited: Callable[[Plan], Patience] = lambda plan: "briefly"
    bounded: bool = True  # Whether it has `limits.MACHINE_PROBE_S`, or the check's whole time.
    changes: bool = False  # Whether it is read again after an optional check has failed.
    of_the_machine: bool = True  # If not, no other environment may borrow its facts.
    path: str | None = None  # Its function, unless `protocol.PROBES` has it.


def _always(plan: Plan) -> bool:
    return True


def _wants_gpu(plan: Plan) -> bool:
    return plan.device != "cpu"


def _with_the_import(now: Moment) -> bool:
    """A quick check needs these facts only after a failure."""
    return now.failed or (now.found_torch and (now.plan.describe or not now.plan.quick))


def _unless_the_driver_was_asked(now: Moment) -> bool:
    """Asking a hung driver again would only leave one more process stuck in it."""
    return _with_the_import(now) and not now.asked_driver


def _on_failure_or_to_number_gpus(now: Moment) -> bool:
    """NVML is slow to start. Without a failure, it only matches torch's GPUs with physical ones."""
    if now.failed or now.driver_is_late or now.plan.inventory or now.plan.describe:
        return True
    by_index = now.variables.get("CUDA_VISIBLE_DEVICES", "")[:1].isdigit() and not now.plan.quick
    return now.found_torch and (by_index or "placement" in now.plan.checks)


def _hardware_is_asked_for(plan: Plan) -> bool:
    return "hardware" in plan.checks or plan.inventory


PROBES = (
    Probe("host", "host", _always, _with_the_import, bounded=False),
    Probe("libcuda", "host", _wants_gpu, _unless_the_driver_was_asked, bounded=False),
    Probe("kernel", "nvml", _wants_gpu, _on_failure_or_to_number_gpus, changes=True),
    Probe("nvml", "nvml", _wants_gpu, _on_failure_or_to_number_gpus, changes=True),
    Probe(
        "smi",
        "smi",
        lambda plan: plan.host_check,
        lambda now: now.found_torch or now.failed,
        awaited=lambda plan: "fully",
    ),
    # This optional check also runs unasked, for its warnings. A passing check never waits for it.
    Probe(
        "hardware",
        "hardware",
        lambda plan: _hardware_is_asked_for(plan) or (_wants_gpu(plan) and not plan.burn),
        lambda now: _hardware_is_asked_for(now.plan) or _with_the_import(now),
        awaited=lambda plan: "to_the_end" if _hardware_is_asked_for(plan) else "never",
        path="checks.hardware.probe",
    ),
    Probe(
        "stack",
        "stack",
        lambda plan: not (plan.burn or plan.inventory),
        lambda now: _with_the_import(now) or "extensions" in now.plan.checks,
        awaited=lambda plan: "fully",
        bounded=False,
        of_the_machine=False,
    ),
    # The part of this optional check that reads files. It is all of it in a quick check.
    Probe(
        "extensions",
        "extensions",
        lambda plan: "extensions" in plan.checks,
        lambda now: True,
        awaited=lambda plan: "to_the_end",
        bounded=False,
        of_the_machine=False,
        path="binaries.extensions.describe",
    ),
    Probe(
        "description",
        "description",
        lambda plan: plan.describe,
        lambda now: True,
        bounded=False,
        of_the_machine=False,
        path="machine.description.describe",
    ),
)


def limit_s(probe: Probe, plan: Plan) -> float:
    if probe.name == "hardware" and "hardware" in plan.checks:
        return limits.SENSORS_S
    return limits.MACHINE_PROBE_S if probe.bounded else math.inf


def probes_for(plan: Plan) -> list[Probe]:
    """Those of the table, and one for each further optional check that needs no torch."""
    probes = [probe for probe in PROBES if probe.applies(plan)]
    for name in dict.fromkeys(plan.checks):
        if not _has_a_row(name) and not needs_torch(name):
            path = optional.named(name).probe
            probes.append(
                Probe(name, name, _always, lambda now: True, lambda plan: "fully", path=path)
            )
    return probes


def needs_torch(check: str) -> bool:
    """The table is asked first, so that no declaration loads before the first worker starts."""
    return optional.exists(check) and not _has_a_row(check) and optional.named(check).needs_torch


def imports_torch(check: str, quick: bool) -> bool:
    """`extensions` reads files, and outside a quick check it also imports."""
    return needs_torch(check) or (check == "extensions" and not quick)


def _has_a_row(name: str) -> bool:
    return any(probe.name == name for probe in PROBES)


def grouped(probes: list[Probe]) -> dict[str, list[Probe]]:
    groups: dict[str, list[Probe]] = {}
    for probe in probes:
        groups.setdefault(probe.group, []).append(probe)
    return groups
