"""A GPU that passed the small computation hung, crashed or raised an error in `kernodeck burn`."""

from kernodeck._rules.case import Case
from kernodeck._rules.cause import Findings, Tier
from kernodeck._rules.driver.unsettled import COMPUTE_FAILED
from kernodeck._rules.hang_or_crash import COMPUTE_CRASH, COMPUTE_TIMEOUT, where
from kernodeck._rules.optional_checks import P2P_BROKEN
from kernodeck._rules.wording import raised

STEP = "Look for an Xid in the kernel log, and have the card's cooling and power supply checked."


@COMPUTE_TIMEOUT.rule("burn", needs_stage=True, kinds=("timeout",), tier=Tier.WEAK)
def hung_under_load(case: Case) -> Findings:
    seconds = case.evidence.plan.timeout
    summary = f"Under load, the GPU gave no answer for {seconds:g} s. It was {where(case)}."
    yield COMPUTE_TIMEOUT.finding(summary, STEP)


@COMPUTE_CRASH.rule("burn", "links", needs_stage=True, kinds=("crash",), tier=Tier.WEAK)
def crashed_under_load(case: Case) -> Findings:
    how = case.run.signal or f"exit status {case.run.exit_status}"
    if case.run.signal in ("SIGKILL", "SIGTERM"):
        summary = f"Under load, something ended the process ({how}) {where(case)}."
        step = "See whether the machine ran out of RAM, or a scheduler's time limit was reached."
        yield COMPUTE_CRASH.finding(summary, step)
    else:
        yield COMPUTE_CRASH.finding(f"Under load, the process crashed ({how}) {where(case)}.", STEP)


@COMPUTE_FAILED.rule("burn", "links", needs_stage=True, tier=Tier.UNKNOWN)
def failed_under_load(case: Case) -> Findings:
    summary = f"Under load, {case.call or 'the test'} failed{raised(case)}."
    yield COMPUTE_FAILED.finding(summary, confidence="unknown")


@P2P_BROKEN.rule("links", needs_stage=True, kinds=("timeout",), tier=Tier.WEAK)
def transfer_hung(case: Case) -> Findings:
    what = "A copy between two GPUs" if case.call == "peer_copy" else "An all-reduce over the GPUs"
    yield P2P_BROKEN.finding(f"{what} hangs.", confidence="likely")
