"""What the program does, kept in bounded space. It never starts CUDA, and reads no input's values."""

from __future__ import annotations

import _thread
import functools
import os
import sys
import time
import traceback

from probe_worker.errors import describe, describe_chain
from probe_worker.watch import guard, identity, other_thread
from probe_worker.watch.account import Account
from probe_worker.watch.gpus import Gpus
from probe_worker.watch.guard import entries_of, if_possible, safely
from probe_worker.watch.losses import Losses
from probe_worker.watch.outbox import Outbox
from probe_worker.watch.own_code import calling_line
from probe_worker.watch.progress_file import NO_PHASE
from probe_worker.watch.sampler import Sampler
from probe_worker.watch.step_clock import StepClock
from probe_worker.watch.steps import MIB, Steps, peak_resident_mib, resident_mib
from probe_worker.watch.values import Values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

MAX_RANGES, MAX_TRACE_LINES = 60, 1000
MIN_INTERVAL_S = 0.5  # Between readings of the losses on a GPU, and between messages.
# Messages are appended to a file, so they grow rarer as the run goes on: a week makes some 250.
INTERVAL_SHARE = 0.05
# Most faults come in a phase's first calls, so those do not wait for the interval.
EAGER_CALLS = 16
LAST_LOSSES_S = 5.0  # How long a program that has ended waits for its GPU's last losses.
MODEL_PHASES = ("forward", "backward", "optimizer_step")


