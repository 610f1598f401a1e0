"""A GPU computes correctly, and more slowly than it should."""

from collections.abc import Hashable, Iterator, Mapping

from kernodeck._rules.cause import CAUSES

GPU_SLOW = CAUSES["gpu_slow"]


def behind_its_like(
    speeds: Mapping[int, tuple[Hashable, float | None]], share: float
) -> Iterator[tuple[int, float, float]]:
    """Each GPU that reaches less than `share` of the median of the others of its kind.

    `speeds` gives each GPU's kind and speed. It yields the GPU, its speed and that median.
    """
    from statistics import median

    for index, (kind, own) in speeds.items():
        others = [v for n, (like, v) in speeds.items() if n != index and like == kind and v]
        if kind and own and others and own < share * median(others):
            yield index, own, median(others)
