"""Nodes over ssh or through a wrapper. ClusterShell runs the connections."""

import logging
import shlex
import shutil
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from ClusterShell.Event import EventHandler
from ClusterShell.Task import task_self, task_terminate
from ClusterShell.Worker.Exec import ExecWorker

from kernodeck._fleet.node_check import ANSWER_WITHIN_S, Answer, Dispatch, NodeRequest, Unreached
from kernodeck._model import limits
from kernodeck._model.plan import Target
from kernodeck._model.run import Ending
from kernodeck._supervise import launch
from kernodeck._supervise.transcript import Transcript
from kernodeck._support.errors import UsageError

NODE = "{node}"
TICK_S = 0.05
SPARE_DESCRIPTORS = 24  # For our own files, and for starting the next ssh.
# It would print a warning for each node that hangs up. The report says that better.
logging.getLogger("ClusterShell").addHandler(logging.NullHandler())


class ShellRoute(ABC):
    """A route with one local process for each node, of which `jobs` start at once."""

    def __init__(self, jobs: int) -> None:
        self.jobs = jobs

    @abstractmethod
    def via(self, node: str) -> tuple[str, ...]: ...

    def far_side(self, target: Target) -> list[str]:
        return launch.far_side(target, shell=True)

    def configure(self, task: Any, request: NodeRequest) -> None:
        # Unbuffered: ClusterShell would keep every line of every node.
        task.set_default("stdout_msgtree", False)
        task.set_default("stderr_msgtree", False)

    def start(self, task: Any, node: str, request: NodeRequest, handler: "_Relay") -> Any:
        command = "exec " + shlex.join([*self.via(node), *self.far_side(request.target)])
        # ClusterShell would put the node's name in place of %h.
        worker = ExecWorker(node, handler, command=command.replace("%", "%%"), stderr=True)
        task.schedule(worker)
        return worker

    def call(self, nodes: Sequence[str], dispatch: Dispatch) -> None:
        most = connections_that_fit(len(nodes) if dispatch.dialogue else self.jobs)
        task = task_self()
        try:
            self.configure(task, dispatch.request)
            task.set_info("fanout", most)
            relay = _Relay(self, task, nodes, most, dispatch)
            task.timer(TICK_S, relay, interval=TICK_S, autoclose=True)
            relay.start_more()
            task.resume()
            relay.skip_the_rest()
        finally:
            task_terminate()


class Ssh(ShellRoute):
    def __init__(self, options: Sequence[str], jobs: int) -> None:
        if not shutil.which("ssh"):
            raise UsageError("there is no ssh on PATH")
        super().__init__(jobs)
        self._flags = [f"-o{option}" for option in options]

    def via(self, node: str) -> tuple[str, ...]:
        return ("ssh", *self._flags, node)

    def configure(self, task: Any, request: NodeRequest) -> None:
        super().configure(task, request)
        task.set_info("connect_timeout", min(limits.CONNECT_S, int(request.plan.timeout)))
        configured = task.info("ssh_options") or ""
        task.set_info("ssh_options", f"{shlex.join(self._flags)} {configured} -T")

    def start(self, task: Any, node: str, request: NodeRequest, handler: "_Relay") -> Any:
        """ClusterShell's own ssh worker, so that the site's settings for it apply."""
        command = " ".join(self.far_side(replace(request.target, via=("ssh",))))
        return task.shell(command, nodes=node, handler=handler, stderr=True, tree=False)


class Wrapper(ShellRoute):
    """`words` are a command that passes stdin on, with the node's name still to be put in."""

    def __init__(self, words: Sequence[str], jobs: int) -> None:
        if not any(NODE in word for word in words):
            raise UsageError(
                f"--via needs {NODE} where the name goes, as in 'docker exec -i {NODE}'"
            )
        if NODE not in words[0] and not shutil.which(words[0]):
            raise UsageError(f"the program {words[0]!r} of --via was not found")
        super().__init__(jobs)
        self._words = tuple(words)

    def via(self, node: str) -> tuple[str, ...]:
        return tuple(word.replace(NODE, node) for word in self._words)

    def far_side(self, target: Target) -> list[str]:
        return super().far_side(replace(target, via=self._words))


def connections_that_fit(wanted: int) -> int:
    """Each takes three pipes. The limit on open files is raised for them, as far as it may be."""
    if sys.platform == "win32":
        raise NotImplementedError
    import resource

    needed = 3 * wanted + SPARE_DESCRIPTORS
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < needed:
        with suppress(OSError, ValueError):
            raised = needed if hard < 0 else min(needed, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))
            soft = raised
    return wanted if soft < 0 else max(1, min(wanted, (soft - SPARE_DESCRIPTORS) // 3))


class _Connection(NamedTuple):
    node: str
    transcript: Transcript
    started_at: float


class _Relay(EventHandler):  # type: ignore[misc]
    """Starts a node as another ends, so that memory follows the fan-out and not the fleet."""

    def __init__(
        self, route: ShellRoute, task: Any, nodes: Sequence[str], most: int, dispatch: Dispatch
    ) -> None:
        self._route, self._task, self._most = route, task, most
        self._request, self._cancel, self._deliver, self._dialogue = dispatch
        self._waiting = iter(nodes)
        self._bytes = self._request.request()
        self._running: dict[Any, _Connection] = {}

    def start_more(self) -> None:
        """Also where all are to stay connected, only `jobs` log in at once."""
        logging_in = sum(not one.transcript.journal.greeted for one in self._running.values())
        for _ in range(min(self._route.jobs - logging_in, self._most - len(self._running))):
            node = None if self._cancel.is_set() else next(self._waiting, None)
            if node is None:
                return
            worker = self._route.start(self._task, node, self._request, self)
            self._running[worker] = _Connection(node, self._request.transcript(), time.monotonic())
            worker.write(self._bytes)

    def skip_the_rest(self) -> None:
        for node in self._waiting:
            self._deliver(node, Unreached(self._route.via(node), "interrupted"))

    def ev_read(self, worker: Any, node: str, sname: str, msg: bytes) -> None:
        if worker in self._running:
            self._running[worker].transcript.feed(1 if sname == "stdout" else 2, msg + b"\n")

    def ev_hup(self, worker: Any, node: str, rc: int) -> None:
        self._settle(worker, "died", rc)

    def ev_timer(self, timer: Any) -> None:
        for worker, connection in list(self._running.items()):
            late = time.monotonic() > self._deadline(connection) + ANSWER_WITHIN_S
            if late or connection.transcript.journal.done or self._cancel.is_set():
                self._settle(worker, "timeout" if late else "interrupted", None)
                worker.abort()  # Its stdin closes, and the node then kills what is left.
        if self._dialogue:
            self.start_more()
            lines = self._dialogue({one.node: one.transcript for one in self._running.values()})
            for worker, connection in list(self._running.items()):
                if connection.node in lines:
                    worker.write(lines[connection.node])

    def _deadline(self, connection: _Connection) -> float:
        if greeted_at := connection.transcript.journal.greeted_at:
            return greeted_at + self._request.limit_s
        return connection.started_at + limits.CONNECT_S + self._request.plan.total_s

    def _settle(self, worker: Any, ending: Ending, status: int | None) -> None:
        if worker in self._running:
            node, transcript, _ = self._running.pop(worker)
            ending = "interrupted" if self._cancel.is_set() else ending
            self._deliver(node, Answer(self._route.via(node), transcript, ending, status))
            self.start_more()
