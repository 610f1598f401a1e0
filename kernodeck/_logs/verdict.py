"""One verdict for the logs of a job: the root first, then other failures, then warnings."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from kernodeck._engine import engine
from kernodeck._engine.exceptions import wording_of
from kernodeck._engine.links import Judged, best_first, importance, reason_behind
from kernodeck._engine.root import choose_root
from kernodeck._logs.events import Log
from kernodeck._logs.excerpts import Excerpt
from kernodeck._logs.facts import evidence_in
from kernodeck._logs.files import rank_in_name
from kernodeck._model.evidence import Evidence, Shell
from kernodeck._model.explanation import Advice
from kernodeck._model.report import Finding
from kernodeck._rules.cause import CAUSES, Tier
from kernodeck._text.lines import numbered_lines
from kernodeck._text.phrases import Text

SHOWN_WARNINGS = 3


class Reading(NamedTuple):
    """What one file shows."""

    events: list[Judged]
    remarks: list[Finding]
    ended_well: bool
    skipped: int  # Errors that were not looked at.


class Verdict(NamedTuple):
    findings: list[Finding]
    root: Judged | None
    alike: list[Judged]  # The same failure on other ranks, or in other files.
    victims: list[Judged]  # What only followed from it.
    is_order_known: bool  # Whether the logs show which of several failures came first.


def read(name: str, excerpt: Excerpt, shell: Shell, known: Evidence | None = None) -> Reading:
    """Without `known` facts about the machine, they are taken from the text."""
    text = Text(numbered_lines(excerpt.lines, rank_in_name(name)))
    evidence = known or evidence_in(text)
    if known is None and evidence.shell == "sh" and shell in ("fish", "csh"):
        evidence = replace(evidence, shell=shell)
    log = Log(name, text, evidence, has_own_facts=known is None)
    events = log.events()
    return Reading(events, log.remarks(), log.work.ended_well, excerpt.skipped + log.skipped_errors)


def judge(readings: Sequence[Reading]) -> Verdict:
    events, is_order_known = _in_order(readings)
    root = _root_of(events)
    fatal = [one for one in events if not one.event.went_on and one is not root]
    cause = reason_behind(root, events) or root if root else None
    if cause is None:  # torch only warns when it cannot use the GPU, and a driver only logs.
        counting = [one for one in events if one.counts_by_itself]
        errors = [finding for one in best_first(counting) for finding in one.findings]
    else:
        further = [one for one in fatal if one is not cause and one.is_known]
        # A process that has raised is often killed, or crashes as it ends. That is no cause.
        further = [one for one in further if one.tier < Tier.WEAK]
        of_the_gpu = [one for one in events if one.counts_by_itself and _is_hardware(one)]
        errors = [finding for one in (cause, *further, *of_the_gpu) for finding in one.findings]
    survived = [
        one for one in _latest_first(events) if one.event.went_on and (one.is_known or not root)
    ]
    survived.sort(
        key=lambda one: (not one.event.was_final, one.findings[0].confidence == "unknown")
    )
    warnings = engine.distinct(_as_a_warning(one.findings[0]) for one in survived)
    remarks = (finding for reading in readings for finding in reading.remarks)
    findings = [*_without_guesses(errors), *warnings[:SHOWN_WARNINGS], *remarks]
    alike = [one for one in fatal if root and _is_like(one, root)]
    victims = [one for one in fatal if one.event.role == "echo" and one not in alike]
    return Verdict(
        engine.distinct(sorted(findings, key=importance)), cause, alike, victims, is_order_known
    )


def with_recorded(logged: Verdict, recorded: list[Finding]) -> Verdict:
    """The flight recorder says whom the ranks waited for. A rank's own error says why."""
    root, is_settled = logged.root, bool(recorded) and recorded[0].confidence != "unknown"
    has_own_cause = root and root.event.role == "own" and root.findings[0].layer != "distributed"
    if has_own_cause or (root and not is_settled):
        findings = [*logged.findings, *map(_as_a_warning, recorded)]
        return logged._replace(findings=engine.distinct(findings))
    rest = map(_as_a_warning, logged.findings) if is_settled else logged.findings
    return Verdict(engine.distinct([*recorded, *rest]), None, [], [], is_order_known=True)


def _in_order(readings: Sequence[Reading]) -> tuple[list[Judged], bool]:
    """Within a file its order holds. The files are in the order of their first failures."""
    has_ended_well = any(reading.ended_well for reading in readings)
    has_died = any(
        one.event.was_final and not one.event.went_on for r in readings for one in r.events
    )
    files = [reading.events for reading in readings]
    if len(files) > 1 and has_ended_well and not has_died:
        # Its work is in another file than its errors.
        files = [[_as_survived(one) for one in events] for events in files]
    roots = [_root_of(events) for events in files]
    failed = [root.event for root in roots if root]
    rivals = [event for event in failed if event.role == "own"] or failed
    is_order_known = len(rivals) < 2 or all(event.time is not None for event in rivals)
    times = [(root and is_order_known and root.event.time) or float("inf") for root in roots]
    order = sorted(range(len(files)), key=times.__getitem__)
    return [one for at in order for one in files[at]], is_order_known


def _latest_first(events: Sequence[Judged]) -> list[Judged]:
    """Among the readings of one line the engine's order holds: the best comes first."""
    by_line = [list(same) for _, same in groupby(events, key=lambda one: one.number)]
    return [one for same in reversed(by_line) for one in same]


def _as_survived(judged: Judged) -> Judged:
    return judged._replace(event=replace(judged.event, went_on=True), counts_by_itself=False)


def _root_of(events: Sequence[Judged]) -> Judged | None:
    root = choose_root([one.event for one in events])
    return next((one for one in events if one.event is root), None)


def _is_hardware(judged: Judged) -> bool:
    return judged.findings[0]._blame == "hardware"


def _is_like(one: Judged, other: Judged) -> bool:
    def wording(judged: Judged) -> tuple[object, ...]:
        error = judged.event.error
        return judged.findings[0]._rule, error and wording_of(error)

    return wording(one) == wording(other)


def _as_a_warning(finding: Finding) -> Finding:
    return replace(finding, severity="warning") if finding.severity == "error" else finding


def _without_guesses(findings: list[Finding]) -> list[Finding]:
    """Once the cause is known, candidates and echoes only distract."""
    limit = Tier.ECHO if findings and findings[0].confidence == "unknown" else Tier.WEAK
    return findings[:1] + [finding for finding in findings[1:] if finding._tier < limit]


def advice_for(finding: Finding) -> Advice | None:
    """What to do with the job as a whole. None if its logs do not settle that."""
    cause = CAUSES[finding.code]
    if finding.severity != "error" or finding.confidence == "unknown":
        return None
    if finding.action == "change_code":
        return "change_code"
    if cause.may_pass and finding.action == cause.action:
        return "run_again"
    if finding._tier == Tier.ECHO or finding.action == "investigate":
        return None
    return "leave_node_out" if finding._blame in ("hardware", "host") else "change_setup"
