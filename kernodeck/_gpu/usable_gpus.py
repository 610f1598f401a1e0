"""Which of the machine's GPUs the target may use. The health of the others is not its concern."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from kernodeck._gpu.xids import slot
from kernodeck._model.evidence import Evidence
from kernodeck._model.facts import Gpu
from kernodeck._model.hardware import GpuHealth, Hardware
from kernodeck._model.loading import load
from kernodeck._model.text import public


@dataclass(frozen=True)
class UsableGpu:
    index: int | None  # As torch numbers it. None if CUDA does not list it.
    health: GpuHealth
    integrated: bool = False

    @property
    def number(self) -> int:
        return self.health.index if self.index is None else self.index

    @property
    def label(self) -> str:
        """For a row that stands beside nvidia-smi's table."""
        if self.number == self.health.index:
            return f"GPU {self.number}"
        tool = "nvidia-smi" if self.health.vendor == "nvidia" else "ROCm"
        return f"GPU {self.number} ({tool}'s GPU {self.health.index})"

    @property
    def name(self) -> str:
        """For a finding. Numbers differ between a container and its host, and an address does not."""
        if self.health.address is None:
            return self.label if self.index is not None else f"{self.label} of nvidia-smi"
        address = public(self.health.address)
        return f"GPU {address}" if self.index is None else f"GPU {self.index} ({address})"


def hardware_of(evidence: Evidence) -> Hardware:
    """What the `hardware` check read, whether or not it was asked for."""
    parts = (part for part in evidence.check_parts if part.check == "hardware")
    hardware = next((load(Hardware, part.measured.values) for part in parts), Hardware())
    return replace(hardware, gpus=_with_addresses(hardware))


def _with_addresses(hardware: Hardware) -> tuple[GpuHealth, ...]:
    """A card that refuses its handle gives no address. The bus has it, in the same order."""
    known = {slot(gpu.address) for gpu in hardware.gpus}
    unnamed = [gpu.index for gpu in hardware.gpus if gpu.vendor == "nvidia" and not gpu.address]
    unknown = [c for c in hardware.bus if c.vendor == "nvidia" and slot(c.address) not in known]
    for cards in (unknown, [card for card in unknown if card.off_bus]):
        if unnamed and len(cards) == len(unnamed):
            found = dict(zip(unnamed, (card.address for card in cards), strict=True))
            return tuple(
                replace(gpu, address=gpu.address or found.get(gpu.index)) for gpu in hardware.gpus
            )
    return hardware.gpus


def address_of(evidence: Evidence, index: int) -> str | None:
    """The PCI address of the GPU that torch gives this number."""
    listed = _listed_by_cuda(evidence) if evidence.torch.backend == "cuda" else ()
    if found := next((gpu.address for n, gpu in listed if n == index and gpu.address), None):
        return found
    return next((gpu.health.address for gpu in usable_gpus(evidence) if gpu.index == index), None)


def spared_gpus(evidence: Evidence) -> list[int]:
    """torch's numbers for the GPUs that got no work, because they are in exclusive mode."""
    if evidence.gpu_parts:
        return [part.gpu or 0 for part in evidence.gpu_parts if part.compute.spared]
    return [evidence.plan.device_index] if evidence.compute.spared else []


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
    lacks_one = mask is not None and len(mask.split(",")) > len(dict(listed)) > 0
    for gpu in gpus:
        twin = next(((index, other) for index, other in listed if _are_one(gpu, other)), None)
        if twin:
            yield UsableGpu(twin[0], gpu, twin[1].integrated)
        elif (
            mask is None
            or (gpu.uuid or "").startswith(uuids)
            or (lacks_one and gpu.error and not gpu.uuid)
        ):
            yield UsableGpu(None, gpu)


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
