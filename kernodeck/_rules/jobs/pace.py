"""A watched job works, and is slower than it need be."""

from kernodeck._model.job import JobEvidence, Process
from kernodeck._ranks.collectives import straggler
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, Findings
from kernodeck._rules.jobs.wording import about_a_job, name_of

INPUT_BOUND = CAUSES["input_bound"]
STRAGGLER = CAUSES["straggler"]

# Below these, a wait is not worth a warning: a toy model makes any loader look slow.
MIN_SHARE, MIN_WAIT_S, MIN_TOTAL_S, MIN_STEPS = 0.3, 0.02, 0.5, 4


def _data_share(process: Process) -> float:
    wait_s, observed = process.program.data_wait_s or 0, process.observed
    is_long = wait_s >= MIN_WAIT_S and wait_s * observed.timed_steps >= MIN_TOTAL_S
    if observed.located or not is_long or observed.timed_steps < MIN_STEPS:
        return 0
    return min(wait_s / (observed.mean_period_s or wait_s), 1)


@INPUT_BOUND.remark()
@about_a_job
def waits_for_data(evidence: JobEvidence, case: Case) -> Findings:
    models = evidence.job.models
    waiting = [process for process in models if _data_share(process) >= MIN_SHARE]
    if not waiting:
        return
    worst = max(waiting, key=_data_share)
    is_general = len(waiting) == len(models)
    program, wait_ms = worst.program, 1000 * (worst.program.data_wait_s or 0)
    summary = (
        f"{'The program' if is_general else name_of(worst)} spends {_data_share(worst):.0%} of each "
        f"step waiting for its DataLoader: {wait_ms:.0f} ms on average."
    )
    # A GPU may still be busy with the last step while the host waits.
    is_exact = program.synchronized or program.peak_allocated_mib is None
    yield INPUT_BOUND.finding(
        summary,
        confidence="confirmed" if is_exact else "likely",
        rank=None if is_general else worst.rank,
    )


@STRAGGLER.remark()
@about_a_job
def one_rank_is_late(evidence: JobEvidence, case: Case) -> Findings:
    ranks = {one.rank: one for one in evidence.job.main_launch if one.rank is not None}
    found = straggler(list(ranks.values()))
    if found is None or ranks[found.rank].observed.located:
        return
    summary = (
        f"The other ranks spend {found.share:.0%} of their time waiting for rank {found.rank}. "
        f"It is usually {found.wait_s * 1000:.0f} ms late."
    )
    for_data = (ranks[found.rank].program.data_wait_s or 0) > found.wait_s / 2
    step = "That rank waits for its data. Look at its share of the files, and at its disk."
    yield STRAGGLER.finding(
        summary, step if for_data else None, confidence="likely", rank=found.rank
    )
