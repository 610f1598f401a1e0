"""What one environment has installed: versions, requirements, and which package owns which file."""

import os
import re
from collections.abc import Iterable
from functools import cached_property

from packaging.requirements import Requirement

from kernodeck._fix import conflicts, packages
from kernodeck._model.facts import Python
from kernodeck._packages.packages import normalized
from kernodeck._packages.pins import name_of
from kernodeck._packages.requirement_lines import in_force, parsed
from probe_worker import files

MODULE_FILE = re.compile(r"^(\w+)(?:/|\.py,|\.[\w.-]*(?:so|pyd),)", re.M)
COMPILED_SIZE = re.compile(r"\.(?:so[.\d]*|pyd|dll|dylib|exe),[^,\n]*,(\d+)")
SMALL_BYTES = 256 << 10


class Inventory:
    """Packages go by their normalized names."""

    def __init__(self, prefix: str, python: Python) -> None:
        self.prefix, self.python = prefix, python
        self.installed = installed = packages.installed(prefix)
        self._packages = {normalized(n): one for n, one in installed.items() if not one.by_conda}
        self.versions = {name: package.version for name, package in self._packages.items()}
        self.unmet = conflicts.find(prefix, self._packages, python)
        self._lines = {n: conflicts.requirement_lines(prefix, p) for n, p in self._packages.items()}

    @cached_property
    def needs(self) -> dict[str, list[Requirement]]:
        return {name: list(in_force(lines, self.python)) for name, lines in self._lines.items()}

    @cached_property
    def malformed(self) -> set[str]:
        """The packages with a requirement that is none. A resolver would stop at them."""
        return {name for name, lines in self._lines.items() if not all(map(_parses, lines))}

    @cached_property
    def uses(self) -> dict[str, set[str]]:
        """The installed packages that each one needs, or names under an extra."""
        return {
            name: {name_of(line) for line in lines}.intersection(self.versions)
            for name, lines in self._lines.items()
        }

    @cached_property
    def needed(self) -> set[str]:
        """The packages that some other package needs."""
        return {normalized(need.name) for needs in self.needs.values() for need in needs}

    def below(self, name: str) -> list[str]:
        """All that it needs, in turn. The nearest come first."""
        found = [name]
        for one in found:
            needed = dict.fromkeys(normalized(need.name) for need in self.needs.get(one, ()))
            found += [other for other in needed if other in self.versions and other not in found]
        return found[1:]

    def bounds(self, name: str, set_by: Iterable[str]) -> str:
        """The version specifiers that these packages have for it, as one."""
        needs = (need for one in set_by for need in self.needs.get(one, ()))
        return ",".join(str(s) for n in needs if normalized(n.name) == name for s in n.specifier)

    def note_of(self, name: str, file: str) -> str | None:
        """A file of its metadata."""
        return files.read(self.prefix, self._packages[name].metadata, file)

    @cached_property
    def _records(self) -> dict[str, str]:
        return {name: "\n" + (self.note_of(name, "RECORD") or "") for name in self._packages}

    def modules_of(self, name: str) -> set[str]:
        return set(MODULE_FILE.findall(self._records[name])) - {"__pycache__"}

    def defines(self, name: str, word: str) -> bool:
        """Whether the package has a class or a function of this name, outside any other."""
        site = os.path.join(self.prefix, os.path.dirname(self._packages[name].metadata))
        definition = re.compile(rf"\n(?:class|def) {re.escape(word)}\b")
        paths = re.findall(r"^(.+\.py),", self._records[name], re.M)
        return any(definition.search("\n" + (files.read(site, path) or "")) for path in paths)

    def is_quick_to_build(self, name: str) -> bool:
        """Whether it is pure Python, or has only a small extension, as optional speed-ups are."""
        if name not in self.versions:
            return False
        compiled = sum(map(int, COMPILED_SIZE.findall(self._records[name])))
        return "-none-any" in (self.note_of(name, "WHEEL") or "") or 0 < compiled <= SMALL_BYTES

    def owner_of_file(self, path: str) -> str | None:
        """`path` counts from site-packages."""
        return next((n for n, record in self._records.items() if f"\n{path}," in record), None)

    def owner_of_module(self, module: str) -> str | None:
        """The owner of the longest part of this dotted name that is there."""
        parts = module.split(".")
        for end in range(len(parts) if parts[0] else 0, 0, -1):
            path = "/".join(parts[:end])
            for start in (f"\n{path}/__init__.", f"\n{path}."):
                if owners := [n for n, record in self._records.items() if start in record]:
                    return owners[0]
        return None


def _parses(line: str) -> bool:
    try:
        return bool(parsed(line))
    except ValueError:
        return False
