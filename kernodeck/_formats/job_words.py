"""The shareable sentences and cells that every format of a job's report has."""

from kernodeck._model.program import ProgramReport, RankRow

RANK_TITLES = ("State", "Steps", "Phase", "Ended with")
STATES = {
    "finished": "finished",
    "at_fault": "at fault",
    "victim": "victim",
    "ended": "was running",
}
PHASES = {
    "import": "import torch",
    "load_weights": "load weights",
    "to_device": "move model",
    "load_data": "load data",
    "optimizer_step": "optimizer step",
    "other": "no phase",
}
RESERVATIONS = {
    "no_training": "it did not train",
    "loss_diverged": "its loss diverged",
    "gpu_unused": "it did not use the GPU",
    "not_watched": "kernodeck could not watch all of it",
}
BLAME = {
    "program": "The cause is in the program's code or data.",
    "environment": "The cause is in the installed software or its settings, not in your code.",
    "host": "The cause is in this machine's setup, not in your code.",
    "hardware": "The cause is in the GPU, not in your code.",
}


def reservation(report: ProgramReport) -> str | None:
    """What the headline of a job that has finished must not leave unsaid."""
    codes = {finding.code for finding in report.findings}
    if "not_watched" in codes and not report._job.was_watched:
        return "kernodeck could not watch it"
    return " and ".join(words for code, words in RESERVATIONS.items() if code in codes) or None


def headline(report: ProgramReport) -> str:
    job, subject = report._job, "The job" if len(report.ranks) > 1 else "The program"
    if report.ok or report.code == "gpu_unused":
        but = reservation(report)
        return f"{subject} finished, but {but}." if but else f"{subject} finished."
    if report.code == "interrupted":
        return f"{subject} was interrupted."
    because = f" because of rank {report.rank}" if report.rank is not None else ""
    if job.stalled_after_s and report.code in ("program_stalled", "collective_mismatch"):
        return f"{subject} stalled{because}, and kernodeck ended it."
    if job.exit_status == 0:
        inside = f" in rank {report.rank}" if report.rank is not None else ""
        return f"{subject} exited with status 0, but something went wrong{inside}."
    return f"{subject} failed{because}."


def blame(report: ProgramReport) -> list[str]:
    """Said only when a follow-up check has looked at the GPU and the install."""
    if not report.stages or report.blame not in BLAME or report.code == "gpu_unused":
        return []
    if report.stage == "complete" and report.blame == "host":
        return ["A check of the GPU passed just now, so the cause may have gone."]
    passed = "A check of the GPU passed just now. " if report.stage == "complete" else ""
    return [(passed if report.blame == "program" else "") + BLAME[report.blame]]


def phase_name(phase: str) -> str:
    """The others are words already, the name of torch's own function, or the user's label."""
    return PHASES.get(phase, phase)


def rank_cells(row: RankRow) -> list[str]:
    status = f"status {row.exit_status}" if row.exit_status else ""
    ending = row.error_type or row.signal or status
    return [STATES[row.state], str(row.steps), phase_name(row.phase or ""), ending]
