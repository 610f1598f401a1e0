"""A package fix as data. The check prints it, and `kernodeck fix` applies it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

Arguments = tuple[str, ...]


@dataclass(frozen=True)
class ManifestEdit:
    """What a uv or pixi project must say, where no command of that tool can write it."""

    packages: Mapping[str, str]  # Each with its version specifier.
    index_name: str | None = None
    index_url: str | None = None
    conda_removals: tuple[str, ...] = ()


@dataclass(frozen=True)
class Change:
    command: str  # The steps, spelled for the user's shell. It may hold `private` spans.
    steps: tuple[Arguments, ...]
    requirements: tuple[str, ...]  # What it sets out to install, such as `numpy<2`.
    removals: tuple[str, ...] = ()
    index_url: str | None = None
    edit: ManifestEdit | None = None  # It comes before the steps.
    preparation: str = ""  # What to do before the command, in words that follow the next step.
    needs_a_person: bool = False  # Whether that preparation is more than `edit`.
    # Steps that change nothing, and fail if the real ones would fail after removing something.
    rehearsal: tuple[Arguments, ...] = field(default=(), compare=False)

    def __str__(self) -> str:
        return self.command
