"""Node names: from ranges, and back into them."""

import math
import os
import re
from collections.abc import Iterable
from typing import Any

from kernodeck._support.errors import UsageError
from probe_worker import files

MAX_NODES = 100_000
MAX_NAME = 253
# It starts with a letter or digit and holds nothing that a shell reads, so it is only ever a name.
_TERM = re.compile(r"(?=[A-Za-z0-9\[])(?:[A-Za-z0-9_.:-]|\[[\d,/-]+\])+", re.ASCII)
_RANGE = re.compile(r"(\d{1,18})(?:-(\d{1,18})(?:/([1-9]\d{0,17}))?)?")
_UNFOLDABLE = re.compile(r"\d{64}")  # ClusterShell limits the numbers in a name.
NEEDS_EXTRA = (
    "fleet needs ClusterShell: install kernodeck with its extra, as in pip install '.[fleet]'"
)


def _node_set(pattern: str | None = None) -> Any:
    try:
        from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet
    except ImportError:
        raise UsageError(NEEDS_EXTRA) from None
    return NodeSet(pattern, resolver=RESOLVER_NOGROUP)


def need_cluster_shell() -> None:
    _node_set()


def in_file(path: str) -> str:
    """Names or ranges, parted by commas or white space. `#` starts a comment."""
    try:
        if os.path.getsize(path) > files.MAX_BYTES:
            raise UsageError(f"{path!r} is over {files.MAX_BYTES >> 20} MiB")
        with open(path, "rb") as file:
            text = files.decoded(file.read(files.MAX_BYTES))
    except OSError as error:
        raise UsageError(f"{path!r} cannot be read: {error.strerror}") from None
    return re.sub(r"#[^\r\n]*", "", text)


def expand(text: str) -> list[str]:
    """Each node once, in the order given. The size is worked out before anything is expanded."""
    terms = re.findall(r"(?:[^\s,\[]|\[[^\[\]\s]*\]?)+", text)
    if not terms:
        raise UsageError("no node is named")
    if sum(map(_size, terms)) > MAX_NODES:
        raise UsageError(f"that is over {MAX_NODES:,} nodes")
    return list(dict.fromkeys(name for term in terms for name in _names(term)))


def _size(term: str) -> int:
    groups = [group.split(",") for group in re.findall(r"\[([^\[\]]*)\]", term)]
    ranges = [[_RANGE.fullmatch(part) for part in group] for group in groups]
    fixed = re.sub(r"\[.*?\]", "", term)
    is_too_long = len(fixed) > MAX_NAME or _UNFOLDABLE.search(fixed)
    if is_too_long or not (_TERM.fullmatch(term) and all(map(all, ranges))):
        raise UsageError(f"{term[:80]!r} is not a node's name or a range such as gpu[001-512]")

    def count(found: Any) -> int:
        return abs(int(found[2] or found[1]) - int(found[1])) // int(found[3] or 1) + 1

    return math.prod(sum(map(count, group)) for group in ranges)


def _names(term: str) -> Iterable[str]:
    if "[" not in term:
        return [term]
    from ClusterShell.NodeSet import NodeSetException

    try:
        return list(_node_set(term))
    except (NodeSetException, AssertionError) as error:  # It asserts that a range is not huge.
        raise UsageError(f"{term[:80]!r} is not a valid range: {error}") from None


def fold(names: Iterable[str]) -> str:
    nodes = _node_set()
    nodes.updaten(list(names))
    return str(nodes)
