"""A failure as the search sees it, and how it lies to another."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from kernodeck._fix.search.states import is_of_the_build
from kernodeck._model.report import Finding, Report
from kernodeck._model.run import Frame
from kernodeck._packages.pins import name_of

# How a trial's failure lies to the one before it. `elsewhere` is neither earlier nor later.
Progress = Literal["same", "earlier", "elsewhere", "later"]

OF_AN_INTERFACE = re.compile(r"(Import|ModuleNotFound|Attribute|Type)Error\b")
PATH = re.compile(r"""[^\s'"(]*[\\/][^\s'")]*""")


@dataclass(frozen=True)
class Failure:
    headline: str  # The first line of the error that came first.
    text: str = ""  # The messages of all its errors.
    frames: tuple[Frame, ...] = ()  # Outermost first. A package's file counts from site-packages.
    chain: tuple[str, ...] = ()  # The packages of those frames, innermost first.
    named: tuple[str, ...] = ()  # The packages that the error speaks of, the likeliest first.
    missing: str | None = None  # A well-known package that it wants, and that is not installed.
    lacks_a_strange_module: bool = False  # One that no table and no installed package knows.
    lacks_in_python: bool = False  # Whether it wants something of the standard library.
    asks_for_a_release: bool = False  # Its last words do, though no exception was seen.
    replay: str | None = None  # Imports that should fail in the same way.
    edit: str | None = None  # What to write in the user's own file instead, in words.
    finding: Finding | None = None
    report: Report | None = None  # None if it comes from a replay.

    @property
    def caller(self) -> str | None:
        """The package whose code expected what was not there."""
        return next((name for name in self.chain if name not in self.named[:1]), None)

    @property
    def is_of_an_interface(self) -> bool:
        return bool(self.replay or OF_AN_INTERFACE.match(self.headline))

    @property
    def concerns_packages(self) -> bool:
        finding = self.finding
        if finding is None or finding._change or self.asks_for_a_release:
            return True
        if self.only_goes_forward:
            return not all(map(is_of_the_build, (*self.named, *self.chain)))
        if finding.code.endswith("_shadowed") or finding.code == "interrupted":
            return False
        is_open = finding.code in ("program_failed", "program_crash") and bool(self.chain)
        return is_open or self.is_of_an_interface or finding.action.endswith("_package")

    @property
    def only_goes_forward(self) -> bool:
        """torch.load refuses a package's objects. An older release might run a file's code unasked."""
        return self.headline.startswith("UnpicklingError") and "weights_only" in self.text

    @property
    def may_be_a_hang(self) -> bool:
        """Whether the command outlasted its time with no sign of having got further."""
        return bool(self.finding and self.finding.code == "program_stalled")

    def is_in(self, other: "Failure") -> bool:
        return gist(self.headline) in gist(other.text)

    def is_like(self, other: "Failure") -> bool:
        if self.finding and other.finding and not (self.frames or other.frames):
            return _is_same(self.finding, other.finding)
        return (gist(self.headline), self.caller) == (gist(other.headline), other.caller)

    def undoes(self, before: "Failure") -> bool:
        """Whether a stage or a GPU fails that had passed."""
        return bool(_stages(before, "ok") & _stages(self, "failed"))

    def progress_from(self, before: "Failure", changed: Sequence[str]) -> Progress:
        """`changed` holds the top folders of the packages whose line numbers have changed."""
        if self.is_like(before):
            return "same"
        if self.undoes(before):
            return "earlier"
        if self.report and self.report.status == "error":  # kernodeck could not tell.
            return "elsewhere"
        if before.finding and before.finding.severity != "error" and not before.frames:
            return self._progress_from_a_warning(before)
        if self.report and before.report and self.report.ok and not before.report.ok:
            return "later"
        if order := _order(self.frames, before.frames, changed):
            return order
        passes_a_stage = _stages(before, "failed") & _stages(self, "ok")
        misses_another = before.missing and self.missing not in (None, before.missing)
        is_the_programs = before.frames and self.frames and not self.concerns_packages
        return "later" if passes_a_stage or misses_another or is_the_programs else "elsewhere"

    def _progress_from_a_warning(self, before: "Failure") -> Progress:
        assert before.finding
        if not (self.report and before.report):
            return "elsewhere"
        if any(_is_same(before.finding, finding) for finding in self.report.findings):
            return "same"
        return "later" if self.report.code == before.report.code else "earlier"


def is_later(stack: Sequence[Frame], other: Sequence[Frame]) -> bool:
    """Both are outermost first."""
    return _order(stack, other) == "later"


def _order(
    stack: Sequence[Frame], other: Sequence[Frame], changed: Sequence[str] = ()
) -> Progress | None:
    """By the first function in which the two are at different lines, if those can be compared."""
    for new, old in zip(stack, other, strict=False):
        if new != old:
            is_alike = (new.file, new.function) == (old.file, old.function)
            if not is_alike or old.file.partition("/")[0] in changed:
                return None
            return "later" if new.line > old.line else "earlier"
    return None


def _is_same(one: Finding, other: Finding) -> bool:
    """One code can stand for several faults, such as two packages that are missing."""
    if one.code != other.code:
        return False
    if one._change and other._change and gist(one.summary) != gist(other.summary):
        names = set(map(name_of, one._change.requirements))
        return not names.isdisjoint(map(name_of, other._change.requirements))
    return True


def _stages(failure: Failure, status: str) -> set[object]:
    if failure.report is None:
        return set()
    stages = {stage.name for stage in failure.report.stages if stage.status == status}
    return {*stages, *(gpu.index for gpu in failure.report.devices if gpu.status == status)}


def gist(text: str) -> str:
    """Less what another version or another place would change."""
    return re.sub(r"\b\d[\w.+]*", "", PATH.sub("", text))
