"""A block of the device's memory keeps what is written to it."""

from dataclasses import dataclass

from kernodeck._check.optional._declaration import Check, Outcome, failed, passed
from kernodeck._rules.case import Case
from kernodeck._rules.hardware.wrong_result import WRONG_RESULT
from kernodeck._rules.optional_checks import no_result


@dataclass(frozen=True)
class Memory:
    block_mib: int | None = None
    wrong_words: int | None = None
    allocated_mib_in_use: int | None = None
    reserved_mib_in_use: int | None = None
    allocated_mib_before_empty_cache: int | None = None
    reserved_mib_before_empty_cache: int | None = None
    allocated_mib_after_empty_cache: int | None = None
    reserved_mib_after_empty_cache: int | None = None


def judge(seen: Memory, case: Case) -> Outcome:
    if seen.wrong_words is None:
        return failed(no_result(case))
    if seen.wrong_words:
        summary = f"In {seen.block_mib} MiB of memory, {seen.wrong_words} of the values came back changed."
        return failed(WRONG_RESULT.finding(summary))
    return passed()


def describe(seen: Memory, case: Case) -> str:
    text = f"{seen.block_mib} MiB written and read back without an error"
    before, after = seen.reserved_mib_before_empty_cache, seen.reserved_mib_after_empty_cache
    if before is None or after is None:
        return text
    return f"{text}; empty_cache() gave back {before - after} of {before} MiB"


CHECK = Check(
    name="memory",
    position=40,
    probe="checks.throughput.memory",
    values=Memory,
    judge=judge,
    describe=describe,
    each_gpu=True,
)
