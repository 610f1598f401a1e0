"""A pattern test of most of a GPU's free memory, and how fast it copies."""

from __future__ import annotations

from probe_worker.burn.timing import seconds_of
from probe_worker.session import Session, or_none
from probe_worker.stages.backends import MIB, device_type
from probe_worker.stages.compute import device_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

SHARE = 0.9
SHARED_WITH_HOST_MIB = 512  # Where the GPU's memory is the machine's, filling it would swap.
BLOCK_MIB = 64
COPY_MIB, HOST_COPY_MIB = 1024, 256  # A smaller copy would time the cache.
REPEATS = 5


def room_mib(session: Session) -> tuple[int, int]:
    """The memory that the burn may use, and the whole."""
    module = getattr(session.torch, device_type(session.backend), None)
    or_none(lambda: module.empty_cache())  # type: ignore[union-attr]
    integrated = or_none(lambda: module.get_device_properties(0).is_integrated)  # type: ignore[union-attr]
    if integrated or not hasattr(module, "mem_get_info"):
        return SHARED_WITH_HOST_MIB, SHARED_WITH_HOST_MIB
    free, total = module.mem_get_info(0)  # type: ignore[union-attr]
    return free // MIB, total // MIB


def random_words(torch: Any, mib: int) -> Any:
    return torch.randint(-(2**31), 2**31 - 1, (mib * MIB // 4,), dtype=torch.int32, device="cpu")


def pattern_test(session: Session) -> None:
    """Every block differs, so a wrong address shows. With the inverse, each bit is 0 and 1."""
    torch, device = session.torch, device_name(session)
    session.calling("torch.empty")
    room = int(room_mib(session)[0] * SHARE)
    block_mib = max(1, min(BLOCK_MIB, room // 16))
    pattern = random_words(torch, block_mib).to(device)
    expected = torch.empty_like(pattern)
    blocks = _allocate(torch, pattern, room // block_mib - 3)
    wrong = 0
    for inverse in (0, -1):
        keys = [(number * 1_664_525 % 2**31) ^ inverse for number in range(len(blocks))]
        session.calling("torch.bitwise_xor")
        for block, key in zip(blocks, keys):
            torch.bitwise_xor(pattern, key, out=block)
        for block, key in zip(blocks, keys):
            torch.bitwise_xor(pattern, key, out=expected)
            if not torch.equal(block, expected):
                # A fault that does not come again on this second read still counts.
                wrong += max(1, int((block.cpu() != expected.cpu()).sum()))
            session.keep_alive()
    session.measured(memory_tested_mib=len(blocks) * block_mib, wrong_words=wrong)


def _allocate(torch: Any, like: Any, count: int) -> list[Any]:
    blocks: list[Any] = []
    try:
        while len(blocks) < count:
            blocks.append(torch.empty_like(like))
    except RuntimeError as error:
        if "out of memory" not in str(error) or not blocks:
            raise
        del blocks[-3:]  # Less was free than the driver said. Comparing needs some room too.
    return blocks


def bandwidth(session: Session) -> None:
    torch, device = session.torch, device_name(session)
    session.calling("Tensor.copy_")
    room = room_mib(session)[0]
    mib = max(1, min(COPY_MIB, room // 4))
    source, copy = (torch.empty(mib * MIB // 4, dtype=torch.int32, device=device) for _ in "ab")
    # Fresh memory holds zeros, so a copy that did nothing would pass.
    words = random_words(torch, 1)
    for number, piece in enumerate(source.split(len(words))):
        piece.copy_(words + number)
    # A copy reads each byte and writes it.
    session.measured(memory_gb_s=2 * _gb_s(session, mib, lambda: copy.copy_(source)))
    session.measured(memory_copy=torch.equal(copy, source))
    if device == "cpu":
        return
    mib = max(1, min(HOST_COPY_MIB, room // 8))
    sent = random_words(torch, mib)
    pinned = device_type(session.backend) in ("cuda", "xpu")
    here = torch.empty(sent.shape, dtype=sent.dtype, device="cpu", pin_memory=pinned).copy_(sent)
    there = torch.empty(sent.shape, dtype=sent.dtype, device=device)
    to_gpu = _gb_s(session, mib, lambda: there.copy_(here))
    here.zero_()
    to_host = _gb_s(session, mib, lambda: here.copy_(there))
    session.measured(to_gpu_gb_s=to_gpu, to_host_gb_s=to_host, host_copy=torch.equal(here, sent))


def _gb_s(session: Session, mib: int, copy: Callable[[], object]) -> float:
    """The best of a few: whatever else the machine does can only add to the time."""
    return mib * MIB / min(seconds_of(session, copy) for _ in range(REPEATS)) / 1e9
