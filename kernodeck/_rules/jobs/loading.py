"""A watched process failed while it loaded weights, and no message says why."""

from kernodeck._model.job import JobEvidence
from kernodeck._model.text import private
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, Findings, Tier
from kernodeck._rules.jobs.wording import first_line
from kernodeck._rules.program.unknown_error import NOT_THERE

WEIGHTS_UNREADABLE = CAUSES["weights_unreadable"]


@WEIGHTS_UNREADABLE.rule(tier=Tier.WEAK)
def failed_while_loading(case: Case) -> Findings:
    evidence, code = case.evidence, WEIGHTS_UNREADABLE
    raised = evidence.subject.observed.raised if isinstance(evidence, JobEvidence) else None
    if not raised or raised.phase != "load_weights" or not case.event or not case.event.error:
        return
    error = raised.error
    detail = private(f": {first_line(error)}", "")
    if error.type in NOT_THERE:
        step = "Correct the path, which counts from the current folder."
        yield code.finding(f"What it loads is not at that path{detail}.", step)
    elif error.type == "PermissionError":
        step = "Give this user permission to read the file."
        yield code.finding(f"The weights may not be read{detail}.", step)
    elif not case.may_concern_gpu:
        step = "See that the name or path is right, and that the file is whole (not a Git LFS pointer)."
        yield code.finding(f"The weights could not be loaded{detail}.", step, confidence="likely")
