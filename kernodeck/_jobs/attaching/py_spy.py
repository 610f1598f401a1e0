"""Python stacks from outside. With --nonblocking, py-spy only reads the process's memory."""

import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
from collections import Counter, defaultdict
from subprocess import DEVNULL, PIPE
from typing import Any

import orjson

from kernodeck._model.live_job import NoStack, Thread
from kernodeck._model.run import Frame
from kernodeck._ranks.rank_stacks import since_the_fork

START_LIMIT_S = 3
MAX_FRAMES = 200
# One sample elsewhere may be a thread that only woke up to look at a clock or a queue.
MIN_SAMPLES_ELSEWHERE = 2
# Inside these, Python goes round a loop while it only waits. That is no movement.
POLLING = re.compile(
    r"\([^;]*(elastic.rendezvous|filelock.|file_baton\.py).*|_store_based_barrier.*"
)
_running: set[subprocess.Popen[bytes]] = set()


class NoStackError(Exception):
    def __init__(self, reason: NoStack) -> None:
        self.reason = reason


def _find_program() -> str | None:
    """pipx and uv put only kernodeck's own script on PATH."""
    schemes = (sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user"))
    ours = os.pathsep.join(sysconfig.get_path("scripts", scheme) for scheme in schemes)
    return shutil.which("py-spy", path=ours) or shutil.which("py-spy")


PROGRAM = _find_program()  # Before any thread starts: sysconfig's first use is not thread-safe.


def _run(action: str, pid: int, *options: str, seconds: float = 0) -> bytes:
    if PROGRAM is None:
        raise NoStackError("no_py_spy")
    command = [PROGRAM, action, "--nonblocking", "--pid", str(pid), *options]
    try:
        spy = subprocess.Popen(command, stdin=DEVNULL, stdout=PIPE, stderr=PIPE)
    except OSError:
        raise NoStackError("unreadable") from None
    _running.add(spy)
    try:
        answer, errors = spy.communicate(timeout=seconds + START_LIMIT_S)
    except subprocess.TimeoutExpired:
        spy.kill()
        raise NoStackError("unreadable") from None
    finally:
        _running.discard(spy)
    if spy.returncode:
        refused = re.search(rb"(?i)permission|requires root|is denied", errors)
        raise NoStackError("no_permission" if refused else "unreadable")
    return answer


def end_all() -> None:
    """End each py-spy that was started here and still runs."""
    for spy in list(_running):
        spy.kill()


def _dump(pid: int, *options: str) -> list[dict[str, Any]]:
    """Its threads, the main one first."""
    try:
        threads = orjson.loads(_run("dump", pid, "--json", *options))
    except orjson.JSONDecodeError:
        raise NoStackError("unreadable") from None
    # The oldest thread is listed last. It has no name if the program never imported threading.
    threads.reverse()
    return sorted(threads, key=lambda thread: thread["thread_name"] != "MainThread")


def threads_of(pid: int) -> tuple[Thread, ...]:
    return tuple(Thread(t["thread_name"] or "", _frames(t["frames"])) for t in _dump(pid))


def _frames(given: list[dict[str, Any]]) -> tuple[Frame, ...]:
    return since_the_fork(Frame(f["filename"], f["line"], f["name"]) for f in given[:MAX_FRAMES])


def spawn_index(pid: int) -> int | None:
    """The number that torch.multiprocessing.spawn gave this process. No variable holds it."""
    frames = (frame for thread in _dump(pid, "--locals")[:1] for frame in thread["frames"])
    arguments = (v for frame in frames if frame["name"] == "_wrap" for v in frame["locals"] or ())
    numbers = [str(value["repr"]) for value in arguments if value["name"] == "i"]
    return int(numbers[-1]) if numbers and numbers[-1].isdecimal() else None


def movement(pid: int, seconds: int, rate: int) -> tuple[bool, bool]:
    """Whether the main thread's stack changes in that time, and whether another thread's does.

    A job on a GPU spends most of each step at one line, so two dumps would often be alike.
    """
    with tempfile.TemporaryDirectory(prefix="kernodeck-") as folder:
        path = os.path.join(folder, "samples")
        options = ["--idle", "--threads", "--format", "raw", "--output", path]
        _run("record", pid, *options, f"--rate={rate}", f"--duration={seconds}", seconds=seconds)
        with open(path, encoding="utf-8", errors="replace") as file:
            lines = file.read().splitlines()
    # A line is "thread (ID): NAME;FRAME;FRAME COUNT".
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for line in lines:
        stack, _, count = line.rpartition(" ")
        if count.isdecimal():
            counts[stack.partition(";")[0]][POLLING.sub("", stack)] += int(count)
    moved = {
        t
        for t, seen in counts.items()
        if seen.total() - max(seen.values()) >= MIN_SAMPLES_ELSEWHERE
    }
    main = {t for t in counts if t.endswith(": MainThread") or ":" not in t}
    return bool(moved & main), bool(moved - main)
