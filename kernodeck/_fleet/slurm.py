"""Nodes through Slurm. One srun starts a task on each."""

import math
import os
import re
import signal
import time
from collections.abc import Mapping, Sequence

from kernodeck._fleet import slurm_nodes
from kernodeck._fleet.node_check import ANSWER_WITHIN_S, Answer, Dispatch, Unreached
from kernodeck._fleet.node_names import fold
from kernodeck._fleet.slurm_nodes import Chance, SlurmNode
from kernodeck._model import limits
from kernodeck._model.run import Ending
from kernodeck._supervise import launch
from kernodeck._supervise.process import PLATFORM, Process
from probe_worker.protocol import CONTINUED

MAX_LINE = 900  # srun cuts a labelled line at 1,024 bytes.
MAX_PENDING = 1 << 20
START_S = 2  # For srun to start the tasks, once it has the nodes.
# A label is a task's number. So each task names its node, and tells how Python ended.
TASK = 'echo "$0 node $SLURMD_NODENAME"; "$@"; printf "\\n%s exit %s\\n" "$0" $?'
_LABELLED = re.compile(rb" *(\d+): (.*)", re.S)


class Slurm:
    def __init__(self, nodes: Mapping[str, SlurmNode], options: Sequence[str]) -> None:
        self.nodes, self.options = nodes, options

    def via(self, node: str) -> tuple[str, ...]:
        return ("srun", *self.options, f"--nodelist={node}")

    def call(self, nodes: Sequence[str], dispatch: Dispatch) -> None:
        """One node that cannot be had blocks the allocation of all. So a refusal is followed by
        one more try, without the nodes that were in doubt."""
        chances = slurm_nodes.chances({node: self.nodes[node] for node in nodes}, self.options)
        tried = [node for node in nodes if chances[node] in (Chance.SURE, Chance.DOUBTFUL)]
        sure = [node for node in tried if chances[node] is Chance.SURE]
        refusal = tried and _Step(self, tried, dispatch).run()
        if refusal and sure and sure != tried and not dispatch.dialogue:
            tried = sure
            refusal = _Step(self, tried, dispatch).run()
        for node in tried if refusal else ():
            dispatch.deliver(node, Unreached(self.via(node), "no_allocation", str(refusal)))
        for node in sorted(set(nodes) - set(tried)):
            state = self.nodes[node].state
            if chances[node] is Chance.ELSEWHERE or state == "idle":
                why = "they lie outside the current job, or the reservations keep them apart"
                dispatch.deliver(node, Unreached(self.via(node), "no_allocation", why))
            else:
                dispatch.deliver(node, Unreached(self.via(node), "node_state", state))


class _Step:
    def __init__(self, slurm: Slurm, nodes: Sequence[str], dispatch: Dispatch) -> None:
        request, self._cancel, self._deliver, self._dialogue = dispatch
        self._slurm, self._request = slurm, request
        self._marker = request.marker.strip("@")
        self._running = {node: request.transcript() for node in nodes}  # Until each has answered.
        self._node_of: dict[bytes, str] = {}
        self._pending = {1: b"", 2: b""}
        self._complaint = ""
        # A dialogue follows the nodes' own checks, whose job may still be completing there.
        completing_s = math.ceil(request.plan.timeout) if dispatch.dialogue else 0
        self._connect_s = limits.CONNECT_S + completing_s
        self._limit_s = self._connect_s + request.limit_s + ANSWER_WITHIN_S

    def run(self) -> str | None:
        """Returns Slurm's words if it started nothing. No answer has then been delivered."""
        try:
            srun = PLATFORM.spawn(self._command(), os.environ, None)
        except OSError as error:
            return f"srun cannot be run: {error.strerror}"
        try:
            srun.send(self._request.request(MAX_LINE))
            self._read_until(srun, time.monotonic() + self._limit_s)
        finally:
            self._end(srun)
        if self._complaint and not self._node_of and not self._cancel.is_set():
            return self._complaint
        for node in list(self._running):
            self._settle(node, "interrupted" if self._cancel.is_set() else "timeout", None)
        return None

    def _command(self) -> list[str]:
        request, options, count = self._request, self._slurm.options, len(self._running)
        nodes = [self._slurm.nodes[node] for node in self._running]
        return [
            "srun",
            f"--time={math.ceil(self._limit_s / 60) + 1}",
            "--job-name=kernodeck",
            *slurm_nodes.resources(nodes, request.plan, options),
            *options,
            *(f"--nodelist={fold(self._running)}", f"--nodes={count}", f"--ntasks={count}"),
            *("--ntasks-per-node=1", "--label", "--kill-on-bad-exit=0", "--wait=0"),
            f"--immediate={self._connect_s - START_S}",
            *("/bin/sh", "-c", TASK, self._marker),
            *launch.far_side(request.target, shell=True),
        ]

    def _read_until(self, srun: Process, deadline: float) -> None:
        while self._running and time.monotonic() < deadline and not self._cancel.is_set():
            ended, arrived = srun.status() is not None, list(srun.exchange())
            for stream, data in arrived:
                *lines, rest = (self._pending[stream] + data).split(b"\n")
                self._pending[stream] = rest[-MAX_PENDING:]
                for line in lines:
                    self._read_line(stream, line)
            if ended and not arrived:
                return
            if self._dialogue and not arrived:  # srun gives its stdin to every task.
                srun.send(b"".join(dict.fromkeys(self._dialogue(self._running).values())))
            PLATFORM.wait([srun], 0.05)

    def _read_line(self, stream: int, line: bytes) -> None:
        labelled = _LABELLED.fullmatch(line)
        if labelled is None:
            if b"error" in line and not self._node_of:
                self._complaint = self._complaint or line.decode("utf-8", "replace")[:300]
            return
        task, text = labelled.groups()
        words = text.decode("ascii", "replace").split()
        key, value = words[1:] if len(words) == 3 and words[0] == self._marker else ("", "")
        if key == "node":
            self._node_of[task] = value
        elif (node := self._node_of.get(task)) in self._running:
            transcript = self._running[node]
            piece = text.removesuffix(CONTINUED) if text.endswith(CONTINUED) else text + b"\n"
            transcript.feed(stream, piece)
            status = int(value) if value.isdigit() else None
            if transcript.journal.done or status is not None:
                self._settle(node, "died", status)

    def _settle(self, node: str, ending: Ending, status: int | None) -> None:
        self._deliver(node, Answer(self._slurm.via(node), self._running.pop(node), ending, status))

    def _end(self, srun: Process) -> None:
        """Let srun end the job itself. Killed outright, it would leave the nodes allocated."""
        for grace_s in (0 if self._running else 1.0, 2.0):
            end = time.monotonic() + grace_s
            while srun.status() is None and time.monotonic() < end:
                list(srun.exchange())
                PLATFORM.wait([srun], 0.02)
            if srun.status() is None:
                srun.ask_to_stop(signal.SIGTERM)
        srun.kill()
        srun.close()
