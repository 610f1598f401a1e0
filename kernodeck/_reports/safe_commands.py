"""Keeps a log or a saved report from choosing what the next step installs."""

import re
from dataclasses import replace

from kernodeck._model.report import Finding, Wording
from kernodeck._packages import packages
from kernodeck._rules.cause import CAUSES

# PyTorch and the libraries that its wheels pin. Any release of these comes from their makers.
_PART_OF_A_BUILD = re.compile(
    r"(py)?torch|torchvision|torchaudio|(pytorch-)?triton(-rocm|-xpu|-windows)?|cuda-(toolkit|bindings)"
    r"|nvidia-(cublas|cuda-(cupti|nvrtc|runtime)|cudnn|cufft|cufile|curand|cusolver|cusparse(lt)?"
    r"|nccl|nvjitlink|nvshmem|nvtx)(-cu1[123])?"
)
_CONDA_LIBRARIES = ("mkl", "libstdcxx", "libgcc")
_REQUIREMENT = re.compile(r"([A-Za-z][\w.-]*)((?:[<>!~=]=|[<>])\d[\w.*+,<>=!~]*)?", re.ASCII)
_WIDE_BOUND = re.compile(r">=?[\d.]+|<\d+(\.\d+)?(\.0)?")


def with_safe_commands(finding: Finding) -> Finding:
    """The cause's general words take the place of a step that installs what a file chose."""
    if _installs_only_the_known(finding):
        return finding
    remedy = CAUSES[finding.code].remedy
    local = finding._local and Wording(finding._local.summary, remedy)
    return replace(
        finding, fix=remedy, next_step=remedy, alternative=None, _local=local, _change=None
    )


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
