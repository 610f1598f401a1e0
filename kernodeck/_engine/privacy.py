"""Keeps what a program or a log said out of a finding's shareable sentences.

A rule marks the user's values with `private`, and so chooses good words to stand in their place.
This catches a value that it has not marked. A word of the user's text stays only if it is declared
public: by `public`, or by standing in kernodeck's own sentences and tables, or among Python's names.
"""

import builtins
import re
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

from kernodeck._model.report import Finding
from kernodeck._rules.case import Case
from kernodeck._rules.signs import all_signs

STAND_IN = "NAME"
_WORD = re.compile(r"[^\W\d_]{2,}")  # Digits and `_` part words, as in a version or a variable.
_OWN_FOLDERS = ("_knowledge", "_rules", "_gpu", "_packages", "_ranks")
_OWN_FILES = (".py", ".toml", ".json")
_NOT_OUR_WORDS = ("examples", "near_misses", "harmless", "sources")  # Keys of a sign.
_ONLY_LETTERS = bytes(
    ord(chr(c).lower()) if chr(c).isalpha() and c < 128 else 32 for c in range(256)
)


def screened(finding: Finding, case: Case) -> Finding:
    """The finding without the words that it has only from the program or its log."""
    declared = {word.lower() for value in finding._public for word in _WORD.findall(value)}

    def screen(word: re.Match[str]) -> str:
        lowered = word[0].lower()
        spellings = {lowered.encode(), lowered.removeprefix("lib").encode()}  # As in libcurand.
        is_public = lowered in declared or not spellings.isdisjoint(_own_words())
        return word[0] if is_public or not case.mentions(lowered) else STAND_IN

    def shareable(text: str | None) -> str | None:
        return text and _WORD.sub(screen, text)

    return replace(
        finding,
        summary=_WORD.sub(screen, finding.summary),
        fix=shareable(finding.fix),
        next_step=shareable(finding.next_step),
        alternative=shareable(finding.alternative),
    )


@cache
def _own_words() -> frozenset[bytes]:
    package = Path(__file__).parents[1]
    paths = (path for folder in _OWN_FOLDERS for path in (package / folder).rglob("*"))
    files = (path for path in paths if path.suffix in _OWN_FILES and path.parent.name != "signs")
    texts = [path.read_bytes() for path in files]
    entries = (item for sign in all_signs() for item in sign.entry.items())
    texts += (str(value).encode() for key, value in entries if key not in _NOT_OUR_WORDS)
    texts += (name.encode() for name in (*sys.stdlib_module_names, *vars(builtins)))
    return frozenset(b" ".join(texts).translate(_ONLY_LETTERS).split())
