"""Whether a worker of an earlier check is still there, as one stuck in a driver can be."""

import os
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from kernodeck._supervise.bounded import bounded

DYING_S = 0.5  # A worker that was killed a moment ago gets this long to go.
CLOCK_SLACK_S = 3.0


@dataclass(frozen=True)
class Started:
    pid: int = 0  # It leads a process group, which holds its forks too.
    at: float = 0.0
    timeout_s: float = 0.0


def any_alive(workers: Sequence[Started]) -> bool:
    end = time.monotonic() + DYING_S
    try:
        while bounded(lambda: any(map(_lives, workers)), 2 * DYING_S):
            if time.monotonic() > end:
                return True
            time.sleep(0.05)
    except TimeoutError:
        return True
    return False


def _lives(worker: Started) -> bool:
    if worker.pid <= 1:
        return False
    if sys.platform != "win32":
        try:
            os.killpg(worker.pid, 0)
        except OSError:
            return False
    import psutil

    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            if _group_of(pid) == worker.pid:
                process = psutil.Process(pid)
                # An id is used again in time, so its start must fit too.
                age_s = process.create_time() - worker.at
                ours = -CLOCK_SLACK_S <= age_s <= worker.timeout_s + CLOCK_SLACK_S
                if ours and process.status() != psutil.STATUS_ZOMBIE:
                    return True
    return False


def _group_of(pid: int) -> int:
    if sys.platform == "win32":
        return pid
    else:
        return os.getpgid(pid)
