"""Matrix products in each floating-point type are as accurate as that type allows."""

from dataclasses import dataclass
from typing import Literal

from kernodeck._check.optional._accuracy import BFLOAT16_ROUNDING, ROUNDING, accurate
from kernodeck._check.optional._declaration import Check, Outcome, passed
from kernodeck._model.text import listed
from kernodeck._rules.case import Case

Support = Literal["native", "emulated", "unsupported"]


@dataclass(frozen=True)
class Precision:
    float32: Support | None = None
    float32_error: float | None = None
    float16: Support | None = None
    float16_error: float | None = None
    bfloat16: Support | None = None
    bfloat16_error: float | None = None
    tf32: Support | None = None
    tf32_error: float | None = None

    def by_type(self) -> dict[str, tuple[Support | None, float | None]]:
        return {
            "float32": (self.float32, self.float32_error),
            "float16": (self.float16, self.float16_error),
            "bfloat16": (self.bfloat16, self.bfloat16_error),
            "TF32": (self.tf32, self.tf32_error),
        }


def judge(seen: Precision, case: Case) -> Outcome:
    for name, (support, error) in seen.by_type().items():
        limit = BFLOAT16_ROUNDING if name == "bfloat16" else ROUNDING
        outcome = accurate({f"A matrix product in {name}": error}, limit)
        if support != "unsupported" and outcome.status != "ok":
            return outcome
    return passed()


def describe(seen: Precision, case: Case) -> str:
    types = {name: support for name, (support, _) in seen.by_type().items()}
    tried = [name for name, support in types.items() if support != "unsupported"]
    parts = [f"products in {listed(tried)} match the CPU"] if tried else []
    if seen.bfloat16 == "emulated":
        parts.append("bfloat16 is emulated, and so is slow")
    if lacking := [name for name in types if name not in tried]:
        parts.append(f"this device has no {listed(lacking, 'or')}")
    return "; ".join(parts)


CHECK = Check(
    name="precision",
    position=30,
    probe="checks.numerics.precision",
    values=Precision,
    judge=judge,
    describe=describe,
    each_gpu=True,
)
