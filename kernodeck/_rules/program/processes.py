"""The program starts its other processes in a way that cannot work."""

from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, Findings, Tier

SPAWN_FAILED = CAUSES["spawn_failed"]


@SPAWN_FAILED.rule(only_in_programs=True, tier=Tier.HINTED)
def script_runs_again_in_a_child(case: Case) -> Findings:
    functions = {frame.function for frame in case.error.frames}
    if "_fixup_main_from_path" in functions and not case.error.message:
        yield SPAWN_FAILED.finding(
            "A new process ran the script again, and failed in it.",
            'Put the script\'s work under `if __name__ == "__main__":`.',
            confidence="likely",
        )
