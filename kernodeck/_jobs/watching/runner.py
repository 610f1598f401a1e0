"""One run of the user's command, from its start to the evidence about it."""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from kernodeck._discovery.shell import current_shell
from kernodeck._jobs.watching import signals as receiving
from kernodeck._jobs.watching.command_line import resolve
from kernodeck._jobs.watching.ending import Ending
from kernodeck._jobs.watching.gpu_meter import GpuMeter
from kernodeck._jobs.watching.rdma import rdma_behind
from kernodeck._jobs.watching.relay import Relay
from kernodeck._jobs.watching.watch_folder import WatchFolder
from kernodeck._jobs.watching.watchdog import STARTUP_S, TICK_S, Watchdog
from kernodeck._model.job import Job, JobEvidence, Quiet
from kernodeck._model.plan import Target
from kernodeck._model.process import Process
from kernodeck._packages.shell import quote
from kernodeck._ranks.roles import with_roles
from kernodeck._supervise.launch import LaunchError, inherited
from kernodeck._supervise.process import PLATFORM, Start, start_command
from kernodeck._support.errors import UsageError
from probe_worker.files import read

LULL_S = 5  # A stalled job is ended only when it has written nothing for so long.
SNAPSHOT_EVERY_S = 0.5
SNAPSHOT_SHARE = 0.1  # With many ranks, at most this share of our time goes into snapshots.


