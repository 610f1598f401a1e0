"""Something was started, and it did not answer as an interpreter that will do."""

import os

from kernodeck._gpu import tables
from kernodeck._model.text import private
from kernodeck._packages.shell import Commands
from kernodeck._rules.case import Case
from kernodeck._rules.cause import ANY_KIND, CAUSES, GPU_STAGES, Findings, Tier

INTERPRETER_NOT_FOUND = CAUSES["interpreter_not_found"]
INTERPRETER_BROKEN = CAUSES["interpreter_broken"]
INTERPRETER_UNSUPPORTED = CAUSES["interpreter_unsupported"]
ROSETTA_PYTHON = CAUSES["rosetta_python"]


@INTERPRETER_UNSUPPORTED.rule("interpreter", needs_stage=True, tier=Tier.PREREQUISITE)
def too_old(case: Case) -> Findings:
    version = case.evidence.python.version
    if version and tables.numbers(version) < (3, 7):
        yield INTERPRETER_UNSUPPORTED.finding(f"Python {version} is older than 3.7.")


@INTERPRETER_BROKEN.rule("interpreter", needs_stage=True, kinds=ANY_KIND, tier=Tier.PROVED)
def broken_by_a_variable(case: Case) -> Findings:
    if (cure := case.cure("variable")) and cure.variable:
        yield INTERPRETER_BROKEN.finding(
            f"This Python starts only once {cure.variable} is unset.",
            f"Unset {cure.variable}.",
            Commands(case.evidence).unset(cure.variable),
            action="change_setting",
        )


@INTERPRETER_BROKEN.rule("interpreter", needs_stage=True, tier=Tier.CIRCUMSTANTIAL)
def wrapper_failed(case: Case) -> Findings:
    via, status = case.evidence.target.via, case.run.exit_status
    if not via or case.run.greeted:
        return
    if status == 127:
        python = private(case.evidence.target.python, "such interpreter")
        step = "Give --python the interpreter's path on the far side."
        yield INTERPRETER_NOT_FOUND.finding(f"There is no {python} on the far side.", step)
    elif status == 126:
        python = private(case.evidence.target.python, "The given path")
        step = "Give --python the path of the interpreter itself, such as ENV/bin/python."
        yield INTERPRETER_BROKEN.finding(
            f"{python} is a folder on the far side, or not executable.", step
        )
    elif flag := _stdin_flag(via):
        yield INTERPRETER_BROKEN.finding(
            "The wrapper did not pass its standard input on to Python.",
            f"Add {flag} to the command in --via.",
            confidence="likely",
            action="change_setting",
        )
    else:
        wrapper = "ssh" if case.evidence.target.reparsed else "The wrapper"
        yield INTERPRETER_BROKEN.finding(
            f"{wrapper} exited with status {status} before Python answered.",
            "Make sure that it starts the interpreter and passes standard input on to it.",
        )


def _stdin_flag(via: tuple[str, ...]) -> str | None:
    """The flag without which this wrapper swallows stdin, if it is absent."""
    programs = {os.path.basename(word).removesuffix(".exe") for word in via}
    if programs & {"conda", "mamba"} and not {"--no-capture-output", "--live-stream"} & set(via):
        return "--no-capture-output"
    short = "".join(word for word in via if word.startswith("-") and not word.startswith("--"))
    interactive = "i" in short or {"--interactive", "--stdin", "compose"} & set(via)
    if programs & {"docker", "podman", "nerdctl", "kubectl", "oc"} and not interactive:
        return "-i"
    return None


@INTERPRETER_BROKEN.rule("interpreter", needs_stage=True, tier=Tier.WEAK)
def not_python(case: Case) -> Findings:
    python = private(case.evidence.target.python, "The program")
    if case.run.greeted or "Fatal Python error" in case.run.output:
        yield INTERPRETER_BROKEN.finding(f"{python} is a Python that cannot start up.")
    else:
        status = case.run.exit_status
        yield INTERPRETER_BROKEN.finding(
            f"{python} exited with status {status} without answering as Python."
        )


@ROSETTA_PYTHON.rule(
    "build", *GPU_STAGES, kinds=ANY_KIND, tier=Tier.PREREQUISITE, supersedes=("cpu_build", "no_gpu")
)
def rosetta(case: Case) -> Findings:
    if case.may_concern_gpu and case.evidence.host.rosetta and case.evidence.plan.device != "cpu":
        yield ROSETTA_PYTHON.finding(confidence=case.from_message)
