"""The only way in which a line that the program survived can displace the error that ended it."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from kernodeck import _knowledge
from kernodeck._engine import engine
from kernodeck._model.event import Event
from kernodeck._model.report import Finding
from kernodeck._rules.cause import Tier


class Judged(NamedTuple):
    """An event with what the engine makes of it. It keeps no text of its log but its quote."""

    event: Event
    findings: list[Finding]
    number: int = 0  # In a log: that of its last line, among the lines at hand.
    # Whether it is a fault of the GPU that counts as an error in a log that shows nothing else.
    counts_by_itself: bool = False

    @property
    def tier(self) -> int:
        return self.findings[0]._tier

    @property
    def is_known(self) -> bool:
        """Whether it has a cause of its own that kernodeck can name."""
        is_named = self.findings[0].confidence != "unknown" and self.tier != Tier.UNKNOWN
        return self.event.role == "own" and is_named


def reason_behind(root: Judged, events: Iterable[Judged]) -> Judged | None:
    """An earlier event that a link of `_knowledge/links.toml` makes the reason for the root."""
    said = "\n".join(line.text for line in root.event.text.lines)
    is_settled = root.is_known and root.tier < Tier.WEAK
    others = best_first(one for one in events if one is not root and one.event.role == "own")
    for link in _knowledge.read("links.toml")["link"]:
        may_displace = not is_settled or root.findings[0].code in link.get("outranks", ())
        if may_displace and re.search(link["fatal"], said):
            for other in others:
                if _is_linked(other, link) and _says_more(other, root):
                    return other
    return None


def _is_linked(event: Judged, link: dict[str, Any]) -> bool:
    earlier = event.findings[0]
    if link.get("only_before_any_work") and not event.counts_by_itself:
        return False
    said = "\n".join(line.prefix + line.text for line in event.event.text.lines)
    if not re.search(link.get("earlier_says", ""), said):
        return False
    return not {earlier.code, earlier.layer, earlier._blame}.isdisjoint(link["earlier"])


def _says_more(event: Judged, root: Judged) -> bool:
    earlier, fatal = event.findings[0], root.findings[0]
    names_a_cause = earlier.confidence != "unknown" or fatal.code == "program_failed"
    is_another_answer = event.tier < root.tier or earlier.code != fatal.code
    return earlier.severity == "error" and names_a_cause and is_another_answer


def best_first(events: Iterable[Judged]) -> list[Judged]:
    return sorted(events, key=lambda one: (importance(one.findings[0]), one.tier))


def importance(finding: Finding) -> tuple[int, bool]:
    is_vague_remark = finding.severity != "error" and finding._tier == Tier.ECHO
    return engine.SEVERITIES.index(finding.severity), is_vague_remark
