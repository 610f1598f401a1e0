"""What the packages' metadata says, and the limits that the process runs under."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from kernodeck._model.facts import Release, Shadow


@dataclass(frozen=True)
class Project:
    """What the requirements.txt or pyproject.toml at hand asks for."""

    file: str | None = None
    name: str | None = None
    requirements: tuple[str, ...] = ()
    has_own_sources: bool = False  # It names an index, a folder or a repository for some of them.


@dataclass(frozen=True)
class Requirements:
    """Distributions go by their normalized names."""

    installed: Mapping[str, Release] = field(default_factory=dict)
    # The Requires-Dist lines of torch and of what it needs.
    declared: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # The same lines of the packages in a watched program's traceback, the innermost first.
    of_callers: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # Required, and importable, though no metadata lists them: a system's packages can be so.
    unlisted: tuple[str, ...] = ()
    damaged: tuple[str, ...] = ()  # Their metadata is there, and files that it lists are not.

    # The rest is gathered apart from the main worker, and is empty if that was not waited for.
    of_all: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # Every package's lines.
    modules: tuple[str, ...] = ()  # The top-level names that are installed.
    repackaged: tuple[str, ...] = ()  # Those that conda or a Linux distribution installed.
    shadows: tuple[Shadow, ...] = ()  # The user's files that hide an installed package.
    project: Project = field(default_factory=Project)


@dataclass(frozen=True)
class Limits:
    """The soft limits of `ulimit`. None is unlimited, or unknown."""

    address_space_mib: int | None = None
    data_mib: int | None = None
    processes: int | None = None
    open_files: int | None = None
