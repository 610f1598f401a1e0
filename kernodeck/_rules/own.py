"""The verdicts that say that all is well, and kernodeck's own failures."""

from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, Findings
from kernodeck._rules.first_failure import asks_driver_itself

OK = CAUSES["ok"]
CPU_OK = CAUSES["cpu_ok"]
QUICK_OK = CAUSES["quick_ok"]
PROGRAM_OK = CAUSES["program_ok"]
INTERNAL_ERROR = CAUSES["internal_error"]
OUTPUT_FAILED = CAUSES["output_failed"]
INTERRUPTED = CAUSES["interrupted"]


@QUICK_OK.remark()
def left_unchecked(case: Case) -> Findings:
    if case.evidence.plan.quick and not case.stage and not asks_driver_itself(case.evidence):
        summary = (
            "Only PyTorch's files were read. The driver, the GPU and its memory were not checked: "
            "only CUDA has a way to them without PyTorch."
        )
        yield QUICK_OK.finding(summary, severity="note")
