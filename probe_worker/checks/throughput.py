"""Optional checks that move real amounts of data: `memory` and `speed`."""

from __future__ import annotations

import time

from probe_worker.checks.numerics import relative_error
from probe_worker.session import Session, or_none
from probe_worker.stages.backends import MIB, device_type
from probe_worker.stages.compute import device_name, synchronize

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

MAX_BLOCK_MIB, TRANSFER_MIB = 128, 32
SMALLEST, LARGEST = 256, 4096  # The side of the matrices.
LONG_ENOUGH_S = 0.01
REPEATS = 5


def _room_mib(session: Session, wanted: int) -> int:
    """No more than an eighth of what is free, so that the GPU's other users lose nothing."""
    if device_type(session.backend) != "cuda":
        return wanted
    free: int = session.torch.cuda.mem_get_info(session.job.device_index)[0]
    return max(1, min(wanted, free // MIB // 8))


def memory(session: Session) -> None:
    torch, device = session.torch, device_name(session)
    size = _room_mib(session, MAX_BLOCK_MIB)
    # Every word differs, so a wrong address shows. With its inverse, every bit is both 0 and 1.
    pattern = torch.arange(size * MIB // 4, dtype=torch.int32, device="cpu").mul_(1_664_525)
    wrong = 0
    session.calling("Tensor.to")
    for words in (pattern, ~pattern):
        block = words.to(device).clone()
        wrong += int((block.cpu() != words).sum())
    session.measured(block_mib=size, wrong_words=wrong)
    allocator = getattr(torch, device_type(session.backend), None)
    if allocator and hasattr(allocator, "memory_reserved"):
        _report_allocator(session, allocator, "in_use")
        del block
        _report_allocator(session, allocator, "before_empty_cache")
        session.calling("empty_cache")
        allocator.empty_cache()
        _report_allocator(session, allocator, "after_empty_cache")


def _report_allocator(session: Session, allocator: Any, when: str) -> None:
    index = session.job.device_index
    session.measured(
        **{
            f"allocated_mib_{when}": or_none(lambda: allocator.memory_allocated(index) // MIB),
            f"reserved_mib_{when}": or_none(lambda: allocator.memory_reserved(index) // MIB),
        }
    )


def speed(session: Session) -> None:
    torch, device = session.torch, device_name(session)

    def seconds(work: Callable[[], object]) -> float:
        synchronize(session, announce=False)
        started = time.perf_counter()
        work()
        synchronize(session, announce=False)
        return time.perf_counter() - started

    def steady(work: Callable[[], object]) -> float:
        return sorted(seconds(work) for _ in range(REPEATS))[REPEATS // 2]

    def square(side: int) -> Any:
        return torch.ones(side, side, dtype=torch.float32, device="cpu").to(device)

    session.calling("torch.matmul")
    side, matrix = SMALLEST, square(SMALLEST)
    first_s, steady_s = seconds(lambda: matrix @ matrix), steady(lambda: matrix @ matrix)
    session.measured(first_matmul_ms=first_s * 1000, steady_matmul_ms=steady_s * 1000)
    room = _room_mib(session, 4 * LARGEST * LARGEST // MIB) * MIB
    while steady_s < LONG_ENOUGH_S and 4 * (2 * side) ** 2 <= room:
        side, matrix = 2 * side, square(2 * side)
        steady_s = steady(lambda: matrix @ matrix)  # noqa: B023 - it runs before the next turn.
    session.measured(
        largest_side=side,
        largest_gflops=2 * side**3 / steady_s / 1e9,
        product_error=relative_error(matrix @ matrix, torch.tensor(float(side), device="cpu")),
    )
    if device != "cpu":
        session.calling("Tensor.to")
        size = _room_mib(session, TRANSFER_MIB)
        here = torch.ones(size * MIB, dtype=torch.uint8, device="cpu")
        session.measured(
            transfer_mib=size, first_to_device_ms=seconds(lambda: here.to(device)) * 1000
        )
        there = here.to(device)
        session.measured(
            steady_to_device_ms=steady(lambda: here.to(device)) * 1000,
            steady_to_host_ms=steady(there.cpu) * 1000,
        )
