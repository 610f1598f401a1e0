"""What differs between the saved reports of two burns, for `kernodeck diff`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from kernodeck._model.loading import load
from kernodeck._model.run import Word

NOISE = 0.05  # Of a speed. One card differs less than this from run to run.
NOISE_OVER_LINKS = 0.2  # A copy over PCIe shares its way with the rest of the machine.
NOISE_C = 5


@dataclass(frozen=True)
class _Gpu:
    index: int = 0
    ok: bool | None = None
    dtype: Word | None = None
    size: int | None = None
    tflops: float | None = None
    memory_gb_s: float | None = None
    to_gpu_gb_s: float | None = None
    to_host_gb_s: float | None = None
    power_w: float | None = None
    max_temperature_c: int | None = None
    wrong_products: int | None = None
    wrong_words: int | None = None


@dataclass(frozen=True)
class _Burn:
    gpus: tuple[_Gpu, ...] = ()


@dataclass(frozen=True)
class _Links:
    all_reduce_gb_s: float | None = None


VERDICTS = {True: "passed", False: "did not pass", None: None}
EXACT = {
    "dtype": "type of the matrices",
    "size": "side of the matrices",
    "wrong_products": "wrong products",
    "wrong_words": "wrong values in memory",
}
MEASURED = {
    "tflops": ("products (TFLOP/s)", NOISE),
    "memory_gb_s": ("memory copy (GB/s)", NOISE),
    "to_gpu_gb_s": ("copy to the GPU (GB/s)", NOISE_OVER_LINKS),
    "to_host_gb_s": ("copy to the host (GB/s)", NOISE_OVER_LINKS),
    "power_w": ("power (W)", NOISE),
}


def burn_changes(a: dict[str, Any], b: dict[str, Any]) -> Iterator[tuple[str, object, object]]:
    """Each figure that moved by more than noise: its name, before and after."""
    first, second = (
        {gpu.index: gpu for gpu in load(_Burn, _measured(r, "burn")).gpus} for r in (a, b)
    )
    for index in sorted(first.keys() & second.keys()):
        old, new = first[index], second[index]
        label = f"GPU {index}" if a.get("devices") else "CPU"
        if old.ok != new.ok:
            yield label, VERDICTS[old.ok], VERDICTS[new.ok]
        for key, name in EXACT.items():
            before, after = getattr(old, key), getattr(new, key)
            if before != after:
                yield f"{label}, {name}", before, after
        for key, (name, noise) in MEASURED.items():
            before, after = getattr(old, key), getattr(new, key)
            if _moved(before, after, noise):
                yield f"{label}, {name}", before, after
        before, after = old.max_temperature_c, new.max_temperature_c
        if before and after and abs(after - before) > NOISE_C:
            yield f"{label}, hottest (C)", before, after
    before, after = (load(_Links, _measured(r, "links")).all_reduce_gb_s for r in (a, b))
    if _moved(before, after, NOISE_OVER_LINKS):
        yield "all-reduce (GB/s)", before, after


def _moved(before: float | None, after: float | None, noise: float) -> bool:
    return bool(before and after and abs(after - before) > noise * max(before, after))


def _measured(report: dict[str, Any], name: str) -> object:
    stages = report.get("stages")
    listed = (s for s in stages if isinstance(s, dict)) if isinstance(stages, list) else ()
    return next((stage.get("measured") for stage in listed if stage.get("name") == name), None)
