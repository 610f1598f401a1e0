"""Nodes over ssh. ClusterShell runs the connections."""

import logging
import shlex
import sys
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ClusterShell.Event import EventHandler
from ClusterShell.Task import task_self, task_terminate

from kernodeck._fleet.node_check import ANSWER_WITHIN_S, NodeRequest
from kernodeck._model import limits
from kernodeck._model.report import Report
from kernodeck._model.run import Ending
from kernodeck._supervise import launch
from kernodeck._supervise.transcript import Transcript

TICK_S = 0.1
SPARE_DESCRIPTORS = 24  # For our own files, and for starting the next ssh.
# It would print a warning for each node that hangs up. The report says that better.
logging.getLogger("ClusterShell").addHandler(logging.NullHandler())


def check_nodes(
    order: NodeRequest,
    nodes: Sequence[str],
    jobs: int,
    options: Sequence[str],
    cancel: threading.Event,
    deliver: Callable[[str, Report], None],
) -> None:
    jobs = min(jobs, _connections_that_fit())
    task = task_self()
    try:
        # Unbuffered: ClusterShell would keep every line of every node.
        task.set_default("stdout_msgtree", False)
        task.set_default("stderr_msgtree", False)
        task.set_info("fanout", jobs)
        task.set_info("connect_timeout", min(limits.CONNECT_S, int(order.plan.timeout)))
        configured = task.info("ssh_options") or ""
        task.set_info("ssh_options", f"{shlex.join(options)} {configured} -T")
        relay = _Relay(task, order, nodes, options, cancel, deliver)
        task.timer(TICK_S, relay, interval=TICK_S, autoclose=True)
        for _ in range(jobs):
            relay.start_next()
        task.resume()
        relay.skip_the_rest()
    finally:
        task_terminate()


def _connections_that_fit() -> int:
    """Each takes three pipes. The limit on open files may be too low for the fan-out."""
    if sys.platform == "win32":
        raise NotImplementedError
    import resource

    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return sys.maxsize if allowed < 0 else max(1, (allowed - SPARE_DESCRIPTORS) // 3)


class _Relay(EventHandler):  # type: ignore[misc]
    """Starts a node as another ends, so that memory follows the fan-out and not the fleet."""

    def __init__(
        self,
        task: Any,
        order: NodeRequest,
        nodes: Sequence[str],
        options: Sequence[str],
        cancel: threading.Event,
        deliver: Callable[[str, Report], None],
    ) -> None:
        self._task, self._order, self._cancel, self._deliver = task, order, cancel, deliver
        self._via = ("ssh", *options)
        self._waiting = iter(nodes)
        self._command = " ".join(launch.far_side(replace(order.target, via=self._via), shell=True))
        self._request = order.request()
        self._running: dict[Any, tuple[str, Transcript, float]] = {}

    def start_next(self) -> None:
        node = None if self._cancel.is_set() else next(self._waiting, None)
        if node is not None:
            worker = self._task.shell(
                self._command, nodes=node, handler=self, stderr=True, tree=False
            )
            self._running[worker] = (node, self._order.transcript(), time.monotonic())
            worker.write(self._request)

    def skip_the_rest(self) -> None:
        for node in self._waiting:
            self._deliver(node, self._order.unreached((*self._via, node), "interrupted"))

    def ev_read(self, worker: Any, node: str, sname: str, msg: bytes) -> None:
        if worker in self._running:
            self._running[worker][1].feed(1 if sname == "stdout" else 2, msg + b"\n")

    def ev_hup(self, worker: Any, node: str, rc: int) -> None:
        self._settle(worker, "died", rc)

    def ev_timer(self, timer: Any) -> None:
        for worker, (_, heard, started_at) in list(self._running.items()):
            since, limit_s = heard.journal.greeted_at, self._order.plan.total_s + ANSWER_WITHIN_S
            late = time.monotonic() > (
                since + limit_s if since else started_at + limits.CONNECT_S + limit_s
            )
            if late or heard.journal.done or self._cancel.is_set():
                self._settle(worker, "timeout" if late else "interrupted", None)
                worker.abort()  # Its stdin closes, and the node then kills what is left.

    def _settle(self, worker: Any, ending: Ending, status: int | None) -> None:
        if worker in self._running:
            node, heard, _ = self._running.pop(worker)
            ending = "interrupted" if self._cancel.is_set() else ending
            self._deliver(node, self._order.report((*self._via, node), heard, ending, status))
            self.start_next()
