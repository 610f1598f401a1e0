"""How the loss, the shares of a step's time and the memory differ between two runs."""

from collections.abc import Iterator
from typing import Any, get_args

from kernodeck._model.loading import load
from kernodeck._model.training import MemoryPart, Program, mib_of

LOSS_NOISE, MEMORY_NOISE, TIME_NOISE = 0.01, 0.02, 0.1  # Relative to the larger value.
SHARE_NOISE, UTILIZATION_NOISE = 5, 10  # In points of a percentage.
PHASES = ("load_data", "forward", "backward", "optimizer_step", "save", "other")

Difference = tuple[str, float | None, float | None]


def training_changes(a: dict[str, Any], b: dict[str, Any]) -> Iterator[Difference]:
    """Only what both runs have measured."""
    old, new = (load(Program, report.get("program")) for report in (a, b))
    for number, (was, now) in enumerate(zip(old.losses, new.losses, strict=False), 1):
        name = "loss" if number == 1 else f"loss_{number}"
        yield from _if_apart(f"first_{name}", was.first, now.first, relative=LOSS_NOISE)
        yield from _if_apart(f"last_{name}", was.last, now.last, relative=LOSS_NOISE)
    if old.time_shares and new.time_shares:
        yield from _if_apart(
            "mean_period_s", old.mean_period_s, new.mean_period_s, relative=TIME_NOISE
        )
        for phase in PHASES:
            shares = _percent(old, phase), _percent(new, phase)
            yield from _if_apart(f"{phase}_percent", *shares, absolute=SHARE_NOISE)
    if old.gpu and new.gpu:
        busy = old.gpu.utilization_percent, new.gpu.utilization_percent
        yield from _if_apart("utilization_percent", *busy, absolute=UTILIZATION_NOISE)
    for part in get_args(MemoryPart) if old.account and new.account else ():
        sizes = mib_of(old.account, part), mib_of(new.account, part)
        yield from _if_apart(f"{part}_mib", *sizes, relative=MEMORY_NOISE)


def _percent(program: Program, phase: str) -> float:
    """The user's ranges, whose names a file may have chosen, count as time in no phase."""
    shares = program.time_shares
    own = (s.share for s in shares if (s.phase if s.phase in PHASES else "other") == phase)
    return round(100 * sum(own), 1)


def _if_apart(
    name: str, was: float | None, now: float | None, relative: float = 0, absolute: float = 0
) -> Iterator[Difference]:
    if was is None or now is None:
        return
    if abs(now - was) > max(absolute, relative * max(abs(was), abs(now))):
        yield name, was, now
