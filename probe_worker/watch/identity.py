"""Which process this is, in which interpreter, and what its launcher's variables say of it."""

from __future__ import annotations

import os
import sys
import time
from binascii import crc32

from probe_worker.boot.search_path import SearchPath
from probe_worker.protocol import Job
from probe_worker.session import Session
from probe_worker.stages import environment, interpreter, requirements, stack
from probe_worker.watch.guard import entries_of
from probe_worker.watch.launchers import launcher_facts
from probe_worker.watch.outbox import Outbox

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def introduce(outbox: Outbox) -> None:
    arguments = getattr(sys, "argv", None) or ["-c"]  # Python 3.7 sets them only later.
    outbox.send("hello", pid=os.getpid())
    outbox.facts(
        "process",
        pid=os.getpid(),
        parent_pid=os.getppid(),
        started_at=time.time(),
        arguments_crc=crc32(ascii(getattr(sys, "orig_argv", arguments)).encode()),
        runs_a_script=arguments[0] != "-c",
        **launcher_facts(os.environ),
    )


class _WithoutOurFolder:
    """Passes facts on, with PYTHONPATH as the user set it."""

    def __init__(self, outbox: Outbox, folder: str) -> None:
        self._outbox, self._folder = outbox, folder

    def send(self, event: str, **fields: Any) -> None:
        variables = fields.get("data", {}).get("variables", {})
        entries = variables.pop("PYTHONPATH", self._folder).split(os.pathsep)
        if entries != [self._folder]:
            variables["PYTHONPATH"] = os.pathsep.join(e for e in entries if e != self._folder)
        self._outbox.send(event, **fields)


def describe_interpreter(outbox: Outbox, folder: str) -> None:
    """The same facts as a check gathers, so that the same rules can judge them."""
    interpreter.describe(_session(_WithoutOurFolder(outbox, folder)))


def describe_packages(outbox: Outbox) -> None:
    environment.describe(_session(outbox))


def describe_callers(outbox: Outbox, error: BaseException) -> None:
    """What the packages in the traceback require. A library often wraps the telling exception."""
    chain = filter(None, (error.__cause__, error))
    entries = (entry for link in chain for entry in reversed(entries_of(link.__traceback__)))
    paths = [entry.tb_frame.f_code.co_filename for entry in entries]
    outbox.facts("requirements", of_callers=requirements.declared_by_owners(paths))
    stack.describe(_session(outbox))


def _session(channel: Any) -> Session:
    return Session(channel, Job(()), SearchPath(list(sys.path), [], set()), float("inf"))


def release_of(torch: Any) -> tuple[int, ...]:
    """Such as (2, 3)."""
    return tuple(map(int, torch.__version__.split(".")[:2]))


def has_compiled() -> bool:
    """Whether torch.compile has made a graph, inside which the hooks see nothing."""
    dynamo = sys.modules.get("torch._dynamo.utils")
    return bool(dynamo and dynamo.counters.get("stats", {}).get("unique_graphs"))
