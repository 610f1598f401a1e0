"""A compiler ran and refused the code."""

import re

from kernodeck import _knowledge
from kernodeck._gpu.log_patterns import wordings
from kernodeck._model.text import private
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, OPTIONAL, Findings, Tier
from kernodeck._text.phrases import pattern

COMPILE_FAILED = CAUSES["compile_failed"]

_SOURCE = r"(?P<file>[\w.+-]{1,80}\.(?:c|cc|cpp|cxx|cu|cuh|h|hpp|hip|inl))"
COMPILER_ERROR = pattern(
    *(
        (
            words,
            rf"(?<![\w.+-]){_SOURCE}[:(]\d{{1,6}}[\d:,)]{{0,8}}: (?:fatal )?error(?: C\d{{4}})? "
            rf"?: (?P<said>.{{1,160}})",
        )
        for words in (": error:", ": fatal error", ": error C")
    )
)
# Builds compile these small files to learn what the system has. Their errors are expected.
FEATURE_TESTS = re.compile(r"(?i)(?:test|conftest|flagcheck|src|Check\w+|\w*CompilerId)\.\w+")
PACKAGE = wordings("package_not_built")
BUILD_FAILED = wordings("build_failed")
OFTEN_COMPILED = _knowledge.read("libraries.toml")["often_compiled"]
PREBUILT = (
    "Install a prebuilt wheel of {package} for your versions of Python, PyTorch and CUDA. If it "
    "has none, use versions for which it has one."
)
FROM_SOURCE = (
    "To compile it, match the CUDA toolkit (nvcc) and the C++ compiler to PyTorch, and pass "
    "--no-build-isolation to pip."
)


def _package(case: Case) -> str | None:
    name = case.context.value(PACKAGE)
    if name is None:
        return None
    return name if name.lower().replace("_", "-") in OFTEN_COMPILED else private(name, "PACKAGE")


@COMPILE_FAILED.rule(OPTIONAL, tier=Tier.WEAK)
def compiler_failed(case: Case) -> Findings:
    """The compiler's first error says more than the tools that report its exit status."""
    errors = sorted(case.context.find(COMPILER_ERROR), key=lambda found: found.line.number)
    first = next((e.match for e in errors if not FEATURE_TESTS.fullmatch(e.match["file"])), None)
    said_here = first is not None and case.text.has(COMPILER_ERROR)
    if not (said_here or case.text.has(PACKAGE) or case.text.has(BUILD_FAILED)):
        return
    package = _package(case)
    summary = f"Compiling {package or 'a package or kernel'} failed."
    step = PREBUILT.format(package=package or "the package")
    if first:
        said = private(f"{first['file']}: {first['said'].strip()}", "COMPILER_MESSAGE")
        summary += f" The compiler's first error is in {said}"
    else:
        step += " The build's first line with the word error gives the reason (pip install -v)."
    yield COMPILE_FAILED.finding(summary, step, alternative=FROM_SOURCE, confidence="likely")
