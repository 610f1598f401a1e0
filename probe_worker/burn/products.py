"""The load: products of random matrices. Each repeat must equal the first, bit for bit."""

from __future__ import annotations

import time
from functools import partial

from probe_worker.burn.timing import seconds_of
from probe_worker.checks.numerics import relative_error
from probe_worker.protocol import Section
from probe_worker.session import Session, or_none
from probe_worker.stages.backends import MIB
from probe_worker.stages.compute import device_name, synchronize

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from probe_worker.burn.sensors import Sensors

LARGEST, ON_CPU, SMALLEST = 8192, 1024, 64  # The side of the matrices.
BATCH, BATCH_S = 16, 1.0  # The most products that are timed together, and about how long for.
MATRICES = BATCH + 6  # With the inputs, the first results and the room to compare.
SAMPLES, MIN_SAMPLE_S = 60, 0.25
CHECKSUMS = 128  # For each row.
SAMPLED = ("temperature_c", "power_w", "clock_mhz", "clock_limits")


def multiply(session: Session, sensors: Sensors, free_mib: int) -> None:
    torch, device = session.torch, device_name(session)
    name = _dtype(session)
    dtype, bits = getattr(torch, name), torch.int32 if name == "float32" else torch.int16
    side = session.job["size"] or _side(session, free_mib * MIB, 4 if name == "float32" else 2)
    session.measured(dtype=name, size=side)
    _make_repeatable(session)
    session.calling("Tensor.to")
    torch.manual_seed(0)
    inputs = [torch.randn(side, side, dtype=torch.float32, device="cpu").to(dtype) for _ in "ab"]
    a, b = (matrix.to(device) for matrix in inputs)
    session.calling("torch.matmul")
    # The two take turns in the same buffers, so a product that wrote nothing is wrong too.
    turns = [(a, b, _product(session, a, b)), (b, a, _product(session, b, a))]
    first = turns[0][2].cpu()
    outputs = [torch.empty_like(a) for _ in range(_batch(session, a, b))]

    seconds, flop = session.job["seconds"], 2 * side**3 * len(outputs)
    samples = _Samples(session, sensors, max(MIN_SAMPLE_S, seconds / SAMPLES))
    done = wrong = 0
    while samples.elapsed_s() < seconds:
        turns.reverse()
        x, y, expected = turns[0]
        tflops = flop / seconds_of(session, partial(_multiply_into, outputs, torch, x, y)) / 1e12
        differing = sum(not torch.equal(out.view(bits), expected.view(bits)) for out in outputs)
        done, wrong = done + len(outputs), wrong + differing
        is_first = done == len(outputs)  # A long burn may be interrupted before its first sample.
        if samples.add(tflops, last=samples.elapsed_s() >= seconds) or is_first:
            session.measured(products=done, wrong_products=wrong)
            session.calling("torch.matmul")
    session.measured(products=done, wrong_products=wrong, under_load=samples.under_load)
    session.calling("checksum")
    session.measured(cpu_error=_checksum_error(inputs[0], inputs[1], first))


def _multiply_into(outputs: list[Any], torch: Any, x: Any, y: Any) -> None:
    for output in outputs:
        torch.mm(x, y, out=output)


def _product(session: Session, x: Any, y: Any) -> Any:
    product = x @ y
    synchronize(session, announce=False)
    session.keep_alive()
    return product


def _batch(session: Session, a: Any, b: Any) -> int:
    """On a slow device a whole batch could outlast the timeout, and would pass for a hang."""
    started = time.perf_counter()
    _product(session, a, b)
    return max(1, min(BATCH, int(BATCH_S / (time.perf_counter() - started))))


def _dtype(session: Session) -> str:
    """The type that training uses on this device, which is also the one that heats it most."""
    if session.backend == "cuda":
        major = session.torch.cuda.get_device_properties(0).major
        return "bfloat16" if major >= 8 else "float16" if major == 7 else "float32"
    return "float32" if session.backend in ("cpu", "mps") else "float16"


def _side(session: Session, free_bytes: int, item_bytes: int) -> int:
    side = ON_CPU if session.backend == "cpu" else LARGEST
    while side > SMALLEST and MATRICES * side * side * item_bytes > 0.8 * free_bytes:
        side //= 2
    return side


def _make_repeatable(session: Session) -> None:
    """Turn off what lets a sound device round differently from one product to the next."""
    torch = session.torch
    if session.backend == "cpu":
        torch.set_num_threads(torch.get_num_threads())  # MKL would choose a number each time.
    elif session.backend in ("rocm", "xpu"):
        or_none(lambda: torch.use_deterministic_algorithms(True))
    elif session.backend == "cuda":
        for kind in ("fp16", "bf16"):  # These would also blur the comparison with the CPU.
            setting = f"allow_{kind}_reduced_precision_reduction"
            or_none(lambda: setattr(torch.backends.cuda.matmul, setting, False))  # noqa: B023


def _checksum_error(a: Any, b: Any, product: Any) -> float:
    """A steady fault gives the same wrong product each time, so one is held against the CPU.

    Sums of neighbouring columns cover every value, at a small share of the whole product's cost.
    """
    side = a.shape[0]

    def summed(matrix: Any) -> Any:
        return matrix.float().reshape(side, min(side, CHECKSUMS), -1).sum(2)

    return relative_error(summed(product), (a.float() @ summed(b)).double())


class _Samples:
    """Sends the speed and the sensors at even steps of time."""

    def __init__(self, session: Session, sensors: Sensors, every_s: float) -> None:
        self._session, self._sensors, self._every_s = session, sensors, every_s
        self._started, self._sent_at, self._count = time.monotonic(), 0.0, 0
        self._speeds: list[float] = []
        self.under_load: dict[str, Any] | None = None

    def elapsed_s(self) -> float:
        return time.monotonic() - self._started

    def add(self, tflops: float, last: bool) -> bool:
        """Returns whether a sample was sent."""
        self._speeds.append(tflops)
        now = self.elapsed_s()
        if now - self._sent_at < self._every_s and not last:
            self._session.keep_alive()
            return False
        self.under_load = self._sensors.latest
        sample = {name: (self.under_load or {}).get(name) for name in SAMPLED}
        sample.update(seconds=round(now, 2), tflops=sorted(self._speeds)[len(self._speeds) // 2])
        self._session.facts(Section.SAMPLES, **{str(self._count): sample})
        self._sent_at, self._count, self._speeds = now, self._count + 1, []
        return True
