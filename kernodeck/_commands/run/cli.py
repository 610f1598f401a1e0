"""`kernodeck run`."""

import hashlib
import os
import re
import signal
import sys
from contextlib import suppress
from dataclasses import replace
from typing import Any

import click

from kernodeck._check.build_report import overruled
from kernodeck._formats import job_documents, job_text, json, text
from kernodeck._formats.rank_table import stack_lines
from kernodeck._jobs.verdict import judge_job, report_on
from kernodeck._jobs.watching import follow_up, modes, signals
from kernodeck._jobs.watching.command_line import resolve, target_for
from kernodeck._jobs.watching.outputs import Ledger
from kernodeck._jobs.watching.runner import Runner
from kernodeck._model.job import Job, JobEvidence, Quiet
from kernodeck._model.plan import Target
from kernodeck._model.program import ProgramReport
from kernodeck._packages.applicable import offer_for_a_command
from kernodeck._reports import secrets
from kernodeck._reports.secrets import masked_command
from kernodeck._reports.trial_folder import Folder
from kernodeck._rules.jobs.stalls import quiet_warning
from kernodeck._rules.own import OUTPUT_FAILED
from kernodeck._supervise.launch import LaunchError
from kernodeck._support.errors import UsageError
from kernodeck._terminal import checking, options
from kernodeck._terminal.output import Terminal, warn
from probe_worker.files import read


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.argument("argv", nargs=-1, required=True, metavar="-- COMMAND|SCRIPT|-m MODULE [ARGS]...")
@options.shared("python", "env")
@click.option(
    "--stall",
    type=float,
    metavar="S",
    help="End it after S seconds with no step, collective or output.",
)
@click.option(
    "--locate",
    is_flag=True,
    help="Name the operator and line of a NaN or a failed kernel, and what holds memory. Slower.",
)
@click.option("--require-gpu", is_flag=True, help="Fail if the model never runs on a GPU.")
@click.option("--keep-exit-status", is_flag=True, help="Exit as the command did.")
@click.option("--sync", is_flag=True, help="Wait for the GPU at each phase's ends, for true times.")
@click.option("--trial", metavar="DIR", help="Keep the run in a new folder.")
@click.option("--outputs", metavar="FILE", help="Verify this JSON Lines or CSV file afterwards.")
@click.option("--inputs", metavar="FILE", help="The ids that --outputs must hold.")
@click.option("--dim", type=click.IntRange(1), metavar="N", help="The values in each row.")
@click.option("--id-key", default="id", metavar="NAME", help="The id's key or column. Default: id.")
@click.option("--resume-check", is_flag=True, help="Stop it once outputs appear, and run it again.")
@click.option("--sweep", metavar="NAME=A,B,...", help="Put each value for {NAME}, until one fails.")
@click.option(
    "--format",
    "form",
    type=click.Choice(("text", "json", "markdown", "junit")),
    help="Default: text. The others are safe to share, and send the command's stdout to stderr.",
)
@options.shared("as_json", "details", "path")
@click.pass_obj
def command(as_module: bool, /, argv: tuple[str, ...], **given: Any) -> None:
    """Watch your job, and name its first error and the rank at fault.

    \b
    Examples:
      kernodeck run -- python train.py --epochs 1
      kernodeck run --stall 600 -- torchrun --nproc-per-node 8 train.py
      kernodeck run --trial runs/a -- bash job.sh
      kernodeck run --sweep batch=8,16,32 -- train.py --batch {batch}
    """
    with options.usage_errors():
        target = target_for(options.one_target_of({**given, "via": None}, as_module), argv)
        wanted = options.output_of(given)
        _refuse_bad_usage(argv, target, given)
        sweep, outputs = _sweep(given["sweep"], argv), _outputs(given)
        hidden = [*secrets.in_arguments(argv), *secrets.given_to(target)]
        folder = None if given["trial"] is None else Folder(given["trial"], hidden)
    setup = {
        "command": masked_command(argv, hidden),
        "script_sha256": _digest(argv),
        "sync": given["sync"],
    }

    def keep(evidence: JobEvidence) -> None:
        with suppress(OSError):  # The program goes on. The last write reports it.
            assert folder
            folder.write(replace(report_on(judge_job(evidence)), _setup=setup), finished=False)

    if folder:
        keep(JobEvidence(target, job=Job(interrupted_by="SIGKILL")))
    with signals.received() as received, options.usage_errors():
        how = Runner(
            target=target,
            python_was_named=bool(given["python"]),
            stall_s=given["stall"],
            sync=given["sync"],
            locate=given["locate"],
            requires_gpu=given["require_gpu"],
            stdout_to=1 if wanted.form == "text" else 2,
            signals=received,
            warn=warn,
            on_quiet=_warn_of_quiet,
            on_snapshot=keep if folder else None,
        )
        if sweep:
            report = modes.swept(how, argv, outputs, *sweep, announce=warn)
        elif outputs and given["resume_check"]:
            report = modes.resumed(how, argv, outputs)
        else:
            report = modes.once(how, argv, outputs)
        if wanted.form == "markdown":
            report = replace(report, _environment=follow_up.described(report, received.cancel))
        report = _kept(replace(report, _setup=setup), folder, wanted, hidden)
    terminal = Terminal(wanted.form)
    terminal.write(_rendered(report, wanted, terminal, hidden))
    if terminal.wants_text and not sweep:
        python = target.python if given["python"] else None
        offer = offer_for_a_command(report, masked_command(argv, hidden), python)
        terminal.write(text.offer(offer, terminal.style))
    if given["keep_exit_status"]:  # Even if there was no room for the verdict.
        sys.exit(_exit_status(report))
    terminal.exit(report.exit_code)


