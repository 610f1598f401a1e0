"""One run of the user's command, from its start to the evidence about it."""

import re
import signal
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from kernodeck._collect.shell import current_shell
from kernodeck._commands.run import signals as receiving
from kernodeck._commands.run.command_line import resolve
from kernodeck._commands.run.relay import Relay
from kernodeck._commands.run.roles import with_roles
from kernodeck._commands.run.watch_folder import WatchFolder
from kernodeck._commands.run.watchdog import STARTUP_S, Watchdog
from kernodeck._diagnose.fixes.shell import quote
from kernodeck._model.frozen import frozen
from kernodeck._model.job import Job, JobEvidence, Process, Quiet
from kernodeck._model.plan import Target, UsageError
from kernodeck._supervise.launch import LaunchError, inherited
from kernodeck._supervise.process import PLATFORM, start_command
from probe_worker.files import read

SNAPSHOT_EVERY_S = 0.5
SNAPSHOT_SHARE = 0.1  # With many ranks, at most this share of our time goes into snapshots.


@frozen
class Runner:
    target: Target
    python_was_named: bool
    stall_s: float | None
    sync: bool
    locate: bool
    requires_gpu: bool
    stdout_to: int
    signals: receiving.Signals
    on_quiet: Callable[[Quiet], None]
    on_snapshot: Callable[[JobEvidence], None] | None = None

    def run(self, argv: Sequence[str], stop_when: Callable[[], bool] | None = None) -> "Attempt":
        """Raises LaunchError if the Python that is to run a script cannot be started."""
        attempt = Attempt(self, argv, stop_when)
        attempt.complete()
        return attempt

    def command_with_locate(self, argv: Sequence[str]) -> str:
        options = ["--python", self.target.python] if self.python_was_named else []
        for name, value in self.target.env.items():
            options += ["--env", name if name in inherited(self.target) else f"{name}={value}"]
        words = ["kernodeck", "run", "--locate", *options, "--", *argv]
        return " ".join(quote(word, current_shell()) for word in words)


def _oom_kills() -> int:
    """Unlike the kernel's log, this counter needs no permission."""
    found = re.search(r"^oom_kill (\d+)", read("/proc/vmstat") or "", re.MULTILINE)
    return int(found[1]) if found else 0


