"""A failure as the search sees it: which packages took part, and how to bring it about again."""

import ast
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from kernodeck._fix.search.inventory import Inventory
from kernodeck._logs.tracebacks import tracebacks_in
from kernodeck._model.event import Event
from kernodeck._model.evidence import Evidence
from kernodeck._model.report import Finding, Report
from kernodeck._model.run import Error, Frame, Link
from kernodeck._packages.packages import distribution_of, normalized, owner_of
from kernodeck._packages.pins import name_of
from kernodeck._rules.case import Case
from kernodeck._rules.packages.lacks import lack_in
from kernodeck._rules.packages.moves import move_in
from kernodeck._text.lines import lines_of
from kernodeck._text.phrases import Text
from probe_worker import files

# How a trial's failure lies to the one before it. `elsewhere` is neither earlier nor later.
Progress = Literal["same", "earlier", "elsewhere", "later"]

FATAL = "Fatal Python error: "
FATAL_FRAME = re.compile(r'^ +File "(.+)", line (\d+) in (\S+)', re.M)
OF_AN_INTERFACE = re.compile(r"(Import|ModuleNotFound|Attribute|Type)Error\b")
PATH = re.compile(r"""[^\s'"(]*[\\/][^\s'")]*""")
# A release may have moved this inner module, which says nothing about the failure.
IMPORT_IF_THERE = """\
try: import {0}
except ModuleNotFoundError as e:
    if "." not in (e.name or "") or not "{0}.".startswith(e.name + "."): raise"""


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
        if finding is None or finding._change:
            return True
        if finding.code.endswith("_shadowed") or finding.code == "interrupted":
            return False
        is_open = finding.code in ("program_failed", "program_crash") and bool(self.chain)
        return is_open or self.is_of_an_interface or finding.action.endswith("_package")

    def is_in(self, other: "Failure") -> bool:
        return _gist(self.headline) in _gist(other.text)

    def is_like(self, other: "Failure") -> bool:
        if self.finding and other.finding and not (self.frames or other.frames):
            return _is_same(self.finding, other.finding)
        return (_gist(self.headline), self.caller) == (_gist(other.headline), other.caller)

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
        if before.finding and before.finding.severity != "error":
            return self._progress_from_a_warning(before)
        for old, new in zip(before.frames, self.frames, strict=False):
            if (old.file, old.function) != (new.file, new.function):
                break
            if old.line != new.line and old.file.partition("/")[0] not in changed:
                return "later" if new.line > old.line else "earlier"
            if old.line != new.line:
                break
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


def _is_same(one: Finding, other: Finding) -> bool:
    """One code can stand for several faults, such as two packages that are missing."""
    if one.code != other.code:
        return False
    if one._change and other._change and _gist(one.summary) != _gist(other.summary):
        names = set(map(name_of, one._change.requirements))
        return not names.isdisjoint(map(name_of, other._change.requirements))
    return True


def _stages(failure: Failure, status: str) -> set[object]:
    if failure.report is None:
        return set()
    stages = {stage.name for stage in failure.report.stages if stage.status == status}
    return {*stages, *(gpu.index for gpu in failure.report.devices if gpu.status == status)}


def _gist(text: str) -> str:
    """Less what another version or another place would change."""
    return re.sub(r"\b\d[\w.+]*", "", PATH.sub("", text))


def links_of(printed: str) -> list[Link]:
    """The exceptions that ended a Python which printed this, the earliest first."""
    if FATAL in printed:
        message, _, stack = printed.rpartition(FATAL)[2].partition("\n")
        stack = stack.rpartition("Current thread")[2].partition("\n\n")[0]
        frames = (Frame(file, int(line), name) for file, line, name in FATAL_FRAME.findall(stack))
        return [Link(Error(message=message, frames=tuple(frames)))]
    if tracebacks := tracebacks_in(lines_of(printed)):
        return tracebacks[-1].links
    return [Link(Error(message=printed.strip().rpartition("\n")[2]))]


def _telling_first(links: Sequence[Link]) -> list[str]:
    """The messages, from the first declared cause on. What was merely being handled comes last."""
    first = max(at for at, link in enumerate(links) if at == 0 or link.came_while_handling)
    return [link.error.message for link in (*links[first:], *links[:first])]


