"""A target that was not started, or a node that was not to be had."""

import os

from kernodeck import _knowledge
from kernodeck._gpu.log_patterns import wordings
from kernodeck._model.plan import STAGES
from kernodeck._model.report import Finding
from kernodeck._model.text import private
from kernodeck._packages.shell import Commands, Secret
from kernodeck._rules.case import Case
from kernodeck._rules.cause import ANY_KIND, CAUSES, Findings, Tier
from kernodeck._rules.hang_or_crash import HANG_AND_CRASH, phase_of, where
from kernodeck._text.phrases import Text, pattern

NOT_CHECKED = CAUSES["not_checked"]
NODE_UNREACHABLE = CAUSES["node_unreachable"]

STATE_SUFFIXES = {
    "*": "not responding",
    "~": "powered off",
    "#": "powering up",
    "!": "about to power down",
    "%": "powering down",
    "@": "waiting for a reboot",
    "^": "rebooting",
    "-": "planned for a job",
}


@NOT_CHECKED.rule("interpreter", needs_stage=True, kinds=ANY_KIND, tier=Tier.PREREQUISITE)
def not_started(case: Case) -> Findings:
    target, problem, detail = case.evidence.target, case.run.launch_problem, case.run.launch_detail
    if problem == "node_state":
        yield _slurm_state(detail or "")
    elif problem and (entry := _knowledge.read("not_started.toml").get(problem)):
        if detail:
            entry = entry.get("with_detail", entry)
        in_full = entry.get("in_full", entry["summary"]).format(
            python=target.python, wrapper=target.via[0] if target.via else "", detail=detail or ""
        )
        command = None
        if problem == "not_executable":
            command = Commands(case.evidence).run("chmod", "+x", Secret(detail or "", "PYTHON"))
        yield CAUSES[entry["cause"]].finding(
            private(in_full, entry["summary"]),
            entry.get("step"),
            command,
            action=entry.get("action"),
        )


def _slurm_state(state: str) -> Finding:
    """sinfo gives a word, and may add a sign to it."""
    word, sign = "".join(filter(str.isalpha, state))[:20], state[-1:]
    if word in ("idle", "powereddown", "poweringdown", "poweringup") and sign not in "*$":
        summary = f"Slurm has this node as {STATE_SUFFIXES.get(sign, word)}."
        return NOT_CHECKED.finding(summary, "Check it when it is ready.", action="none")
    if (word in ("reserved", "maint") and sign != "*") or sign == "$":
        step = "Name the reservation with --srun-option=--reservation=NAME, or check it over ssh."
        return NOT_CHECKED.finding("Slurm has this node in a reservation.", step)
    if word in ("allocated", "completing", "mixed", "planned") and sign != "*":
        summary = "Slurm has given this node to other jobs."
        step = "Check it when it is free, or over ssh."
        return NOT_CHECKED.finding(summary, step, action="none")
    aside = f", and {STATE_SUFFIXES[sign]}" if sign in STATE_SUFFIXES else ""
    known = f"Slurm has this node as {word}{aside}."
    summary = "Slurm does not know this node." if state == "unknown" else known
    return NODE_UNREACHABLE.finding(summary, "See why with sinfo -R, or check it over ssh.")


DISCONNECTED = wordings("ssh_disconnected")


@NODE_UNREACHABLE.rule(*STAGES, "burn", "links", needs_stage=True, kinds=("crash",))
def cut_off(case: Case) -> Findings:
    """255 is ssh's own status: the connection broke, or a signal ended the far side."""
    run = case.run
    if not case.evidence.target.reparsed or run.exit_status != 255 or run.signal:
        return
    step = "Check again. If it recurs, look at that machine's system log."
    if case.text.has(DISCONNECTED):
        yield NODE_UNREACHABLE.finding(f"The connection broke {where(case)}.", step)
    else:
        summary = f"The interpreter was killed {where(case)}, or the connection broke."
        code = HANG_AND_CRASH[phase_of(case)][1]
        yield code.finding(summary, step, confidence="unknown", action="investigate")


@NODE_UNREACHABLE.rule("interpreter", needs_stage=True)
def ssh_failed(case: Case) -> Findings:
    if case.evidence.target.reparsed and case.run.exit_status == 255 and not case.run.greeted:
        yield NODE_UNREACHABLE.finding("ssh could not reach the machine, or not log in.")


KUBECTL_WAS_REFUSED = pattern("cannot create resource", "cannot get resource")
# The command ended, or the container's runtime could not start it.
KUBECTL_REACHED_THE_POD = pattern("command terminated with exit code", "oci runtime exec failed")


@NODE_UNREACHABLE.rule(
    *STAGES, "burn", "links", needs_stage=True, kinds=("error", "crash"), tier=Tier.PREREQUISITE
)
def kubectl_failed(case: Case) -> Findings:
    """1 is kubectl's own status, unless it says that it is the command's.

    Its words for a broken connection are not listed: they depend on which stream breaks first.
    """
    run, via = case.run, case.evidence.target.via
    if not via or os.path.basename(via[0]) != "kubectl" or run.exit_status != 1:
        return
    said = Text(run.output)
    if said.has(KUBECTL_WAS_REFUSED):
        step = "Ask for a role that may get and create pods/exec in this namespace."
        yield NOT_CHECKED.finding("Kubernetes does not let you run commands in this pod.", step)
    elif "exec" in via and not said.has(KUBECTL_REACHED_THE_POD):
        summary = "kubectl could not reach this pod, or lost its connection."
        yield NODE_UNREACHABLE.finding(summary, "See whether its node is Ready: kubectl get nodes.")
