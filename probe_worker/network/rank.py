"""One rank of a round. Each function is a stage, so that a hang or an error names its place."""

from __future__ import annotations

import os
import time
from datetime import timedelta

from probe_worker.session import Session

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MIB = 1 << 20
FLOAT_BYTES = 4
SMALL_BYTES, FIRST_BYTES = 16, MIB
MOST_BYTES_ON_CPU, MOST_BYTES_ON_GPU = 64 * MIB, 1024 * MIB
LONG_ENOUGH_S = 0.2  # An all-reduce that takes so long measures bandwidth, and not latency.
TOO_LONG_TO_REPEAT_S = 1.0
REPEATS = 3
# Primes, so that no chunk of a message looks like another. Every sum is exact in float32.
PERIOD, RANK_PERIOD = 61, 7
NEVER = timedelta(days=1)  # The parent keeps the time: gloo and NCCL overrun their own limits.


def device(session: Session) -> None:
    torch, gpu = session.torch, session.job["gpu"]
    torch.set_num_threads(1)
    session.kept.update(device="cpu", most_bytes=MOST_BYTES_ON_CPU)
    if gpu is None:
        return
    # One rank tells for its node what NCCL chose.
    level = "INFO" if session.job["is_first"] else "WARN"
    os.environ.update(
        NCCL_DEBUG=level, NCCL_DEBUG_SUBSYS="INIT,BOOTSTRAP,ENV", NCCL_DEBUG_FILE="/dev/stdout"
    )
    os.environ.setdefault("NCCL_ALGO", "Ring")  # Between two nodes, a tree exceeds the wire's rate.
    os.environ.pop("NCCL_COMM_ID", None)  # It would send every pair to the same address.
    session.calling("torch.cuda.set_device")
    torch.cuda.set_device(gpu)
    free_bytes = torch.cuda.mem_get_info(gpu)[0]
    session.kept.update(device=f"cuda:{gpu}", most_bytes=min(MOST_BYTES_ON_GPU, free_bytes // 8))


def join(session: Session) -> None:
    job, distributed = session.job, session.torch.distributed
    session.calling("torch.distributed.TCPStore")
    store = distributed.TCPStore(*job["store"], is_master=False, timeout=NEVER)
    session.calling("torch.distributed.init_process_group")
    distributed.init_process_group(
        "gloo" if job["gpu"] is None else "nccl",
        store=store,
        rank=job["rank"],
        world_size=job["ranks"],
        timeout=NEVER,
    )


def small(session: Session) -> None:
    mine, expected = _values(session, SMALL_BYTES, "cpu")
    values = mine.to(session.kept["device"])
    session.calling("torch.distributed.all_reduce")
    session.torch.distributed.all_reduce(values)
    if values.cpu().tolist() != expected.tolist():
        session.facts("step", wrong_at_bytes=SMALL_BYTES)


def large(session: Session) -> None:
    """Ever larger messages, until one takes long enough. The best time of that size counts."""
    size = FIRST_BYTES
    while True:
        seconds = _best_of(session, size, 2)
        # All ranks must decide alike, so they decide on the same numbers.
        seconds, is_full = _largest(session, seconds, 4 * size > session.kept["most_bytes"])
        if seconds >= LONG_ENOUGH_S or is_full:
            break
        size *= 4
    if seconds < TOO_LONG_TO_REPEAT_S:
        seconds = min(seconds, *_largest(session, _best_of(session, size, REPEATS)))
    session.facts("step", size=size, seconds=seconds)


def stay(session: Session) -> None:
    """A rank that left would break the connections of those that still read. The agent ends it."""
    while True:
        session.keep_alive()
        time.sleep(1)


def _best_of(session: Session, size: int, count: int) -> float:
    torch, times = session.torch, []
    mine, expected = _values(session, size, session.kept["device"])
    for _ in range(count):
        values = mine.clone()
        _largest(session, 0)  # All start together.
        session.calling("torch.distributed.all_reduce")
        started = time.perf_counter()
        torch.distributed.all_reduce(values)
        if values.is_cuda:
            torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
        if not torch.equal(values, expected):
            session.facts("step", wrong_at_bytes=size)
    # A rank that starts late sees too short a time, so each run counts as its slowest rank saw it.
    return min(_largest(session, *times))


def _values(session: Session, size: int, device: str) -> tuple[Any, Any]:
    """What this rank adds, and the sum of all."""
    torch, rank, ranks = session.torch, session.job["rank"], session.job["ranks"]
    places = torch.arange(size // FLOAT_BYTES, dtype=torch.int32, device=device)
    shared = places.remainder_(PERIOD).float()
    offsets = sum(other % RANK_PERIOD + 1 for other in range(ranks))
    return shared + (rank % RANK_PERIOD + 1), shared.mul_(ranks).add_(offsets)


def _largest(session: Session, *numbers: float) -> list[float]:
    """Each number as the rank has it that has the largest."""
    torch = session.torch
    values = torch.tensor(numbers, dtype=torch.float32, device=session.kept["device"])
    torch.distributed.all_reduce(values, torch.distributed.ReduceOp.MAX)
    largest: list[float] = values.tolist()
    return largest
