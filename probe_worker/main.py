"""Runs the job's probes in order."""

from __future__ import annotations

import gc
import json
import os
import sys
import time
from importlib import import_module

from probe_worker import protocol
from probe_worker.boot import crash_reporting, orphan_guard
from probe_worker.boot.channel import Channel
from probe_worker.errors import describe as describe
from probe_worker.protocol import Event, Job
from probe_worker.session import Session, Stop, or_none

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable, NoReturn, Sequence

    from probe_worker.boot.search_path import SearchPath


def run(marker: str, job_line: bytes, path: SearchPath) -> None:
    gc.disable()  # The process is short-lived, and collections slow `import torch` by a fifth.
    job, timing = protocol.received(json.loads(job_line))
    channel = Channel(marker, job.max_line, job.part)
    limit_s = timing.limit_s
    if limit_s is not None and timing.sent_at is not None:
        limit_s -= max(0.0, time.time() - timing.sent_at)
    session = Session(channel, job, path, time.monotonic() + (limit_s or 0))
    if timing.sentinel:
        session.orders = orphan_guard.start_sentinel(limit_s, job.takes_orders)
    _close_stdin()
    crash_reporting.enable(channel, limit_s)
    session.keep_alive()
    channel.send(Event.HELLO, pid=os.getpid())
    if job.elsewhere:
        path.leave_folder()
    run_to_the_end(session, job.stages)


def _close_stdin() -> None:
    """The parent keeps its end open, so a library that read from stdin would wait for good."""
    null = os.open(os.devnull, os.O_RDONLY)
    os.dup2(null, 0)
    os.close(null)


def run_to_the_end(session: Session, stages: Sequence[str]) -> NoReturn:
    job, stopped = session.job, False
    for stage in stages:
        if stage == "import":  # From here on, the user's folders come first again.
            for later in (*stages, *job.per_gpu_stages):
                load(job, later)
        passed = _run_stage(session, stage, load(job, stage))
        if not passed and stage not in job.dispensable:
            stopped = True
            break
    for stream in (sys.stdout, sys.stderr):
        or_none(lambda stream=stream: stream.flush())  # type: ignore[misc]
    orphan_guard.end_descendants()
    session.channel.send(Event.DONE)
    # No ordinary exit: torch can abort while Python shuts down, after a good backward().
    # A part's status tells its worker whether all its stages passed.
    os._exit(1 if stopped and session.channel.part is not None else 0)


def load(job: Job, stage: str) -> Callable[[Session], object]:
    module, function = job.probe_of(stage).rsplit(".", 1)
    probe: Callable[[Session], object] = getattr(import_module("probe_worker." + module), function)
    return probe


def _run_stage(session: Session, stage: str, probe: Callable[[Session], object]) -> bool:
    session.channel.send(Event.BEGIN, stage=stage)
    error: dict[str, object] | None = None
    try:
        probe(session)
    except Stop:
        error = {"type": "Stop"}
    except SystemExit as request:
        os._exit(request.code if isinstance(request.code, int) else int(request.code is not None))
    except BaseException as raised:
        error = describe(raised)
    session.channel.send(Event.END, stage=stage, error=error)
    return error is None
