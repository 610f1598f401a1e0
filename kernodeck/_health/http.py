"""A small HTTP server that answers from memory. No client can keep another waiting."""

import asyncio
import logging
import sys
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from tornado.httpserver import HTTPServer
from tornado.httputil import (
    HTTPConnection,
    HTTPHeaders,
    HTTPMessageDelegate,
    HTTPServerRequest,
    ResponseStartLine,
)
from tornado.iostream import IOStream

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


class Server(HTTPServer):
    """Tornado speaks HTTP. This adds the limit on connections, and on the time of each request."""

    def initialize(self, answer: Callable[[str], Answer]) -> None:  # type: ignore[override]
        super().initialize(
            self._respond,
            max_header_size=MAX_HEAD,
            max_body_size=MAX_HEAD,
            max_buffer_size=2 * MAX_HEAD,
        )
        logging.getLogger("tornado.general").disabled = True  # Or any client could fill the log.
        self._answer, self._limit = answer, connection_limit()
        self._waiting: dict[IOStream, asyncio.TimerHandle] = {}  # The longest first.

    def handle_stream(self, stream: IOStream, address: tuple[object, ...]) -> None:
        self._start_waiting(stream)
        if len(self._waiting) > self._limit:
            self._drop(next(iter(self._waiting)))
        super().handle_stream(stream, address)

    def start_request(self, server_conn: Any, request_conn: HTTPConnection) -> HTTPMessageDelegate:
        if not server_conn.stream.closed():
            self._start_waiting(server_conn.stream)
        return super().start_request(server_conn, request_conn)

    def on_close(self, server_conn: Any) -> None:
        self._drop(server_conn.stream)
        super().on_close(server_conn)

    def _start_waiting(self, stream: IOStream) -> None:
        if timer := self._waiting.pop(stream, None):
            timer.cancel()
        self._waiting[stream] = asyncio.get_running_loop().call_later(
            PATIENCE_S, self._drop, stream
        )

    def _drop(self, stream: IOStream) -> None:
        if timer := self._waiting.pop(stream, None):
            timer.cancel()
        stream.close()

    def _respond(self, request: HTTPServerRequest) -> None:
        headers = HTTPHeaders({"Cache-Control": "no-store"})
        if request.method in ("GET", "HEAD"):
            status, content_type, body = self._answer(request.path)
        else:
            status, content_type, body = 405, TEXT, b"Method Not Allowed\n"
            headers["Allow"] = "GET, HEAD"
        headers.update({"Content-Type": content_type, "Content-Length": str(len(body))})
        start = ResponseStartLine("HTTP/1.1", status, HTTPStatus(status).phrase)
        assert request.connection
        request.connection.write_headers(start, headers, b"" if request.method == "HEAD" else body)
        request.connection.finish()
