"""What the cells of a saved notebook printed. Their source is no part of the log."""

import json
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from kernodeck._support.decoding import CHUNK
from kernodeck._support.errors import UsageError

MAX_MIB = 256
SOUGHT_LENGTH = 60


def is_notebook(start: str) -> bool:
    opening = start[:2000].lstrip()
    return opening.startswith("{") and ('"cells"' in opening or '"nbformat"' in opening)


def printed_by(chunks: Iterator[str]) -> Iterator[tuple[int, str]]:
    """Each piece of output, with the number of the line of the file that holds it."""
    saved = "".join(islice(chunks, (MAX_MIB << 20) // CHUNK))
    if next(chunks, ""):
        raise UsageError(f"the notebook is over {MAX_MIB} MiB. Pass the failed cell's output")
    try:
        outputs = chain.from_iterable(c.get("outputs") or () for c in json.loads(saved)["cells"])
        pieces = [piece.rstrip("\n") for output in outputs for piece in _pieces(output)]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise UsageError("the notebook is damaged or cut short") from None
    at, number = 0, 1
    for piece in pieces:
        start = piece[:SOUGHT_LENGTH]
        as_saved = json.dumps(start, ensure_ascii=start.isascii())[:-1]
        # What Colab saves with escapes of its own is not found, and keeps the number before it.
        if (found := saved.find(as_saved, at, at + CHUNK)) >= 0:
            number, at = number + saved.count("\n", at, found), found + 1
        yield number, piece


def _pieces(output: Any) -> list[str]:
    if output.get("output_type") == "error":
        return output.get("traceback") or [f"{output['ename']}: {output['evalue']}"]
    text = output.get("text", [])
    return [text] if isinstance(text, str) else list(text)
