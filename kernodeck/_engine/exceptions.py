"""Classifies an exception together with its chain. Logs and watched jobs share this."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from kernodeck._engine import engine
from kernodeck._model.event import Event, Role
from kernodeck._model.evidence import Evidence
from kernodeck._model.report import Finding
from kernodeck._model.run import Error, Link
from kernodeck._rules.case import Case
from kernodeck._rules.cause import Tier
from kernodeck._text.phrases import Text

MAX_CHAIN = 12
# These types are about the program's own names and values, even where one is called `cuda`.
_ABOUT_THE_GPU = re.compile(
    r"(?is)(?!(?:Name|Key|Index|Attribute|UnboundLocal|FileNotFound)Error)"
    r".*(?:cuda|gpu|nvidia|nvml|cublas|cudnn|nccl|\b(?:hip|rocm|xpu|mps))"
)


class Explained(NamedTuple):
    at: int  # Which exception of the chain it is.
    event: Event
    findings: list[Finding]


def explain(
    evidence: Evidence, chain: Sequence[Link], texts: Sequence[Text], around: Event
) -> Explained:
    """The best explanation of any exception of the chain, of which the earliest comes first.

    `texts` holds the message of each. `around` holds what they share: the whole traceback,
    the output around it and the rank.
    """
    errors = tuple(link.error for link in chain)
    explained = []
    for at in _likeliest_first(chain):
        error, text = errors[at], texts[at]
        may_concern_gpu = not error.message or bool(_ABOUT_THE_GPU.match(error.message))
        event = replace(
            around, error=error, chain=errors, text=text, may_concern_gpu=may_concern_gpu
        )
        if findings := engine.explain(Case(evidence, event=event)):
            if not any(one.frames for one in errors):
                findings = list(map(from_words_alone, findings))
            # A traceback that is cut off before its message says no more than a wrapper does.
            role = (
                role_of(findings[0])
                if error.message or findings[0].confidence != "unknown"
                else "wrapper"
            )
            explained.append(Explained(at, replace(event, role=role), findings))
    # A package that lacks its compiled part builds it. What failed is then that build.
    if errors[0].type == "ImportError" and any(_layer(one) == "toolkit" for one in explained):
        explained = [one for one in explained if _layer(one) != "extensions"]
    if errors[-1].type == "KeyboardInterrupt":  # It meets whatever was being handled just then.
        explained = [one for one in explained if _is_named(one) or one.at == len(errors) - 1]
    return min(explained, key=lambda one: one.findings[0]._tier, default=Explained(0, around, []))


def _is_named(explained: Explained) -> bool:
    return explained.findings[0]._tier < Tier.HINTED


def _layer(explained: Explained) -> str:
    return explained.findings[0].layer


def _likeliest_first(chain: Sequence[Link]) -> list[int]:
    """`raise ... from` wraps its cause. An exception that was only being handled matters less."""
    ordered: list[int] = []
    for at in range(len(chain))[-MAX_CHAIN:]:
        ordered.insert(0 if chain[at].came_while_handling else len(ordered), at)
    return ordered


def from_words_alone(finding: Finding) -> Finding:
    """Without frames that show whose message it is, a cause is no more than likely."""
    return replace(finding, confidence="likely") if finding.confidence == "confirmed" else finding


def role_of(finding: Finding) -> Role:
    if finding._tier != Tier.ECHO:
        return "own"
    return "wrapper" if finding.code == "program_failed" else "echo"


def wording_of(error: Error) -> str:
    """The same for the errors of several ranks, whose numbers may be their own."""
    return re.sub(r"\d+", "", error.message[:400].partition("\n")[0])[:120]
