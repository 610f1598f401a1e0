"""Nodes through Slurm. One srun starts a task on each."""

import math
import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Sequence

from kernodeck._fleet.node_check import ANSWER_WITHIN_S, NodeRequest
from kernodeck._fleet.node_names import fold
from kernodeck._model import limits
from kernodeck._model.report import Report
from kernodeck._model.run import Ending
from kernodeck._supervise import launch
from kernodeck._supervise.process import PLATFORM, Process
from kernodeck._supervise.transcript import Transcript
from kernodeck._support.errors import UsageError
from probe_worker.protocol import CONTINUED

SINFO_LIMIT_S = 20
MAX_LINE = 900  # srun cuts a labelled line at 1,024 bytes.
MAX_PENDING = 1 << 20
# A label is a task's number. So each task names its node, and tells how Python ended.
TASK = 'echo "$0 node $SLURMD_NODENAME"; "$@"; printf "\\n%s exit %s\\n" "$0" $?'
_LABELLED = re.compile(rb" *(\d+): (.*)", re.S)


def node_states(partition: str | None) -> dict[str, str]:
    command = ["sinfo", "--noheader", "--Node", "--format=%N %T"]
    if partition:
        command.append(f"--partition={partition}")
    try:
        result = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=SINFO_LIMIT_S
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UsageError(f"Slurm's sinfo cannot be run: {error}") from None
    if result.returncode:
        raise UsageError(f"Slurm's sinfo failed: {result.stderr.strip()[-300:]!r}")
    rows = (line.split() for line in result.stdout.splitlines())
    return {row[0]: row[1] for row in rows if len(row) == 2}


def check_nodes(
    order: NodeRequest,
    states: dict[str, str],
    options: Sequence[str],
    cancel: threading.Event,
    deliver: Callable[[str, Report], None],
) -> None:
    """One node that cannot be had would block the allocation of all, so those are left out."""
    usable = ["idle", "mixed"]
    if "SLURM_JOB_ID" in os.environ:  # The nodes of our own job are allocated to us.
        usable.append("allocated")
    step = _Step(order, options, deliver)
    for node, state in states.items():
        if state in usable:
            step.heard[node] = order.transcript()
        else:
            deliver(node, order.unreached(step.via(node), "node_state", state))
    if step.heard:
        step.run(cancel)


class _Step:
    def __init__(
        self, order: NodeRequest, options: Sequence[str], deliver: Callable[[str, Report], None]
    ) -> None:
        self._order, self._options, self._deliver = order, options, deliver
        self.heard: dict[str, Transcript] = {}  # The nodes that have no report yet.
        self._node_of: dict[bytes, str] = {}
        self._pending = {1: b"", 2: b""}
        self._complaint = ""

    def via(self, node: str) -> tuple[str, ...]:
        return ("srun", *self._options, f"--nodelist={node}")

    def run(self, cancel: threading.Event) -> None:
        order, count = self._order, len(self.heard)
        limit_s = limits.CONNECT_S + order.plan.total_s + ANSWER_WITHIN_S
        command = [
            "srun",
            f"--time={math.ceil(limit_s / 60) + 1}",
            "--job-name=kernodeck",
            *self._options,
            *(f"--nodelist={fold(self.heard)}", f"--nodes={count}", f"--ntasks={count}"),
            *(
                "--ntasks-per-node=1",
                "--label",
                "--kill-on-bad-exit=0",
                f"--immediate={limits.CONNECT_S - 2}",
            ),
            *(
                "/bin/sh",
                "-c",
                TASK,
                order.marker.strip("@"),
                *launch.far_side(order.target, shell=True),
            ),
        ]
        try:
            srun = PLATFORM.spawn(command, os.environ, None)
        except OSError as error:
            self._complaint = f"srun cannot be run: {error.strerror}"
        else:
            try:
                srun.send(order.request(MAX_LINE))
                self._listen(srun, time.monotonic() + limit_s, cancel)
            finally:
                self._end(srun)
        for node, heard in list(self.heard.items()):
            if cancel.is_set() or heard.journal.greeted or not self._complaint:
                self._settle(node, "interrupted" if cancel.is_set() else "timeout", None)
            else:
                self._deliver(
                    node, order.unreached(self.via(node), "no_allocation", self._complaint)
                )

    def _listen(self, srun: Process, deadline: float, cancel: threading.Event) -> None:
        while self.heard and time.monotonic() < deadline and not cancel.is_set():
            ended, arrived = srun.status() is not None, list(srun.exchange())
            for stream, data in arrived:
                *lines, rest = (self._pending[stream] + data).split(b"\n")
                self._pending[stream] = rest[-MAX_PENDING:]
                for line in lines:
                    self._route(stream, line)
            if ended and not arrived:
                return
            PLATFORM.wait([srun], 0.1)

    def _route(self, stream: int, line: bytes) -> None:
        labelled = _LABELLED.fullmatch(line)
        if labelled is None:
            if b"error" in line and not self._node_of:
                self._complaint = self._complaint or line.decode("utf-8", "replace")[:300]
            return
        task, text = labelled.groups()
        words = text.decode("ascii", "replace").split()
        said = words[1:] if len(words) == 3 and words[0] == self._order.marker.strip("@") else None
        if said and said[0] == "node":
            self._node_of[task] = said[1]
        elif (node := self._node_of.get(task)) in self.heard:
            heard = self.heard[node]
            heard.feed(
                stream, text.removesuffix(CONTINUED) if text.endswith(CONTINUED) else text + b"\n"
            )
            if heard.journal.done or (said and said[1].isdigit()):
                self._settle(node, "died", int(said[1]) if said else None)

    def _settle(self, node: str, ending: Ending, status: int | None) -> None:
        self._deliver(
            node, self._order.report(self.via(node), self.heard.pop(node), ending, status)
        )

    def _end(self, srun: Process) -> None:
        """Let srun end the job itself. Killed outright, it would leave the nodes allocated."""
        for grace_s in (0 if self.heard else 1.0, 2.0):
            end = time.monotonic() + grace_s
            while srun.status() is None and time.monotonic() < end:
                list(srun.exchange())
                PLATFORM.wait([srun], 0.02)
            if srun.status() is None:
                srun.ask_to_stop(signal.SIGTERM)
        srun.kill()
        srun.close()
