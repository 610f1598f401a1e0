"""Something that a compiler needs is missing."""

from kernodeck._gpu.log_patterns import wordings
from kernodeck._gpu.tables import numbers
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, OPTIONAL, Findings

COMPILER_MISSING = CAUSES["compiler_missing"]

NO_HEADERS = wordings("no_python_headers")


@COMPILER_MISSING.rule(OPTIONAL)
def no_python_headers(case: Case) -> Findings:
    if not case.text.has(NO_HEADERS):
        return
    python = case.evidence.python
    version = ".".join(map(str, numbers(python.version)[:2])) or "3"
    step = f"Install Python's headers (Debian: python{version}-dev; Fedora: python3-devel)."
    if python.system == "Windows":
        step = (
            f"Copy the include and libs folders, with the headers, from a full Python {version} "
            "into this Python's folder. An embedded Python has neither."
        )
    yield COMPILER_MISSING.finding(
        "Compiling needs Python's headers (Python.h) and libraries, which are missing.", step
    )
