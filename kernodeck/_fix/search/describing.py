"""From a traceback to a `Failure`: which packages took part, and how to bring it about again."""

import ast
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from kernodeck._fix.search.failure import PATH, Failure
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

LAST_LINES = 5
ASKS_FOR_A_RELEASE = re.compile(
    r"(?i)\b(?:needs?|requires?d?|incompatible|version)\b.{0,200}\d\.\d"
)
ADVICE = re.compile(r"\b(?:pip|uv pip|conda) install\b")  # The installer is no suspect.
FATAL = "Fatal Python error: "
FATAL_FRAME = re.compile(r'^ +File "(.+)", line (\d+) in (\S+)', re.M)
# A release may have moved this inner module, which says nothing about the failure.
IMPORT_IF_THERE = """\
try: import {0}
except ModuleNotFoundError as e:
    if "." not in (e.name or "") or not "{0}.".startswith(e.name + "."): raise"""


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
    text, frames = "\n".join(messages), _frames_of(links)
    inside = tuple(Frame(_in_site(f.file) or f.file, f.line, f.function) for f in frames)
    owners = (inventory.owner_of_file(frame.file) for frame in reversed(inside))
    chain = tuple(dict.fromkeys(filter(None, owners)))

    error = Error(message=text, frames=tuple(reversed(frames)))
    case = Case(Evidence(), event=Event(error=error, text=Text(text)))
    lack = lack_in(case)
    module = lack.what if lack and lack.is_of_module else ""
    known = name_of(distribution_of(module) or "")
    provider = inventory.owner_of_module(module) or known

    named: list[str | None] = [provider]
    if not provider:
        named += _named_in(text, frames, inventory, chain)
    if lack and not lack.is_of_module and frames:
        named.insert(0, _home_of(lack.what, frames[-1], inventory))
    if finding and finding._change:
        named += map(name_of, finding._change.requirements)
    return Failure(
        headline=(messages[0].splitlines() or [""])[0],
        text=text,
        frames=inside,
        chain=chain,
        named=tuple(dict.fromkeys(n for n in named if n and n in inventory.versions)),
        missing=known if known and known not in inventory.versions else None,
        lacks_a_strange_module="No module named" in text and not provider,
        lacks_in_python=module.partition(".")[0] in sys.stdlib_module_names,
        replay="\n".join(_imports(frames, inventory)) or None,
        edit=_edit_for(case, frames[-1]) if frames and not chain else None,
        finding=finding,
        report=report,
    )


def without_a_traceback(
    finding: Finding, report: Report, inventory: Inventory, stack: tuple[Frame, ...] = ()
) -> Failure:
    summary = finding._local.summary if finding._local else finding.summary
    return describe([Link(Error(message=summary, frames=stack))], inventory, finding, report)


def in_last_words(report: Report, inventory: Inventory) -> Failure | None:
    """A program that catches its own errors may still say which package has the wrong version."""
    lines = [line for line in lines_of(report._evidence.log) if line.text.strip()][-LAST_LINES:]
    for line in reversed(lines):
        if line.level in (None, "error") and ASKS_FOR_A_RELEASE.search(line.text):
            links = [Link(Error(message=line.text.strip()))]
            failure = describe(links, inventory, report.findings[0], report)
            if failure.named:
                return replace(failure, asks_for_a_release=True)
    return None


def _frames_of(links: Sequence[Link]) -> list[Frame]:
    """Outermost first, without Python's and our own."""
    frames = (frame for link in reversed(links) for frame in reversed(link.error.frames))
    theirs = (frame for frame in frames if not frame.file.startswith("<probe_worker"))
    return [frame for frame in theirs if owner_of(frame.file).kind != "standard"]


def _edit_for(case: Case, frame: Frame) -> str | None:
    lack, move = lack_in(case), move_in(case)
    if not (lack and move and move.instead):
        return None
    place = f"{frame.file} line {frame.line}"
    return f"{place} uses {lack.what}, which {move.change}. Newer code uses {move.instead}."


def _in_site(path: str) -> str | None:
    _, found, rest = path.replace("\\", "/").rpartition("/site-packages/")
    return rest if found else None


def _named_in(
    text: str, frames: Sequence[Frame], inventory: Inventory, chain: Sequence[str]
) -> Iterator[str | None]:
    """The packages from which the failing file took a name in the message, then those in it."""
    said = ADVICE.sub("", PATH.sub("", text[:2000]))
    words = dict.fromkeys(re.findall(r"[A-Za-z][\w-]+", said))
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
