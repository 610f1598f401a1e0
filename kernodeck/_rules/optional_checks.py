"""An optional check failed. PyTorch itself has passed, so the fault lies above it."""

from kernodeck._gpu.log_patterns import NO_MODULE
from kernodeck._model.report import Finding
from kernodeck._packages.shell import Commands
from kernodeck._rules.case import Case
from kernodeck._rules.cause import ANY_KIND, CAUSES, OPTIONAL, Findings, Tier
from kernodeck._rules.hang_or_crash import where
from kernodeck._rules.wording import raised
from kernodeck._text.phrases import Text

CHECK_FAILED = CAUSES["check_failed"]
P2P_BROKEN = CAUSES["p2p_broken"]


def _subject(case: Case) -> str:
    assert case.part
    return f"Importing {case.subject}" if case.subject else f"The {case.part.check} check"


def no_result(case: Case) -> Finding:
    return CHECK_FAILED.finding(f"{_subject(case)} ended without a result.", confidence="unknown")


@CHECK_FAILED.rule(OPTIONAL, needs_stage=True, kinds=("timeout",), tier=Tier.PREREQUISITE)
def out_of_time(case: Case) -> Findings:
    if not case.run.stage(str(case.stage)):
        summary = f"{_subject(case)} did not get to run within {case.evidence.plan.timeout:g} s."
        step = "Allow more time with --timeout, or ask for fewer checks."
        yield CHECK_FAILED.finding(summary, step, action="change_setting")


@CHECK_FAILED.rule(OPTIONAL, needs_stage=True, kinds=ANY_KIND, tier=Tier.UNKNOWN)
def failed(case: Case) -> Findings:
    subject, run, code = case.subject, case.run, CHECK_FAILED
    absent = Text(case.error.message).value(NO_MODULE)
    if case.kind == "timeout":
        step = "Run this check alone with --timeout 120, to tell slow from stuck."
        yield code.finding(f"{_subject(case)} did not finish: it was {where(case)}.", step)
    elif case.kind == "crash":
        how = run.signal or f"exit status {run.exit_status}"
        yield code.finding(f"{_subject(case)} crashed ({how}) {where(case)}.")
    elif subject and absent and f"{subject}.".startswith(f"{absent}."):
        summary = f"{subject} is not installed for this interpreter."
        yield code.finding(
            summary, "Install the package that provides it.", action="install_package"
        )
    else:
        commands = Commands(case.evidence)
        again = subject and commands.run(commands.python, "-c", f"import torch, {subject}")
        yield code.finding(
            f"{_subject(case)} failed{raised(case)}.",
            "Read the whole traceback." if again else None,
            again,
            confidence="unknown",
        )
