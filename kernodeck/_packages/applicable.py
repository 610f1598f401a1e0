"""Which fixes `kernodeck fix` may apply, and how to call it for the same check."""

from collections.abc import Sequence

from kernodeck._model.evidence import Evidence
from kernodeck._model.plan import default_timeout
from kernodeck._model.report import Finding, Report
from kernodeck._model.text import local
from kernodeck._packages.shell import Commands, Word

# `fix` searches for a change that mends these, also where no command is known.
SEARCHED = ("package_conflict", "package_missing", "extension_mismatch")
SAFEGUARDS = "It asks first, and the change can be undone:"
SEARCH = f"kernodeck can try changes of packages in a copy, and keep one that works. {SAFEGUARDS}"


def offer(report: Report) -> tuple[str, str] | None:
    """The sentence and the command with which a check mentions `kernodeck fix`, if it applies."""
    evidence, finding = report._evidence, next(iter(fixable(report)), None)
    if finding and not why_not(finding, evidence):
        is_alone = len(report.findings) == 1
        which = "this next step" if is_alone else f"the next step of {finding.code}"
        return f"kernodeck can take {which} for you. {SAFEGUARDS}", fix_command(evidence)
    if report.code in SEARCHED and evidence.plan.imports and not why_not_here(evidence):
        return SEARCH, fix_command(evidence)
    return None


def offer_for_a_command(
    report: Report, argv: Sequence[str], python: str | None
) -> tuple[str, str] | None:
    """The same after `run`. `python` is the interpreter that the user named."""
    evidence = report._evidence
    if report.code not in SEARCHED or _why_not_this_environment(evidence):
        return None
    named = ("--python", python) if python else ()
    return SEARCH, local(Commands(evidence).here("kernodeck", "fix", *named, "--", *argv))


def fixable(report: Report) -> list[Finding]:
    """The errors, and then the warnings, whose fix is a change of packages."""
    return [f for f in report.findings if f._change and f.severity != "note"]


def why_not(finding: Finding, evidence: Evidence) -> str | None:
    """The reason to print this finding's fix and not run it. None if it may be run."""
    return why_not_here(evidence) or why_not_this_step(finding)


def why_not_this_step(finding: Finding) -> str | None:
    if finding._change is None:
        return "It changes only Python packages, and this next step is something else."
    if finding.confidence == "unknown":
        return "The cause is not known for sure, so the fix could be the wrong one."
    if finding._change.needs_a_person:
        return "The first part of the next step is one that you must do yourself."
    return None


def why_not_here(evidence: Evidence) -> str | None:
    """The reason to change nothing in this environment."""
    if evidence.run is None or evidence.target.via:
        return "It changes only environments on this machine, without --via."
    return _why_not_this_environment(evidence)


def _why_not_this_environment(evidence: Evidence) -> str | None:
    env, prefix, torch = evidence.environment, evidence.python.prefix, evidence.package.origin
    if env.system_python or env.externally_managed:
        return "This Python belongs to the system, and other programs may depend on it."
    if not (prefix and env.owned):
        return "This environment is not yours, or you cannot write to it."
    if evidence.package.found and not (torch or "").startswith((f"{prefix}/", f"{prefix}\\")):
        return "This PyTorch is installed outside the environment, where no undo would reach it."
    return None


def fix_command(evidence: Evidence, undo: bool = False) -> str:
    """`kernodeck fix` with the options of this check."""
    target, plan = evidence.target, evidence.plan
    commands = Commands(evidence)
    # It always names the interpreter: in another folder or shell, the default is another one.
    words: list[Word] = ["kernodeck", "fix", "--python", commands.python]
    if undo:
        return local(commands.here(*words, "--undo"))
    if plan.device != "gpu":
        words += ["--device", plan.device]
    if plan.device_index:
        words += ["--device-index", str(plan.device_index)]
    if plan.all_devices:
        words.append("--all-devices")
    if plan.quick:
        words.append("--quick")
    if plan.checks:
        words += ["--with", ",".join(plan.checks)]
    if plan.expect_gpus is not None:
        words += ["--expect-gpus", str(plan.expect_gpus)]
    # A burn's timeout covers its whole load, and is more than a check may take.
    if not plan.burn and plan.timeout != default_timeout(bool(plan.checks or plan.imports)):
        words += ["--timeout", f"{plan.timeout:g}"]
    for module in plan.imports:
        words += ["--import", module]
    for name, value in target.env.items():
        words += ["--env", f"{name}={value}"] if value is not None else []
    return local(commands.here(*words))
