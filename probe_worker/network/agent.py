"""Stays on a node through the rounds of `fleet --network`, and forks for each piece of work.

torch is imported once, and this process never touches a GPU or the network. The parent writes
lines to stdin: the agent's name, a space, and JSON. Lines for other agents are passed over.

    {"start": [{"part": NAME, "stages": [...], "options": {...}}, ...]}
    {"stop": ROUND}     End every fork. The fact `stopped` then holds ROUND.
    {"leave": true}

An empty line says that the parent is still there. Without any line for long, the agent leaves.
"""

from __future__ import annotations

import json
import os
import re
import select
import time

from probe_worker import main
from probe_worker.boot import parts
from probe_worker.boot.orphan_guard import SIGKILL
from probe_worker.network import interfaces, rdma
from probe_worker.protocol import PART, Event
from probe_worker.session import Session

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

POLL_S = 0.1
MAX_LINES, MAX_LINE = 40, 1000
TELLING = re.compile(rb"NCCL WARN|NET/|Using network|Bootstrap|nNodes|NCCL_\w+ set|ibverbs")


class Task(parts.Fork):
    """Of what it prints, the lines in which NCCL tells of the network are passed on as facts."""

    def __init__(self, session: Session, order: dict[str, Any]) -> None:
        def work() -> None:
            for fd in (1, 2):
                os.dup2(session.channel.fd, fd)
            session.job = session.job.replace(options=order["options"])
            main.run_to_the_end(session, order["stages"])

        super().__init__(session, order["part"], work)
        self._unfinished = b""
        self._shapes: set[bytes] = set()

    def hear(self, data: bytes) -> None:
        *lines, self._unfinished = (self._unfinished + data).split(b"\n")
        for line in lines:
            is_message = line.startswith(self._channel.marker.encode())
            if not is_message and TELLING.search(line):
                self._tell(line[:MAX_LINE])
            if is_message or b"NCCL INFO" not in line:
                super().hear(line + b"\n")

    def _tell(self, line: bytes) -> None:
        shape = re.sub(rb"\d+", b"", line)
        if shape not in self._shapes and (len(self._shapes) < MAX_LINES or b"WARN" in line):
            self._shapes.add(shape)
            # Past the limit, each warning takes the place of the one before it.
            said = {min(len(self._shapes), MAX_LINES + 1): line.decode("utf-8", "replace")}
            self._channel.send(Event.FACTS, **{PART: self.name}, section="nccl", data=said)


def serve(session: Session) -> None:
    assert session.orders is not None
    assert session.job.silence_s
    name = os.urandom(8).hex()
    _introduce(session, name)
    tasks: list[Task] = []
    pending, last_line_at = b"", time.monotonic()
    while time.monotonic() < last_line_at + session.job.silence_s:
        session.keep_alive()
        pipes = [task.pipe for task in tasks if not task.silent]
        if session.orders in select.select([session.orders, *pipes], [], [], POLL_S)[0]:
            data = os.read(session.orders, 1 << 16)
            if not data:
                return
            *lines, pending = (pending + data).split(b"\n")
            last_line_at = time.monotonic()
            for line in (line for line in lines if line.startswith(name.encode())):
                order = json.loads(line[len(name) :])
                if "leave" in order:
                    return
                tasks += [Task(session, one) for one in order.get("start", ())]
                if "stop" in order:
                    tasks = _stop(session, tasks, order["stop"])
        for task in tasks:
            task.poll()
            if task.status is not None:
                task.report_exit(task.status)
        tasks = [task for task in tasks if task.status is None]


def _introduce(session: Session, name: str) -> None:
    backend = "gloo" if session.backend == "cpu" else "nccl"
    distributed = getattr(session.torch, "distributed", None)
    session.calling("getaddrinfo")
    own = interfaces.listed()
    rdma.describe(session)
    session.facts(
        "agent",
        name=name,
        is_able=session.backend in ("cpu", "cuda", "rocm")
        and distributed is not None
        and distributed.is_available()
        and getattr(distributed, f"is_{backend}_available")(),
        interfaces=own,
        gloo_interface=interfaces.chosen_by_gloo(own) if backend == "gloo" else None,
    )


def _stop(session: Session, tasks: list[Task], round_number: int) -> list[Task]:
    """A process that cannot be killed leaves the order unanswered, which the parent notices."""
    for task in reversed(tasks):
        os.kill(task.pid, SIGKILL)
    if not parts.wait(tasks, session.deadline, lambda task: task.report_exit(task.status)):
        session.facts("agent", stopped=round_number)
    return []
