"""The user's command line, as a trial writes it down."""

import re
from collections.abc import Sequence

from kernodeck._terminal.secrets import MASK, MIN_LENGTH, in_arguments, masked_text


def masked_command(argv: Sequence[str], further: Sequence[str] = ()) -> list[str]:
    """A secret that is too short to be masked everywhere is masked as an option's value."""
    own = in_arguments(argv)
    short = [secret for secret in own if len(secret) < MIN_LENGTH]
    words = (
        re.sub(r"[^=]*$", MASK, w, count=1) if w.rpartition("=")[2] in short else w for w in argv
    )
    return [masked_text(word, [*own, *further]) for word in words]
