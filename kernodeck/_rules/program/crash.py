"""The program died of a signal."""

from kernodeck._model.job import JobEvidence
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, Findings, Tier
from kernodeck._rules.jobs.wording import about_a_job, at_line, name_of, when

PROGRAM_CRASH = CAUSES["program_crash"]

FROM_OUTSIDE = {
    "SIGKILL": "Something ended it, often for lack of RAM. Look at the system log: dmesg -T",
    "SIGTERM": "Something asked it to stop, such as a scheduler's time limit. Look at its log.",
}


@PROGRAM_CRASH.rule(kinds=("crash",), tier=Tier.WEAK)
@about_a_job
def died_of_a_signal(evidence: JobEvidence, case: Case) -> Findings:
    process = evidence.subject
    signal = process.program.signal or evidence.job.signal
    how = f"died of {signal}" if signal else "was killed or ended abruptly"
    place = when(process, process.program.failed_in)
    if signal not in (None, "SIGKILL"):  # Otherwise its last known stack is from some time before.
        place += at_line(process.frames)
    inside = f", inside {process.library}" if process.library else ""
    summary = f"{name_of(process)} {how}{place}{inside}."
    yield PROGRAM_CRASH.finding(summary, FROM_OUTSIDE.get(signal or "SIGKILL"))
