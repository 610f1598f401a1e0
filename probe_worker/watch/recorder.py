"""Gathers what the hooks see, and decides when to send it.

It takes bounded space, never starts CUDA, and reads no input's values.
"""

from __future__ import annotations

import os
import sys
import time

from probe_worker.errors import describe
from probe_worker.watch import guard, identity, other_thread
from probe_worker.watch.account import Account
from probe_worker.watch.exceptions import Exceptions
from probe_worker.watch.gpus import Gpus
from probe_worker.watch.guard import if_possible
from probe_worker.watch.losses import Losses
from probe_worker.watch.outbox import Outbox
from probe_worker.watch.sampler import Sampler
from probe_worker.watch.steps import MIB, resident_mib
from probe_worker.watch.timeline import MODEL_PHASES, Timeline
from probe_worker.watch.values import Values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

MIN_INTERVAL_S = 0.5  # Between readings of the losses on a GPU, and between messages.
# Messages are appended to a file, so they grow rarer as the run goes on: a week makes some 250.
INTERVAL_SHARE = 0.05
# Most faults come in a phase's first calls, so those do not wait for the interval.
EAGER_CALLS = 16


class Recorder:
    def __init__(self, outbox: Outbox, folder: str, sync: bool) -> None:
        self.outbox, self._folder, self._sync = outbox, folder, sync
        self.torch: Any = None
        self.torch_facts: dict[str, object] = {}
        self.gpus = Gpus()
        self.values = Values(self.gpus)
        # A fork records nothing until it turns out to be a rank, to run a model, or to fail.
        self.active, self._may_wake = False, False
        self.timeline = Timeline(outbox, self.memory)
        self.seen: dict[str, Any] = {}  # Further facts, sent as they are.
        self.on_non_finite: list[Callable[[Any], object]] = []  # Each is given the first such loss.
        self.after_a_save: list[Callable[[], object]] = []
        self.at_the_end: list[Callable[[], object]] = []  # Of a program that has not failed.
        self.further_facts: list[Callable[[], dict[str, object]]] = []
        self.account = Account()
        self.asks_for_a_first_batch = False

    def start(self) -> None:
        self._started_at = self._losses_due = self._message_due = time.perf_counter()
        self.seen.clear()
        self.values.forget()
        self.timeline.start(self._started_at)
        self.exceptions = Exceptions(self.timeline)
        self.losses = Losses(self.values, on_first_non_finite=self.send)
        self.sampler = Sampler(self.timeline.clock)
        self.has_failed = self.exits_badly = self.has_finished = False
        self.outbox.open()
        identity.introduce(self.outbox)
        identity.describe_interpreter(self.outbox, self._folder)
        self.active = True

    def forked(self) -> None:
        self._may_wake, self.active = self.active or self._may_wake, False
        self.timeline.open.clear()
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
        return self.active and not (self.has_failed or self.exits_badly or self.has_finished)

    def begin(self, name: str) -> bool:
        """False if it is not to be ended: it is open already, or this process records nothing."""
        if not self.active and name in MODEL_PHASES:
            self.wake()
        if not self.active or name in self.timeline.open:
            return False
        if name not in self.timeline.phases:
            if not self.timeline.add(name):
                return False
            self.send()
        if self._sync and name != "load_data":  # A loader works while the GPU does.
            self._synchronize()
        if name in MODEL_PHASES:
            self.sampler.has_a_model = True
        self.timeline.begin(name, time.perf_counter())
        return True

    def end(self, name: str, error: BaseException | None = None) -> None:
        if not self.active or name not in self.timeline.open:
            return  # It began in the process that this one was forked from.
        if error is None and self._sync:
            self._synchronize()
        now = time.perf_counter()
        if error is None:
            self._finished(name, now)
        else:
            self._raised(name, now, error)
        if now > self._losses_due and "backward" not in self.timeline.open:
            self._losses_due = now + MIN_INTERVAL_S
            self.values.collect()
        if now > self._message_due:
            self.send()

    def _finished(self, name: str, now: float) -> None:
        timeline = self.timeline
        if timeline.finish(name, now):
            if name == "optimizer_step" or (name in MODEL_PHASES and not timeline.training_steps):
                if_possible(self.account.take, self.torch)
            if timeline.phases[name]["finished"] <= EAGER_CALLS:
                self._message_due = 0.0
        if name == "save":
            for look in self.after_a_save:
                look()

    def _raised(self, name: str, now: float, error: BaseException) -> None:
        ends_an_epoch = isinstance(error, StopIteration) and name == "load_data"
        self.timeline.break_off(name, now, counts=not ends_an_epoch)
        if ends_an_epoch:
            if self.asks_for_a_first_batch:
                self.seen["empty_loader"] = True
        elif self.exceptions.leaves(name, error):
            self._note_a_failed_pass(name, error)

    def _note_a_failed_pass(self, name: str, error: BaseException) -> None:
        """The program may catch it and go on."""
        if name in MODEL_PHASES and isinstance(error, Exception) and "pass_error" not in self.seen:
            stack = other_thread.described(list(other_thread.outward_from(sys._getframe())))
            self.seen["pass_error"] = {**describe(error), "frames": stack}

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
        for facts in self.further_facts:
            self.seen.update(facts())
        self.outbox.facts(
            "program",
            hook_fault=next(iter(guard.faults), None),
            cpu_tensor_s=self.sampler.cpu_tensor_s,
            **self.timeline.facts(),
            **self.losses.facts(),
            **self.account.facts(),
            **self.seen,
        )

    def note_exception_in_flight(self) -> None:
        """The exception that the program is handling. It counts only if the process then fails."""
        error = sys.exc_info()[1]
        if self.active and isinstance(error, Exception):
            self.outbox.facts("program", in_flight=self.exceptions.described(error))
