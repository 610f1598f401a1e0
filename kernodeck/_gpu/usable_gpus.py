"""Which of the machine's GPUs the target may use. The health of the others is not its concern."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from kernodeck._gpu.xids import slot
from kernodeck._model.evidence import Evidence
from kernodeck._model.facts import Gpu
from kernodeck._model.hardware import GpuHealth, Hardware
from kernodeck._model.loading import load


@dataclass(frozen=True)
class UsableGpu:
    index: int | None  # As torch numbers it. None if CUDA does not list it.
    health: GpuHealth

    @property
    def number(self) -> int:
        return self.health.index if self.index is None else self.index

    @property
    def label(self) -> str:
        """A reset takes nvidia-smi's number, so both are given where they differ."""
        if self.number == self.health.index:
            return f"GPU {self.number}"
        tool = "nvidia-smi" if self.health.vendor == "nvidia" else "ROCm"
        return f"GPU {self.number} ({tool}'s GPU {self.health.index})"


def hardware_of(evidence: Evidence) -> Hardware:
    """What the `hardware` check read, whether or not it was asked for."""
    parts = (part for part in evidence.check_parts if part.check == "hardware")
    return next((load(Hardware, part.measured.values) for part in parts), Hardware())


def usable_gpus(evidence: Evidence) -> list[UsableGpu]:
    """In torch's order. A GPU that may or may not be hidden is left out."""
    hardware = hardware_of(evidence)
    backend, variables = evidence.torch.backend, evidence.python.variables
    nvidia = [gpu for gpu in hardware.gpus if gpu.vendor == "nvidia"]
    amd = [gpu for gpu in hardware.gpus if gpu.vendor == "amd"]
    if backend in ("xpu", "mps"):
        return []
    if backend == "rocm" or (backend != "cuda" and not nvidia):
        return [UsableGpu(index, gpu) for index, gpu in enumerate(_unmasked_amd(amd, variables))]
    found = _unmasked_nvidia(nvidia, list(_listed_by_cuda(evidence)), variables)
    return sorted(found, key=lambda gpu: gpu.number)


def _listed_by_cuda(evidence: Evidence) -> Iterator[tuple[int, Gpu]]:
    yield from ((gpu.index, gpu) for gpu in (*evidence.libcuda.gpus, *evidence.torch.gpus))
    for part in evidence.gpu_parts:  # Each saw one GPU, and called it 0.
        yield from ((part.gpu or 0, gpu) for gpu in (*part.libcuda.gpus, *part.torch.gpus))


def _unmasked_nvidia(
    gpus: Sequence[GpuHealth], listed: Sequence[tuple[int, Gpu]], variables: Mapping[str, str]
) -> Iterator[UsableGpu]:
    mask = variables.get("CUDA_VISIBLE_DEVICES")
    uuids = tuple(entry.strip() for entry in (mask or "").split(",") if "GPU-" in entry)
    for gpu in gpus:
        index = next((index for index, other in listed if _are_one(gpu, other)), None)
        if index is not None or mask is None or (gpu.uuid or "").startswith(uuids):
            yield UsableGpu(index, gpu)


def _are_one(gpu: GpuHealth, other: Gpu) -> bool:
    """A MIG instance can have a UUID of its own, but it has its card's address."""
    same_slot = gpu.address is not None and slot(gpu.address) == slot(other.address)
    return same_slot or (gpu.uuid is not None and gpu.uuid == other.uuid)


def _unmasked_amd(gpus: list[GpuHealth], variables: Mapping[str, str]) -> list[GpuHealth]:
    """ROCm's mask comes first, and HIP's then numbers what is left."""
    of_hip = variables.get("HIP_VISIBLE_DEVICES", variables.get("CUDA_VISIBLE_DEVICES"))
    for mask in (variables.get("ROCR_VISIBLE_DEVICES"), of_hip):
        if mask is None:
            continue
        named = {str(index): gpu for index, gpu in enumerate(gpus)}
        named |= {gpu.uuid: gpu for gpu in gpus if gpu.uuid}
        gpus = []
        for entry in map(str.strip, mask.split(",")):
            if entry not in named or named[entry] in gpus:
                break
            gpus.append(named[entry])
    return gpus
