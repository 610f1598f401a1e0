"""What has to work: the check, or the user's command. Each can run in the environment or its copy."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Protocol

from kernodeck._check.collect import check
from kernodeck._fix.search import command_failures, lasting_runs, trial_streams
from kernodeck._fix.search.copy import Copy
from kernodeck._fix.search.describing import describe, without_a_traceback
from kernodeck._fix.search.errors import Impossible, Interrupted, Obstacle
from kernodeck._fix.search.failure import Failure
from kernodeck._fix.search.inventory import Inventory
from kernodeck._jobs.verdict import judge_job, report_on
from kernodeck._jobs.watching import modes, signals
from kernodeck._jobs.watching.runner import Runner
from kernodeck._model.evidence import Evidence
from kernodeck._model.job import JobEvidence
from kernodeck._model.plan import Plan, Target
from kernodeck._model.program import ProgramReport
from kernodeck._model.report import Finding, Report
from kernodeck._model.run import Link
from kernodeck._packages.applicable import fixable
from kernodeck._packages.shell import real_path

BEFORE_ANY_IMPORT = ("build", "driver", "devices")  # A check that fails here tries no --import.
MOST_CHECKS = 3
SPARE_S = 30  # A trial may last this much longer than three times the run that failed.


class Goal(Protocol):
    target: Target
    argv: Sequence[str]  # The user's command. A check has none.
    run_for_s: float  # A command that is still running after so long is stopped.

    def observe(self) -> Report:
        """In the real environment, and in the user's sight."""

    def try_in(self, copy: Copy) -> Report: ...

    def observe_again(self) -> Report:
        """In the real environment, after its change."""

    def environment_of(self, report: Report) -> Evidence:
        """The facts about the environment that failed."""

    def failure_in(self, report: Report, inventory: Inventory) -> Failure | None: ...


class Check:
    argv: Sequence[str] = ()
    run_for_s = 0.0

    def __init__(
        self, target: Target, plan: Plan, cancel: threading.Event, shown: Callable[[Plan], Report]
    ) -> None:
        self.target, self._plan, self._cancel, self._shown = target, plan, cancel, shown

    def observe(self) -> Report:
        """Whether a module imports is a question that needs no GPU."""
        plan = self._plan
        report = self._shown(plan)
        stopped = not report.ok and report.stage in BEFORE_ANY_IMPORT
        asks_for_a_gpu = plan.device != "gpu" or plan.device_index or plan.all_devices
        if stopped and plan.imports and not (asks_for_a_gpu or report.findings[0]._change):
            self._plan = Plan("cpu", timeout=plan.timeout, imports=plan.imports)
            return self._shown(self._plan)
        return report

    def try_in(self, copy: Copy) -> Report:
        target = replace(self.target, python=copy.python)
        for _ in range(MOST_CHECKS):
            report = _if_from(copy, check(target, self._plan, self._cancel), self._cancel)
            # A check waits only briefly for the packages' metadata, and without it warns of nothing.
            if self._plan.quick or not report.ok or report._evidence.probes.get("stack") == "ok":
                return report
        raise Impossible("the check did not read the packages' metadata in time")

    def observe_again(self) -> Report:
        return self.observe()

    def environment_of(self, report: Report) -> Evidence:
        return report._evidence

    def failure_in(self, report: Report, inventory: Inventory) -> Failure | None:
        """An error that packages may mend, or else a warning that they do, or else any error."""
        error = None if report.ok else report.findings[0]
        failure = self._described(error, report, inventory) if error else None
        if not (failure and failure.concerns_packages) and (warnings := fixable(report)):
            return without_a_traceback(warnings[0], report, inventory)
        return failure

    def _described(self, finding: Finding, report: Report, inventory: Inventory) -> Failure:
        evidence = report._evidence
        runs = (evidence.run, *(p.run for p in evidence.check_parts if p.check == "module"))
        stages = (stage for run in runs if run for stage in run.stages)
        error = next((s.error for s in stages if s.error and s.error.frames), None)
        if error is None or report.stage.partition(":")[0] != "import":
            return without_a_traceback(finding, report, inventory)
        frames = tuple(frame for frame in error.frames if not frame.file.startswith("<"))
        return describe([Link(replace(error, frames=frames))], inventory, finding, report)


