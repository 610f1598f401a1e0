"""A variable or a limit of the process is why PyTorch fails."""

from kernodeck._gpu.log_patterns import wordings
from kernodeck._model.plan import DRIVER_STAGES, IMPORT_STAGES, STAGES
from kernodeck._model.text import listed, private
from kernodeck._packages.shell import Commands
from kernodeck._rules.case import Case
from kernodeck._rules.cause import ANY_KIND, OPTIONAL, Cause, Findings, Tier
from kernodeck._rules.driver.unsettled import COMPUTE_FAILED, DRIVER_INIT_FAILED
from kernodeck._rules.importing.import_failed import IMPORT_FAILED
from kernodeck._rules.optional_checks import CHECK_FAILED
from kernodeck._rules.variables import has_own_rule
from kernodeck._text.phrases import pattern

AMPLE_MIB = 64 << 10  # With more than this, a failure is not the limit's doing.
NO_MEMORY = wordings("no_virtual_memory")
NO_THREAD = pattern("can't start new thread", "pthread_create failed", "thread creation failed")
NO_FILE = pattern("too many open files")


def _cause_of_stage(case: Case) -> Cause:
    if case.stage not in STAGES:
        return CHECK_FAILED
    if case.stage in IMPORT_STAGES:
        return IMPORT_FAILED
    return DRIVER_INIT_FAILED if case.stage in DRIVER_STAGES else COMPUTE_FAILED


@IMPORT_FAILED.rule(*STAGES[1:], OPTIONAL, needs_stage=True, kinds=ANY_KIND, tier=Tier.PROVED)
def cured_by_unsetting(case: Case) -> Findings:
    cure = case.cure("variable")
    if cure is None or (cure.variable and has_own_rule(cure.variable)):
        return
    if cure.variable:
        value = private(f"={case.variables.get(cure.variable, '')!r}", "")
        summary = f"PyTorch fails with {cure.variable}{value}, and works without it."
        step = f"Correct {cure.variable}, or unset it."
        command = Commands(case.evidence).unset(cure.variable)
    else:
        names = private(listed(cure.entries), "several variables")
        summary, step, command = f"PyTorch works once {names} are unset.", "Unset them.", None
    yield _cause_of_stage(case).finding(summary, step, command, action="change_setting")


@IMPORT_FAILED.rule(*STAGES[1:], OPTIONAL, needs_stage=True, kinds=("error", "crash"))
def held_back_by_a_limit(case: Case) -> Findings:
    limits = case.evidence.limits
    memory = {"-v": limits.address_space_mib, "-d": limits.data_mib}
    option = next((option for option, mib in memory.items() if mib and mib < AMPLE_MIB), None)
    crashed_importing = case.kind == "crash" and case.stage == "import"
    if option and (case.text.has(NO_MEMORY) or crashed_importing):
        limit = f"{memory[option]} MiB of virtual memory"
    elif limits.processes and case.text.has(NO_THREAD):
        option, limit = "-u", f"{limits.processes} processes and threads"
    elif limits.open_files and case.text.has(NO_FILE):
        option, limit = "-n", f"{limits.open_files} open files"
    else:
        return
    yield _cause_of_stage(case).finding(
        f"This process is limited to {limit} (ulimit {option}), which is too little for PyTorch.",
        f"Raise that limit with ulimit {option}. On a cluster's login node, where you may not, "
        "work in a job on a compute node.",
        confidence="likely",
        action="change_setting",
    )
