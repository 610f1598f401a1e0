"""Times of matrix products and of transfers. No time fails it, since the runs are short."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from kernodeck._check.optional._accuracy import accurate
from kernodeck._check.optional._declaration import Check
from kernodeck._model.evidence import Evidence
from kernodeck._model.report import Finding
from kernodeck._model.units import rate
from kernodeck._rules.case import Case
from kernodeck._rules.slow_gpu import GPU_SLOW, behind_its_like

FAR_BEHIND = 0.5  # A few products are too noisy a measure for a finer limit.


@dataclass(frozen=True)
class Speed:
    first_matmul_ms: float | None = None
    steady_matmul_ms: float | None = None
    largest_side: int | None = None
    largest_gflops: float | None = None
    product_error: float | None = None
    transfer_mib: int | None = None
    first_to_device_ms: float | None = None
    steady_to_device_ms: float | None = None
    steady_to_host_ms: float | None = None


def compare(seen: Mapping[int, Speed], evidence: Evidence) -> Iterator[tuple[int, Finding]]:
    names = {gpu.index: gpu.name for gpu in evidence.torch.gpus}
    speeds = {index: (names.get(index), one.largest_gflops) for index, one in seen.items()}
    for index, own, usual in behind_its_like(speeds, FAR_BEHIND):
        summary = (
            f"It multiplied at {rate(own * 1e9, 'FLOP/s')}, and the other GPUs of the same model "
            f"at {rate(usual * 1e9, 'FLOP/s')}."
        )
        step = "See whether another program is using it. If none is, measure it under load."
        finding = GPU_SLOW.finding(
            summary,
            step,
            "kernodeck burn",
            confidence="likely",
            severity="warning",
            action="investigate",
        )
        yield index, finding


def describe(seen: Speed, case: Case) -> str:
    parts = [f"float32 products at {rate((seen.largest_gflops or 0) * 1e9, 'FLOP/s')}"]
    if seen.first_matmul_ms is not None:
        parts.append(f"the first took {seen.first_matmul_ms:.0f} ms")
    if seen.transfer_mib and seen.steady_to_device_ms and seen.steady_to_host_ms:
        size = seen.transfer_mib * 2**20 * 1000
        there, back = size / seen.steady_to_device_ms, size / seen.steady_to_host_ms
        parts.append(f"copies to the GPU at {rate(there, 'B/s')} and back at {rate(back, 'B/s')}")
    return "; ".join(parts)


CHECK = Check(
    name="speed",
    position=90,
    probe="checks.throughput.speed",
    values=Speed,
    judge=lambda seen, case: accurate({"A large matrix product": seen.product_error}),
    describe=describe,
    each_gpu=True,
    compare=compare,
)
