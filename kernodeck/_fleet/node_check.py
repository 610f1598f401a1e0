"""One node's check, from the bytes that an engine delivers to its report."""

from dataclasses import dataclass, replace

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


@dataclass(frozen=True)
class NodeRequest:
    """What every node is asked. Each worker keeps its own deadline."""

    target: Target
    plan: Plan
    job: Job
    marker: str

    @classmethod
    def of(cls, target: Target, plan: Plan) -> "NodeRequest":
        return cls(target, plan, with_inline_survey(main_job(plan), plan), new_marker())

    def request(self, max_line: int | None = None) -> bytes:
        job = self.job.replace(max_line=max_line)
        return launch.variables_line(self.target) + launch.request(
            self.marker, job.as_sent(self.plan.total_s, sent_at=None, sentinel=True)
        )

    def transcript(self) -> Transcript:
        return Transcript(self.marker, wrapped=True)

    def report(
        self, via: tuple[str, ...], heard: Transcript, ending: Ending, status: int | None
    ) -> Report:
        """`via` is how the user would reach that node, which its fix then goes through."""
        run, parts = heard.settle("finished" if heard.journal.done else ending, status)
        if run.ending == "timeout" and not run.greeted:
            return self.unreached(via, "silent")
        main = WorkerOutput(heard.journal, run, parts)
        groups = (main.part(group, probes) for group, probes in self.job.survey.items())
        survey = [group for group in groups if group]
        return diagnose(assemble(replace(self.target, via=via), self.plan, main, survey))

    def unreached(
        self, via: tuple[str, ...], problem: LaunchProblem, detail: str | None = None
    ) -> Report:
        run = Run("not_started", launch_problem=problem, launch_detail=detail)
        return diagnose(Evidence(replace(self.target, via=via), self.plan, run=run))
