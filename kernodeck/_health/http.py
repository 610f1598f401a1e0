"""A small HTTP server that answers from memory. No client can keep another waiting."""

import asyncio
import sys
from collections.abc import Callable
from http import HTTPStatus

import h11

from kernodeck._health.monitor import TEXT, Answer

MAX_HEAD = 8 << 10
MAX_CONNECTIONS = 256  # Past it the one that has waited longest goes, so a new one always gets in.
SPARE_FILES = 48  # For the checks, and for connections that are opening or closing.
PATIENCE_S = 10.0  # For a whole request, and for the client to take its answer.


def connection_limit() -> int:
    """How many clients may be connected, so that they never take the files that a check needs."""
    if sys.platform == "win32":
        return MAX_CONNECTIONS
    else:
        import resource

        files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        if files == resource.RLIM_INFINITY:
            return MAX_CONNECTIONS
        return max(2, min(MAX_CONNECTIONS, (files - SPARE_FILES) // 2))


class Connection(asyncio.Protocol):
    def __init__(
        self, answer: Callable[[str], Answer], others: dict["Connection", None], limit: int
    ) -> None:
        self._answer, self._others, self._limit = answer, others, limit
        self._http = h11.Connection(h11.SERVER, max_incomplete_event_size=MAX_HEAD)
        self._timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self._transport = transport
        self._wait_for_a_request()
        if len(self._others) > self._limit:
            next(iter(self._others)).drop()

    def connection_lost(self, exc: Exception | None) -> None:
        self._others.pop(self, None)
        if self._timer:
            self._timer.cancel()

    def drop(self) -> None:
        self.connection_lost(None)
        self._transport.abort()

    def _wait_for_a_request(self) -> None:
        self.connection_lost(None)
        self._others[self] = None
        self._timer = asyncio.get_running_loop().call_later(PATIENCE_S, self.drop)

    def data_received(self, data: bytes) -> None:
        self._http.receive_data(data[: MAX_HEAD + 1])
        try:
            request = self._http.next_event()
            if isinstance(request, h11.Request):
                self._serve(request, whole=len(data) <= MAX_HEAD)
        except h11.RemoteProtocolError as error:
            self._send(_refusal(error.error_status_hint), keep_open=False)

    def _serve(self, request: h11.Request, whole: bool) -> None:
        if request.method not in (b"GET", b"HEAD"):
            self._send(_refusal(405), keep_open=False)
            return
        # A body is never read, and requests sent ahead of their turn get no further answer.
        alone = (
            isinstance(self._http.next_event(), h11.EndOfMessage)
            and not self._http.trailing_data[0]
        )
        answer = self._answer(request.target.partition(b"?")[0].decode("ascii"))
        self._send(answer, alone and whole, head_only=request.method == b"HEAD")

    def _send(self, answer: Answer, keep_open: bool, head_only: bool = False) -> None:
        headers = [("Content-Type", answer.content_type), ("Content-Length", str(len(answer.body)))]
        headers.append(("Cache-Control", "no-store"))
        if not keep_open:
            headers.append(("Connection", "close"))
        if answer.status == 405:
            headers.append(("Allow", "GET, HEAD"))
        reason = HTTPStatus(answer.status).phrase
        events = [h11.Response(status_code=answer.status, headers=headers, reason=reason)]
        body = [] if head_only else [h11.Data(answer.body)]
        try:
            parts = [self._http.send(event) for event in (*events, *body, h11.EndOfMessage())]
        except h11.LocalProtocolError:
            self.drop()
            return
        self._transport.write(b"".join(filter(None, parts)))
        # A client that does not read its answers gets no more of them.
        if self._http.our_state is h11.DONE and not self._transport.get_write_buffer_size():
            self._http.start_next_cycle()
            self._wait_for_a_request()
        else:
            self._transport.close()


def _refusal(status: int) -> Answer:
    return Answer(status, TEXT, f"{HTTPStatus(status).phrase}\n".encode())
