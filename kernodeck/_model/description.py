"""The machine and the environment, for a bug report. Every value here is shareable."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated

from kernodeck._model.facts import Number, Release
from kernodeck._model.run import Word

# A company's own distribution bears the company's name, so only public ones are kept.
Distribution = Annotated[
    str,
    re.compile(
        r"(ubuntu|debian|fedora|rhel|centos|rocky|almalinux|amzn|ol|sles|opensuse-\w{4,10}|arch"
        r"|manjaro|endeavouros|cachyos|gentoo|nixos|alpine|linuxmint|pop|kali|cos|azurelinux"
        r"|windows|macos)\Z"
    ),
]
CpuName = Annotated[str, re.compile(r"[\w ().,@+-]{1,80}", re.ASCII)]
Commit = Annotated[str, re.compile(r"[0-9a-f]{7}\Z")]


@dataclass(frozen=True)
class Description:
    distribution: Distribution | None = None
    release: Number | None = None
    kernel: Number | None = None
    cpu: CpuName | None = None
    cores: int | None = None
    usable_cores: int | None = None
    cpu_features: tuple[Word, ...] = ()
    ram_mib: int | None = None
    packages: Mapping[Word, Release] | None = None
    conda_packages: Mapping[Word, Release] = field(default_factory=dict)
    debug_build: bool | None = None
    commit: Commit | None = None  # PyTorch's.
    bundled_libraries: Mapping[Word, Number] = field(default_factory=dict)  # In torch/lib.
    system_libraries: Mapping[Word, Number] = field(default_factory=dict)
    tools: Mapping[Word, Number] | None = None
