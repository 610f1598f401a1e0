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
from kernodeck._rules.cause import CAUSES

T = TypeVar("T")

_GPU_WORD = re.compile(
    r"(?i)[a-z]{0,4}\d{1,5}[a-z]{0,3}\d?|[a-z]{1,2}|nvidia|geforce|tesla|quadro|titan|grid|[rg]tx"
    r"|super|laptop|gpu|ada|generation|blackwell|server|workstation|edition|with|max|design|pcie"
    r"|sxm|nvl|hbm|mig|orin|thor|amd|radeon|instinct|pro|xtx|gre|oam|vii|graphics|series|intel|arc"
    r"|data|center|flex|apple|ultra"
)
_PHASE = re.compile(r"(range:)?\w{1,40}", re.ASCII)
# PyTorch and the libraries that its wheels pin. Any release of these comes from their makers.
_PART_OF_A_BUILD = re.compile(
    r"(py)?torch|torchvision|torchaudio|(pytorch-)?triton(-rocm|-xpu|-windows)?|cuda-(toolkit|bindings)"
    r"|nvidia-(cublas|cuda-(cupti|nvrtc|runtime)|cudnn|cufft|cufile|curand|cusolver|cusparse(lt)?"
    r"|nccl|nvjitlink|nvshmem|nvtx)(-cu1[123])?"
)
_CONDA_LIBRARIES = ("mkl", "libstdcxx", "libgcc")
_REQUIREMENT = re.compile(r"([A-Za-z][\w.-]*)((?:[<>!~=]=|[<>])\d[\w.*+,<>=!~]*)?", re.ASCII)
_WIDE_BOUND = re.compile(r">=?[\d.]+|<\d+(\.\d+)?(\.0)?")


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


def with_safe_commands(finding: Finding) -> Finding:
    """The cause's general words take the place of a step that installs what a file chose."""
    if _installs_only_the_known(finding):
        return finding
    remedy = CAUSES[finding.code].remedy
    local = finding._local and Wording(finding._local.summary, remedy)
    return replace(
        finding, fix=remedy, next_step=remedy, alternative=None, _local=local, _change=None
    )


def private_summaries(findings: Iterable[Finding]) -> list[str]:
    """The summaries that say more with the file's paths and errors in them. They are to be quoted."""
    return [f._local.summary for f in findings if f._local and f._local.summary != f.summary]


def _installs_only_the_known(finding: Finding) -> bool:
    advice = f"{finding.next_step} {finding.fix} {finding.alternative}"
    in_words = [found[0].rstrip(".,") for found in _REQUIREMENT.finditer(advice) if found[2]]
    wanted = finding._change.requirements if finding._change else ()
    return all(map(_is_safe_to_install, [*wanted, *in_words]))


def _is_safe_to_install(requirement: str) -> bool:
    """A well-known package, and not one release of it, which the file could have chosen."""
    found = _REQUIREMENT.fullmatch(requirement)
    if found is None:
        return False
    name = packages.normalized(found[1])
    if _PART_OF_A_BUILD.fullmatch(name):
        return True
    distribution = packages.distribution_of(packages.module_named(name) or "") or ""
    is_known = name in ("pip", *_CONDA_LIBRARIES, packages.normalized(distribution))
    return is_known and all(map(_WIDE_BOUND.fullmatch, found[2].split(",") if found[2] else ()))