def describe(
    links: Sequence[Link],
    inventory: Inventory,
    finding: Finding | None = None,
    report: Report | None = None,
) -> Failure:
    """`inventory` is of the environment in which it happened, which must still be as it was."""
    messages = _telling_first(links)
    frames = [frame for link in reversed(links) for frame in reversed(link.error.frames)]
    frames = [frame for frame in frames if not frame.file.startswith("<probe_worker")]
    frames = [frame for frame in frames if owner_of(frame.file).kind != "standard"]
    inside = [Frame(_in_site(f.file) or f.file, f.line, f.function) for f in frames]
    owners = (inventory.owner_of_file(frame.file) for frame in reversed(inside))
    chain = tuple(dict.fromkeys(filter(None, owners)))
    text = "\n".join(messages)
    error = Error(message=text, frames=tuple(reversed(frames)))
    case = Case(Evidence(), event=Event(error=error, text=Text(text)))
    lack, move = lack_in(case), move_in(case)
    module = lack.what if lack and lack.is_of_module else ""
    known = normalized(name_of(distribution_of(module) or ""))
    named: list[str | None] = [inventory.owner_of_module(module) or known]
    if not (module and named[0]):
        named += _named_in(text, frames, inventory, chain)
    if lack and not lack.is_of_module and frames:
        named.insert(0, _home_of(lack.what, frames[-1], inventory))
    if finding and finding._change:
        named += (normalized(name_of(one)) for one in finding._change.requirements)
    edit = None
    if lack and move and move.instead and frames and not chain:
        place = f"{frames[-1].file} line {frames[-1].line}"
        edit = f"{place} uses {lack.what}, which {move.change}. Newer code uses {move.instead}."
    return Failure(
        headline=(messages[0].splitlines() or [""])[0],
        text=text,
        frames=tuple(inside),
        chain=chain,
        named=tuple(dict.fromkeys(n for n in named if n and n in inventory.versions)),
        missing=known if known and known not in inventory.versions else None,
        lacks_a_strange_module="No module named" in text and not (known or any(named[:1])),
        lacks_in_python=module.partition(".")[0] in sys.stdlib_module_names,
        replay="\n".join(_imports(frames, inventory)) or None,
        edit=edit,
        finding=finding,
        report=report,
    )


def _in_site(path: str) -> str | None:
    _, found, rest = path.replace("\\", "/").rpartition("/site-packages/")
    return rest if found else None


def _named_in(
    text: str, frames: Sequence[Frame], inventory: Inventory, chain: Sequence[str]
) -> Iterator[str | None]:
    """The packages from which the failing file took a name in the message, then those in it."""
    words = dict.fromkeys(re.findall(r"[A-Za-z][\w-]+", PATH.sub("", text[:2000])))
    for node in _nodes_of(frames[-1]) if frames else ():
        if isinstance(node, ast.ImportFrom) and node.module and not node.level:
            owner = inventory.owner_of_module(node.module)
            if owner not in chain[:1] and any(alias.name in words for alias in node.names):
                yield owner
    yield from (name for name in map(normalized, words) if name not in chain[-1:])


def _home_of(member: str, frame: Frame, inventory: Inventory) -> str | None:
    """For `Client(proxies=)`, the package that the failing file imports and that has a `Client`."""
    imported = (module for node in _nodes_of(frame) for module in _modules_in(node))
    owners = dict.fromkeys(filter(None, map(inventory.owner_of_module, dict.fromkeys(imported))))
    name = re.split(r"\W", member)[0]
    return next((owner for owner in owners if inventory.defines(owner, name)), None)


def _modules_in(node: ast.AST) -> list[str]:
    if isinstance(node, ast.ImportFrom):
        return ["." * node.level + (node.module or "")]
    return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []


def _nodes_of(frame: Frame) -> Iterator[ast.AST]:
    with suppress(SyntaxError, ValueError, RecursionError):
        yield from ast.walk(ast.parse(files.read(frame.file) or ""))


def _imports(frames: Sequence[Frame], inventory: Inventory) -> Iterator[str]:
    """Those on the user's failing line, and the package's module that was loading.

    None of the user's own modules is among them, since those may do anything.
    """
    own = [frame for frame in frames if not _in_site(frame.file)]
    for node in _nodes_of(own[-1]) if own else ():
        if isinstance(node, ast.Import | ast.ImportFrom) and node.lineno == own[-1].line:
            modules = _modules_in(node)
            if all(inventory.owner_of_module(one) or distribution_of(one) for one in modules):
                yield ast.unparse(node)
    loading = (_in_site(frame.file) for frame in frames if frame.function == "<module>")
    path = next((one for one in loading if one and not one.endswith("__main__.py")), "")
    module = path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    if all(map(str.isidentifier, module.split("."))):
        yield IMPORT_IF_THERE.format(module) if "." in module else f"import {module}"
