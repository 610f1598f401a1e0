"""Makes a rule of each sign: a message that gives its cause away, as `_knowledge/signs` lists them.

`_knowledge/schema.json` says what each key of a sign means.
"""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from kernodeck import _knowledge
from kernodeck._model.report import Confidence
from kernodeck._model.text import private, public
from kernodeck._packages import packages
from kernodeck._packages.managers import Manager
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, EXIT_ABOVE_TORCH, OPTIONAL, Findings, Rule, Tier
from kernodeck._rules.packages.remedies import update_of_the_importer
from kernodeck._text.phrases import Found, Text, pattern_of

CONDITIONS = ("raises", "through", "along_with", "along_with_in_the_log")
STEP_ON = {"Windows": "on_windows", "Darwin": "on_mac"}
_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_NUMBERS = re.compile(r"[\d., x-]*")


class Sign:
    def __init__(self, entry: Mapping[str, Any], library: Sequence[str]) -> None:
        """`library` holds the import names of the packages that emit this message."""
        self.entry, self.cause = entry, CAUSES[entry["cause"]]
        self._library = {*library, *entry.get("through", ())}
        self.says = pattern_of(entry["says"])
        self._along_with = pattern_of(entry.get("along_with", ()))
        self._along_with_in_the_log = pattern_of(entry.get("along_with_in_the_log", ()))
        self._unless = pattern_of(entry.get("unless", ()))
        self._unless_in_the_log = pattern_of(entry.get("unless_in_the_log", ()))
        # A fault above torch cannot be why the check's small computation failed.
        is_above_torch = self.cause.exit_code in (0, EXIT_ABOVE_TORCH)
        self.rule = Rule(
            f"{self.cause.name}:{self.says[0].words}",
            self.cause,
            self._judge,
            stages=(OPTIONAL,) if is_above_torch else (),
            only_in_programs=entry.get("only_in_programs", False),
            tier=Tier[entry.get("tier", "specific").upper()],
            supersedes=tuple(entry.get("supersedes", ())),
            specificity=self._specificity,
        )

    def match(self, case: Case) -> Found | None:
        found = case.text.first(self.says)
        return found if found and self._conditions_hold(case, found) else None

    def _conditions_hold(self, case: Case, found: Found) -> bool:
        raises, through = self.entry.get("raises"), self.entry.get("through")
        if raises and case.error.type not in raises:
            return False
        if through and not _packages_in_frames(case).intersection(through):
            return False
        # An exception has its traceback around it. A loose line has only its neighbours.
        near = case.whole if case.has_exception or case.stage else case.text.around(found.line)
        if self._along_with and not near.has(self._along_with):
            return False
        if self._along_with_in_the_log and not case.context.has(self._along_with_in_the_log):
            return False
        return not (near.has(self._unless) or case.context.has(self._unless_in_the_log))

    def _specificity(self, case: Case) -> tuple[int, int]:
        """How many conditions held, and then how much of the message matched."""
        longest = max(len(found.match[0]) for found in case.text.find(self.says))
        return 1 + sum(name in self.entry for name in CONDITIONS), longest

    def _confidence(self, case: Case) -> Confidence:
        """A message is only `confirmed` by a probe, or by the frames of the library that emits it."""
        if self.rule.tier == Tier.UNKNOWN:
            return "unknown"
        if self.rule.tier > Tier.SPECIFIC or self.entry.get("has_other_causes"):
            return "likely"
        return "confirmed" if case.stage or self._library & _packages_in_frames(case) else "likely"

    def _judge(self, case: Case) -> Findings:
        found, entry = self.match(case), self.entry
        if found is None:
            return
        values = {name: self._shown(name, v) for name, v in found.match.groupdict("").items()}

        def filled(key: str | None) -> str | None:
            text: str | None = entry.get(key) if key else None
            return text and _PLACEHOLDER.sub(lambda name: values.get(name[1], name[0]), text)

        step = filled(STEP_ON.get(case.evidence.python.system or "")) or filled("step")
        command = Manager(case.evidence).install(*entry["install"]) if "install" in entry else None
        update = update_of_the_importer(case) if entry.get("updates_the_importer") else None
        yield self.cause.finding(
            filled("summary"),
            update.step if update else step,
            update.command if update else command,
            alternative=filled("alternative"),
            confidence=self._confidence(case),
            severity=entry.get("severity", "error"),
            action=entry.get("action"),
        )

    def _shown(self, name: str, value: str) -> str:
        if name in self.entry.get("public", ()) or _NUMBERS.fullmatch(value):
            return public(value)
        return private(value, name.upper())


def _packages_in_frames(case: Case) -> set[str]:
    errors = (case.error, *(case.event.chain if case.event else ()))
    owners = (packages.owner_of(frame.file) for error in errors for frame in error.frames)
    return {owner.name for owner in owners if owner.kind == "package"}


@cache
def all_signs() -> tuple[Sign, ...]:
    files = map(_knowledge.read, _knowledge.names_in("signs"))
    return tuple(Sign(entry, file["packages"]) for file in files for entry in file["sign"])


def signs_in(text: Text) -> list[Sign]:
    """Those whose plain words stand in the text. No other can match."""
    return list(dict.fromkeys(sign for words, sign in _by_words() if text.holds(words)))


@cache
def _by_words() -> list[tuple[str, Sign]]:
    return [(phrase.key, sign) for sign in all_signs() for phrase in sign.says]