@dataclass(frozen=True)
class Runner:
    target: Target
    python_was_named: bool
    stall_s: float | None
    sync: bool
    locate: bool
    requires_gpu: bool
    stdout_to: int
    signals: receiving.Signals
    warn: Callable[[str], None]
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
        self._has_stalled = self._has_failed = self._was_spared = False
        self._left_running = 0
        self._stops = self._steps_at_signal = 0
        self._quiet: Quiet | None = None
        self._snapshot_due = 0.0
        self._meter = GpuMeter(how.target)
        self._earlier_oom_kills = _oom_kills()
        self.evidence = JobEvidence(how.target)

    def complete(self) -> None:
        how, relay = self._how, Relay(self._how.stdout_to)
        self._relay = relay
        settings = {
            "sync": how.sync,
            "locate": how.locate,
            "stall": how.stall_s is not None,
            "stoppable": self._stop_when is not None,
            "stdout_pipe": relay.stdout_pipe,
        }
        self._folder = folder = WatchFolder(settings)
        env = folder.hooked(self.line.env)
        if how.locate:  # A kernel's error is then raised by the operator that launched it.
            env["CUDA_LAUNCH_BLOCKING"] = "1"
        start = Start(
            self.line.argv, env, relay.ends, relay.routes, how.signals.caught, folder.path
        )
        how.signals.has_command = True
        try:
            try:
                self._command = start_command(start)
            except OSError as error:
                raise self._not_started(error) from None
            try:
                self._see_it_through()
            finally:
                self._meter.stop()
                relay.close()
                self._command.close()
            folder.poll(self._command.pid, everything=True)
            self.evidence = self._seen()
        finally:
            how.signals.has_command = False
            folder.remove(keep_name=bool(self._left_running))

    def _not_started(self, error: OSError) -> Exception:
        if self.line.starts_target:
            return LaunchError("not_a_program")
        reason = error.strerror or "it took too long"
        if isinstance(error, FileNotFoundError):
            reason = "the interpreter that its first line names does not exist"
        return UsageError(f"{self.line.argv[0]!r} cannot be started: {reason}")

    def _see_it_through(self) -> None:
        """A fault of ours must not end kernodeck early: a scheduler would then end the job."""
        command, signals = self._command, self._how.signals
        self._watchdog = watchdog = Watchdog(command, self._folder, self._relay, signals)
        self._ending = Ending(watchdog)
        self._relay.start(command.reader_left)
        try:
            self._watch()
        except Exception as error:
            self._has_failed = True
            signals.has_command = False  # Ctrl-Z must not wait for a tick.
            self._how.warn(f"kernodeck itself failed: {error!r}. The job goes on unwatched.")
            while watchdog.status is None:
                watchdog.status = command.status(TICK_S)
        self._left_running = max(len(watchdog.tree.alive()) - self._ending.unkillable, 0)
        self._relay.drain(signals.cancel)

    def _watch(self) -> None:
        watchdog = self._watchdog
        while watchdog.status is None:
            if self._is_stalled():
                self._has_stalled = True
                self._ending.note_where_it_is()
            elif self._stop_when and not watchdog.is_saving and self._stop_when():
                self.was_stopped = not self._how.signals.cancel.is_set()
            if self._has_stalled or self.was_stopped:
                self._ending.carry_out(self._has_stalled)
                return
            watchdog.tick()
            if any(files.steps and files.uses_a_gpu for files in self._folder.running):
                self._meter.start()
            self._keep_a_snapshot()
        watchdog.wait_for_the_rest()

    def _is_stalled(self) -> bool:
        watchdog, stall_s = self._watchdog, self._how.stall_s
        python_is_starting = self.line.starts_target and not self._folder.ever_watched
        if not stall_s or (python_is_starting and watchdog.since_progress_s < STARTUP_S):
            return False
        steps = max((files.steps for files in self._folder.running), default=0)
        if self._is_answering_a_signal(steps):
            return False
        self._mind_the_quiet(stall_s, steps)
        lull_s = min(stall_s, LULL_S)
        if watchdog.since_progress_s < lull_s / 4 or not watchdog.look_for_writes(lull_s):
            return False
        was_in_sight = watchdog.was_in_sight_for(stall_s)
        if watchdog.since_progress_s <= stall_s or watchdog.has_written_within(lull_s):
            return False
        if not was_in_sight:
            self._was_spared = True
            return False
        self._was_spared = False
        watchdog.gather_stacks()
        watchdog.tick()  # That took a moment, in which it may have woken up.
        return watchdog.status is None and watchdog.since_progress_s > stall_s

    def _is_answering_a_signal(self, steps: int) -> bool:
        """It may save, or wait in a debugger. That is over when it has taken two further steps."""
        if self._how.signals.stops != self._stops:
            self._stops, self._steps_at_signal = self._how.signals.stops, steps
        return bool(self._stops) and steps < self._steps_at_signal + 2

    def _mind_the_quiet(self, stall_s: float, steps: int) -> None:
        watchdog = self._watchdog
        is_quiet = steps and watchdog.since_step_s > 1.5 * stall_s and not self._folder.lost_sight
        if is_quiet and self._quiet is None and not self._was_spared:
            # It prints or writes, so it may be at other work. That is worth a warning, and not its end.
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
        processes = [files.seen(self._how.target) for files in self._folder.processes]
        pids = {process.pid for process in processes}
        return with_roles([self._meter.added_to(process, pids) for process in processes])

    def _seen(self) -> JobEvidence:
        watchdog, how = self._watchdog, self._how
        status = None if self._has_stalled else watchdog.status
        died_of = PLATFORM.signal_name(status or 0)
        # Any signal that we passed on counts if the command died of it. A shell adds 128.
        received = how.signals.received
        stops = (n for n in received if n in receiving.STOPPING or status in (-n, 128 + n))
        interrupted_by = next(map(receiving.name_of, stops), None)
        job = Job(
            processes=tuple(self._processes()),
            left_out_at=self._folder.left_out_at,
            exit_status=None if died_of else status,
            signal=died_of,
            interrupted_by=interrupted_by,
            stalled_after_s=how.stall_s if self._has_stalled else None,
            quiet=self._quiet,
            ended_with=self._ending.last_signal,
            left_running=bool(self._left_running),
            lost_sight="own_fault" if self._has_failed else self._folder.lost_sight,
            stall_was_not_judged=self._was_spared,
            requires_gpu=how.requires_gpu,
            locate_command=self._locate_command,
            unkillable=self._ending.unkillable,
            oom_kills=_oom_kills() - self._earlier_oom_kills,
            write_error=self._relay.write_error,
            rdma=rdma_behind(self._relay.log),
            unwatched=replace(watchdog.unwatched.result(), names_python=self.line.names_python),
        )
        return JobEvidence(how.target, shell=current_shell(), log=self._relay.log, job=job)
