"""What the files of compiled packages say that they need. None is unknown."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated

from kernodeck._model.facts import Arch, Number, Release

PartOfTorch = Annotated[str, re.compile(r"(lib)?(torch|c10)[a-z_]{0,9}\.(so|dll)\Z")]


@dataclass(frozen=True)
class Kernels:
    """The source files of a library that were compiled for just these architectures."""

    archs: tuple[Arch, ...] = ()
    ptx: Number | None = None  # The version of the language, if the driver is to compile any.
    count: int = 0


@dataclass(frozen=True)
class Library:
    name: str = ""
    unreadable: bool = False
    uses_torch: bool = False
    wanted: int | None = None  # How many of torch's symbols it needs.
    missing: int | None = None  # How many of those the installed torch lacks.
    other_abi: bool = False
    absent: tuple[PartOfTorch, ...] = ()  # Torch's libraries that it needs and this build lacks.
    cuda: int | None = None  # The major version of the CUDA libraries that it loads.
    finds_cuda: bool = False  # Whether those are installed.
    kernels: tuple[Kernels, ...] | None = None


@dataclass(frozen=True)
class Compiled:
    version: Release | None = None
    libraries: tuple[Library, ...] = ()


@dataclass(frozen=True)
class Binaries:
    # By the distribution's name.
    packages: Mapping[str, Compiled] = field(default_factory=dict)
    cxx11_abi: bool | None = None  # Of torch.
