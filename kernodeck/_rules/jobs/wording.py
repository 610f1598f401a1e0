"""What the rules about a watched job share."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from kernodeck._model.job import JobEvidence
from kernodeck._model.process import Process
from kernodeck._model.report import Finding, Wording
from kernodeck._model.run import Error, Frame
from kernodeck._model.text import local, private, shareable
from kernodeck._ranks.rank_stacks import locate
from kernodeck._rules.case import Case
from kernodeck._rules.cause import Judge

# Each phase as it follows "It failed".
PHASE_WORDS = {
    "import": "while importing torch",
    "init_process_group": "while joining the other ranks",
    "load_weights": "while loading weights",
    "load_data": "while waiting for its DataLoader",
    "to_device": "while moving the model",
    "save": "while saving",
}
STEP_WORDS = {
    "forward": "in the forward pass",
    "backward": "in the backward pass",
    "optimizer_step": "in the optimizer's update",
}


def about_a_job(judge: Callable[[JobEvidence], Iterable[Finding]]) -> Judge:
    """Make a rule that is silent unless a job was watched."""

    @functools.wraps(judge)
    def rule(case: Case) -> Iterable[Finding]:
        return judge(case.evidence) if isinstance(case.evidence, JobEvidence) else ()

    return rule


def name_of(process: Process) -> str:
    """How a sentence starts that is about this process."""
    if process.rank is not None and process.identity.world_size != 1:
        return f"Rank {process.rank}"
    return "A child process" if process.role == "helper" else "The program"


def when(process: Process, phase: str | None) -> str:
    """Such as " in the forward pass of step 3", or nothing."""
    # Until an optimizer has stepped, calls of the model count as steps. In training they are none.
    is_first = (
        process.observed.has_optimizer and not process.program.phase("optimizer_step").finished
    )
    steps = 0 if is_first else process.program.steps
    if phase in STEP_WORDS:
        return f" {STEP_WORDS[phase]} of step {steps + 1}"
    inside = f" {PHASE_WORDS[phase]}" if phase in PHASE_WORDS else ""
    if phase and phase.startswith("range:"):
        inside = f' in the range "{phase.removeprefix("range:")}"'
    return f"{inside} after step {steps}" if steps else inside


def at_line(frames: Sequence[Frame]) -> str:
    """Such as ", at train.py line 40, in main". A shareable report leaves it out."""
    place = locate(frames).place
    return private(f", at {place}", "") if place else ""


def first_line(error: Error) -> str:
    """Of its message, to end a sentence with. It is private."""
    return error.message.partition("\n")[0][:300].rstrip(".\r")


def reworded(
    finding: Finding,
    *,
    before: str = "",
    after: str = "",
    step: str | None = None,
    command: str | None = None,
) -> Finding:
    """The finding with sentences around its summary, or another next step."""
    wording = finding._local or Wording(finding.summary, finding.next_step or "")

    def around(summary: str, form: Callable[[str], str]) -> str:
        return " ".join(filter(None, (form(before).strip(), summary, form(after).strip())))

    wording = replace(wording, summary=around(wording.summary, local))
    finding = replace(finding, summary=around(finding.summary, shareable))
    if step:
        wording = replace(wording, next_step=local(step), command=command and local(command))
        finding = replace(finding, next_step=shareable(step), fix=shareable(command or step))
    return replace(finding, _local=wording)


def followed_by(findings: Sequence[Finding], sentence: str) -> list[Finding]:
    """The findings, with a further sentence in the summary of the first."""
    return [reworded(findings[0], after=sentence), *findings[1:]]


def with_locate(finding: Finding, evidence: JobEvidence, purpose: str) -> Finding:
    """Make the same command with --locate the next step. The cause's own advice stays in view."""
    if evidence.subject.observed.located or not evidence.job.locate_command:
        return finding
    command = private(evidence.job.locate_command, "kernodeck run --locate -- YOUR_COMMAND")
    step = f"{finding.next_step} To see {purpose}, run it again with --locate, which is slower."
    return reworded(finding, step=step, command=command)
