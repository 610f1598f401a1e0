"""The facts that probes gather, a class for each section.

None means unknown. Whether a probe timed out or was never tried is in `Evidence.probes`.
A plain `str` is private. Only the patterned types may appear in a shareable report.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from kernodeck._model.run import Word

Number = Annotated[str, re.compile(r"\d{1,6}(\.\d{1,9}){0,3}", re.ASCII)]
# A build from source can put any text after the "+". Only the usual tags are kept.
Release = Annotated[
    str,
    re.compile(
        r"\d{1,4}(\.\d{1,4}){1,3}((a|b|rc)\d{1,3})?(\.(dev|post)\d{1,14})?"
        r"(\+(cpu|xpu|cu\d{2,3}|rocm\d[\d.]{0,8}(?<!\.)|(git)?[0-9a-f]{7,12}\b))?",
        re.ASCII,
    ),
]
Capability = Annotated[str, re.compile(r"\d{1,2}\.\d\Z", re.ASCII)]
Arch = Annotated[str, re.compile(r"(sm|compute)_\d{2,3}[af]?\Z|gfx[0-9a-f]{3,4}\b", re.ASCII)]
GpuName = Annotated[str, re.compile(r"[\w(][\w ().,+\[\]-]{0,95}", re.ASCII)]
PciAddress = Annotated[str, re.compile(r"[\da-f]{4,8}:[\da-f]{2}:[\da-f]{2}\.[0-7]\Z", re.ASCII)]
Backend = Literal["cuda", "rocm", "mps", "xpu", "cpu"]
Matrix = tuple[tuple[float | None, ...], ...]


@dataclass(frozen=True)
class Python:
    version: Number | None = None
    system: Word | None = None
    machine: Word | None = None
    glibc: Number | None = None
    standard: bool | None = None  # 64-bit CPython with the GIL.
    executable: str | None = None
    prefix: str | None = None
    cwd: str | None = None
    node: str | None = None
    user: str | None = None
    user_site: str | None = None
    variables: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Package:
    found: bool | None = None
    origin: str | None = None
    compiled: bool | None = None  # Whether torch's native core is in the same folder.
    hidden: tuple[str, ...] = ()  # Other copies, later on the path.


@dataclass(frozen=True)
class Shadow:
    module: str = ""
    path: str = ""
    stdlib: bool = False


@dataclass(frozen=True)
class Holder:
    pid: int = 0
    name: str | None = None
    used_mib: int | None = None
    graphics: bool = False
    compute: bool = False  # A desktop's programs often both draw and compute.
    masked: bool | None = None  # Whether it was started with CUDA_VISIBLE_DEVICES set.


@dataclass(frozen=True)
class Gpu:
    """One GPU as one source numbers it: torch, the driver, NVML or ROCm's topology."""

    index: int = 0
    name: GpuName | None = None
    capability: Capability | None = None
    gfx: Arch | None = None
    total_mib: int | None = None
    free_mib: int | None = None
    uuid: str | None = None
    address: PciAddress | None = None
    compute_mode: int | None = None
    integrated: bool = False
    mig: bool = False
    holders: tuple[Holder, ...] | None = None
    error: int | None = None  # The source's own error number, if it could not be queried.


@dataclass(frozen=True)
class Torch:
    imported: bool = False
    version: Release | None = None
    cuda: Number | None = None
    hip: Number | None = None
    backend: Backend | None = None
    archs: tuple[Arch, ...] = ()
    available: bool | None = None
    count: int | None = None
    gpus: tuple[Gpu, ...] = ()
    shadows: tuple[Shadow, ...] = ()
    libraries: tuple[str, ...] = ()


@dataclass(frozen=True)
class Compute:
    device: Annotated[str, re.compile(r"(cpu|mps|(cuda|xpu):\d{1,3})\Z")] | None = None
    a: Matrix | None = None
    b: Matrix | None = None
    product: Matrix | None = None
    loss: float | None = None
    grad_a: Matrix | None = None
    grad_b: Matrix | None = None
    wrong_bytes: int | None = None  # In the round trip of a quick check.
    free_mib: int | None = None
    spared: bool = False  # It is in exclusive mode, and so a periodic probe gave it no work.


