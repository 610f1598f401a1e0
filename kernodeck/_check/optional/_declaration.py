"""How an optional check is declared."""

import dataclasses
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from kernodeck._model.evidence import Evidence, Part
from kernodeck._model.loading import load
from kernodeck._model.report import Finding, errors_first
from kernodeck._model.run import Run
from kernodeck._rules.case import Case

V = TypeVar("V")


class Outcome(NamedTuple):
    """Make one with `passed`, `failed`, `outcome_of` or `skipped`."""

    status: Literal["ok", "failed", "skipped"]
    findings: tuple[Finding, ...] = ()
    reason: str | None = None


def passed(*remarks: Finding) -> Outcome:
    return Outcome("ok", remarks)


def failed(cause: Finding, *others: Finding, reason: str | None = None) -> Outcome:
    """`reason` is for its row, where no computation has gone wrong."""
    return Outcome("failed", (cause, *others), reason)


def outcome_of(findings: Iterable[Finding]) -> Outcome:
    """It fails if one of them is an error. The errors come first."""
    ranked = errors_first(findings)
    return failed(*ranked) if ranked and ranked[0].severity == "error" else passed(*ranked)


def skipped(reason: str) -> Outcome:
    return Outcome("skipped", reason=reason)


@dataclass(frozen=True, kw_only=True)
class Retry(Generic[V]):
    """A second attempt with other variables, which shows whether those cure a failure."""

    limit_s: Callable[[], float]  # For each of the two attempts.
    when: Callable[[V, Run], bool]
    variables: Mapping[str, str]
    cured: Callable[[V], bool]


@dataclass(frozen=True, kw_only=True)
class Check(Generic[V]):
    name: str
    position: int  # Checks run, and are reported, in this order.
    probe: str  # Its function, as a path below `probe_worker`.
    # A dataclass whose fields have defaults. It takes what the probe gives to `session.measured`,
    # and the report shows it. A field of plain `str` is private, and is left out there.
    values: type[V]
    # Asked once the probe has run to its end. A value that is None never came, or was NaN.
    judge: Callable[[V, Case], Outcome]
    describe: Callable[[V, Case], str]  # Its row in the text. It must be safe to share.

    # Without torch, it runs once for the machine, at the same time as the core stages and whether
    # or not they pass. With torch, it runs after they have passed.
    needs_torch: bool = True
    each_gpu: bool = False  # Whether `--all-devices` runs it on every GPU, or on the first.
    skip_reasons: Mapping[str, str] = field(default_factory=dict)  # For `session.skip`.
    # Asked first if the probe raised, crashed or hung. With None, the engine finds the cause.
    unfinished: Callable[[V, Case], Outcome | None] | None = None
    # Findings about GPUs that each passed alone. They are by index, and go with that GPU.
    compare: Callable[[Mapping[int, V], Evidence], Iterable[tuple[int, Finding]]] | None = None
    # Each subject gets a result. With none, the check is skipped for the reason `no_NAME`.
    subjects: Callable[[Evidence], Sequence[str]] | None = None
    # A subject without one is judged by what the check's row in `probe_table` has gathered.
    needs_a_worker: Callable[[str], bool] = lambda subject: True
    retry: Retry[V] | None = None
    derived: Callable[[V, Case], Mapping[str, object]] | None = None  # More keys for the report.
    unreported: tuple[str, ...] = ()  # Values that only the judge needs.

    def values_of(self, part: Part) -> V:
        return load(self.values, part.measured.values)

    def shareable(self, part: Part, case: Case) -> dict[str, object]:
        """The values that the probe sent, as the report shows them."""
        seen = self.values_of(part)
        sent = {
            k: v
            for k, v in _shareable(seen).items()
            if k in part.measured.values and k not in self.unreported
        }
        return {**sent, **_shareable(self.derived(seen, case) if self.derived else {})}


def _shareable(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        public = (f.name for f in dataclasses.fields(value) if not _is_private(f.type))
        return {name: _shareable(getattr(value, name)) for name in public}
    if isinstance(value, Mapping):
        return {key: _shareable(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(_shareable, value))
    return float(f"{value:.3g}") if isinstance(value, float) else value


def _is_private(kind: Any) -> bool:
    """Whether a type can hold text that no pattern has vetted."""
    if typing.get_origin(kind) in (typing.Annotated, Literal):
        return False
    return kind is str or any(map(_is_private, typing.get_args(kind)))
