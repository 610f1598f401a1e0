"""Runs the monitor and the HTTP server together until told to stop, and keeps systemd informed."""

import asyncio
import os
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from kernodeck._health.http import Server
from kernodeck._health.monitor import Monitor
from kernodeck._support.errors import UsageError

TICK_S = 0.1
STOP_WAIT_S = 3.0
BACKLOG = 512


def listen(host: str, port: int) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(address, family=family, backlog=BACKLOG)
    except (OSError, UnicodeError) as error:
        raise UsageError(f"cannot listen on {host!r}, port {port}: {error}") from None


def serve(
    listener: socket.socket, monitor: Monitor, stop: threading.Event, log: Callable[[str], None]
) -> bool:
    """Whether it stopped because it was told to."""
    sys.setswitchinterval(0.001)  # A request then waits no longer than this behind the rules.
    systemd = _Systemd()
    checker = threading.Thread(
        target=monitor.run, args=(stop,), name="kernodeck-monitor", daemon=True
    )

    async def answer_requests() -> None:
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(lambda _, problem: log(problem["message"]))
        server = Server(monitor.answer)
        listener.setblocking(False)
        server.add_socket(listener)
        checker.start()
        systemd.notify("READY=1")
        while not stop.is_set() and checker.is_alive():
            systemd.keep_alive()
            await asyncio.sleep(TICK_S)
        server.stop()
        await server.close_all_connections()

    host, port = listener.getsockname()[:2]
    log(f"listening on http://{f'[{host}]' if ':' in host else host}:{port}")
    asyncio.run(answer_requests())
    told = stop.is_set()
    systemd.notify("STOPPING=1")
    checker.join(STOP_WAIT_S)
    log("stopped" if told else "stopped: the checks ended unexpectedly")
    return told


class _Systemd:
    def __init__(self) -> None:
        # Taken out of the environment, which the workers inherit.
        self._address = os.environ.pop("NOTIFY_SOCKET", "")
        microseconds, pid = (os.environ.pop(f"WATCHDOG_{name}", "") for name in ("USEC", "PID"))
        watched = microseconds.isdigit() and pid in ("", str(os.getpid()))
        self._every_s = int(microseconds) / 2e6 - TICK_S if watched else float("inf")
        self._last = time.monotonic()

    def keep_alive(self) -> None:
        """It speaks for the server. Restarting that would not mend a GPU."""
        if time.monotonic() - self._last >= self._every_s:
            self._last = time.monotonic()
            self.notify("WATCHDOG=1")

    def notify(self, state: str) -> None:
        if self._address and sys.platform != "win32":
            address = "\0" + self._address[1:] if self._address[0] == "@" else self._address
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
                sender.setblocking(False)
                sender.sendto(state.encode(), address)