class Recorder:
    def __init__(self, outbox: Outbox, folder: str, sync: bool) -> None:
        self.outbox, self._folder, self._sync = outbox, folder, sync
        self.torch: Any = None
        self.torch_facts: dict[str, object] = {}
        self.gpus = Gpus()
        self.values = Values(self.gpus)
        # A fork records nothing until it turns out to be a rank, to run a model, or to fail.
        self.active, self._may_wake = False, False
        self.open: dict[str, float] = {}  # The phases that have begun, and when.
        self.seen: dict[str, Any] = {}  # Further facts, sent as they are.
        self.on_non_finite: list[Callable[[Any], object]] = []  # Each is given the first such loss.
        self.after_a_save: list[Callable[[], object]] = []
        self.at_the_end: list[Callable[[], object]] = []  # Of a program that has not failed.
        self.further_facts: list[Callable[[], dict[str, object]]] = []
        self.account = Account()
        self.asks_for_a_first_batch = False

    def start(self) -> None:
        self.open.clear()
        self.seen.clear()
        self.phases: dict[str, dict[str, Any]] = {}
        self._training, self._inference = Steps(), Steps()
        self.values.forget()
        self._last_finished = NO_PHASE
        self._raised: tuple[object, str] | None = None  # An exception's mark, and its phase.
        self._has_failed = self._exits_badly = self._has_finished = False
        self._unread_losses = 0
        self._main_thread = _thread.get_ident()
        self._started_at = self._losses_due = self._message_due = time.perf_counter()
        self._step_began = self._backward_began = 0.0
        self._losses, self.clock = Losses(), StepClock(self._started_at)
        self.sampler = Sampler(self.clock)
        self.outbox.open()
        identity.introduce(self.outbox)
        identity.describe_interpreter(self.outbox, self._folder)
        self.active = True

    def forked(self) -> None:
        self._may_wake, self.active = self.active or self._may_wake, False
        self.open.clear()
        self.outbox.leave_to_parent()

    def wake(self) -> None:
        if self._may_wake:
            self._may_wake = False
            self.start()
            self.imported_torch()

    def retire(self) -> None:
        """A DataLoader's worker is no rank. Its errors are raised again in the process it serves."""
        self.outbox.facts("process", loads_data=True)
        self.active = self._may_wake = False
        self.sampler.stop()

    def importing(self) -> None:
        """A large library takes many seconds to import, and that is no stall."""
        if self.active:
            self.outbox.progress.post_modules(len(sys.modules))

    def imported_torch(self) -> None:
        if self.torch_facts:
            self.outbox.facts("torch", imported=True, **self.torch_facts)
            if_possible(identity.describe_packages, self.outbox)
        if self.torch and self.active:
            if_possible(self.sampler.start, self.torch)

    @property
    def is_sound(self) -> bool:
        """Whether the program's tensors may be looked at. After a failure, its GPU may be at fault."""
        return self.active and not (self._has_failed or self._exits_badly or self._has_finished)

    @property
    def steps(self) -> int:
        return self._training.count or self._inference.count

    @property
    def training_steps(self) -> int:
        return self._training.count

    def count(self, name: str) -> int:
        """How often a phase has begun."""
        return int(self.phases[name]["begun"]) if name in self.phases else 0

    def begin(self, name: str) -> bool:
        """False if it is not to be ended: it is open already, or this process records nothing."""
        if not self.active and name in MODEL_PHASES:
            self.wake()
        if not self.active or name in self.open:
            return False
        phase = self.phases.get(name)
        if phase is None:
            if len(self.phases) >= MAX_RANGES and name.startswith("range:"):
                return False
            counts = {"begun": 0, "finished": 0, "seconds": 0.0}
            phase = self.phases[name] = {"name": name, "number": len(self.phases), **counts}
            self.send()
        if self._sync and name != "load_data":  # A loader works while the GPU does.
            self._synchronize()
        self.open[name] = now = time.perf_counter()
        self.clock.enter(name, now)
        phase["begun"] += 1
        if name in MODEL_PHASES:
            self.sampler.has_a_model = True
            self._step_began = self._step_began or now
            if name == "backward":
                self._backward_began = now
        self._post(phase)
        return True

    def end(self, name: str, error: BaseException | None = None) -> None:
        if not self.active or name not in self.open:
            return  # It began in the process that this one was forked from.
        if error is None and self._sync:
            self._synchronize()
        now, phase = time.perf_counter(), self.phases[name]
        began_at = self.open.pop(name)
        self.clock.leave(name, now)
        if isinstance(error, StopIteration) and name == "load_data":
            phase["begun"] -= 1  # The end of an epoch.
            if self.asks_for_a_first_batch:
                self.seen["empty_loader"] = True
        elif error is not None:
            if self._phase_of(error) is None:  # Only the innermost phase counts.
                self._raised = (_mark_of(error), name)
                self._note_a_failed_pass(name, error)
        else:
            self._finished(phase, began_at, now)
        self._post(phase)
        if now > self._losses_due and "backward" not in self.open:
            self._losses_due = now + MIN_INTERVAL_S
            self.values.collect()
        if now > self._message_due:
            self.send()

    def _note_a_failed_pass(self, name: str, error: BaseException) -> None:
        """The program may catch it and go on."""
        if name in MODEL_PHASES and isinstance(error, Exception) and "pass_error" not in self.seen:
            stack = other_thread.described(list(other_thread.outward_from(sys._getframe())))
            self.seen["pass_error"] = {**describe(error), "frames": stack}

    def _finished(self, phase: dict[str, Any], began_at: float, now: float) -> None:
        name = phase["name"]
        phase["finished"] += 1
        phase["seconds"] += now - began_at
        self._last_finished = phase["number"]
        ends_a_step = name == "optimizer_step" or (name == "forward" and not self._training.count)
        if name == "optimizer_step":
            sync_s = began_at - self._backward_began if self._backward_began else 0.0
            own_s, lap = now - self._step_began, self.clock.end_lap(now)
            self._training.add(own_s, sync_s, lap, self.memory)
            self._step_began, self._backward_began = now, 0.0
        elif ends_a_step:
            self._inference.add(now - began_at, 0.0, self.clock.end_lap(now), self.memory)
        elif name == "save":
            for look in self.after_a_save:
                look()
        if phase["finished"] & (phase["finished"] - 1) == 0:  # At each power of two.
            phase.setdefault("first_s", now - began_at)
            phase.update(self.memory())
            if ends_a_step or (name == "backward" and not self._training.count):
                if_possible(self.account.take, self.torch)
            if phase["finished"] <= EAGER_CALLS:
                self._message_due = 0.0

    def loss(self, tensor: Any) -> None:
        self.note_device(tensor)
        was_finite = not self._losses.non_finite_step
        count = functools.partial(self._count_loss, calling_line(), self._training.count + 1)
        if self.values.read([tensor], count):
            self._unread_losses += 1
        if was_finite and self._losses.non_finite_step:
            self.found_non_finite(tensor)

    def _count_loss(self, line: object, step: int, values: list[list[Any]]) -> None:
        self._unread_losses -= 1
        was_finite = not self._losses.non_finite_step
        self._losses.add(line, step, values[0][0])
        if was_finite and self._losses.non_finite_step:
            self.send()

    def found_non_finite(self, loss: Any) -> None:
        for notify in self.on_non_finite:
            notify(loss)
            self.send()

    def note_device(self, tensor: Any) -> None:
        """Note that the model ran where this tensor is."""
        device, kinds = tensor.device, self.seen.setdefault("model_devices", [])
        if device.type not in kinds:
            kinds.append(device.type)
            self._message_due = 0.0
        if self.gpus.note(device):
            self._message_due = 0.0

    def _synchronize(self) -> None:
        if if_possible(self.gpus.synchronize):
            self.seen["synchronized"] = True

    def memory(self) -> dict[str, float | None]:
        """The GPU's figures are sums over the GPUs in use."""
        stats = if_possible(self.gpus.memory_stats) or []

        def mib(kind: str, which: str) -> float | None:
            sizes = [one[kind]["all"][which] for one in stats if kind in one]
            return round(sum(sizes) / MIB, 2) if sizes else None

        if stats:
            self.seen["peak_allocated_mib"] = mib("allocated_bytes", "peak")
        return {
            "allocated_mib": mib("allocated_bytes", "current"),
            "reserved_mib": mib("reserved_bytes", "current"),
            "process_mib": if_possible(resident_mib),
        }

    def _post(self, phase: dict[str, Any]) -> None:
        names = list(self.open)
        current = self.phases[names[-1]]["number"] if names else NO_PHASE
        counts = (phase["number"], phase["begun"], phase["finished"])
        self.outbox.progress.post(self.steps, current, self._last_finished, *counts)

    def send(self) -> None:
        if not self.active:
            return
        now = time.perf_counter()
        self._message_due = now + max(MIN_INTERVAL_S, (now - self._started_at) * INTERVAL_SHARE)
        indices = if_possible(self.gpus.to_check)
        if indices:
            self.seen.update(gpu_index=indices[0], further_gpus=indices[1:])
            self.seen.setdefault("gpu_mask", os.environ.get("CUDA_VISIBLE_DEVICES"))
            self.seen["cards"] = if_possible(self.gpus.cards, indices)
        steps = self._training if self._training.count else self._inference
        for facts in self.further_facts:
            self.seen.update(facts())
        self.outbox.facts(
            "program",
            phases=list(self.phases.values()),
            hook_fault=next(iter(guard.faults), None),
            cpu_tensor_s=self.sampler.cpu_tensor_s,
            **steps.facts(),
            **self._losses.facts(),
            **self.account.facts(),
            **self.seen,
        )

    def _phase_of(self, error: BaseException) -> str | None:
        return self._raised[1] if self._raised and self._raised[0] == _mark_of(error) else None

    def described(self, error: BaseException) -> dict[str, object]:
        text = "".join(traceback.format_exception(type(error), error, error.__traceback__))
        lines = [line for line in text.splitlines() if f'File "{guard.OUR_FILES}' not in line]
        return {
            "error": describe(error),
            "chain": describe_chain(error),
            "public_type": _public_type(error),
            "trace": lines[-MAX_TRACE_LINES:],
            "phase": self._phase_of(error) or next(reversed(list(self.open)), None),
            "at": time.time(),
        }

    def note_exception_in_flight(self) -> None:
        """The exception that the program is handling. It counts only if the process then fails."""
        error = sys.exc_info()[1]
        if self.active and isinstance(error, Exception):
            self.outbox.facts("program", in_flight=self.described(error))

    def exiting(self, status: object) -> None:
        """Under a shell script, nothing else tells how a process ended."""
        self._exits_badly = bool(status)
        if status:
            self.note_exception_in_flight()
        if self.active and _thread.get_ident() == self._main_thread:
            number = int(status) if isinstance(status, int) else int(status is not None)
            self.outbox.facts("process", asked_status=number, asked_at=time.time())

    def failed(self, error: BaseException) -> None:
        if not self.active or self._has_failed:
            return
        self._has_failed = True
        self.outbox.facts("program", raised=self.described(error))
        if_possible(identity.describe_packages, self.outbox)
        if isinstance(error, (ImportError, AttributeError, TypeError)) or error.__cause__:
            if_possible(identity.describe_callers, self.outbox, error)
        if not self._training.count:
            if_possible(self.account.take, self.torch)
        self._send_all()

    def finish(self) -> None:
        if not self.active:
            return
        self.sampler.stop()
        self.seen["peak_process_mib"] = if_possible(peak_resident_mib)
        self.seen["compiled"] = bool(if_possible(identity.has_compiled))
        self._send_all()
        if self.is_sound:
            for look in self.at_the_end:
                safely(look)
            self._send_the_last_values()
        self._has_finished = True

    def _send_all(self) -> None:
        self.memory()
        self.send()  # First, because a call to a driver that hangs never ends.
        self.values.collect()

    def _send_the_last_values(self) -> None:
        self.values.collect_the_rest(LAST_LOSSES_S)
        if self._unread_losses:
            guard.faults.append("loss: unread")
        self.send()


def _public_type(error: BaseException) -> str:
    """The nearest class that is Python's or torch's. The name of the user's own may be private."""
    kinds = type(error).__mro__
    return next(k.__name__ for k in kinds if k.__module__.split(".")[0] in ("builtins", "torch"))


def _mark_of(error: BaseException) -> object:
    """Tells an exception from others, without holding it and all the tensors of its frames."""
    innermost = entries_of(error.__traceback__)[-1:]
    return id(error), [(entry.tb_frame.f_code, entry.tb_lasti) for entry in innermost]
