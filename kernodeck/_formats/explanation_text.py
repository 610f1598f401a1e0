"""What `explain` prints."""

from collections.abc import Iterator, Sequence

from kernodeck._formats import text
from kernodeck._model.explanation import Explanation, JobSummary
from kernodeck._model.report import SCHEMA_VERSION, Finding, to_data
from kernodeck._model.text import printable
from kernodeck._ranks.rank_stacks import ranks_named
from kernodeck._rules.cause import CAUSES

QUOTED = "Quoted from the file. This is not kernodeck's advice, and it was not checked:"
ADVICE = {
    "run_again": "Run the job again: it may well work as it is.",
    "leave_node_out": "Leave {node} out, and run the job again.",
    "change_code": "Change the code first: as it is, the job will fail again.",
    "change_setup": "Change its environment or settings first: as it is, the job will fail again.",
    None: "The logs do not settle whether the job would work if it ran again.",
}


def as_data(explanation: Explanation) -> dict[str, object]:
    return {"schema_version": SCHEMA_VERSION, **to_data(explanation)}


def render(explanation: Explanation, style: text.Style) -> str:
    code = CAUSES.get(explanation.code or "")
    if explanation.source == "code" and code:
        about = f"exit {code.exit_code}, layer {code.layer}, action {code.action}"
        title = f"{style.paint(code.name, bold=True)}  ({about})"
        return (
            f"{title}\n\n{style.wrap(code.meaning)}\n\n{style.wrap('Next step: ' + code.remedy)}\n"
        )
    findings = explanation.findings
    if explanation.source == "report" and explanation.code is None:
        opening = "This kernodeck does not know the report's verdict. A newer one may."
    elif explanation.source == "report":
        opening = f"The report's verdict is [{explanation.code}]."
    elif not findings:
        opening = (
            "The text shows no fault that kernodeck knows. That does not prove a GPU healthy: "
            "run kernodeck on that machine to verify it."
        )
    elif all(finding.severity != "error" for finding in findings):
        opening = "The text shows no error that is known to have ended the program. It does show:"
    elif findings[0].confidence == "unknown" and findings[0].code != "program_failed":
        opening = "The text does not settle the cause. The candidates, the likeliest first:"
    else:
        opening = "The text shows:"
    lines = [style.wrap(opening), *text.further(findings, style)]
    if explanation.job and (told := _about_the_job(explanation.job, findings)):
        lines += ["", *map(style.wrap, told)]
    return "\n".join(lines) + "\n" + quoted(explanation._quotes, style)


def _about_the_job(job: JobSummary, findings: Sequence[Finding]) -> list[str]:
    said = [f"{job.files} files were read as one job."] if job.files > 1 else []
    first = next((finding for finding in findings if finding.severity == "error"), None)
    if first and (job.files > 1 or job._node or first.rank is not None):
        said += _who_failed(job, first)
        node = f"the node {printable(job._node)}" if job._node else "that node"
        said.append(ADVICE[job.advice].format(node=node))
    if job.errors_skipped:
        said.append(
            f"The log has so many different errors that {job.errors_skipped} in its middle were "
            "skipped. Explain the part that you doubt by itself."
        )
    return said


def _who_failed(job: JobSummary, first: Finding) -> Iterator[str]:
    rank = "" if first.rank is None else f"rank {first.rank}"
    place = " on ".join(filter(None, (rank, job._node and f"node {printable(job._node)}")))
    if not job.is_order_known:
        yield "Several processes failed, and their logs have no times that show which was first."
    elif place:
        yield f"The first failure was that of {place}."
    if job.ranks_alike:
        yield f"{ranks_named(job.ranks_alike).capitalize()} failed in the same way."
    elif job._files_alike > 1:
        yield f"The same failure is in {job._files_alike} files."
    if job.ranks_affected:
        yield f"{ranks_named(job.ranks_affected).capitalize()} only lost a peer, or waited for one."


def quoted(quotes: Sequence[str], style: text.Style) -> str:
    """Each line has a bar before it, so that it cannot pass for kernodeck's own."""
    if not quotes:
        return ""
    wrapped = (style.wrap(printable(quote), 4) for quote in quotes)
    lines = ("  | " + quote.replace("\n    ", "\n").replace("\n", "\n  | ") for quote in wrapped)
    return "\n".join(["", style.wrap(QUOTED), *lines]) + "\n"
