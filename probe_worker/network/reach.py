"""Plain TCP between nodes. It shows at which of its addresses a node can be reached."""

from __future__ import annotations

import socket
import threading
import time
from datetime import timedelta

from probe_worker.session import Session

OTHERS_WITHIN_S = 1.5  # Of the answer that was waited for. It allows one packet to be sent again.
POLL_S = 0.02


def listen(session: Session) -> None:
    """Give a word to whoever connects, and read nothing. The leader also holds the ranks' store."""
    try:
        server = socket.socket(socket.AF_INET6)
        server.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
    except OSError:
        server = socket.socket()
    server.bind(("", 0))
    server.listen(4096)
    server.settimeout(1)
    store = None
    if session.job["leads"]:
        store = session.torch.distributed.TCPStore(
            "127.0.0.1", 0, is_master=True, timeout=timedelta(days=1), wait_for_workers=False
        )
    session.facts("step", port=server.getsockname()[1], store_port=store.port if store else None)
    while True:  # The agent ends it.
        session.keep_alive()
        try:
            with server.accept()[0] as caller:
                caller.sendall(session.job["word"].encode())
        except OSError:
            pass  # Nobody came, or the caller has left.


def knock(session: Session) -> None:
    """Try all of a peer's addresses at once. The word tells it from another host at that address."""
    job, reached = session.job, []
    deadline = time.monotonic() + job["within_s"]

    def call(address: str) -> None:
        try:
            with socket.create_connection((address, job["port"]), job["within_s"]) as peer:
                if peer.makefile("rb").read(len(job["word"])) == job["word"].encode():
                    reached.append(address)
        except OSError:
            pass

    calls = [threading.Thread(target=call, args=(one,), daemon=True) for one in job["addresses"]]
    for thread in calls:
        thread.start()
    while time.monotonic() < deadline and any(thread.is_alive() for thread in calls):
        if job["needed"] in reached or (reached and not job["needed"]):
            deadline = min(deadline, time.monotonic() + OTHERS_WITHIN_S)
        time.sleep(POLL_S)
    session.facts("step", reached=[one for one in job["addresses"] if one in reached])
