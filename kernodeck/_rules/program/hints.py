"""What the vocabulary or the place of an unknown error suggests, from `_knowledge/hints.toml`."""

import re
from typing import Any

from kernodeck import _knowledge
from kernodeck._model.run import Error
from kernodeck._rules.wording import first_line


def hint_for(error: Error) -> str | None:
    said = first_line(error)
    innermost = "".join(f"{f.file}:{f.function}".replace("\\", "/") for f in error.frames[:1])

    def fits(hint: Any) -> bool:
        has_its_terms = all(re.search(term, said, re.I) for term in hint.get("terms", ()))
        return has_its_terms and bool(re.search(hint.get("raised_in", ""), innermost))

    fitting = filter(fits, _knowledge.read("hints.toml")["hint"])
    best = max(fitting, key=lambda hint: (len(hint.get("terms", ())), hint["says"]), default=None)
    return best["says"] if best else None
