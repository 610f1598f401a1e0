"""What one worker was asked, what it said and how it ended, whichever way it was reached."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kernodeck._model.run import Run
from kernodeck._supervise import Worker
from kernodeck._supervise.journal import Journal, PartName


class WorkerOutput(NamedTuple):
    journal: Journal
    run: Run | None  # None: it still runs.
    part_runs: Mapping[PartName, Run] = {}
    asked: Sequence[str] = ()  # The stages of its job.

    @classmethod
    def of(cls, worker: Worker) -> "WorkerOutput":
        return cls(worker.journal, worker.run, worker.parts, worker.job.stages)

    def part(self, name: PartName, asked: Sequence[str] = ()) -> "WorkerOutput | None":
        """One of the processes that the worker started, if it has sent anything."""
        journal = self.journal.parts.get(name)
        return WorkerOutput(journal, self.part_runs.get(name), asked=asked) if journal else None