class Attempt:
    def __init__(
        self, how: Runner, argv: Sequence[str], stop_when: Callable[[], bool] | None
    ) -> None:
        self._how, self._stop_when = how, stop_when
        self.line = resolve(argv, how.target, how.python_was_named)
        self._locate_command = how.command_with_locate(argv)
        self.was_stopped = False  # By `stop_when`.
        self._has_stalled = self._left_running = False
        self._quiet: Quiet | None = None
        self._snapshot_due = 0.0
        self._earlier_oom_kills = _oom_kills()
        self.evidence = JobEvidence(how.target)
        self.status: int | None = None  # As a shell gives it.

    def complete(self) -> None:
        how, relay = self._how, Relay(self._how.stdout_to)
        self._relay = relay
        settings = {
            "sync": how.sync,
            "locate": how.locate,
            "stoppable": self._stop_when is not None,
            "stdout_pipe": relay.stdout_pipe,
        }
        self._folder = folder = WatchFolder(settings)
        env = folder.hooked(self.line.env)
        if how.locate:  # A kernel's error is then raised by the operator that launched it.
            env["CUDA_LAUNCH_BLOCKING"] = "1"
        try:
            try:
                self._command = start_command(self.line.argv, env, relay.ends, folder.path)
            except OSError as error:
                raise self._not_started(error) from None
            finally:
                relay.start()
            try:
                self._left_running = self._watch()
            finally:
                self._command.close(kill=not self._left_running)
            relay.drain(how.signals.cancel)
            if self._left_running:
                relay.hand_over()
            folder.poll(self._command.pid, everything=True)
            self.evidence, status = self._seen(), self._watchdog.status
            self.status = 128 - status if status and status < 0 else status
        finally:
            folder.remove(keep_name=self._left_running)

    def _not_started(self, error: OSError) -> Exception:
        if self.line.starts_target:
            return LaunchError("not_a_program")
        reason = error.strerror or "it took too long"
        if isinstance(error, FileNotFoundError):
            reason = "the interpreter that its first line names does not exist"
        return UsageError(f"{self.line.argv[0]!r} cannot be started: {reason}")

    def _watch(self) -> bool:
        """Returns whether some of its processes are left running."""
        self._watchdog = watchdog = Watchdog(
            self._command, self._folder, self._relay, self._how.signals
        )
        while watchdog.status is None and not watchdog.unkillable:
            watchdog.tick()
            if watchdog.status is None and not watchdog.asked_to_stop:
                self._mind_stalls()
                if self._stop_when and self._stop_when():
                    self.was_stopped = True
                    watchdog.ask_to_stop()
            self._keep_a_snapshot()
        return watchdog.see_to_the_rest()

    def _mind_stalls(self) -> None:
        watchdog, stall_s, running = self._watchdog, self._how.stall_s, self._folder.running
        python_is_starting = self.line.starts_target and not self._folder.ever_watched
        if not stall_s or (python_is_starting and watchdog.since_progress_s < STARTUP_S):
            return
        steps = max((files.steps for files in running), default=0)
        if watchdog.since_progress_s > stall_s:
            self._has_stalled = True
            watchdog.kill()
        elif steps and watchdog.since_step_s > 1.5 * stall_s and self._quiet is None:
            # It prints, so it may be at other work. That is worth a warning, and not its end.
            watchdog.gather_stacks()
            processes = (one for one in self._processes() if one.program.steps)
            stacks = tuple(Process(rank=one.rank, frames=one.frames) for one in processes)
            self._quiet = Quiet(round(watchdog.since_step_s), steps, stacks)
            self._how.on_quiet(self._quiet)

    def _keep_a_snapshot(self) -> None:
        began = time.monotonic()
        if self._how.on_snapshot and began >= self._snapshot_due:
            evidence = self._seen()
            job = replace(evidence.job, interrupted_by="SIGKILL")  # It is final only after that.
            self._how.on_snapshot(replace(evidence, job=job))
            spent_s = time.monotonic() - began
            self._snapshot_due = began + max(SNAPSHOT_EVERY_S, spent_s / SNAPSHOT_SHARE)

    def _processes(self) -> list[Process]:
        for files in self._folder.processes:
            if files.pid == self._command.pid and not files.was_replaced:
                files.status = self._watchdog.status
        return with_roles([files.seen(self._how.target) for files in self._folder.processes])

    def _seen(self) -> JobEvidence:
        watchdog, how = self._watchdog, self._how
        status = None if watchdog.has_killed_the_command else watchdog.status
        died_of = PLATFORM.signal_name(status or 0)
        # Any signal that we passed on counts if the command died of it. A shell adds 128.
        stops = (n for n in watchdog.received if n in receiving.STOPPING or status in (-n, 128 + n))
        interrupted_by = next((signal.Signals(number).name for number in stops), None)
        job = Job(
            processes=tuple(self._processes()),
            left_out_at=self._folder.left_out_at,
            exit_status=None if died_of else status,
            signal=died_of,
            interrupted_by=interrupted_by,
            stalled_after_s=how.stall_s if self._has_stalled else None,
            quiet=self._quiet,
            left_running=self._left_running,
            requires_gpu=how.requires_gpu,
            locate_command=self._locate_command,
            unkillable=watchdog.unkillable,
            oom_kills=_oom_kills() - self._earlier_oom_kills,
            write_error=self._relay.write_error,
            unwatched=watchdog.unwatched.result(),
        )
        return JobEvidence(how.target, shell=current_shell(), log=self._relay.log, job=job)
