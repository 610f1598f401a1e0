"""Keeps watch over the running command, and says whether it still makes progress."""

import os
import signal
import sys
import time
from collections.abc import Collection
from contextlib import suppress

import psutil

from kernodeck._jobs.watching.process_files import ProcessFiles
from kernodeck._jobs.watching.relay import Relay
from kernodeck._jobs.watching.signals import Signals
from kernodeck._jobs.watching.unwatched import UnwatchedSearch
from kernodeck._jobs.watching.watch_folder import WatchFolder
from kernodeck._jobs.watching.writing import Writing
from kernodeck._supervise.process import Command
from kernodeck._supervise.tree import Tree
from probe_worker.files import read

TICK_S = 0.05
STARTUP_S = 120  # Starting Python and importing torch take no steps, and are slow on a cold disk.
UNLOADING_S = 30  # Nor does Python show progress while it unloads torch at its end.
SAVE_S = 1800  # Inside torch.save, so much time may pass between two writes.
CRASH_S = 30  # Our own crash handler needs a moment. After this long it is stuck.
LAST_RANKS_S, LAST_HELPERS_S = 10, 1  # How long processes get to follow the command's own end.
STACKS_S = 3
PAUSE_S = 5  # A longer gap between two ticks means that we were stopped, as by Ctrl-Z.
LOOKS = 5  # For writes, in each stretch that must be free of them.


