"""Finds the worker's messages in a stream that may hold anything else too."""

from typing import Any

import orjson

MAX_MESSAGE = 1 << 20
KEPT_HEAD, KEPT_TAIL = 8 << 10, 32 << 10


class Decoder:
    """Memory is bounded, whatever arrives and however it is cut into chunks."""

    def __init__(self, marker: str) -> None:
        self._marker = marker.encode()
        self._pending = b""
        self._head = b""
        self._tail = b""

    def feed(self, chunk: bytes) -> list[dict[str, Any]]:
        data, position, messages = self._pending + chunk, 0, []
        while (start := data.find(self._marker, position)) >= 0:
            end = data.find(b"\n", start)
            # A marker with another after it in the same line began a message that was cut short.
            start = data.rfind(self._marker, start, end if end >= 0 else len(data))
            if end < 0:
                break
            self._keep(data[position:start].removesuffix(b"\n"))
            position = end + 1
            if end - start <= MAX_MESSAGE:
                messages += _parse(data[start + len(self._marker) : end])
        if start < 0 or len(data) - start > MAX_MESSAGE:
            start = max(position, len(data) - len(self._marker))  # It may end in half a marker.
        self._keep(data[position:start])
        self._pending = data[start:]
        return messages

    @property
    def noise(self) -> str:
        """The start and the end of everything that was not a message."""
        unfinished = b"" if self._pending.startswith(self._marker) else self._pending
        return (self._head + self._tail + unfinished).decode("utf-8", "replace")

    def _keep(self, noise: bytes) -> None:
        room = KEPT_HEAD - len(self._head)
        self._head += noise[:room]
        self._tail = (self._tail + noise[max(room, len(noise) - KEPT_TAIL) :])[-KEPT_TAIL:]


def _parse(line: bytes) -> list[dict[str, Any]]:
    try:
        message = orjson.loads(line)
    except orjson.JSONDecodeError:
        return []
    return [message] if isinstance(message, dict) else []
