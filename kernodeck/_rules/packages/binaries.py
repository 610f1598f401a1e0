"""Whether a compiled package fits this PyTorch and GPU, as its files say.

A missing symbol is proof. That none is missing proves no fit: operators are looked up at run time.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kernodeck._gpu import tables
from kernodeck._gpu.tables import numbers
from kernodeck._model.binaries import Compiled, Kernels, Library
from kernodeck._model.report import Finding
from kernodeck._model.text import listed, private
from kernodeck._packages import extensions, packages
from kernodeck._packages.shell import Commands
from kernodeck._rules.case import Case
from kernodeck._rules.packages.extension import EXTENSION_MISMATCH, WITH_OWN_KERNELS, with_a_remedy
from kernodeck._rules.packages.remedies import with_its_version
from kernodeck._rules.wording import sentence

OVERRIDE = "BNB_CUDA_VERSION"
BITSANDBYTES_LIBRARY = re.compile(r"libbitsandbytes_cuda(\d\d)(\d)\.\w+")
PTX_BEHIND_CUDA = 4  # PTX 8.7 needs a driver for CUDA 12.7 at least.


class Reading(NamedTuple):
    """One distribution's libraries, less those that would not be loaded here."""

    distribution: str
    module: str | None
    libraries: Sequence[Library]

    @property
    def is_whole(self) -> bool:
        return not any(
            one.unreadable or (one.uses_torch and one.wanted is None) for one in self.libraries
        )

    @property
    def kernels(self) -> list[Kernels]:
        return [kernels for one in self.libraries for kernels in one.kernels or ()]


def read(case: Case, distribution: str) -> Reading:
    compiled = case.evidence.binaries.packages.get(distribution, Compiled())
    module, libraries = packages.module_named(distribution), compiled.libraries
    if module == "bitsandbytes":
        libraries = tuple(_chosen_by_bitsandbytes(case, compiled))
    return Reading(distribution, module, libraries)


def misfit(case: Case, distribution: str) -> Finding | None:
    """It is an error only for packages that are known to need all of their libraries."""
    reading = read(case, distribution)
    if reading.module == "bitsandbytes" and (finding := _lacks_its_library(case, reading)):
        return finding
    checks = (_lacks_part_of_torch, _lacks_symbols, _needs_another_cuda, _lacks_kernels)
    faults = [fault for check in checks for fault in check(case, reading)]
    if not faults:
        return None
    name = sentence(with_its_version(case.evidence, distribution))
    summary = " ".join([f"{name} {faults[0]}.", *(f"Also, it {fault}." for fault in faults[1:])])
    is_known = reading.module in (*extensions.known(), *WITH_OWN_KERNELS)
    return with_a_remedy(
        case,
        reading.module,
        summary,
        confidence="confirmed" if is_known else "likely",
        severity="error" if is_known else "warning",
    )


def _lacks_part_of_torch(case: Case, reading: Reading) -> Iterator[str]:
    absent = sorted({name for one in _needed(reading, "absent") for name in one.absent})
    if absent:
        yield f"was built for another PyTorch than {_torch(case)}, which has no {listed(absent, 'or')}"


def _lacks_symbols(case: Case, reading: Reading) -> Iterator[str]:
    lacking = _needed(reading, "missing")
    if not lacking or _needed(reading, "absent"):  # An absent library takes its symbols with it.
        return
    worst = max(lacking, key=lambda one: one.missing or 0)
    yield (
        f"was built for another PyTorch than {_torch(case)}, which lacks {worst.missing} of the "
        f"{worst.wanted} symbols that {private(worst.name, 'its library')} needs"
    )
    if any(one.other_abi for one in lacking):
        yield "has the other C++ ABI"


def _needed(reading: Reading, fault: str) -> list[Library]:
    """The libraries with this fault. Some packages ship one for each PyTorch, and one will do."""

    def kind(library: Library) -> str:
        return re.sub(r"\d+|cpu|cuda|rocm", "", library.name)

    if reading.module in extensions.known():
        return [one for one in reading.libraries if getattr(one, fault)]
    sound = {kind(one) for one in reading.libraries if not (one.missing or one.absent)}
    return [one for one in reading.libraries if getattr(one, fault) and kind(one) not in sound]


