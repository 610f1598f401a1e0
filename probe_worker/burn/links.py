"""Copies between the GPUs, and an all-reduce over them. It runs once their own burns have ended."""

from __future__ import annotations

import os
from importlib import import_module

from probe_worker.burn.memory import REPEATS, random_words
from probe_worker.burn.timing import host_seconds_of
from probe_worker.session import Session
from probe_worker.stages.backends import MIB, device_type

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

COPY_MIB = 256


def probe(session: Session) -> None:
    """A GPU that was in use, or whose own burn did not end, is left out."""
    gpus = session.kept.get("finished_gpus", [])
    if len(gpus) < 2 or device_type(session.backend) != "cuda":
        session.skip("one_gpu" if len(gpus) < 2 else "no_cuda_backend")
        return
    cuda = session.torch.cuda
    session.calling("torch.cuda.mem_get_info")
    mib = max(1, min(COPY_MIB, *(cuda.mem_get_info(gpu)[0] // MIB // 16 for gpu in gpus)))
    session.measured(gpus=gpus, size_mib=mib)
    _peer_copies(session, gpus, mib)
    _all_reduce(session, gpus, mib)


def _fastest_s(torch: Any, gpus: list[int], work: Callable[[], object]) -> float:
    """By the host's clock, since the work spans GPUs."""

    def wait() -> None:
        for gpu in gpus:
            torch.cuda.synchronize(gpu)

    return min(host_seconds_of(work, wait) for _ in range(REPEATS))


def _peer_copies(session: Session, gpus: list[int], mib: int) -> None:
    """Round the ring, so that each GPU sends once and receives once."""
    torch, copies = session.torch, []
    sent = random_words(torch, mib)
    for source, destination in zip(gpus, [*gpus[1:], gpus[0]]):
        session.calling("peer_copy")
        sent += 1  # What an earlier copy left in a reused buffer must not pass for this one.
        here = sent.to(f"cuda:{source}")
        there = torch.empty(sent.shape, dtype=sent.dtype, device=f"cuda:{destination}")
        seconds = _fastest_s(torch, [source, destination], lambda: there.copy_(here))  # noqa: B023
        right = torch.equal(there.cpu(), sent)
        speed = mib * MIB / seconds / 1e9
        copies.append({"source": source, "destination": destination, "gb_s": speed, "right": right})
        session.measured(copies=copies)


def _all_reduce(session: Session, gpus: list[int], mib: int) -> None:
    torch, nccl = session.torch, import_module("torch.cuda.nccl")
    # Small whole numbers, whose sum is exact in any order.
    values = (random_words(torch, mib) % 1000).float()
    inputs = [(values + rank).to(f"cuda:{gpu}") for rank, gpu in enumerate(gpus)]
    if not nccl.is_available(inputs):
        session.measured(has_nccl=False)
        return
    os.environ["NCCL_SOCKET_IFNAME"] = "lo"  # NCCL would otherwise listen on the network.
    outputs = [torch.empty_like(tensor) for tensor in inputs]
    session.calling("torch.cuda.nccl.all_reduce")
    seconds = _fastest_s(torch, gpus, lambda: nccl.all_reduce(inputs, outputs))
    count = len(gpus)
    expected = values * count + sum(range(count))
    session.measured(
        has_nccl=True,
        all_reduce=all(torch.equal(output.cpu(), expected) for output in outputs),
        # The bus bandwidth, as nccl-tests define it.
        all_reduce_gb_s=mib * MIB * 2 * (count - 1) / count / seconds / 1e9,
    )
