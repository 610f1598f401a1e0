"""Keeps a saved file, which may be a stranger's, from speaking in kernodeck's voice.

Today's rules judge the file's evidence. Their advice is then given in its shareable form, which has
no path, wrapper, index or command line of the file's. What the file says is only quoted.
"""

import dataclasses
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, TypeVar, get_args

from kernodeck._model.evidence import Part
from kernodeck._model.facts import GpuName
from kernodeck._model.report import Finding, Wording
from kernodeck._model.training import PhaseName
from kernodeck._packages import packages
from kernodeck._reports.safe_commands import with_safe_commands

T = TypeVar("T")

_GPU_WORD = re.compile(
    r"(?i)[a-z]{0,4}\d{1,5}[a-z]{0,3}\d?|[a-z]{1,2}|nvidia|geforce|tesla|quadro|titan|grid|[rg]tx"
    r"|super|laptop|gpu|ada|generation|blackwell|server|workstation|edition|with|max|design|pcie"
    r"|sxm|nvl|hbm|mig|orin|thor|amd|radeon|instinct|pro|xtx|gre|oam|vii|graphics|series|intel|arc"
    r"|data|center|flex|apple|ultra"
)
_PHASE = re.compile(r"(range:)?\w{1,40}", re.ASCII)


def is_gpu_name(name: str) -> bool:
    """Whether all its words but one are those of known products, so that it is no sentence."""
    others = [word for word in re.findall(r"[^\W_]+", name) if not _GPU_WORD.fullmatch(word)]
    is_plain = re.fullmatch(r"[\w ()-]{1,64}", name, re.ASCII)
    return bool(is_plain) and len(others) < 2 and all(len(word) <= 12 for word in others)


def without_free_text(evidence: T) -> T:
    """The same evidence, less the labels that rules repeat in their shareable sentences."""
    if isinstance(evidence, tuple):
        return tuple(map(without_free_text, evidence))  # type: ignore[return-value]
    if not dataclasses.is_dataclass(evidence) or isinstance(evidence, type):
        return evidence
    values: dict[str, Any] = dict(vars(evidence))
    for field in dataclasses.fields(evidence):
        value, kinds = getattr(evidence, field.name), (field.type, *get_args(field.type))
        if not isinstance(value, str):
            values[field.name] = without_free_text(value)
        elif GpuName in kinds and not is_gpu_name(value):
            values[field.name] = None
        elif PhaseName in kinds and not _PHASE.fullmatch(value):
            values[field.name] = "range:NAME"
        elif isinstance(evidence, Part) and field.name == "subject":
            values[field.name] = _public_name(value)
    return type(evidence)(**values)


def _public_name(subject: str) -> str:
    top = subject.partition(".")[0]
    return top if packages.is_public(top) or packages.module_named(top) else "MODULE"


def as_advice(finding: Finding) -> Finding:
    """A finding that rules made from a file's evidence, as kernodeck can stand behind it."""
    finding = with_safe_commands(finding)
    step = finding.next_step or ""
    command = finding.fix if finding.fix != step else None
    wording = Wording(finding.summary, step, command, finding.alternative)
    return replace(finding, _local=wording, _change=None)


def private_summaries(findings: Iterable[Finding]) -> list[str]:
    """The summaries that say more with the file's paths and errors in them. They are to be quoted."""
    return [f._local.summary for f in findings if f._local and f._local.summary != f.summary]