class Command:
    def __init__(
        self,
        target: Target,
        python_was_named: bool,
        argv: Sequence[str],
        run_for_s: float | None,
        stdout_to: int,
        cancel: threading.Event,
        warn: Callable[[str], None],
    ) -> None:
        self.target, self.argv, self.run_for_s = target, argv, run_for_s or 0.0
        self._python_was_named, self._stdout_to = python_was_named, stdout_to
        self._cancel, self._warn = cancel, warn
        self._input_start = trial_streams.start_of_input()
        self._failed: list[ProgramReport] = []  # A run that does not end must get past all these.

    def observe(self) -> Report:
        started = time.monotonic()
        with self._runner(self.target, self._python_was_named, self._stdout_to) as runner:
            report = modes.once(runner, self.argv, None)
        self.run_for_s = self.run_for_s or round(3 * (time.monotonic() - started) + SPARE_S, -1)
        self._failed = [report]
        return report

    def try_in(self, copy: Copy) -> Report:
        # With these, `uv run` and `poetry run` take the copy too, and leave it as it is.
        active = dict.fromkeys(("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"), copy.prefix)
        target = Target(copy.python, env={**self.target.env, **active, "UV_NO_SYNC": "1"})
        argv = [copy.twin_of(word) if os.path.dirname(word) else word for word in self.argv]
        with trial_streams.out_of_sight(self._input_start):
            report = self._for_a_while(target, True, argv, 2)
        return _if_from(copy, report, self._cancel)

    def observe_again(self) -> Report:
        trial_streams.rewind(self._input_start)
        return self._for_a_while(self.target, self._python_was_named, self.argv, self._stdout_to)

    def _for_a_while(
        self, target: Target, python_was_named: bool, argv: Sequence[str], stdout_to: int
    ) -> Report:
        ends_at = time.time() + self.run_for_s
        latest: deque[JobEvidence] = deque([JobEvidence(target)], maxlen=1)
        with self._runner(target, python_was_named, stdout_to) as runner:
            runner = replace(runner, on_snapshot=latest.append)
            attempt = runner.run(argv, lambda: time.time() > ends_at)
        report = report_on(judge_job(attempt.evidence))
        errors = (process.observed.raised for process in attempt.evidence.job.processes)
        if attempt.was_stopped and not any(one and one.at < ends_at for one in errors):
            return lasting_runs.judged(report, latest[0].log, self._failed, self.run_for_s)
        if not report.ok:
            self._failed.append(report)
        return report

    @contextmanager
    def _runner(self, target: Target, python_was_named: bool, stdout_to: int) -> Iterator[Runner]:
        with signals.received() as received:
            yield Runner(
                target=target,
                python_was_named=python_was_named,
                stall_s=None,
                sync=False,
                locate=False,
                requires_gpu=False,
                stdout_to=stdout_to,
                signals=received,
                warn=self._warn,
                on_quiet=lambda _: None,
            )
        if received.cancel.is_set():
            self._cancel.set()

    def environment_of(self, report: Report) -> Evidence:
        python = real_path(report._evidence.python.executable or self.target.python)
        target = replace(self.target, python=python)
        return check(target, Plan("cpu", quick=True), self._cancel)._evidence

    def failure_in(self, report: Report, inventory: Inventory) -> Failure | None:
        assert isinstance(report, ProgramReport)
        return command_failures.failure_in(report, inventory)


def _if_from(copy: Copy, report: Report, cancel: threading.Event) -> Report:
    if cancel.is_set():
        raise Interrupted
    prefix = report._evidence.python.prefix
    if prefix and os.path.realpath(real_path(prefix)) != os.path.realpath(copy.prefix):
        raise Obstacle(
            f"The trial ran the Python of {prefix}, and not the copy's. If a script chooses or "
            "activates an environment, give kernodeck the Python command that it ends with."
        )
    return report
