"""`torch.compile` builds a tiny function, and its result is right."""

from dataclasses import dataclass

from kernodeck._check.optional._accuracy import accurate
from kernodeck._check.optional._declaration import Check


@dataclass(frozen=True)
class Compiled:
    result_error: float | None = None


CHECK = Check(
    name="compile",
    position=70,
    probe="checks.toolchain.compile_function",
    values=Compiled,
    judge=lambda seen, case: accurate({"The result of a compiled function": seen.result_error}),
    describe=lambda seen, case: "torch.compile builds a small function, and its result is right",
    skip_reasons={
        "no_compile": "torch.compile is not offered for this PyTorch, Python or GPU",
        "compile_disabled": "torch.compile is turned off by a variable",
    },
)
