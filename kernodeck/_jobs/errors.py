"""Puts a process's failure to the engine, and adds what the hooks saw of it: when, where and who."""

import functools
import re
from dataclasses import replace

from kernodeck._engine import engine, exceptions
from kernodeck._engine.links import Judged, reason_behind
from kernodeck._jobs.failures import ABOUT_A_CHILD, Consequence, ProcessFailure
from kernodeck._logs import verdict as logs
from kernodeck._logs.excerpts import excerpt_of
from kernodeck._logs.tracebacks import links_in
from kernodeck._model.event import Event
from kernodeck._model.job import JobEvidence
from kernodeck._model.process import Process, Raised
from kernodeck._model.report import Finding
from kernodeck._model.run import Link
from kernodeck._model.text import local, private
from kernodeck._rules.case import Case
from kernodeck._rules.cause import Tier
from kernodeck._rules.jobs.memory import out_of_memory
from kernodeck._rules.jobs.training import operation
from kernodeck._rules.jobs.wording import at_line, followed_by, name_of, reworded, when, with_locate
from kernodeck._rules.program.unknown_error import PROGRAM_FAILED, only_a_wrapper
from kernodeck._rules.resources.gpu_memory import OUT_OF_MEMORY
from kernodeck._text.phrases import Text

JUDGED_PROCESSES = 16
# Native code prints its reason before it dies of these.
EXPLAINED_SIGNALS = ("SIGABRT", "SIGILL", "SIGBUS")
PASSED_ON = re.compile(r"Caught \w+ in (DataLoader worker|replica|pin memory)")
WRAPPER_RULE = f"{PROGRAM_FAILED.name}:{only_a_wrapper.__name__}"


class ErrorJudge:
    """Many ranks raise the same exception, so each text is judged once."""

    def __init__(self, evidence: JobEvidence) -> None:
        self._evidence = evidence
        self._by_message: dict[str, list[Finding]] = {}

    def of_exception(self, process: Process, raised: Raised) -> Judged | None:
        """The traceback's text is only its surroundings: the hooks have sent its parts."""
        chain = [inner for link in raised.chain or [Link(raised.error)] for inner in _opened(link)]
        whole = Text("\n".join(raised.trace))
        _, event, findings = exceptions.explain(
            self._evidence.as_seen_by(process),
            chain,
            [Text(link.error.message) for link in chain],
            Event(whole=whole, context=whole),
        )
        errors = _errors_among(findings)
        return Judged(event, errors) if errors else None

    def in_exception(self, process: Process, raised: Raised) -> list[Finding]:
        judged = self.of_exception(process, raised)
        return judged.findings if judged else []

    @functools.cached_property
    def _output(self) -> logs.Reading:
        process = next(iter(self._evidence.job.main_launch), Process())
        bare = replace(process, observed=replace(process.observed, raised=None))
        evidence, excerpt = self._evidence.as_seen_by(bare), excerpt_of([self._evidence.log])
        return logs.read("", excerpt, evidence.shell, evidence)

    @functools.cached_property
    def in_output(self) -> list[Finding]:
        return _errors_among(logs.judge([self._output]).findings)

    @property
    def printed_exceptions(self) -> list[Event]:
        """Those in the output that the job does not seem to have got over."""
        events = (judged.event for judged in self._output.events)
        return [event for event in events if event.chain and not event.went_on]

    def consequence_of(self, process: Process, raised: Raised | None) -> Consequence:
        if process.rank is None:
            return None
        if raised is None:  # NCCL's watchdog prints its timeout, and aborts.
            found = self.in_output if process.program.signal == "SIGABRT" else []
        else:
            if raised.error.message not in self._by_message:
                self._by_message[raised.error.message] = self.in_exception(process, raised)
            found = self._by_message[raised.error.message]
        if found and found[0].code == "collective_timeout":
            return "timeout"
        # An exception that only wraps another, such as that of a rank's own child, is an echo too.
        is_echo = found and found[0]._tier == Tier.ECHO and found[0]._rule != WRAPPER_RULE
        return "peer_lost" if is_echo else None

    def findings(self, failure: ProcessFailure) -> list[Finding]:
        process, raised = failure.process, failure.raised
        evidence = self._evidence.as_seen_by(process)
        if raised is None:
            return [replace(f, rank=process.rank) for f in self._without_an_exception(evidence)]
        own = self.of_exception(process, raised)
        found = (self._behind(own, raised) or own.findings) if own else []
        if not found or found[0].code == PROGRAM_FAILED.name:
            found = [_unknown(process, raised, found), *found[1:]]
        else:
            found[0] = _placed(_refined(found[0], evidence, raised), process, raised)
        if not failure.is_sure and process.program.signal is None and not process.identity.left_at:
            found[0] = _doubted(found[0])
        return [replace(finding, rank=process.rank) for finding in found]

    def _known_in_output(self) -> list[Finding]:
        vague = (PROGRAM_FAILED.name, "program_crash")
        return [f for f in self.in_output if f._tier != Tier.ECHO and f.code not in vague]

    def _behind(self, own: Judged, raised: Raised) -> list[Finding]:
        """Some causes show only in the output: those of children, and of native code."""
        if own.is_known and own.tier < Tier.WEAK:
            return []
        if reason := reason_behind(own, self._output.events):
            return _errors_among(reason.findings)
        known = self._known_in_output() if raised.error.type in ABOUT_A_CHILD else []
        return [finding for finding in known if finding.confidence != "unknown"]

    def _without_an_exception(self, evidence: JobEvidence) -> list[Finding]:
        process, known = evidence.subject, self._known_in_output()
        signal, status = process.program.signal, process.program.exit_status
        if not signal and (status or process.identity.exiting_at):
            return self.of_a_status(process, status)
        if known and known[0].confidence != "unknown":
            is_hardware = known[0]._blame == "hardware"
            # A launcher's word of a SIGKILL says no more than the signal does. Slurm's own does.
            is_certain = (known[0].code, known[0]._tier) == ("host_out_of_memory", Tier.SPECIFIC)
            if signal in EXPLAINED_SIGNALS or is_hardware or (is_certain and signal == "SIGKILL"):
                death = f"{name_of(process)} died of {signal or 'it'}"
                return followed_by(known, f"{death}{when(process, process.program.failed_in)}.")
        return engine.explain(Case(evidence, event=Event(kind="crash")))

    def of_a_status(self, process: Process | None, status: int | None) -> list[Finding]:
        """Without a process, it is the command's own status."""
        who = name_of(process) + " exited" if process else "The command exited"
        place = when(process, process.program.failed_in) if process else ""
        summary = f"{who} with status {status}{place}."
        if known := self.unseen_errors():
            return followed_by(known, summary)
        step = "Read the last lines that it printed, above. No Python exception was seen."
        if self.printed_exceptions:
            step = "Correct the error whose traceback it printed, above."
        return [PROGRAM_FAILED.finding(summary, step)]

    def unseen_errors(self) -> list[Finding]:
        """What the output shows, and no hook has reported."""
        # The exceptions of watched processes are in the output too, and the job survived those.
        survived = {
            finding.code
            for one in self._evidence.job.processes[-JUDGED_PROCESSES:]
            if one.observed.raised
            for finding in self.in_exception(one, one.observed.raised)
        }
        # Out of the hooks' sight, even an ordinary exception shows only in the output.
        found = self.in_output if self._evidence.job.ran_unseen else self._known_in_output()
        return [_doubted(finding) for finding in found if finding.code not in survived]


