"""`kernodeck.explain`, of the Python API."""

import html
import io
import re
import traceback
from typing import Any

from kernodeck._discovery.shell import current_shell
from kernodeck._formats import card, explanation_text
from kernodeck._formats.text import Style
from kernodeck._model import explanation as model
from kernodeck._reports import explanation
from kernodeck._rules.cause import CAUSES
from kernodeck._support.errors import UsageError


class Explanation(model.Explanation):
    """What a text shows: `source`, `code` and `findings`, as `kernodeck explain --json` has them."""

    def to_dict(self) -> dict[str, Any]:
        """The explanation as JSON data. It is safe to share."""
        return explanation_text.as_data(self)

    def __str__(self) -> str:
        return explanation_text.render(self, Style()).rstrip()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        opening = str(self).partition("\n")[0]
        quoted = explanation_text.quoted(self._quotes, Style()).strip()
        below = f'<pre class="tex2jax_ignore mathjax_ignore">{html.escape(quoted)}</pre>'
        return card.findings_card(opening, self.findings) + (below if quoted else "")


def explain(subject: str | BaseException) -> Explanation:
    """Find the cause in an exception, or in the text of a log or a saved report. Or explain a code.

    It only reads the text: nothing is run. `code` is None if the text shows no known fault.
    A text that is empty or binary, and a damaged report, raise ValueError.
    """
    if isinstance(subject, BaseException):
        # A message may quote binary data, for which a whole text would be refused.
        trace = "".join(traceback.format_exception(subject))
        subject = re.sub("[\x00-\x08\x0e-\x1a\x1c-\x1f]", "?", trace)
    if not isinstance(subject, str):
        raise UsageError(f"explain takes a text or an exception, not {type(subject).__name__}")
    if subject in CAUSES:
        found = explanation.explain_code(subject)
    else:
        stream = io.BytesIO(subject.encode("utf-8", "backslashreplace"))
        found = explanation.explain_stream(stream, current_shell())
    return Explanation(**vars(found))
