"""Chooses the published PyTorch build that fits a machine, or says what stands in the way."""

from dataclasses import dataclass, replace
from typing import Any

from kernodeck._gpu import tables
from kernodeck._gpu.tables import numbers

MACHINES = {"x86_64": "x86_64", "AMD64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}
FIRST_RELEASES: dict[tuple[str, str | None], dict[str, str]] = {
    ("Linux", "x86_64"): {"cpu": "0", "cuda": "0", "rocm": "0", "xpu": "2.6"},
    ("Linux", "aarch64"): {"cpu": "2.6", "cuda": "2.9"},
    ("Windows", "x86_64"): {"cpu": "0", "cuda": "0", "xpu": "2.6"},
}


@dataclass(frozen=True)
class Needs:
    """What the build must fit. None is unknown, and rules nothing out."""

    backend: str
    system: str | None = None
    machine: str | None = None
    python: str | None = None
    glibc: str | None = None
    musl: bool = False
    macos: str | None = None
    jetson: bool = False
    driver_cuda: str | None = None
    capabilities: tuple[str, ...] = ()
    gfx: tuple[str, ...] = ()
    companions: tuple[str, ...] = ()  # torchvision and torchaudio, if they are installed.
    installed: str | None = None
    releases: tuple[str, ...] | None = None  # Those that the project allows.
    tag: str | None = None  # The build that it names.
    newer: bool = False  # Whether only a later release than the installed one will do.


@dataclass(frozen=True)
class Wheel:
    release: dict[str, Any]
    tag: str | None = None  # cu126, rocm7.2, xpu or cpu. None: the plain wheel, as on macOS.
    cuda: str | None = None

    @property
    def version(self) -> str:
        return str(self.release["torch"])

    @property
    def name(self) -> str:
        return f"{self.version}+{self.tag}" if self.tag else self.version

    @property
    def rocm(self) -> str | None:
        return self.tag.removeprefix("rocm") if self.tag and self.tag.startswith("rocm") else None

    def companion(self, package: str) -> str | None:
        if package == "torchaudio" and self.cuda == "13.2":
            return "2.11.1"  # 2.11.0 has no such build, and refuses another CUDA minor.
        version: str | None = self.release[package]
        return version


def choose(needs: Needs) -> Wheel | None:
    """The least change: the installed release, else the nearest. With none, the newest."""
    rows = tables.data()["releases"]
    installed = numbers(needs.installed)[:3]
    minors = list(dict.fromkeys(numbers(row["torch"])[:2] for row in rows))
    home = sum(minor < installed[:2] for minor in minors) if installed else len(minors)

    def rank(wheel: Wheel) -> tuple[object, ...]:
        version, cuda = numbers(wheel.version), numbers(wheel.cuda)
        distance = abs(minors.index(version[:2]) - home)
        # A CUDA newer than the driver's in the minor runs, but without PTX and the newest calls.
        in_full = bool(needs.driver_cuda) and cuda <= numbers(needs.driver_cuda)
        order = cuda if in_full else tuple(-part for part in cuda)
        same_tag = wheel.name.partition("+")[2] == (needs.installed or "").partition("+")[2]
        safe = bool(needs.driver_cuda) or cuda < (13,)  # An unknown driver may be an older one.
        older_rocm = tuple(-part for part in numbers(wheel.rocm))  # It asks less of the driver.
        return version == installed, safe, -distance, version, same_tag, in_full, order, older_rocm

    fitting = (wheel for row in rows for wheel in _published(row, needs) if _fits(wheel, needs))
    return max(fitting, key=rank, default=None)


def obstacle(needs: Needs) -> tuple[str, Wheel | None]:
    """The field of `Needs` to change so that a build fits, and that build."""
    relaxed = {
        "python": replace(needs, python=None),
        "driver_cuda": replace(needs, driver_cuda=None),
        "glibc": replace(needs, glibc=None),
        "macos": replace(needs, macos=None),
    }
    for name, other in relaxed.items():
        if wheel := choose(other):
            return name, wheel
    bare = replace(needs, python=None, driver_cuda=None, glibc=None, macos=None)
    if wheel := choose(bare):
        return "several", wheel
    return "gpu" if choose(replace(bare, capabilities=(), gfx=())) else "platform", None


def _published(row: dict[str, Any], needs: Needs) -> list[Wheel]:
    if not _is_published(numbers(row["torch"]), needs):
        return []
    if needs.backend == "cuda":
        return [Wheel(row, "cu" + cuda.replace(".", ""), cuda) for cuda in row["cuda"]]
    if needs.backend == "rocm":
        return [Wheel(row, f"rocm{rocm}") for rocm in row["rocm"]]
    return [Wheel(row, None if needs.system == "Darwin" else needs.backend)]


def _is_published(version: tuple[int, ...], needs: Needs) -> bool:
    system, machine = needs.system or "Linux", MACHINES.get(needs.machine or "x86_64")
    if needs.musl or (system, version) == ("Windows", (2, 4, 0)):  # That one lacks a DLL.
        return False
    if version >= (2, 15):  # Only one wheel of these releases is known.
        return (needs.system, machine, needs.backend) == ("Linux", "x86_64", "cuda")
    if system == "Darwin":
        return needs.backend in ("mps", "cpu") and (machine == "aarch64" or version <= (2, 2, 2))
    first = FIRST_RELEASES.get((system, machine), {}).get(needs.backend)
    return first is not None and version >= numbers(first)


def _fits(wheel: Wheel, needs: Needs) -> bool:
    version = numbers(wheel.version)
    oldest, newest = map(numbers, wheel.release["python"])
    is_alone = (needs.system, needs.machine, needs.companions) == ("Linux", "x86_64", ())
    if is_alone and needs.releases is not None:  # Such a build is taken only if it was asked for.
        newest = numbers(wheel.release.get("python_on_linux_alone")) or newest
    needs_new_glibc = version >= (2, 7) or (
        version >= (2, 6) and wheel.tag not in ("cu118", "cu124")
    )
    if (
        (needs.python and not oldest <= numbers(needs.python)[:2] <= newest)
        or (needs.glibc and numbers(needs.glibc) < ((2, 28) if needs_new_glibc else (2, 17)))
        or (needs.macos and version >= (2, 9) and numbers(needs.macos) < (14,))
        or (needs.releases is not None and wheel.version not in needs.releases)
        or needs.tag not in (None, wheel.tag)
        or (needs.newer and version <= numbers(needs.installed))
        or not all(map(wheel.companion, needs.companions))
    ):
        return False
    if wheel.cuda:
        machine = MACHINES[needs.machine or "x86_64"]
        archs = tables.architectures(wheel.version, wheel.cuda, machine, needs.system)
        runs = not needs.driver_cuda or numbers(wheel.cuda)[0] <= numbers(needs.driver_cuda)[0]
        if needs.jetson:  # Its driver is part of JetPack, and must know the build's CUDA in full.
            runs = (13,) <= numbers(wheel.cuda) <= numbers(needs.driver_cuda)
        served = (tables.has_kernels(archs, gpu, wheel.cuda) for gpu in needs.capabilities)
        return runs and bool(archs) and all(served)
    if wheel.rocm:
        targets = tables.gfx_targets(wheel.rocm, wheel.version)
        return bool(targets) and set(needs.gfx) <= set(targets)
    return True
