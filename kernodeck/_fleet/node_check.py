"""What is asked of every node, the way to reach them, and the report made of each answer."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from kernodeck._check.build_report import diagnose
from kernodeck._check.collect.assemble import assemble
from kernodeck._check.collect.jobs import main_job, with_inline_survey
from kernodeck._check.collect.worker_output import WorkerOutput
from kernodeck._model.evidence import Evidence
from kernodeck._model.plan import Plan, Target
from kernodeck._model.report import Report
from kernodeck._model.run import Ending, LaunchProblem, Run
from kernodeck._supervise import Job, launch
from kernodeck._supervise.transcript import Transcript, new_marker

ANSWER_WITHIN_S = 1.5  # Of a node's own deadline.


class Answer(NamedTuple):
    """What a node printed, and how its connection ended."""

    via: tuple[str, ...]  # How the user would reach that node, which its fix then goes through.
    transcript: Transcript
    ending: Ending
    status: int | None = None


class Unreached(NamedTuple):
    via: tuple[str, ...]
    problem: LaunchProblem
    detail: str | None = None


@dataclass(frozen=True)
class NodeRequest:
    """What every node is asked. Each worker keeps its own deadline, which is `limit_s` away."""

    target: Target
    plan: Plan
    job: Job
    marker: str
    limit_s: float

    @classmethod
    def of(cls, target: Target, plan: Plan) -> "NodeRequest":
        job = with_inline_survey(main_job(plan), plan)
        job = job.replace(
            survey={**job.survey, "rdma": ["rdma"]},
            probes={**job.probes, "rdma": "network.rdma.describe"},
        )
        return cls(target, plan, job, new_marker(), plan.total_s)

    def request(self, max_line: int | None = None) -> bytes:
        job = self.job.replace(max_line=max_line)
        return launch.variables_line(self.target) + launch.request(
            self.marker, job.as_sent(self.limit_s, sent_at=None, sentinel=True)
        )

    def transcript(self) -> Transcript:
        return Transcript(self.marker, wrapped=True)

    def report(self, answer: Answer | Unreached) -> Report:
        target = replace(self.target, via=answer.via)
        if isinstance(answer, Unreached):
            run = Run("not_started", launch_problem=answer.problem, launch_detail=answer.detail)
            return diagnose(Evidence(target, self.plan, run=run))
        journal = answer.transcript.journal
        run, parts = answer.transcript.settle(
            "finished" if journal.done else answer.ending, answer.status
        )
        if run.ending == "timeout" and not run.greeted:
            return self.report(Unreached(answer.via, "silent"))
        main = WorkerOutput(journal, run, parts)
        groups = (main.part(group, probes) for group, probes in self.job.survey.items())
        return diagnose(assemble(target, self.plan, main, [group for group in groups if group]))


class Dispatch(NamedTuple):
    """A request, and where a route takes the answers to it."""

    request: NodeRequest
    cancel: threading.Event
    deliver: Callable[[str, Answer | Unreached], None]  # Called once for each node.
    # From the connected nodes' output so far, to the lines that some of them are sent next.
    dialogue: Callable[[Mapping[str, Transcript]], Mapping[str, bytes]] | None = None


class Route(Protocol):
    """A way to reach nodes: ssh, a wrapper, kubectl or Slurm."""

    def call(self, nodes: Sequence[str], dispatch: Dispatch) -> None:
        """Start a worker on each node.

        With a dialogue, all stay connected together, and it is asked ten times a second or more.
        A line that it gives for one node may reach the others too.
        """
