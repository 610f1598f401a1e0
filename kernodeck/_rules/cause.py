"""A cause, as `_knowledge/causes.toml` has it, and how a rule in Python is declared for one.

    DRIVER_TOO_OLD = CAUSES["driver_too_old"]

    @DRIVER_TOO_OLD.rule("driver", backends=CUDA)
    def too_old(case): ...

Where and in which order rules are declared means nothing. `Tier` and `supersedes` decide.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, Literal, TypedDict, get_args

from kernodeck import _knowledge
from kernodeck._model.change import Change
from kernodeck._model.plan import COMPUTE_STAGES, DRIVER_STAGES
from kernodeck._model.report import Blame, Confidence, Finding, Severity, Wording
from kernodeck._model.text import declared_public, local, shareable

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from kernodeck._rules.case import Case

# From the bottom up. Among equal findings the lower comes first, as the likelier root.
Layer = Literal[
    "kernodeck",
    "interpreter",
    "package",
    "import",
    "build",
    "driver",
    "devices",
    "computation",
    "resources",
    "toolkit",
    "extensions",
    "distributed",
    "optional",
    "program",
]
LAYERS: tuple[str, ...] = get_args(Layer)
Action = Literal[
    "none",
    "investigate",
    "report_bug",
    "change_code",
    "change_setting",
    "change_interpreter",
    "install_package",
    "reinstall_package",
    "restart_container",
    "configure_host",
    "update_driver",
    "reboot",
    "free_gpu",
    "reset_gpu",
    "inspect_hardware",
]
ON_THE_MACHINE = (
    "configure_host",
    "update_driver",
    "reboot",
    "free_gpu",
    "reset_gpu",
    "inspect_hardware",
)

OPTIONAL = "optional"  # As a rule's stage, it stands for every optional check.
GPU_STAGES = (*DRIVER_STAGES, *COMPUTE_STAGES)
WORK_STAGES = (*GPU_STAGES, OPTIONAL)
CUDA = ("cuda",)
DISCRETE = ("cuda", "rocm", "xpu")
ANY_GPU = (*DISCRETE, "mps")
ANY_KIND = ("error", "timeout", "crash", "wrong_result")
EXIT_ABOVE_TORCH = 9
EXIT_MEANINGS = {
    0: "Passed, or a remark beside the verdict",
    1: "kernodeck's own failure",
    3: "The interpreter",
    4: "PyTorch does not import",
    5: "No usable GPU",
    6: "The computation failed",
    7: "A hang",
    8: "A crash",
    9: "An optional check or your program failed",
    130: "Interrupted",
}

Findings = Iterator[Finding]
Judge = Callable[["Case"], Iterable[Finding]]


class Tier(IntEnum):
    """How well a rule's evidence singles out its cause. A lower tier always comes first."""

    PROVED = 1  # An experiment made the failure go away.
    PREREQUISITE = 2  # Nothing could work like this, whatever else is wrong.
    HARDWARE = 3  # The GPU reports a fault of its own, which other errors then follow.
    SPECIFIC = 4  # The message or the error number names the cause.
    CIRCUMSTANTIAL = 5  # The state of the machine, or who called whom, explains the failure.
    WEAK = 6  # The symptom is known, and other causes give it too.
    HINTED = 7  # The message is not known, but its type and its frames suggest a cause.
    UNKNOWN = 8  # Only what happened can be said.
    ECHO = 9  # It follows from another failure: a wrapper's exception, or a peer's.


@dataclass(frozen=True)
class Rule:
    name: str
    cause: "Cause"
    judge: Judge
    stages: tuple[str, ...] = ()  # Where a probe failed. With none, anywhere.
    needs_stage: bool = False  # If not, it also judges failures of unknown stage, as in a log.
    only_in_programs: bool = False  # It judges jobs and logs, and no probe.
    kinds: tuple[str, ...] = ("error",)
    backends: tuple[str, ...] = ()
    tier: Tier = Tier.SPECIFIC
    supersedes: tuple[str, ...] = ()  # The codes that it explains away.
    is_remark: bool = False  # It runs with or without a failure, and never decides the verdict.
    # Between signs of one tier and layer, the one that says more about this case comes first.
    specificity: Callable[["Case"], tuple[int, int]] | None = None


class RuleOptions(TypedDict, total=False):
    needs_stage: bool
    only_in_programs: bool
    kinds: tuple[str, ...]
    backends: tuple[str, ...]
    tier: Tier
    supersedes: tuple[str, ...]


RULES: list[Rule] = []


@dataclass(frozen=True)
class Cause:
    name: str
    exit_code: int
    layer: Layer
    blame: Blame
    action: Action
    meaning: str
    remedy: str
    ends_the_process: bool = False  # A line that says so is no passing trouble.
    may_pass: bool = False  # The same job may well work if it is only started again.

    @property
    def exit_code_of_failure(self) -> int:
        """A cause that is usually a remark can still be why something failed. That is never 0."""
        return self.exit_code or EXIT_ABOVE_TORCH

    def rule(self, *stages: str, **options: "Unpack[RuleOptions]") -> Callable[[Judge], Judge]:
        """Declare a function that explains a failure. Its first finding is its verdict."""
        return self._declarer(stages, options, is_remark=False)

    def remark(self, *stages: str, **options: "Unpack[RuleOptions]") -> Callable[[Judge], Judge]:
        """Declare a function that adds warnings or notes to the verdict."""
        return self._declarer(stages, options, is_remark=True)

    def _declarer(
        self, stages: tuple[str, ...], options: RuleOptions, is_remark: bool
    ) -> Callable[[Judge], Judge]:
        def declare(judge: Judge) -> Judge:
            name = f"{self.name}:{judge.__name__}"
            RULES.append(Rule(name, self, judge, stages, is_remark=is_remark, **options))
            return judge

        return declare

    def finding(
        self,
        summary: str | None = None,
        step: str | None = None,
        command: Change | str | None = None,
        *,
        alternative: str | None = None,
        confidence: Confidence = "confirmed",
        severity: Severity | None = None,
        action: str | None = None,
        blame: Blame | None = None,
        rank: int | None = None,
        proved: bool = False,
    ) -> Finding:
        """The texts may hold `private` spans. Left out, the declared wording serves."""
        summary, step = summary or self.meaning, step or self.remedy
        change = None
        if isinstance(command, Change):
            change, step, command = command, step + command.preparation, command.command
        return Finding(
            code=self.name,
            severity=severity or ("error" if self.exit_code else "warning"),
            layer=self.layer,
            confidence=confidence,
            action=action or self.action,
            summary=shareable(summary),
            fix=shareable(command or step),
            next_step=shareable(step),
            alternative=alternative and shareable(alternative),
            rank=rank,
            _local=Wording(
                local(summary),
                local(step),
                command and local(command),
                alternative and local(alternative),
            ),
            _public=declared_public(summary, step, command or "", alternative or ""),
            _change=change,
            _blame=blame or self._blame_for(action),
            _tier=Tier.PROVED if proved else 0,
        )

    def _blame_for(self, action: str | None) -> Blame:
        """What the user can mend without touching the machine is not the machine's fault."""
        if action == "change_code":
            return "program"
        if self.blame in ("hardware", "host") and action and action not in ON_THE_MACHINE:
            return "environment"
        return self.blame


CAUSES = {name: Cause(name, **entry) for name, entry in _knowledge.read("causes.toml").items()}