def _warn_of_quiet(quiet: Quiet) -> None:
    wording = quiet_warning(quiet)._local
    assert wording
    stack = stack_lines(quiet.stacks[0].frames) if len(quiet.stacks) == 1 else []
    warn("\n".join([wording.summary, *stack]))


def _kept(
    report: ProgramReport, folder: Folder | None, wanted: options.Output, hidden: list[str]
) -> ProgramReport:
    """Write --output and the trial. If that fails, so does the report that is returned."""
    failure = checking.save(lambda: checking.data_of(report, wanted, hidden), wanted)
    try:
        if folder:
            folder.write(report, finished=True)
    except OSError as error:
        failure = OUTPUT_FAILED.finding(f"The trial could not be written: {error.strerror}.")
    return overruled(report, failure) if failure else report


def _rendered(
    report: ProgramReport, wanted: options.Output, terminal: Terminal, hidden: list[str]
) -> str:
    if wanted.form == "text":
        return job_text.render(report, terminal.style)
    if wanted.form == "json":
        return json.render(checking.data_of(report, wanted, hidden))
    if wanted.form == "junit":
        return job_documents.as_junit(report)
    return job_documents.as_markdown(report)


def _exit_status(report: ProgramReport) -> int:
    """The command's, as a shell gives it. The verdict's if it has none, or its output was lost."""
    job = report._job
    for number in signal.valid_signals():
        if signals.name_of(number) == job.signal:
            return 128 + number
    if job.exit_status is None or (job.exit_status == 0 and job.write_error):
        return report.exit_code
    return job.exit_status


def _refuse_bad_usage(argv: tuple[str, ...], target: Target, given: dict[str, Any]) -> None:
    if given["stall"] is not None and not 0 < given["stall"] < float("inf"):
        raise UsageError("--stall must be more than 0 seconds")
    if not given["outputs"] and (given["inputs"] or given["dim"] or given["resume_check"]):
        raise UsageError("--inputs, --dim and --resume-check need --outputs")
    if given["resume_check"] and given["sweep"]:
        raise UsageError("--resume-check cannot go with --sweep")
    outputs = given["outputs"]
    if given["resume_check"] and os.path.exists(outputs) and os.path.getsize(outputs):
        raise UsageError(f"--resume-check starts from nothing, and {outputs!r} is not empty")
    with suppress(LaunchError):  # A Python that cannot start gets a verdict, as in a check.
        resolve(argv, target, python_was_named=bool(given["python"]))


def _sweep(text: str | None, argv: tuple[str, ...]) -> tuple[str, list[str]] | None:
    if text is None:
        return None
    if not re.fullmatch(r"\w+=[\w.+-]+(,[\w.+-]+)*", text, re.ASCII) or "..." in text:
        raise UsageError(f"--sweep takes NAME=A,B,C with each value spelled out: {text!r}")
    name, values = text.split("=")
    if not any(f"{{{name}}}" in word for word in argv):
        raise UsageError(f"no argument holds {{{name}}}")
    return name, values.split(",")


def _outputs(given: dict[str, Any]) -> modes.Outputs | None:
    if not given["outputs"]:
        return None
    ledger = Ledger(given["id_key"], given["dim"])
    if given["inputs"]:
        ledger.expect_inputs(given["inputs"])
    return modes.Outputs(given["outputs"], ledger)


def _digest(argv: tuple[str, ...]) -> str | None:
    """Of the script, module or shell script that the command names first."""
    for before, word in zip(("", *argv), argv, strict=False):
        text = read(word) if word.endswith((".py", ".sh")) or not before else None
        if before == "-m":
            path = word.replace(".", os.sep)
            text = read(path, "__main__.py") if os.path.isdir(path) else read(f"{path}.py")
        if text is not None and "\0" not in text[:256]:
            return hashlib.sha256(text.encode()).hexdigest()[:16]
    return None
