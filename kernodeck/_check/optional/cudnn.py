"""cuDNN or MIOpen loads, and a convolution is right in both directions."""

from dataclasses import dataclass

from kernodeck._check.optional._accuracy import accurate
from kernodeck._check.optional._declaration import Check, Outcome
from kernodeck._rules.case import Case


@dataclass(frozen=True)
class Convolution:
    version: int | None = None
    forward_error: float | None = None
    input_gradient_error: float | None = None
    weight_gradient_error: float | None = None


def judge(seen: Convolution, case: Case) -> Outcome:
    return accurate(
        {
            "The result of a convolution": seen.forward_error,
            "The gradient of a convolution's input": seen.input_gradient_error,
            "The gradient of a convolution's weights": seen.weight_gradient_error,
        }
    )


def describe(seen: Convolution, case: Case) -> str:
    library = "MIOpen" if case.backend == "rocm" else "cuDNN"
    if seen.version:
        library += f" {_release(seen.version, case.backend)}"
    return f"{library}: a convolution and its gradients match the CPU"


def _release(number: int, backend: str | None) -> str:
    """torch gives the version as one number, and each library packs it differently."""
    if backend == "rocm":
        major_step, minor_step = 1_000_000, 1000
    else:
        major_step, minor_step = 10_000 if number >= 90_000 else 1000, 100
    return f"{number // major_step}.{number % major_step // minor_step}.{number % minor_step}"


CHECK = Check(
    name="cudnn",
    position=20,
    probe="checks.numerics.convolution",
    values=Convolution,
    judge=judge,
    describe=describe,
    each_gpu=True,
    skip_reasons={
        "no_cudnn_backend": "cuDNN and MIOpen serve only CUDA and ROCm GPUs",
        "built_without_cudnn": "this build has no cuDNN",
    },
)
