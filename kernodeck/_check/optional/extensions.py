"""The compiled packages above PyTorch import, and their native parts work."""

from dataclasses import dataclass

from kernodeck._check.optional._declaration import Check, Outcome, failed, passed
from kernodeck._model.evidence import Evidence
from kernodeck._model.facts import Release
from kernodeck._rules.case import Case
from kernodeck._rules.optional_checks import CHECK_FAILED
from kernodeck._rules.packages.extension import mismatched

KNOWN = ("torchvision", "torchaudio", "triton", "xformers", "flash_attn", "bitsandbytes")


@dataclass(frozen=True)
class Extension:
    version: Release | None = None
    native_op: bool | None = None  # None: it has none that is tried.
    gpu_kernels: bool | None = None


def installed(evidence: Evidence) -> list[str]:
    return [name for name in KNOWN if name.replace("_", "-") in evidence.environment.packages]


def judge(seen: Extension, case: Case) -> Outcome:
    if seen.gpu_kernels is False:
        return failed(
            mismatched(case, case.subject, "was built without GPU support, unlike PyTorch")
        )
    if seen.native_op is False:
        return failed(
            CHECK_FAILED.finding(f"A native operator of {case.subject} gave a wrong result.")
        )
    return passed()


def _version(seen: Extension, case: Case) -> str | None:
    return seen.version or case.evidence.environment.packages.get(
        str(case.subject).replace("_", "-")
    )


def describe(seen: Extension, case: Case) -> str:
    works = "imports, and a native operator is right" if seen.native_op else "imports"
    return " ".join(filter(None, (_version(seen, case), works)))


CHECK = Check(
    name="extensions",
    position=60,
    probe="checks.extensions.extension",
    values=Extension,
    judge=judge,
    describe=describe,
    subjects=installed,
    derived=lambda seen, case: {"version": _version(seen, case)},
    skip_reasons={"no_extensions": "none of them is installed"},
)