class Watchdog:
    def __init__(
        self, command: Command, folder: WatchFolder, relay: Relay, signals: Signals
    ) -> None:
        self.command, self.folder, self._relay, self._signals = command, folder, relay, signals
        self.tree = Tree(command.root_pid)
        self.tree.add(command.pid)
        self.unwatched = UnwatchedSearch(folder.path)
        self._writing = Writing(folder.path)
        self.status: int | None = None
        self.started_at = self.ticked_at = self._search_at = time.monotonic()
        self._stepped_at = self._printed_at = self._unseen_at = self.started_at
        self._position: object = None
        self._printed = 0
        self.members: set[psutil.Process] = set()  # These are never taken for daemons.

    @property
    def since_step_s(self) -> float:
        """Since any process began or finished a phase or a collective, imported, or started."""
        return self.ticked_at - self._stepped_at

    @property
    def since_progress_s(self) -> float:
        """Output counts here too, and so does writing much data."""
        return self.ticked_at - max(
            self._stepped_at, self._printed_at, self._writing.transferred_at
        )

    @property
    def since_transfer_s(self) -> float:
        return self.ticked_at - self._writing.transferred_at

    @property
    def is_saving(self) -> bool:
        return any(files.open_phase == "save" for files in self.folder.running)

    def tick(self) -> None:
        """Wait a moment, and take in what has happened."""
        if self.status is None:
            self.status = self.command.status(TICK_S)
        else:
            time.sleep(TICK_S)
        self.folder.poll(self.command.pid)
        self._relay.read_back()
        self._note_progress()
        self._look_for_unwatched()
        if self._relay.follow_terminal() and sys.platform != "win32":
            # The terminal's own signal may have come before our copy of it had the new size.
            self.tree.send(signal.SIGWINCH, os.getpgrp())
        if self._signals.wants_pause and self._command_is_stopped():
            self._signals.pause_if_wanted()
        self._free_from_our_crash_handler()

    def _command_is_stopped(self) -> bool:
        with suppress(psutil.Error):
            return psutil.Process(self.command.pid).status() == psutil.STATUS_STOPPED
        return False

    def _free_from_our_crash_handler(self) -> None:
        """The handler that names a crash's library can deadlock, where the process would have died.

        A process that dumps its core is past that handler, and one in a debugger is the user's.
        """
        for files in self.folder.running:
            if files.crashed_at and self.ticked_at - files.crashed_at > CRASH_S:
                status = read(f"/proc/{files.pid}/status") or ""
                if "CoreDumping:\t0" in status and "TracerPid:\t0" in status:
                    self._signal({files.pid}, getattr(signal, "SIGKILL", signal.SIGTERM))

    def _note_progress(self) -> None:
        now, running = time.monotonic(), self.folder.running
        position = (self.folder.ever_watched, [files.live_progress for files in running])
        importing = any(f.open_phase == "import" and now - f.found_at < STARTUP_S for f in running)
        unloading = any((files.unloading_s or UNLOADING_S) < UNLOADING_S for files in running)
        is_excused = importing or unloading or self._relay.held_up
        was_paused = now - self.ticked_at > PAUSE_S
        if position != self._position or is_excused or was_paused:
            self._position, self._stepped_at = position, now
        if self._relay.received != self._printed:
            self._printed, self._printed_at = self._relay.received, now
        self.ticked_at = now

    def _look_for_unwatched(self) -> None:
        """Listing the machine's processes is slow, so it is done less often as the job goes on."""
        watched = {files.pid for files in self.folder.processes}
        self.unwatched.forget(watched)
        if self.ticked_at >= self._search_at:
            pause_s = min(0.2 + (self.ticked_at - self.started_at) / 10, 10)
            self._search_at = self.ticked_at + pause_s
            self.unwatched.look(self.tree.alive(), watched)

    def was_in_sight_for(self, seconds: float) -> bool:
        """Whether no work can have gone on, for so long, where the hooks do not reach."""
        has_torch = any("torch" in files.facts for files in self.folder.running)
        watched = {files.pid for files in self.folder.processes}
        if self.unwatched.look(self.attached(), watched, has_torch) or self.folder.lost_sight:
            self._unseen_at = self.ticked_at
        return self.ticked_at - self._unseen_at > seconds

    def look_for_writes(self, lull_s: float) -> bool:
        """Call it at each tick. Returns whether it was time for a look."""
        is_due = self.ticked_at - self._writing.looked_at >= min(lull_s / LOOKS, 1)
        if is_due:
            self._writing.look(self.attached())
        return is_due

    def has_written_within(self, lull_s: float) -> bool:
        """As of the last look."""
        idle_s = self._writing.looked_at - self._writing.wrote_at
        return idle_s <= (SAVE_S if self.is_saving else lull_s)

    def attached(self) -> list[psutil.Process]:
        """Its processes, less the daemons: those that have left both their parent and our session."""
        alive, parents, daemons = self.tree.alive(), {}, set()
        pids = {process.pid for process in alive}
        own = {self.command.pid, *(one.pid for one in self.members)}
        own |= {files.pid for files in self.folder.running if files.has_joined}
        for process in alive:
            with suppress(psutil.Error, OSError):
                parents[process.pid] = parent = process.ppid()
                if parent not in pids and process.pid not in own and _has_left_us(process.pid):
                    daemons.add(process.pid)
        while children := {pid for pid, parent in parents.items() if parent in daemons} - daemons:
            daemons |= children
        return [process for process in alive if process.pid not in daemons]

    def _signal(self, pids: Collection[int], number: int) -> None:
        """The id in a process's file is trusted only if that process is below the command."""
        for process in self.tree.alive():
            if process.pid in pids:
                with suppress(psutil.Error):
                    process.send_signal(number)

    def gather_stacks(self) -> None:
        """Have each process write down where it is. It goes on running."""
        word, running = self.folder.request_snapshots(), self.folder.running
        dumps = {files: files.stack_dumps for files in running if files.dumps_on_request}
        if sys.platform != "win32":
            self._signal({files.pid for files in dumps}, signal.SIGURG)

        def has_answered(files: ProcessFiles) -> bool:
            has_stack = files.stack_dumps > dumps.get(files, -1)
            has_thread = sys.platform == "win32" or files.has_joined
            return has_stack and (not has_thread or files.snapshot().get("answers") == word)

        deadline = time.monotonic() + STACKS_S
        while time.monotonic() < deadline and not all(map(has_answered, self.folder.running)):
            time.sleep(TICK_S)
            self.folder.poll(self.command.pid)
        self.folder.poll(self.command.pid)  # A stack is written in several pieces.

    def wait_for_the_rest(self) -> None:
        """Once the command has exited. Those that do not follow it soon go on, as without us."""
        has_ranks = any(files.has_joined for files in self.folder.running)
        deadline = time.monotonic() + (LAST_RANKS_S if has_ranks else LAST_HELPERS_S)
        while self.tree.alive() and time.monotonic() < deadline:
            self.tick()


def _has_left_us(pid: int) -> bool:
    if sys.platform != "win32":
        return os.getsid(pid) != os.getsid(0)
    return False
