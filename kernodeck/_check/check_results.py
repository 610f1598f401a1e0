"""Judges the optional checks, and turns them into the stages of a report."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from kernodeck._check import optional
from kernodeck._check.optional._declaration import Check, Outcome, failed, outcome_of, skipped
from kernodeck._check.parts import check_case
from kernodeck._engine import engine
from kernodeck._model.event import Event
from kernodeck._model.evidence import Evidence, Part
from kernodeck._model.facts import Measurements
from kernodeck._model.report import Row, Stage
from kernodeck._rules.case import Case

ENDINGS = {
    "timeout": "no answer",
    "crash": "crashed",
    "wrong_result": "wrong result",
    "error": "failed",
}


class Result(NamedTuple):
    """One optional check, on one GPU or for one subject. If it failed, so has its case."""

    check: Check[Any]
    part: Part
    case: Case
    outcome: Outcome


def results_of(evidence: Evidence, gpus: Sequence[Case]) -> list[Result]:
    """`gpus` are the cases of the core stages."""
    parts = (part for part in evidence.check_parts if optional.exists(part.check))
    each = (one for part in parts for one in _for_each_subject(part, evidence))
    results = list(_compared([result_of(part, gpus) for part in each]))
    asked, core_passed = optional.stages_of(evidence.plan), not any(case.stage for case in gpus)
    return [r if r.part.stage in asked else _unasked(r, core_passed) for r in results]


def _for_each_subject(part: Part, evidence: Evidence) -> list[Part]:
    """What was gathered for all subjects stands for each one that got no worker of its own."""
    subjects = optional.named(str(part.check)).subjects
    if subjects is None or part.subject or part.measured.skipped:
        return [part]
    if not (names := subjects(evidence)):
        none = replace(part, measured=Measurements(skipped=f"no_{part.check}"))
        return [none if part.run and part.run.passed(str(part.check)) else part]
    own = {other.subject for other in evidence.check_parts if other.check == part.check}
    return [replace(part, subject=name) for name in names if name not in own]


def result_of(part: Part, gpus: Sequence[Case]) -> Result:
    check = optional.named(str(part.check))
    case = check_case(part, gpus, check.needs_torch)
    seen = check.values_of(part)
    outcome: Outcome | None = None
    if part.measured.skipped:
        outcome = skipped(check.skip_reasons.get(part.measured.skipped, "it does not apply here"))
    elif case.event is None:
        outcome = check.judge(seen, case)
    elif check.unfinished:
        outcome = check.unfinished(seen, case)
    if case.event and case.run.ending == "interrupted":  # What it had found by then is kept.
        outcome = failed(*engine.judge(case), *(outcome.findings if outcome else ()))
    outcome = outcome or failed(*engine.judge(case))
    return _settled(Result(check, part, case, outcome))


def _settled(result: Result) -> Result:
    """Make the case agree with the outcome, and a failure's first finding an error."""
    case, outcome = result.case, result.outcome
    if outcome.status != "failed":
        return result._replace(case=case.with_event(None))
    first, *rest = outcome.findings
    has_computed = result.check.needs_torch and not outcome.reason
    failure = case.event or Event("wrong_result" if has_computed else "error", result.part.check)
    outcome = outcome._replace(findings=(replace(first, severity="error"), *rest))
    return result._replace(case=case.with_event(failure), outcome=outcome)


def _compared(results: list[Result]) -> Iterator[Result]:
    """Add to each GPU's result what shows only next to the other GPUs."""
    for result in results:
        check, outcome = result.check, result.outcome
        if check.compare and outcome.status == "ok" and result.part.gpu is not None:
            passing = (r.part for r in results if r.check is check and r.outcome.status == "ok")
            seen = {part.gpu or 0: check.values_of(part) for part in passing}
            compared = check.compare(seen, result.case.evidence)
            own = [finding for gpu, finding in compared if gpu == result.part.gpu]
            alone = [f for f in outcome.findings if all(f.code != other.code for other in own)]
            outcome, case = outcome_of((*own, *alone)), result.case
            if outcome.status == "failed":
                case = case.with_event(Event("error", check.name))
            result = result._replace(case=case, outcome=outcome)
        yield result


def _unasked(result: Result, core_passed: bool) -> Result:
    """A check that nobody asked for can add findings, and never decides the verdict."""
    findings = tuple(f for f in result.outcome.findings if f.code != "interrupted")
    if core_passed:
        findings = tuple(
            replace(f, severity="warning") if f.severity == "error" else f for f in findings
        )
    return result._replace(case=result.case.with_event(None), outcome=Outcome("ok", findings))


def stages(evidence: Evidence, results: Sequence[Result]) -> tuple[Stage, ...]:
    return tuple(
        _stage(name, [result for result in results if result.part.stage == name])
        for name in optional.stages_of(evidence.plan)
    )


def _stage(name: str, results: list[Result]) -> Stage:
    ran = [result for result in results if result.outcome.status != "skipped"]
    unknown = tuple(
        Row("skipped", name, f"{r.part.subject}: {r.outcome.reason}")
        for r in results
        if r.outcome.status == "skipped" and r.part.subject
    )
    if not ran:
        reason = results[0].outcome.reason if results else None
        rows = unknown or (Row("skipped", name, reason or ""),)
        return Stage(name=name, status="skipped", duration_s=None, reason=reason, _rows=rows)
    status: Literal["ok", "failed"] = "failed" if any(r.case.stage for r in ran) else "ok"
    stage_runs = (result.case.run.stage(result.check.name) for result in ran)
    durations = [stage.duration_s for stage in stage_runs if stage]
    at_once = ran[0].part.gpu is not None
    return Stage(
        name=name,
        status=status,
        duration_s=round(max(durations, default=0) if at_once else sum(durations), 3),
        measured=_measured(ran),
        _rows=(*(row for r in ran for row in _rows(name, r, several=len(ran) > 1)), *unknown),
    )


def _measured(results: list[Result]) -> dict[str, object]:
    """One result's values stand alone. Those of subjects go by name, and those of GPUs in a list."""

    def own(result: Result) -> dict[str, object]:
        return result.check.shareable(result.part, result.case)

    first = results[0]
    if first.part.subject and first.part.stage == first.check.name:
        return {str(r.part.subject): {"ok": not r.case.stage, **own(r)} for r in results}
    if first.part.gpu is None:
        return own(first)
    gpus = tuple({"index": r.part.gpu, "ok": not r.case.stage, **own(r)} for r in results)
    return {"gpus": gpus}


def _rows(label: str, result: Result, several: bool) -> Iterator[Row]:
    check, part, case, outcome = result
    if outcome.status == "ok" or not check.needs_torch:
        text = check.describe(check.values_of(part), case)
    elif case.run.ending == "interrupted":
        text = "interrupted"
    else:
        text = outcome.reason or ENDINGS[str(case.kind)]
    if part.subject and label == check.name:
        text = f"{part.subject} {text}" if outcome.status == "ok" else f"{part.subject}: {text}"
    elif several and part.gpu is not None:
        text = f"GPU {part.gpu}: {text}"
    first, *more = text.split("\n")
    yield Row(outcome.status, label, first)
    yield from (Row(outcome.status, "", line) for line in more)