def _opened(link: Link) -> list[Link]:
    """An exception of another process arrives as text, in the message of the one that passes it on."""
    heading, traceback, rest = link.error.message.partition("Traceback (most recent call last)")
    if not (inner := links_in(traceback + rest) if traceback else []):
        return [link]
    return [*inner, Link(replace(link.error, message=heading.removesuffix("Original ").strip()))]


def _errors_among(findings: list[Finding]) -> list[Finding]:
    """A remark about the job is made once, with the verdict. The output's lines have no file."""
    errors = (f for f in findings if f.severity == "error" and f.code != "gpu_unused")
    return [replace(finding, line=None, _quote=None) for finding in errors]


def _doubted(finding: Finding) -> Finding:
    return replace(finding, confidence="likely") if finding.confidence == "confirmed" else finding


def _unknown(process: Process, raised: Raised, found: list[Finding]) -> Finding:
    """The engine's advice, with a summary that has the rank and the step in it."""
    error = raised.error
    lines = error.message.strip().splitlines() or [error.type]
    # torch raises a loader worker's exception again, with the whole traceback as its message.
    line = lines[-1] if PASSED_ON.search(lines[0]) else lines[0]
    said = private(line[:300].rstrip(".: "), raised.public_type)
    summary = f"{name_of(process)} failed{when(process, raised.phase)}{at_line(error.frames)}"
    summary += f", with {said}.{_located(process, raised)}"
    own = PROGRAM_FAILED.finding(summary, "Correct that error. Its traceback is above.")
    if not (found and found[0]._local and own._local) or found[0]._tier == Tier.ECHO:
        return own
    wording = replace(found[0]._local, summary=own._local.summary)
    return replace(found[0], summary=own.summary, confidence="confirmed", _local=wording)


def _placed(finding: Finding, process: Process, raised: Raised) -> Finding:
    line = at_line(raised.error.frames)
    if finding._local and line and local(line).removeprefix(", at ") in finding._local.summary:
        line = ""
    place = when(process, raised.phase) + line
    is_telling = when(process, raised.phase) or name_of(process) != "The program"
    sentence = f"{name_of(process)} failed{place}."
    after = sentence if is_telling else private(local(sentence) if place else "", "")
    return reworded(finding, after=after + _located(process, raised))


def _located(process: Process, raised: Raised) -> str:
    call = process.observed.failed_operator
    is_this_error = call and call.message and call.message in raised.error.message
    return f" The operator that failed is {operation(call)}." if call and is_this_error else ""


def _refined(finding: Finding, evidence: JobEvidence, raised: Raised) -> Finding:
    """Words and a next step that fit what the program was doing."""
    if finding.code == OUT_OF_MEMORY.name:
        return out_of_memory(finding, evidence, raised)
    if finding.code == "index_out_of_range" and evidence.subject.observed.gpu_index is not None:
        return with_locate(finding, evidence, "the operator and its line")
    model, inputs = evidence.subject.observed.model, evidence.subject.program.inputs
    if finding.code not in ("device_mismatch", "dtype_mismatch") or not (model and inputs):
        return finding
    given = ", ".join(dict.fromkeys(f"{one.dtype} on {one.device}" for one in inputs))
    seen = f"The model is {model.dtype} on {model.device}; its first inputs were {given}."
    on_gpu = next((one.device for one in inputs if one.device != "cpu"), None)
    if finding.code == "device_mismatch" and model.device == "cpu" and on_gpu:
        step = f'Move the model to the GPU before you make its optimizer: model.to("{on_gpu}").'
        return reworded(finding, after=seen, step=step)
    return reworded(finding, after=seen)
