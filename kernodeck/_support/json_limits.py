"""Values that JSON allows, and that no report holds or could be printed with."""

from kernodeck._support.errors import UsageError

MAX_DEPTH = 40
MAX_INTEGER = 2**64 - 1
MIN_INTEGER = -(2**63)


def refuse_outsized(value: object, depth: int = 0) -> None:
    if depth > MAX_DEPTH:
        raise UsageError(f"the report is damaged: it is nested over {MAX_DEPTH} levels deep")
    if isinstance(value, int) and not MIN_INTEGER <= value <= MAX_INTEGER:
        raise UsageError("the report is damaged: it has a number that does not fit in 64 bits")
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            refuse_outsized(item, depth + 1)
