"""A check of one target: from a Target and a Plan, to Evidence, to a Report."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from kernodeck._check import optional
from kernodeck._check.collect.jobs import main_job
from kernodeck._check.collect.probe_table import Moment, needs_torch
from kernodeck._check.collect.survey import Survey, Surveys
from kernodeck._model.plan import Plan, Target
from kernodeck._supervise import Supervisor
from kernodeck._supervise.journal import Journal
from kernodeck._support.errors import UsageError

if TYPE_CHECKING:
    from kernodeck._model.report import Report

Progress = Callable[[Journal], None]


def check(
    target: Target,
    plan: Plan,
    cancel: threading.Event | None = None,
    progress: Progress | None = None,
    surveys: Surveys | None = None,
    on_start: Callable[[int], None] | None = None,
    started_at: float | None = None,
) -> "Report":
    """Always a report, within the plan's timeout and two seconds, whatever the target does.

    The timeout counts from `started_at`, on the monotonic clock, if the caller has waited already.
    """
    validate(plan)
    waited_s = time.monotonic() - started_at if started_at else 0
    if cancel and cancel.is_set():
        target = replace(target, refusal=("interrupted",))
    try:
        with Supervisor(plan.total_s - waited_s, cancel) as supervisor:
            supervisor.on_start = on_start
            if progress:
                supervisor.on_tick = lambda: progress(supervisor.current_journal())
            main = supervisor.start(target, main_job(plan))
            survey = Survey(supervisor, target, plan)
            survey.start_due(Moment(plan))
            # A worker may need us until it has read its job. A quick check cannot spare that time.
            supervisor.wait_until(lambda: plan.quick or main.journal.greeted or bool(main.run))

            # The rules load now, while the worker imports torch.
            from kernodeck._check.build_report import diagnose
            from kernodeck._check.collect.gather import gather

            return diagnose(gather(supervisor, main, survey, surveys))
    except Exception as error:
        return _own_failure(target, plan, error)


def validate(plan: Plan) -> None:
    """Refuse optional checks that do not exist, or that cannot go with the plan."""
    known = optional.names()
    if unknown := [name for name in plan.checks if name not in known]:
        raise UsageError(f"there is no check {unknown[0]!r}. Choose from {', '.join(known)}")
    if plan.quick and (plan.imports or any(map(needs_torch, plan.checks))):
        raise UsageError(
            "a quick check imports nothing, so it cannot go with checks that need torch"
        )


def _own_failure(target: Target, plan: Plan, error: Exception) -> "Report":
    import traceback

    from kernodeck._check import build_report
    from kernodeck._model.evidence import Evidence
    from kernodeck._model.run import Run
    from kernodeck._model.text import private
    from kernodeck._rules.own import INTERNAL_ERROR

    run = Run("not_started", output="".join(traceback.format_exception(error)))
    summary = f"kernodeck itself failed{private(f': {error!r}', '')}."
    return build_report.own_failure(
        Evidence(target, plan, run=run), INTERNAL_ERROR.finding(summary)
    )
