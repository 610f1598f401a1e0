"""Runs a program of a trial to its end. Nothing that it started outlives it, or kernodeck."""

import os
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kernodeck._fix.search.errors import Interrupted
from kernodeck._supervise.process import PLATFORM

KEPT_BYTES = 1 << 20
TICK_S = 0.05


@dataclass(frozen=True)
class Ended:
    status: int | None  # None: it ran out of time.
    output: str
    errors: str


def capture(
    argv: Sequence[str],
    env: Mapping[str, str],
    timeout_s: float,
    cancel: threading.Event,
    cwd: str | None = None,
) -> Ended:
    deadline, streams = time.monotonic() + timeout_s, {1: b"", 2: b""}
    process, status = PLATFORM.spawn(argv, env, cwd), None
    try:
        while not cancel.is_set() and time.monotonic() < deadline:
            status, arrived = process.status(), list(process.exchange())
            for number, data in arrived:
                streams[number] = (streams[number] + data)[-KEPT_BYTES:]
            if status is not None and not arrived:
                break
            PLATFORM.wait([process], TICK_S)
    finally:
        process.kill()
        process.close()
    if cancel.is_set():
        raise Interrupted
    output, errors = (text.decode(errors="replace") for text in streams.values())
    return Ended(status, output.replace(os.linesep, "\n"), errors.replace(os.linesep, "\n"))
