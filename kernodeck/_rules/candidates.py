"""For a symptom that text cannot settle: each possible cause, and the command that would."""

from dataclasses import replace

from kernodeck._rules.build.reinstall import RUN_A_CHECK, Remedy
from kernodeck._rules.cause import CAUSES, Findings


def candidates(seen: str, *possible: str) -> Findings:
    step = "Run a check on that machine, with the same interpreter, to settle it."
    for cause in (CAUSES[name] for name in possible):
        summary = f"{seen} One possible cause: {cause.meaning}"
        yield cause.finding(summary, step, RUN_A_CHECK, confidence="unknown", severity="error")


def in_general(remedy: Remedy, step: str) -> Remedy:
    """Where text shows too little to choose a build, say what is to be done all the same."""
    return (
        replace(remedy, step=f"{step} {remedy.step}") if remedy.command == RUN_A_CHECK else remedy
    )
