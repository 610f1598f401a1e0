"""Classifies one event. Every rule that fits it runs, and declared precedence ranks the answers."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from kernodeck._engine import catalogue
from kernodeck._engine.privacy import screened
from kernodeck._model.report import Finding
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, LAYERS, OPTIONAL, Rule, Tier
from kernodeck._rules.signs import signs_in

SEVERITIES = ("error", "warning", "note")
CONFIDENCES = ("confirmed", "likely", "unknown")


class Match(NamedTuple):
    """What one rule made of the event. The first finding is its verdict."""

    rule: Rule
    findings: list[Finding]


def judge(case: Case) -> list[Finding]:
    """The findings, best first: what explains the failure, if there is one, and then the remarks."""
    if case.stage and "interrupted" in (case.run.ending, case.run.launch_problem):
        return [CAUSES["interrupted"].finding()]
    return [*explain(case), *remarks(case)]


def explain(case: Case) -> list[Finding]:
    matched = _matches(case)
    remaining = _remaining(matched, case)
    findings = distinct(finding for match in remaining for finding in match.findings)
    if not findings:
        return []
    outranked = tuple(match.rule.name for match in matched if match not in remaining)
    first = replace(findings[0], _outranked=outranked)
    if case.stage:  # Whatever stopped a stage is an error, though elsewhere it may be a remark.
        first = replace(first, severity="error")
    return [first, *findings[1:]]


def best_matches(case: Case) -> list[Match]:
    """What `explain` takes its findings from."""
    return _remaining(_matches(case), case)


def remarks(case: Case) -> list[Finding]:
    return [finding for match in remark_matches(case) for finding in match.findings]


def remark_matches(case: Case) -> list[Match]:
    if case.run.ending == "interrupted":
        return []
    rules = catalogue.rules(of_jobs=case.job is not None)
    matched = _run(case, (rule for rule in rules if rule.is_remark and _remarks_on(rule, case)))
    return [match for match in matched if not _is_superseded(match, matched)]


def distinct(findings: Iterable[Finding]) -> list[Finding]:
    """The first finding of each code."""
    first: dict[str, Finding] = {}
    for finding in findings:
        first.setdefault(finding.code, finding)
    return list(first.values())


def _matches(case: Case) -> list[Match]:
    if case.event is None:
        return []
    signs = (sign.rule for sign in signs_in(case.text))
    rules = (*catalogue.rules(of_jobs=case.job is not None), *signs)
    return _run(case, (rule for rule in rules if not rule.is_remark and _explains(rule, case)))


def _remaining(matched: list[Match], case: Case) -> list[Match]:
    remaining = [match for match in matched if not _is_superseded(match, matched)]
    if case.event and case.event.has_one_cause:
        return remaining[:1]  # The others are rivals, and not further faults.
    known = [match for match in remaining if match.rule.tier < Tier.UNKNOWN]
    return known if any(_is_settled(match.findings[0]) for match in known) else remaining


def _fits_the_backend(rule: Rule, case: Case) -> bool:
    if not rule.backends:
        return True
    return case.backend in (*rule.backends, None) and case.evidence.plan.device != "cpu"


def _fits_the_stage(rule: Rule, case: Case) -> bool:
    if case.stage is None:
        return not rule.needs_stage
    if rule.only_in_programs:
        return False
    in_optional_check = case.optional and OPTIONAL in rule.stages
    return not rule.stages or case.stage in rule.stages or in_optional_check


def _explains(rule: Rule, case: Case) -> bool:
    return case.kind in rule.kinds and _fits_the_stage(rule, case) and _fits_the_backend(rule, case)


def _remarks_on(rule: Rule, case: Case) -> bool:
    """A remark is about the whole check, unless it asks for the optional ones."""
    if case.optional or OPTIONAL in rule.stages:
        return case.optional and OPTIONAL in rule.stages
    return _fits_the_stage(rule, case) and _fits_the_backend(rule, case)


def _run(case: Case, rules: Iterable[Rule]) -> list[Match]:
    tried = (Match(rule, [_marked(f, rule, case) for f in rule.judge(case)]) for rule in rules)
    return sorted((match for match in tried if match.findings), key=lambda m: _precedence(m, case))


def _marked(finding: Finding, rule: Rule, case: Case) -> Finding:
    finding = replace(finding, _rule=rule.name, _tier=finding._tier or rule.tier)
    event = case.event
    if event is None:
        return _in_jupyter_kernel(case, finding)
    if finding.rank is None and not rule.is_remark:
        finding = replace(finding, rank=event.rank)
    if event.stage is None:  # A program and its log can say anything.
        finding = screened(finding, case)
    return _in_jupyter_kernel(case, finding)


def _precedence(match: Match, case: Case) -> tuple[object, ...]:
    rule, first = match.rule, match.findings[0]
    conditions, length = rule.specificity(case) if rule.specificity else (0, 0)
    return (
        SEVERITIES.index(first.severity),
        first._tier,
        LAYERS.index(first.layer),
        -conditions,
        -length,
        CONFIDENCES.index(first.confidence),
        rule.name,  # Only so that the result never depends on the order of declaration.
    )


def _is_superseded(match: Match, matched: list[Match]) -> bool:
    code = match.rule.cause.name
    return any(code in other.rule.supersedes for other in matched if other is not match)


def _is_settled(finding: Finding) -> bool:
    return finding.severity == "error" and finding.confidence != "unknown"


def _in_jupyter_kernel(case: Case, finding: Finding) -> Finding:
    """No command for the shell changes a variable that a Jupyter kernel sets itself."""
    target, wording = case.evidence.target, finding._local
    if not (wording and target.is_kernel):
        return finding
    said = f"{finding.next_step} {finding.fix}"
    name = next((name for name in case.variables if name in target.env and name in said), None)
    if name is None:
        return finding
    where = f' This kernel sets {name} under "env" in its kernel.json, so change it there.'
    local = replace(wording, next_step=wording.next_step + where, command=None)
    step = f"{finding.next_step}{where}"
    return replace(finding, next_step=step, fix=step, _local=local)
