"""A process as a rank of a distributed job: its number, and snapshots of what it waits for.

A snapshot holds the rank's latest collectives, from torch's flight recorder, the stack of its main
thread, and the exception that this thread is handling. A thread of ours takes one when the rank
has been quiet for unusually long, or when the parent asks.
"""

from __future__ import annotations

import _thread
import functools
import json
import os
import sys
import time

from probe_worker.watch import other_thread
from probe_worker.watch.flight_recorder import groups_in
from probe_worker.watch.guard import if_possible
from probe_worker.watch.identity import release_of
from probe_worker.watch.recorder import Recorder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    Reader = Callable[..., bytes]

TICK_S = 0.25
MIN_QUIET_S, MAX_QUIET_S = 1.0, 60.0
MAX_GROUPS = 8
LOCK_WAIT_S = 2.0
RECORDER_SIZE, RECORDS_BY_DEFAULT = "2000", (2, 7)  # The size is that release's own default.


class Rank:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._outbox = recorder, recorder.outbox
        self._c10d: Any = None  # Set while the process is in a process group.
        self._main_thread = _thread.get_ident()
        self._lock = _thread.allocate_lock()  # Held while a snapshot is taken.
        self._has_thread = self._finished = False
        self._groups: list[dict[str, object]] = []
        if sys.platform == "win32":
            self._start_thread()  # There is no signal with which to ask for a stack.

    def forked(self) -> None:
        self._c10d, self._groups, self._main_thread = None, [], _thread.get_ident()
        self._lock, self._has_thread = _thread.allocate_lock(), False

    def joining(self) -> None:
        """Turn NCCL's flight recorder on. Later releases warn of this variable's name."""
        self._recorder.wake()
        if release_of(self._recorder.torch) < RECORDS_BY_DEFAULT:
            os.environ.setdefault("TORCH_NCCL_TRACE_BUFFER_SIZE", RECORDER_SIZE)

    def joined(self, c10d: Any) -> None:
        self._recorder.wake()
        size = c10d.get_world_size()
        self._outbox.facts("process", joined_as=c10d.get_rank(), world_size=size)
        self._outbox.facts("program", in_flight=None)  # It has got over that.
        self._c10d = c10d
        self._start_thread()

    def leaving(self) -> None:
        """A rank that has raised often leaves the group in a `finally`, which fails the others."""
        self._recorder.note_exception_in_flight()
        self._outbox.facts("process", left_at=time.time())
        self.snapshot()

    def finish(self) -> None:
        if not self._finished:
            self.snapshot()
        # Our thread must not be inside torch while Python shuts down.
        if self._lock.acquire(timeout=LOCK_WAIT_S):
            self._finished = True
            self._lock.release()

    def _start_thread(self) -> None:
        if not self._has_thread:
            self._has_thread = True
            other_thread.start(self._keep_watch)

    def _keep_watch(self) -> None:
        """Reading the whole recorder takes some 60 ms, so slow steps must not cause it each time."""
        progress, changed_at, patience_s = b"", time.monotonic(), MIN_QUIET_S
        answered, is_current = self._outbox.snapshot_request(), False
        while True:
            time.sleep(TICK_S)
            with self._lock:
                if self._finished:
                    return
                if_possible(self._post_collectives)
                quiet_s = time.monotonic() - changed_at
                if progress != self._outbox.progress.position():
                    progress, changed_at = self._outbox.progress.position(), time.monotonic()
                    # Starting up is always slow.
                    if is_current and self._recorder.timeline.steps > 1:
                        patience_s = min(max(patience_s, 2 * quiet_s), MAX_QUIET_S)
                    quiet_s, is_current = 0.0, False
                request = self._outbox.snapshot_request()
                is_due = quiet_s > patience_s and not is_current
                if request != answered or (is_due and not self._recorder.gpus.captures):
                    answered, is_current = request, True
                    if_possible(self._write_snapshot, request)

    def snapshot(self) -> None:
        if self._has_thread and self._lock.acquire(timeout=LOCK_WAIT_S):
            try:
                if_possible(self._write_snapshot, self._outbox.snapshot_request())
            finally:
                self._lock.release()

    def let_a_snapshot_finish(self) -> None:
        """Before a CUDA graph is captured. Later snapshots know of the capture."""
        if self._lock.acquire(timeout=LOCK_WAIT_S):
            self._lock.release()

    def _write_snapshot(self, request: bytes) -> None:
        if_possible(self._post_collectives)
        # By the position, the parent knows whether the rank has moved on since.
        position = self._outbox.progress.position().hex()
        snapshot: dict[str, object] = {"answers": request.decode("ascii"), "position": position}
        if _thread.get_ident() != self._main_thread and other_thread.is_readable():
            snapshot["frames"] = other_thread.look(self._main_thread, other_thread.described)
            snapshot["in_flight"] = if_possible(self._exception_in_flight)
        groups = if_possible(self._read_groups)
        if groups is None:  # Earlier collectives must not pass for its latest.
            snapshot["position"] = None
        self._groups = groups or self._groups
        self._outbox.replace_snapshot({**snapshot, "groups": self._groups})

    def _exception_in_flight(self) -> dict[str, object] | None:
        error = other_thread.handled_exception(self._main_thread)
        return self._recorder.exceptions.described(error) if isinstance(error, Exception) else None

    def _readers(self) -> tuple[list[Reader], list[Reader]]:
        """Of gloo's recorder, and of NCCL's. They are private and differ between releases."""
        if self._c10d is None or not self._c10d.is_initialized():
            return [], []
        native = self._recorder.torch._C._distributed_c10d
        generic = getattr(native, "_dump_fr_trace_json", None)
        of_nccl: list[Reader | None] = []
        if "nccl" in str(self._c10d.get_backend()) or self._recorder.gpus.started():
            of_nccl.append(getattr(native, "_dump_nccl_trace_json", None))
            of_nccl.append(generic and functools.partial(generic, backend="nccl"))
        return [generic] if generic else [], list(filter(None, of_nccl))

    def _post_collectives(self) -> None:
        of_gloo, of_nccl = self._readers()
        count = _count_collectives(of_gloo + of_nccl)
        if count:
            self._outbox.progress.post_collectives(count)

    def _dumps_with_entries(self) -> list[dict[str, Any]] | None:
        """None if that could harm the job: torch queries the event of each unfinished collective.

        That ruins a capture, and opens a context on the thread's device, which at first is GPU 0.
        """
        gpus, (of_gloo, of_nccl) = self._recorder.gpus, self._readers()
        if gpus.captures:
            return None
        index = gpus.safe_to_select()
        if index is None:  # Only torch's native code may have started CUDA, as barrier() does.
            return None if _count_collectives(of_nccl) else _dumps(of_gloo, with_entries=True)
        with gpus.started().device(index):
            return _dumps(of_gloo + of_nccl, with_entries=True)

    def _read_groups(self) -> list[dict[str, object]] | None:
        """The collectives of the process groups that were used last."""
        dumps = self._dumps_with_entries()
        return None if dumps is None else groups_in(dumps)[-MAX_GROUPS:]


def _dumps(readers: list[Reader], with_entries: bool) -> list[dict[str, Any]]:
    texts = (if_possible(read, with_entries, False) for read in readers)
    return [json.loads(text) for text in texts if text]


def _count_collectives(readers: list[Reader]) -> int:
    """This reaches no GPU."""
    dumps = _dumps(readers, with_entries=False)
    groups = (group for dump in dumps for group in dump.get("pg_status", {}).values())
    return sum(int(group["last_enqueued_collective"]) for group in groups)
