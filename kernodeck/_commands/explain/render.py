"""What `explain` prints."""

from collections.abc import Sequence

from kernodeck._commands.explain.explanation import Explanation
from kernodeck._diagnose.catalogue import CAUSES, EXIT_MEANINGS
from kernodeck._formats import text
from kernodeck._model.report import SCHEMA_VERSION, to_data
from kernodeck._model.text import printable

QUOTED = "Quoted from the file. This is not kernodeck's advice, and it was not checked:"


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
    elif findings[0].confidence == "unknown":
        opening = "The text does not settle the cause. The candidates, the likeliest first:"
    else:
        opening = "The text shows:"
    lines = [style.wrap(opening), *text.further(findings, style)]
    return "\n".join(lines) + "\n" + quoted(explanation._quotes, style)


def quoted(quotes: Sequence[str], style: text.Style) -> str:
    """Each line has a bar before it, so that it cannot pass for kernodeck's own."""
    if not quotes:
        return ""
    wrapped = (style.wrap(printable(quote), 4) for quote in quotes)
    lines = ("  | " + quote.replace("\n    ", "\n").replace("\n", "\n  | ") for quote in wrapped)
    return "\n".join(["", style.wrap(QUOTED), *lines]) + "\n"


def catalogue() -> str:
    """docs/codes.md."""
    lines = [
        "# Codes",
        "",
        "`make docs` writes this page from `kernodeck/_diagnose/causes/`. A finding's own text is",
        "more exact than the general next step given here.",
    ]
    for exit_code, meaning in EXIT_MEANINGS.items():
        lines += ["", f"## Exit {exit_code}: {meaning}", ""]
        lines += ["| Code | Meaning | Next step | Action | Blame |", "|---|---|---|---|---|"]
        lines += [
            f"| `{code.name}` | {code.meaning} | {code.remedy} | `{code.action}` | {code.blame} |"
            for _, code in sorted(CAUSES.items())
            if code.exit_code == exit_code
        ]
    return "\n".join(lines) + "\n"
