"""The check passed, and some of the machine's GPUs got no work."""

from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, Findings

GPUS_NOT_CHECKED = CAUSES["gpus_not_checked"]


@GPUS_NOT_CHECKED.remark()
def others_not_checked(case: Case) -> Findings:
    evidence, plan = case.evidence, case.evidence.plan
    others = len(evidence.torch.gpus) - 1
    checked_one = evidence.run and evidence.run.passed("synchronize") and not evidence.gpu_parts
    if checked_one and others > 0 and not case.event:
        rest = "The other one was" if others == 1 else f"The other {others} were"
        summary = f"Only GPU {plan.device_index} was checked. {rest} not."
        yield GPUS_NOT_CHECKED.finding(summary, severity="note")


@GPUS_NOT_CHECKED.remark()
def spared(case: Case) -> Findings:
    if case.evidence.compute.spared:
        yield GPUS_NOT_CHECKED.finding(
            "A GPU in exclusive mode got no work, because a job could not have started on it "
            "meanwhile. Its memory and arithmetic were not tested, and no check that needs PyTorch "
            "was added.",
            "Where no job can start during the check, add --claim-exclusive.",
            severity="note",
        )
