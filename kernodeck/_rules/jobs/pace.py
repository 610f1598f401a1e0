"""A watched job works, and is slower than it need be."""

from collections.abc import Callable
from typing import NamedTuple

from kernodeck._model.job import JobEvidence
from kernodeck._model.process import Process
from kernodeck._model.training import HotLine
from kernodeck._model.units import duration
from kernodeck._ranks.collectives import straggler
from kernodeck._rules.cause import CAUSES, Cause, Findings
from kernodeck._rules.jobs.wording import about_a_job, at_line, name_of

INPUT_BOUND = CAUSES["input_bound"]
SLOW_STEP = CAUSES["slow_step"]
STRAGGLER = CAUSES["straggler"]

# Below these, a delay is not worth a warning: a toy model makes anything else look slow.
MIN_WAIT_S, MIN_TOTAL_S, MIN_STEPS = 0.02, 0.5, 4
DATA_SHARE, SLOW_SHARE = 0.3, 0.5
BUSY_SHARE = 0.7  # A GPU that is this busy is what the host waits for, at whichever line.
ROLLOUT_FORWARDS = 4  # With this many for each backward pass, the program makes its own data.
MODEL_PHASES = ("forward", "backward", "optimizer_step")


class Delay(NamedTuple):
    share: float
    words: str  # They follow the process's name.
    step: str | None


def _is_worth_a_warning(process: Process, share: float, least: float) -> bool:
    observed, each_s = process.observed, share * (process.program.mean_period_s or 0)
    is_long = each_s >= MIN_WAIT_S and each_s * observed.timed_steps >= MIN_TOTAL_S
    is_measured = observed.timed_steps >= MIN_STEPS and not observed.located
    is_busy = (_busy_share(process) or 0) >= BUSY_SHARE
    return share >= least and is_long and is_measured and not is_busy


def _busy_share(process: Process) -> float | None:
    """The GPU's, where the host runs ahead of it. None if nothing says what the GPU did."""
    program = process.program
    percent = program.gpu.utilization_percent if program.gpu else None
    if not program.has_host_times:
        return 0
    return None if percent is None else percent / 100


def _own_work(process: Process) -> list[HotLine]:
    """The places outside the model in a training step. Between two inferences, anything may wait."""
    if not process.program.phase("optimizer_step").finished or _busy_share(process) is None:
        return []
    lines = process.observed.hot_lines
    return [one for one in lines if one.phase not in (*MODEL_PHASES, "load_data")]


def _delay(
    process: Process, share: float, doing: str, line: HotLine | None, step: str | None = None
) -> Delay:
    place = at_line([line.frame]) if line and line.kind != "loop" else ""
    each = duration(share * (process.program.mean_period_s or 0))
    return Delay(share, f"spends {share:.0%} of each step {doing}{place}: {each} on average.", step)


def _wait_for_data(process: Process) -> Delay | None:
    program = process.program
    share = min((program.data_wait_s or 0) / (program.mean_period_s or float("inf")), 1)
    if _is_worth_a_warning(process, share, DATA_SHARE):
        line = next((one for one in process.observed.hot_lines if one.phase == "load_data"), None)
        return _delay(process, share, "waiting for its DataLoader", line)
    for line in _own_work(process):
        if line.kind == "data" and _is_worth_a_warning(process, line.share, DATA_SHARE):
            step = "Prepare the batches meanwhile: give that code to a DataLoader with num_workers."
            return _delay(process, line.share, "making its next batch", line, step)
    return None


def _work_beside_the_model(process: Process) -> Delay | None:
    program = process.program
    forwards, backwards = program.phase("forward").begun, program.phase("backward").begun
    makes_its_data = forwards >= ROLLOUT_FORWARDS * backwards
    for line in _own_work(process):
        if line.phase == "save":
            share = sum(one.share for one in program.time_shares if one.phase == "save")
            doing, step = "saving", "Save less often, such as every 1,000 steps or once an epoch."
        elif line.kind == "code" and not makes_its_data:
            share, doing, step = line.share, "at one place outside the model", SLOW_STEP.remedy
        else:
            continue
        # At such a line the host may be waiting for the GPU, for as long as that is busy.
        if _is_worth_a_warning(process, share - (_busy_share(process) or 0), SLOW_SHARE):
            return _delay(process, share, doing, line, step)
    return None


def _worst(
    cause: Cause, evidence: JobEvidence, delay_of: Callable[[Process], Delay | None]
) -> Findings:
    models = evidence.job.models
    delayed = [(delay, process) for process in models if (delay := delay_of(process))]
    if delayed:
        delay, process = max(delayed, key=lambda pair: pair[0].share)
        is_general = len(delayed) == len(models)
        yield cause.finding(
            f"{'The program' if is_general else name_of(process)} {delay.words}",
            delay.step,
            confidence="likely" if process.program.has_host_times else "confirmed",
            rank=None if is_general else process.rank,
        )


@INPUT_BOUND.remark()
@about_a_job
def waits_for_data(evidence: JobEvidence) -> Findings:
    return _worst(INPUT_BOUND, evidence, _wait_for_data)


@SLOW_STEP.remark()
@about_a_job
def works_beside_the_model(evidence: JobEvidence) -> Findings:
    return _worst(SLOW_STEP, evidence, _work_beside_the_model)


@STRAGGLER.remark()
@about_a_job
def one_rank_is_late(evidence: JobEvidence) -> Findings:
    ranks = evidence.job.ranks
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
