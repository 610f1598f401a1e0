"""Bytes, as people save and pipe them, to chunks of text."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

import webencodings

from kernodeck._support.errors import UsageError

CHUNK = 1 << 20
MAX_BYTES = 1 << 30
TOO_LARGE = "the input is over 1 GiB. Pass its end, where the error is: tail -n 10000 FILE"
SAMPLE = 8192
_CONTROLS = re.compile("[\x01-\x06\x0e-\x1a\x1c-\x1f\x7f]")


class NotText(UsageError):
    """The input is empty or binary."""


def text_chunks(stream: BinaryIO) -> Iterator[str]:
    """UTF-8, or what a byte order mark says. In an older code page, the ASCII is the same."""
    chunks, _ = webencodings.iter_decode(_bounded(stream), "utf-8")
    has_text = False
    for chunk in chunks:
        # PowerShell's >> appends UTF-16 to whatever is there, and a crash leaves runs of NULs.
        text: str = chunk.replace("\0", "") if "\0" in chunk else chunk  # `in` is 15x as fast.
        if not has_text and text.strip():
            has_text = True
            if len(_CONTROLS.findall(text, 0, SAMPLE)) > max(2, len(text[:SAMPLE]) / 20):
                raise NotText("the input is a binary file, not a log or a report")
        yield text
    if not has_text:
        raise NotText("the input is empty")


def _bounded(stream: BinaryIO) -> Iterator[bytes]:
    with suppress(OSError):
        status = os.fstat(stream.fileno())
        if stat.S_ISREG(status.st_mode) and status.st_size > MAX_BYTES:
            raise UsageError(TOO_LARGE)
    total = 0
    while data := stream.read(CHUNK):
        total += len(data)
        if total > MAX_BYTES:
            raise UsageError(TOO_LARGE)
        yield data
