"""What `kernodeck burn` measured on one GPU."""

from dataclasses import dataclass, replace
from statistics import median
from typing import Literal

from kernodeck._model.evidence import Evidence
from kernodeck._model.facts import Holder
from kernodeck._model.hardware import ClockLimit, GpuHealth
from kernodeck._model.loading import load

LASTING = 0.25  # A clock limit counts if this share of the samples shows it. One can just flash.


@dataclass(frozen=True)
class Sample:
    seconds: float = 0.0
    tflops: float = 0.0
    temperature_c: int | None = None
    power_w: float | None = None
    clock_mhz: int | None = None
    clock_limits: tuple[ClockLimit, ...] | None = None


@dataclass(frozen=True)
class BurnResult:
    in_use: bool = False
    holders: tuple[Holder, ...] | None = None
    cores: float | None = None
    dtype: Literal["bfloat16", "float16", "float32"] | None = None
    size: int | None = None
    products: int | None = None
    wrong_products: int | None = None
    cpu_error: float | None = None
    memory_tested_mib: int | None = None
    wrong_words: int | None = None
    memory_gb_s: float | None = None
    memory_copy: bool | None = None
    to_gpu_gb_s: float | None = None
    to_host_gb_s: float | None = None
    host_copy: bool | None = None  # None on the CPU.
    samples: tuple[Sample, ...] = ()
    before: GpuHealth | None = None
    under_load: GpuHealth | None = None
    after: GpuHealth | None = None

    @property
    def warm(self) -> tuple[Sample, ...]:
        """The second half of the run, when the card has warmed up."""
        return self.samples[len(self.samples) // 2 :]

    @property
    def tflops(self) -> float | None:
        return median(sample.tflops for sample in self.warm) if self.samples else None

    @property
    def max_temperature_c(self) -> int | None:
        read = (one.temperature_c for one in self.samples if one.temperature_c is not None)
        return max(read, default=None)

    @property
    def health(self) -> GpuHealth | None:
        """The counters as the burn left them, with the sensors as they were under load."""
        latest, busy = self.after or self.before, self.under_load
        if latest is None or busy is None:
            return latest
        limits = [limit for sample in self.warm for limit in sample.clock_limits or ()]
        often = LASTING * len(self.warm)
        return replace(
            latest,
            temperature_c=self.max_temperature_c,
            memory_temperature_c=busy.memory_temperature_c,
            power_w=busy.power_w,
            clock_mhz=busy.clock_mhz,
            clock_limits=tuple(one for one in dict.fromkeys(limits) if limits.count(one) >= often),
            pcie_generation=busy.pcie_generation,
            pcie_width=busy.pcie_width,
        )


def burnt_gpus(evidence: Evidence) -> list[GpuHealth]:
    """What each GPU of a burn reported of itself."""
    results = (part.measured.values for part in evidence.check_parts if part.check == "burn")
    return [health for values in results if (health := load(BurnResult, values).health)]
