"""The workers that gather the machine's facts while the main worker runs."""

import time
from collections import defaultdict

from kernodeck._check.collect import probe_table
from kernodeck._check.collect.jobs import survey_job
from kernodeck._check.collect.probe_table import Moment, Patience, Probe
from kernodeck._check.collect.worker_output import WorkerOutput
from kernodeck._model import limits
from kernodeck._model.plan import Plan, Target
from kernodeck._supervise import Supervisor, Worker

Surveys = dict[object, dict[str, Worker]]
"""What earlier checks of one command learnt of a machine. A target with no torch reuses it."""

START_UP_S = 0.2  # So long a worker keeps a core busy. After that it waits, if it still runs.


class Survey:
    def __init__(self, supervisor: Supervisor, target: Target, plan: Plan) -> None:
        self._supervisor, self.target, self.plan = supervisor, target, plan
        self._probes = probe_table.probes_for(plan)
        self._workers: dict[str, Worker] = {}  # By group.
        self._read_again: list[Worker] = []
        self._latest: tuple[Worker, float] | None = None  # With the time of its start.

    def start_due(self, now: Moment, in_turn: bool = False) -> None:
        """Start each group that the table says is due, once.

        `in_turn` leaves the later ones to a later call, so that `import torch` keeps its core.
        """
        due = [p for p in self._probes if p.group not in self._workers and p.when(now)]
        for group, probes in probe_table.grouped(due).items():
            if self._supervisor.remaining_s > 0 and not (in_turn and self._one_is_starting()):
                self._workers[group] = self._start(probes)
                self._latest = self._workers[group], time.monotonic()

    def _one_is_starting(self) -> bool:
        if self._latest is None:
            return False
        worker, started_at = self._latest
        return worker.run is None and time.monotonic() - started_at < START_UP_S

    def has_ended(self, group: str) -> bool:
        return group in self._workers and self._workers[group].run is not None

    def wait(self, failed: bool) -> None:
        """Give the workers the time that the table allows them, now that the verdict is in."""
        patience: dict[Patience, list[Worker]] = defaultdict(list)
        for probe in self._probes:
            if probe.group in self._workers:
                patient = failed or self.plan.inventory or self.plan.describe
                awaited = probe.awaited(self.plan)
                awaited = "fully" if patient and awaited != "to_the_end" else awaited
                patience[awaited].append(self._workers[probe.group])
        self._supervisor.wait(*patience["briefly"], limit_s=limits.PASSED_GRACE_S)
        self._supervisor.wait(*patience["fully"], limit_s=limits.MACHINE_PROBE_S)
        self._supervisor.wait(*patience["to_the_end"])

    def read_again(self) -> None:
        """After a late failure: the kernel log and the GPUs' state may have changed meanwhile."""
        now = Moment(self.plan, found_torch=True, failed=True)
        due = [probe for probe in self._probes if probe.changes and probe.when(now)]
        if self._supervisor.remaining_s > 0:
            self._read_again = [self._start(group) for group in probe_table.grouped(due).values()]
        self._supervisor.wait(*self._read_again)

    def borrow(self, surveys: Surveys) -> None:
        self._workers = {**surveys.get(self._machine, {}), **self._workers}

    def lend(self, surveys: Surveys) -> None:
        self._supervisor.end(*self._workers.values())
        own = {probe.group for probe in self._probes if not probe.of_the_machine}
        surveys[self._machine] = {g: w for g, w in self._workers.items() if g not in own}

    def outputs(self) -> list[WorkerOutput]:
        """Where two workers report the same section, the later one stands."""
        return [WorkerOutput.of(worker) for worker in (*self._workers.values(), *self._read_again)]

    @property
    def _machine(self) -> object:
        return self.target.via, tuple(self.target.env.items())

    def _start(self, probes: list[Probe]) -> Worker:
        limit_s = probe_table.limit_s(probes[0], self.plan)
        return self._supervisor.start(self.target, survey_job(self.plan, probes), limit_s)
