"""The verdict on ranks that wait for one another, whichever command saw their stacks."""

from kernodeck._model.report import Confidence, Finding
from kernodeck._ranks.rank_stacks import LOADING_DATA, Standoff, describe, ranks_named
from kernodeck._rules.jobs.stalls import PROGRAM_STALLED

SAME_ORDER = "Every rank must call the same collectives in the same order."


def stalled_ranks(
    found: Standoff, remark: str, all_seen: bool, confidence: Confidence = "likely"
) -> Finding:
    """`remark` ends the summary. `all_seen` is false if the job has ranks on other machines."""
    summary = f"{describe(found)} {remark}".strip()
    step = _next_step(found, all_seen)
    return PROGRAM_STALLED.finding(summary, step, confidence=confidence, rank=found.rank)


def _next_step(found: Standoff, all_seen: bool) -> str:
    suspects = [rank for group in found.suspects for rank in group.ranks]
    if found.kind == "mismatch":
        return f"Find the branch or the loop that the ranks went through differently. {SAME_ORDER}"
    if any(group.position.activity == LOADING_DATA for group in found.suspects):
        return (
            "Find what the DataLoader's workers wait for, such as a file, a lock or the network. "
            "With num_workers=0 their line shows in the rank's own stack."
        )
    if any(group.position.activity == "exiting" for group in found.suspects):
        return f"Give every rank the same number of batches. {SAME_ORDER}"
    if suspects:
        return f"Find what keeps {ranks_named(suspects)} at that line. {SAME_ORDER}"
    if not all_seen:
        return (
            "Look at the ranks of the other nodes: the one that these wait for is probably there."
        )
    if found.kind == "all_waiting":
        return (
            "Make sure that the ranks reached it after the same number of collectives, with tensors "
            "of the same size. If so, test the connection with kernodeck --with distributed."
        )
    return f"Find what the ranks wait for at those lines. {SAME_ORDER}"
