"""Sentences with a local form, for the terminal, and a shareable one.

A rule wraps each path, name or value that came from the user in `private`. The result can be put
into any f-string; `local` and `shareable` then choose what stands in its place. A word from a
program or a log that may be shared is wrapped in `public`.
"""

import re
from collections.abc import Iterable

_SPAN = re.compile("\x01([^\x02]*)\x02([^\x03]*)\x03")
# Control characters, the marks that reorder text, and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def private(value: object, stand_in: str) -> str:
    """The stand-in may hold spans itself, of which it keeps the shareable form."""
    return f"\x01{printable(str(value))}\x02{shareable(stand_in)}\x03"


def public(value: object) -> str:
    return private(value, printable(str(value)))


def declared_public(*texts: str) -> tuple[str, ...]:
    """What stands for each span in the shareable form."""
    return tuple(stand_in for text in texts for _, stand_in in _SPAN.findall(text))


def local(text: str) -> str:
    return printable(_SPAN.sub(r"\1", text))


def shareable(text: str) -> str:
    return printable(_SPAN.sub(r"\2", text))


def printable(text: str) -> str:
    """Text that a terminal shows rather than obeys."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def listed(items: Iterable[object], conjunction: str = "and") -> str:
    """`a, b and c`."""
    *rest, last = map(str, items)
    return f"{', '.join(rest)} {conjunction} {last}" if rest else last
