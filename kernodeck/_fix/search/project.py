"""The requirements that a project's own files state. Their options and addresses are not followed."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import tomlkit
from packaging.requirements import Requirement
from tomlkit.exceptions import TOMLKitError

from kernodeck._fix.conflicts import rules_out
from kernodeck._model.facts import Python
from kernodeck._packages.packages import normalized
from kernodeck._packages.requirement_lines import in_force

MOST_FILES = 20
MOST_BYTES = 1 << 20


@dataclass(frozen=True)
class Project:
    path: str | None = None
    requirements: dict[str, Requirement] = field(default_factory=dict)

    def forbids(self, name: str, version: str) -> bool:
        return name in self.requirements and rules_out(self.requirements[name], version)


def find(folders: Iterable[str], python: Python) -> Project:
    """The first file in these folders that states any requirement."""
    for folder in folders:
        for name, read in (("requirements.txt", _of_a_list), ("pyproject.toml", _of_a_manifest)):
            path = os.path.join(folder, name)
            found = {normalized(r.name): r for r in in_force(read(path), python) if not r.url}
            if found:
                return Project(os.path.normpath(path), found)
    return Project()


def _of_a_list(first: str) -> Iterator[str]:
    paths = [first]
    for path in paths:
        for line in _text(path).replace("\\\n", " ").splitlines():
            line = line.partition("#")[0].partition(" --")[0].strip()
            option, _, included = line.partition(" ")
            if option in ("-r", "--requirement") and len(paths) < MOST_FILES:
                paths.append(os.path.join(os.path.dirname(path), included.strip()))
            elif not line.endswith((".whl", ".tar.gz", ".zip")):
                yield line


def _of_a_manifest(path: str) -> Iterator[str]:
    with suppress(TOMLKitError, LookupError, TypeError, RecursionError):
        yield from map(str, tomlkit.parse(_text(path)).unwrap()["project"]["dependencies"])


def _text(path: str) -> str:
    """PowerShell's `pip freeze > requirements.txt` writes UTF-16."""
    data = b""
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            data = file.read(MOST_BYTES)
    encoding = "utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
    return data.decode(encoding, "replace").replace("\r\n", "\n")
