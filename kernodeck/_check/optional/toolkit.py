"""The CUDA toolkit against the CUDA that PyTorch was built with. A difference only warns."""

from dataclasses import dataclass

from kernodeck._check.optional._declaration import Check, Outcome, passed
from kernodeck._gpu.tables import numbers
from kernodeck._model.facts import Number
from kernodeck._rules.case import Case
from kernodeck._rules.toolchain.toolkit_mismatch import TOOLKIT_MISMATCH


@dataclass(frozen=True)
class Toolkit:
    cuda_home_set: bool = False
    nvcc: Number | None = None  # The one that torch would use. None: it does not run.
    nvcc_on_path: Number | None = None  # If that is another.


def judge(seen: Toolkit, case: Case) -> Outcome:
    built = case.evidence.torch.cuda
    if not built or (seen.nvcc and numbers(seen.nvcc)[:1] == numbers(built)[:1]):
        return passed()
    if seen.nvcc:
        summary = f"nvcc is from CUDA {seen.nvcc}, and PyTorch was built with {built}."
    else:
        summary = (
            "CUDA_HOME holds no nvcc that runs." if seen.cuda_home_set else "nvcc does not run."
        )
    step = f"To compile extensions, point CUDA_HOME at a CUDA {numbers(built)[0]} toolkit."
    summary += " That matters only for compiling extensions."
    return passed(TOOLKIT_MISMATCH.finding(summary, step))


def describe(seen: Toolkit, case: Case) -> str:
    where = "in CUDA_HOME " if seen.cuda_home_set else ""
    text = f"nvcc {where}is from CUDA {seen.nvcc}" if seen.nvcc else f"nvcc {where}does not run"
    return (
        f"{text}; the one on PATH is from CUDA {seen.nvcc_on_path}" if seen.nvcc_on_path else text
    )


CHECK = Check(
    name="toolkit",
    position=50,
    probe="checks.toolchain.toolkit",
    values=Toolkit,
    judge=judge,
    describe=describe,
    skip_reasons={
        "no_cuda_build": "this is not a CUDA build",
        "no_toolkit": "there is no nvcc, which only compiling extensions needs",
    },
)
