"""How one worker's run went, as the supervisor saw it."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Literal

Word = Annotated[str, re.compile(r"[A-Za-z_][\w.:-]{0,63}\Z", re.ASCII)]
Call = Annotated[str, re.compile(r"(import )?[\w.-]{1,80}\Z", re.ASCII)]
LibraryName = Annotated[str, re.compile(r"[\w+.-]{1,80}\.(so[.\d]*|dylib|dll|pyd)\Z", re.ASCII)]
UNNAMED = "Exception"  # The type of an error whose own type is not known.
Ending = Literal["finished", "timeout", "died", "not_started", "interrupted"]
# Why a target was not started.
LaunchProblem = Literal[
    # The interpreter's path.
    "missing",
    "not_on_path",
    "empty_folder",
    "dangling",
    "base_gone",
    "no_access",
    "not_executable",
    "no_loader",
    "not_a_program",
    # What starting it needs.
    "no_folder",
    "no_wrapper",
    "no_resources",
    # A search for environments.
    "none_found",
    "untrusted",
    "bad_kernel",
    "wrapped_kernel",
    "serverless_kernel",
    # A health check that shares its target with others.
    "survivor",
    "waited",
    # A node of a fleet.
    "silent",
    "node_state",
    "no_allocation",
    "pod_state",
    "interrupted",
]


@dataclass(frozen=True)
class Frame:
    file: str = ""
    line: int = 0
    function: str = ""


@dataclass(frozen=True)
class Error:
    """What a probe raised. The type `Stop` means that the facts say why it could not go on."""

    type: Word = UNNAMED
    message: str = ""
    code: int | None = None
    frames: tuple[Frame, ...] = ()  # Innermost first.


@dataclass(frozen=True)
class Link:
    """One exception of a chain."""

    error: Error = field(default_factory=Error)
    came_while_handling: bool = False  # The one before it, which is then not its declared cause.


@dataclass(frozen=True)
class StageRun:
    name: Word = "unknown"
    duration_s: float = 0.0
    ended: bool = False
    call: Call | None = None  # The last risky call that it announced.
    error: Error | None = None

    @property
    def passed(self) -> bool:
        return self.ended and self.error is None


@dataclass(frozen=True)
class Run:
    ending: Ending = "finished"
    greeted: bool = False
    stages: tuple[StageRun, ...] = ()
    launch_problem: LaunchProblem | None = None
    launch_detail: str | None = None
    exit_status: int | None = None
    signal: Word | None = None
    library: LibraryName | None = None
    frames: tuple[Frame, ...] = ()  # The Python stack of a hang or crash, innermost first.
    advancing: bool | None = None  # Whether it was still doing work when time ran out.
    reading: bool = False  # Whether that work was reading files.
    stopped: bool = False
    since_pause_s: float | None = None  # If the check itself was paused: how long it ran since.
    unkillable: bool = False
    output: str = ""  # The start and the end of all else that the process printed.

    def stage(self, name: str) -> StageRun | None:
        return next((stage for stage in self.stages if stage.name == name), None)

    def passed(self, name: str) -> bool:
        stage = self.stage(name)
        return stage is not None and stage.passed
