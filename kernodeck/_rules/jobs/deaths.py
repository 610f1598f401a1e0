"""A watched process died of a signal, perhaps for lack of RAM."""

from kernodeck._model.job import JobEvidence
from kernodeck._rules.cause import CAUSES, Findings, Tier
from kernodeck._rules.jobs.wording import about_a_job, at_line, name_of, when

PROGRAM_CRASH = CAUSES["program_crash"]
HOST_OUT_OF_MEMORY = CAUSES["host_out_of_memory"]

FROM_OUTSIDE = {
    "SIGKILL": "Something ended it, often for lack of RAM. Look at the system log: dmesg -T",
    "SIGTERM": "Something asked it to stop, such as a scheduler's time limit. Look at its log.",
}


@PROGRAM_CRASH.rule(kinds=("crash",), tier=Tier.WEAK)
@about_a_job
def died_of_a_signal(evidence: JobEvidence) -> Findings:
    process = evidence.subject
    signal = process.program.signal or evidence.job.signal
    how = f"died of {signal}" if signal else "was killed or ended abruptly"
    place = when(process, process.program.failed_in)
    if signal not in (None, "SIGKILL"):  # Otherwise its last known stack is from some time before.
        place += at_line(process.frames)
    inside = f", inside {process.library}" if process.library else ""
    summary = f"{name_of(process)} {how}{place}{inside}."
    yield PROGRAM_CRASH.finding(summary, FROM_OUTSIDE.get(signal or "SIGKILL"))


@HOST_OUT_OF_MEMORY.rule(kinds=("crash",), tier=Tier.CIRCUMSTANTIAL)
@about_a_job
def kernel_counted_a_kill(evidence: JobEvidence) -> Findings:
    """The counter is the whole machine's. Under a shell script, the signal is not known."""
    process = evidence.subject
    if evidence.job.oom_kills and process.program.signal in (None, "SIGKILL"):
        summary = (
            f"{name_of(process)} was killed{when(process, process.program.failed_in)}. While the "
            "job ran, Linux killed a process for lack of RAM."
        )
        yield HOST_OUT_OF_MEMORY.finding(summary, confidence="likely")