@dataclass(frozen=True)
class Measurements:
    """What an optional check saw, or why it does not apply. Its declaration gives the types."""

    values: Mapping[Word, Any] = field(default_factory=dict)
    skipped: Word | None = None


@dataclass(frozen=True)
class Neighbour:
    """Another environment on this machine that has torch, by its files."""

    python: str = ""
    version: Release | None = None
    cuda: Number | None = None
    backend: Backend | None = None


@dataclass(frozen=True)
class Locked:
    """A package in a project's lock file."""

    version: str | None = None
    index: str | None = None


@dataclass(frozen=True)
class Environment:
    packages: Mapping[Word, Release] = field(default_factory=dict)
    pins: Mapping[Word, Release] = field(default_factory=dict)  # NVIDIA wheels that torch asks for.
    conda_packages: Mapping[Word, Release] = field(default_factory=dict)
    manager: Literal["pip", "uv", "uv-project", "conda", "poetry", "pixi"] = "pip"
    project: str | None = None
    conda_tool: Literal["conda", "mamba", "micromamba"] = "conda"
    conda_forge: bool = False  # Whether its Python came from that channel.
    locked: Mapping[str, Locked] = field(default_factory=dict)  # A project's Python packages.
    torch_extra: str | None = None  # The project's extra, if only that asks for torch.
    torch_group: str | None = None  # The same for a dependency group.
    externally_managed: bool = False
    system_python: bool = False  # No virtual environment, and not installed for one user.
    owned: bool | None = None  # Whether its folder belongs to the user, who can write to it.
    pixi_environment: str | None = None
    can_ensure_pip: bool | None = None  # Debian ships ensurepip apart; embedded Python has none.
    musl: bool = False
    torch_index: str | None = None  # The user's mirror of PyTorch's index.
    # Each entry of LD_LIBRARY_PATH, with those of its libraries that torch or the driver also has.
    library_folders: Mapping[str, tuple[str, ...]] = field(default_factory=dict)


@dataclass(frozen=True)
class PciGpu:
    address: PciAddress | None = None
    vendor: Literal["nvidia", "amd", "intel"] | None = None
    device: int | None = None
    driver: Word | None = None
    off_bus: bool = False


@dataclass(frozen=True)
class DeviceNode:
    path: str = ""
    group: str | None = None
    usable: bool = True


@dataclass(frozen=True)
class Host:
    pci: tuple[PciGpu, ...] | None = None
    module_loaded: bool | None = None
    module_version: Number | None = None
    nodes: tuple[DeviceNode, ...] | None = None
    container: bool = False
    wsl: Literal[1, 2] | None = None
    jetson: bool = False
    rosetta: bool = False
    macos: Number | None = None
    amd_gpus: tuple[Gpu, ...] = ()


@dataclass(frozen=True)
class LogLine:
    age_s: float = 0.0
    text: str = ""


@dataclass(frozen=True)
class Kernel:
    module_on_disk: bool | None = None
    disk_version: Number | None = None
    secure_boot: bool = False
    log: tuple[LogLine, ...] | None = None
    open_errors: Mapping[str, Word] = field(default_factory=dict)


@dataclass(frozen=True)
class Libcuda:
    loaded: bool | None = None
    path: str | None = None
    cuda: Number | None = None  # The newest CUDA that the driver supports.
    init: int | None = None
    gpus: tuple[Gpu, ...] = ()


@dataclass(frozen=True)
class Nvml:
    loaded: bool | None = None
    init: int | None = None
    driver: Number | None = None
    gpus: tuple[Gpu, ...] | None = None


@dataclass(frozen=True)
class Smi:
    """What nvidia-smi said. The report carries it as it is, under `host`."""

    status: Literal["ok", "missing", "failed", "timeout"] = "failed"
    driver_version: Number | None = None
    memory_total_mib: tuple[int | None, ...] | None = None