def _needs_another_cuda(case: Case, reading: Reading) -> Iterator[str]:
    torch, for_cuda = case.evidence.torch, [one for one in reading.libraries if one.cuda]
    own = numbers(torch.cuda)[:1]
    if not torch.backend or any((one.cuda,) == own for one in for_cuda):
        return
    has = f"this PyTorch is for CUDA {torch.cuda}" if own else "this PyTorch is not for CUDA"
    if unfound := [one for one in for_cuda if not one.finds_cuda]:
        yield f"is for CUDA {unfound[0].cuda}, whose libraries are not installed: {has}"
    elif for_cuda and own and extensions.named(reading.module).same_cuda:
        yield f"is for CUDA {for_cuda[0].cuda}, and {has}"


def _lacks_kernels(case: Case, reading: Reading) -> Iterator[str]:
    """A part of a package may well be for some GPUs only, so it fails only if nothing runs."""
    if not (_uses_cuda(case) and reading.libraries and reading.is_whole):
        return
    is_known = all(one.kernels is not None for one in reading.libraries)
    if is_known and not reading.kernels and reading.module == "torchvision":
        yield "was built without GPU support, unlike PyTorch"
    for capability in capabilities(case) if is_known and reading.kernels else ():
        if not any(runs(case, kernels, capability) for kernels in reading.kernels):
            archs = {arch for kernels in reading.kernels for arch in kernels.archs}
            needs_driver = tables.has_ptx(archs, capability)
            yield (
                f"has no kernels for a GPU of compute capability {capability}, only for "
                f"{' '.join(sorted(archs, key=_number_of))}"
                + (", and the driver is too old to compile its PTX" if needs_driver else "")
            )
            return


def _number_of(arch: str) -> tuple[tuple[int, ...], str]:
    return numbers(arch.partition("_")[2]), arch


def capabilities(case: Case) -> list[str]:
    """Of the GPU that is checked."""
    capability = case.gpu and case.gpu.capability
    return [capability] if capability and _uses_cuda(case) else []


def runs(case: Case, kernels: Kernels, capability: str) -> bool:
    if tables.has_kernels(kernels.archs, capability, case.evidence.torch.cuda):
        return True
    major, minor = (*numbers(kernels.ptx), 0, 0)[:2]
    is_too_new = case.driver_cuda and numbers(case.driver_cuda) < (major + PTX_BEHIND_CUDA, minor)
    return tables.has_ptx(kernels.archs, capability) and not is_too_new


def _uses_cuda(case: Case) -> bool:
    return case.backend == "cuda" and case.evidence.plan.device != "cpu"


def _torch(case: Case) -> str:
    return case.evidence.torch.version or "the installed one"


def _chosen_by_bitsandbytes(case: Case, compiled: Compiled) -> Iterator[Library]:
    """It ships a library for each CUDA, and loads one."""
    if not _uses_cuda(case):
        return
    shipped = {
        (int(found[1]), int(found[2])): one
        for one in compiled.libraries
        if (found := BITSANDBYTES_LIBRARY.fullmatch(one.name))
    }
    override = case.variables.get(OVERRIDE)
    wanted = numbers(f"{override[:2]}.{override[2:]}" if override else case.evidence.torch.cuda)[:2]
    nearest_from = extensions.named("bitsandbytes").takes_nearest_cuda_from
    choices = [cuda for cuda in shipped if cuda == wanted]
    if not override and numbers(compiled.version) >= numbers(nearest_from):
        alike = sorted(cuda for cuda in shipped if cuda[:1] == wanted[:1])
        choices = [*(cuda for cuda in reversed(alike) if cuda <= wanted), *alike]
    yield from (shipped[cuda] for cuda in choices[:1])


def _lacks_its_library(case: Case, reading: Reading) -> Finding | None:
    e = case.evidence
    shipped = e.binaries.packages.get(reading.distribution, Compiled()).libraries
    if not _uses_cuda(case) or not any(BITSANDBYTES_LIBRARY.match(one.name) for one in shipped):
        return None
    name = with_its_version(e, reading.distribution)
    if case.variables.get(OVERRIDE) and not any(one.finds_cuda for one in reading.libraries):
        return EXTENSION_MISMATCH.finding(
            f"{OVERRIDE} makes {name} load a library that it lacks, or whose CUDA is not installed.",
            f"Unset {OVERRIDE}, also where it is set.",
            Commands(e).unset(OVERRIDE),
            action="change_setting",
        )
    if reading.libraries:
        return None
    summary = f"{name} has no library for CUDA {e.torch.cuda}, which this PyTorch was built for."
    return with_a_remedy(case, reading.module, summary, confidence="confirmed")
