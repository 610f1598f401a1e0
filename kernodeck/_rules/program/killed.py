"""A watched process was killed while the machine was out of RAM."""

from kernodeck._model.job import JobEvidence
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, Findings, Tier
from kernodeck._rules.jobs.wording import about_a_job, name_of, when

HOST_OUT_OF_MEMORY = CAUSES["host_out_of_memory"]


@HOST_OUT_OF_MEMORY.rule(kinds=("crash",), tier=Tier.CIRCUMSTANTIAL)
@about_a_job
def kernel_counted_a_kill(evidence: JobEvidence, case: Case) -> Findings:
    """The counter is the whole machine's. Under a shell script, the signal is not known."""
    process = evidence.subject
    if evidence.job.oom_kills and process.program.signal in (None, "SIGKILL"):
        summary = (
            f"{name_of(process)} was killed{when(process, process.program.failed_in)}. While the "
            "job ran, Linux killed a process for lack of RAM."
        )
        yield HOST_OUT_OF_MEMORY.finding(summary, confidence="likely")
