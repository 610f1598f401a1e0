"""Requirements of the installed packages that do not hold, as `pip check` would list them.

pip and uv replace a package even where a third one rules the new version out, and the check looks
only at what PyTorch needs. So a fix could pass its check, and break the user's other packages.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from kernodeck._fix.packages import Package
from kernodeck._model.facts import Python
from kernodeck._packages.pins import normalized
from kernodeck._packages.requirement_lines import in_force, is_met, pin_of
from probe_worker import files
from probe_worker.stages.requirements import RUNTIMES

REQUIRES = re.compile(r"^Requires-Dist: *(.+)", re.M)


@dataclass(frozen=True)
class Conflict:
    package: str
    requirement: str
    found: str | None  # The version that is installed.


def find(prefix: str, installed: Mapping[str, Package], python: Python) -> list[Conflict]:
    versions = {normalized(name): package.version for name, package in installed.items()}
    conflicts = []
    for name, package in installed.items():
        if name.startswith(RUNTIMES):
            continue  # The libraries of a replaced build stay behind, and nothing uses them.
        for requirement in in_force(requirement_lines(prefix, package), python):
            version = versions.get(normalized(requirement.name))
            if version is None or not is_met(requirement, version):
                conflicts.append(Conflict(name, pin_of(requirement), version))
    return conflicts


def requirement_lines(prefix: str, package: Package) -> list[str]:
    metadata = (files.read(prefix, package.metadata, "METADATA") or "").replace("\r\n", "\n")
    return REQUIRES.findall(metadata.partition("\n\n")[0])
