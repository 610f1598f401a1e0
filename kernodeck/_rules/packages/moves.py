"""Looks up the parts of libraries that came or went with a release, in `_knowledge/moved.toml`."""

import re
from typing import NamedTuple

from kernodeck import _knowledge
from kernodeck._gpu.tables import numbers
from kernodeck._packages import packages
from kernodeck._rules.case import Case
from kernodeck._rules.packages.lacks import lack_in


class Move(NamedTuple):
    names: str  # A regex for the whole name, as `Lack` spells it.
    package: str
    added_in: str | None = None
    removed_in: str | None = None
    instead: str | None = None  # What to write now.
    is_a_common_name: bool = False  # Programs define their own of this name too.

    @property
    def release(self) -> str:
        return str(self.added_in or self.removed_in)

    @property
    def distribution(self) -> str:
        return packages.distribution_of(self.package) or self.package

    @property
    def change(self) -> str:
        verb = "came with" if self.added_in else "was removed in"
        return f"{verb} {self.distribution} {self.release}"


def all_moves() -> list[Move]:
    return [Move(**entry) for entry in _knowledge.read("moved.toml")["move"]]


def move_in(case: Case) -> Move | None:
    """The move that the error's name fits, unless the installed version has that name."""
    lack = lack_in(case)
    fitting = (move for move in all_moves() if lack and re.fullmatch(move.names, lack.what))
    return next((move for move in fitting if not _is_contradicted(case, move)), None)


def _is_contradicted(case: Case, move: Move) -> bool:
    version = numbers(packages.installed_version(case.evidence, move.package))
    return bool(version) and (version >= numbers(move.release)) == bool(move.added_in)


def is_the_packages(case: Case, move: Move) -> bool:
    """A common name is a package's only if the traceback shows that package, or others' code."""
    if not move.is_a_common_name:
        return True
    callers = packages.callers(case.error.frames)
    is_called_by_a_package = bool(callers) and callers[0].kind != "user"
    return is_called_by_a_package or any(
        f"{move.package}." in line.text for line in case.whole.lines[-4:]
    )


def move_hint(case: Case) -> str | None:
    if move := move_in(case):
        instead = f" Newer code uses {move.instead}." if move.instead else ""
        return f"If that name is {move.distribution}'s and not your own: it {move.change}.{instead}"
    return None
