"""Builds Evidence from what the workers said. Every command's evidence is made here."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from kernodeck._check import optional
from kernodeck._check.collect.worker_output import WorkerOutput
from kernodeck._discovery.shell import current_shell
from kernodeck._model.evidence import Evidence, Part
from kernodeck._model.facts import Measurements
from kernodeck._model.loading import load
from kernodeck._model.plan import Plan, Target
from kernodeck._model.run import Run
from kernodeck._supervise.journal import MAX_PARTS, Journal
from probe_worker.protocol import Section

STARTUP_VARIABLES = ("PYTHONHOME", "PYTHONPATH", "LD_PRELOAD")


def assemble(
    target: Target, plan: Plan, main: WorkerOutput, survey: Sequence[WorkerOutput] = ()
) -> Evidence:
    """`main` is the process that used torch. `survey` holds those that probed the machine."""
    own = main.journal.facts
    facts: dict[str, Any] = {"python": {"variables": _startup_variables(target)}}
    states = {"environment": _state(main, "environment")}
    node = own.get("python", {}).get("node")
    for output in survey:
        seen = output.journal.facts
        # A wrapper such as srun can put each worker on another machine.
        if seen.get("python", {}).get("node", node) == node:
            facts |= {name: data for name, data in seen.items() if name != "python"}
        states |= {name: _state(output, name) for name in output.asked if name != "interpreter"}
    requirements = facts.get("requirements", {}) | own.get("requirements", {})  # Both add to it.
    facts |= {**own, "requirements": requirements}
    if plan.host_check:
        facts.setdefault(
            "smi", {"status": "timeout" if states.get("smi") == "timeout" else "failed"}
        )
    return replace(
        load(Evidence, {**_sections_of_evidence(facts), "probes": _attempted(states)}),
        target=target,
        plan=plan,
        shell=current_shell(),
        run=main.run,
        gpu_parts=tuple(_gpu_part(one, n) for n, one in enumerate(gpu_processes(main))),
        check_parts=tuple(_check_parts(plan, main, survey)),
    )


def gpu_processes(main: WorkerOutput) -> list[WorkerOutput]:
    """The process of each GPU that was given one, by index."""
    count = main.journal.facts.get(Section.ISOLATION, {}).get("count")
    if type(count) is not int:  # Counting them hung or crashed, or it was not tried.
        count = int(0 in main.journal.parts)
    # A process that never spoke must still count against the verdict.
    silent = WorkerOutput(Journal(), Run("died", greeted=True))
    return [main.part(index) or silent for index in range(min(count, MAX_PARTS))]


def check_part(
    output: WorkerOutput, check: str, gpu: int | None = None, subject: str | None = None
) -> Part:
    facts = output.journal.facts
    said = dict(facts.get(Section.CHECK, {}))
    if samples := facts.get(Section.SAMPLES):
        said["values"] = {**said.get("values", {}), "samples": list(samples.values())}
    return Part(gpu, check, subject, output.run, measured=load(Measurements, said))


def _gpu_part(output: WorkerOutput, index: int) -> Part:
    facts = output.journal.facts
    own = {name: facts[name] for name in ("libcuda", "torch", "compute") if name in facts}
    return replace(load(Part, own), gpu=index, run=output.run)


def _check_parts(plan: Plan, main: WorkerOutput, survey: Sequence[WorkerOutput]) -> Iterator[Part]:
    """The checks that ran without torch, and those that ran in the main worker: a burn's."""
    for output in survey:
        yield from (check_part(output, name) for name in output.asked if name in optional.names())
    for index, output in enumerate(gpu_processes(main) if plan.burn else ()):
        if output.journal.reached("burn"):
            yield check_part(output, "burn", gpu=index)
    if main.journal.reached("links"):
        yield check_part(main, "links")


def _sections_of_evidence(facts: dict[str, Any]) -> dict[str, Any]:
    return {
        name: data for name, data in facts.items() if name not in (Section.CHECK, Section.ISOLATION)
    }


def _attempted(states: dict[str, str | None]) -> dict[str, str]:
    return {name: state for name, state in states.items() if state}


def _startup_variables(target: Target) -> dict[str, str]:
    """What the worker would have told of, had it started."""
    given = {**({} if target.via else os.environ), **target.env}
    return {name: value for name in STARTUP_VARIABLES if (value := given.get(name)) is not None}


def _state(output: WorkerOutput, probe: str) -> str | None:
    """None if an earlier probe kept this one from being tried."""
    stage = next((stage for stage in output.journal.stages if stage.name == probe), None)
    if stage and stage.ended:
        return "ok" if stage.passed else "failed"
    if stage is None and output.journal.greeted:
        return None
    return "failed" if output.run and output.run.ending in ("died", "not_started") else "timeout"
