"""Starts the user's command on Linux and macOS, so that it runs as it would without us.

The command stays in our process group and session. So it has our terminal, and Ctrl-C, Ctrl-Z and
a resize reach it directly. Its parent is the keeper, a fork of kernodeck that does the little on
which the job's life depends:

- It passes kernodeck's signals on. That includes SIGKILL, which it infers when kernodeck has gone
  without a word.
- Once kernodeck has gone, for whatever reason, it relays the output of the processes that are left.
- It adopts the command's orphans, so that they can be found.
"""

import ctypes
import faulthandler
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe

from kernodeck._supervise import passing_on
from kernodeck._supervise.copying import CHUNK, copy, write_all
from kernodeck._supervise.process import Start
from kernodeck._supervise.tree import Tree

assert sys.platform != "win32"

PR_SET_CHILD_SUBREAPER = 36
POLL_S = 0.02
START_S = 120
LAST_PROCESSES_S = 3
LET_GO = None  # kernodeck's last message. Any other is a source whose reader has left.


class Command:
    def __init__(self, start: Start) -> None:
        """Call this before starting any thread."""
        self._witness = passing_on.Witness(start.caught.numbers)
        self._keeper, theirs = Pipe()
        last_words, self._crash_report = os.pipe()
        self.root_pid = os.fork()
        if self.root_pid == 0:
            try:
                _Keeper(theirs, start, last_words).live(self._witness)
            finally:
                os._exit(0)
        theirs.close()
        os.close(last_words)
        faulthandler.enable(self._crash_report)  # By this the keeper tells a crash from a kill.
        self._status: int | None = None
        started = self._keeper.recv() if self._keeper.poll(START_S) else TimeoutError()
        if isinstance(started, OSError):
            self.close()
            raise started
        self.pid: int = started
        self._itself = Tree(self.pid)
        self._itself.add(self.pid)

    def status(self, wait_s: float) -> int | None:
        if self._status is None and self._keeper.poll(wait_s):
            try:
                self._status = self._keeper.recv()
            except (EOFError, OSError):
                if not any(process.pid == self.pid for process in self._itself.alive()):
                    raise ChildProcessError("the command's parent was killed") from None
                time.sleep(wait_s)  # Its output still passes through us.
        return self._status

    def reader_left(self, source: int) -> None:
        with suppress(OSError):
            self._keeper.send(source)

    def close(self) -> None:
        with suppress(OSError):
            self._keeper.send(LET_GO)
        self._keeper.close()
        faulthandler.disable()
        os.close(self._crash_report)
        self._witness.close()


class _Keeper:
    """It has kernodeck's signal handlers, so only SIGKILL ends it early."""

    def __init__(self, parent: Connection, start: Start, last_words: int) -> None:
        self._parent, self._start, self._last_words = parent, start, last_words
        self._routes = {source: os.dup(to) for source, to in start.routes.items()}
        self._running_pid: int | None = None

    def live(self, witness: passing_on.Witness) -> None:
        start, group = self._start, os.getpgrp()
        signal.set_wakeup_fd(-1)
        for number in start.caught.ignored:
            signal.signal(number, signal.SIG_IGN)
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        out, err = start.outputs
        try:
            # Descriptors that kernodeck inherited are passed on: MPI and make rely on theirs.
            child = subprocess.Popen(
                start.argv, stdout=out, stderr=err, env=start.env, close_fds=False
            )
        except OSError as error:
            self._parent.send(error)
            return
        self._running_pid = child.pid
        os.setsid()
        own = (2, self._parent.fileno(), self._last_words, start.caught.source, *witness.fds)
        _close_all_but(*own, *self._routes, *self._routes.values())
        was_let_go = self._serve(
            passing_on.Forwarder(start.caught.source, witness, child.pid, group)
        )
        if not was_let_go:
            self._stand_in()
        _close_all_but(*self._routes, *self._routes.values())
        self._relay()
        if not was_let_go:
            self._remove_the_folder()

    def _serve(self, forwarder: passing_on.Forwarder) -> bool:
        """Returns whether kernodeck has let go of the command, and not just vanished."""
        with suppress(EOFError, OSError):
            self._parent.send(self._running_pid)
            while True:
                self._reap()
                if self._running_pid:
                    forwarder.work()
                if self._parent.poll(POLL_S):
                    if (source := self._parent.recv()) is LET_GO:
                        return True
                    os.close(source)
                    os.close(self._routes.pop(source))
        return False

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._running_pid:
                    self._running_pid = None
                    self._parent.send(os.waitstatus_to_exitcode(ended[1]))

    def _stand_in(self) -> None:
        """A kill was meant for the command. A crash is kernodeck's own affair."""
        if report := os.read(self._last_words, CHUNK):
            write_all(b"kernodeck: kernodeck crashed. The job goes on unwatched.\n" + report, 2)
        elif self._running_pid:
            with suppress(OSError):
                os.kill(self._running_pid, signal.SIGKILL)

    def _relay(self) -> None:
        threads = [threading.Thread(target=copy, args=route) for route in self._routes.items()]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    def _remove_the_folder(self) -> None:
        """While a process has the name on its PYTHONPATH, another user must not take it."""
        tree, deadline = Tree(os.getpid()), time.monotonic() + LAST_PROCESSES_S
        while tree.alive() and time.monotonic() < deadline:
            time.sleep(POLL_S)
        shutil.rmtree(self._start.folder, ignore_errors=True)
        if tree.alive():
            os.mkdir(self._start.folder, 0o700)


def _close_all_but(*kept: int) -> None:
    """Holding an end of a pipe would hide from each side that the other has closed it."""
    for fd in {int(name) for name in os.listdir("/dev/fd")} - set(kept):
        with suppress(OSError):  # The listing had one of its own.
            os.close(fd)
