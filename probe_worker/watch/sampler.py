"""Looks at the stepping thread's stack some 20 times a second, to learn at which lines it stays."""

from __future__ import annotations

import gc
import itertools
import sys
from time import perf_counter, process_time, sleep  # By name, because tests replace them.

from probe_worker.watch import other_thread
from probe_worker.watch.guard import if_possible, is_ours
from probe_worker.watch.own_code import in_torch, is_own
from probe_worker.watch.step_clock import OUTSIDE, StepClock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType
    from typing import Any

    from probe_worker.watch.step_clock import Place

MEAN_PAUSE_S = 0.05
GOLDEN_RATIO = 1.618033988749895  # Its multiples fall in step with no loop.
IS_A_GENERATOR = 0x20  # A flag of a code object.
HEAVY_WORK_S, LARGE_TENSOR_BYTES = 1.0, 1 << 20


class Sampler:
    def __init__(self, clock: StepClock) -> None:
        self._clock = clock
        self._is_running = False
        self.has_a_model = False
        self.cpu_tensor_s = 0.0  # The time in native code, if large tensors were alive meanwhile.
        self._native_s, self._search_at_s = 0.0, HEAVY_WORK_S
        # The training loop: each function through which backward() is called, with those lines.
        self._loop: dict[CodeType, set[int]] = {}

    def start(self, torch: Any) -> None:
        if other_thread.is_readable() and not self._is_running:
            self._is_running, self._torch = True, torch
            other_thread.start(self._keep_sampling)

    def stop(self) -> None:
        self._is_running = False

    def note_the_loop(self) -> None:
        for frame in other_thread.outward_from(sys._getframe(1)):
            self._loop.setdefault(frame.f_code, set()).add(frame.f_lineno)

    def _keep_sampling(self) -> None:
        for number in itertools.count():
            pause_s = MEAN_PAUSE_S * (0.5 + number * GOLDEN_RATIO % 1)
            began_at, used_s = perf_counter(), process_time()
            sleep(pause_s)
            if not self._is_running:
                return
            waited_s = perf_counter() - began_at
            if self.has_a_model:
                if_possible(self._sample, waited_s)
            # Python code hands the GIL over only after the switch interval. torch's operators and
            # other native code have let go of it.
            elif waited_s - pause_s < sys.getswitchinterval():
                if_possible(self._count_native_work, min(process_time() - used_s, waited_s))

    def _sample(self, seconds: float) -> None:
        """Native code that keeps the GIL delays a sample, which then counts for all that time."""
        samples, phase = self._clock.lap.samples, self._clock.phase
        place = other_thread.look(self._clock.thread, self._place_in)
        if place:
            samples[phase, place] = samples.get((phase, place), 0.0) + seconds

    def _place_in(self, frames: list[FrameType]) -> Place | None:
        depths = (depth for depth, one in enumerate(frames) if is_own(one.f_code.co_filename))
        depth = next(depths, None)
        if depth is None:
            return None
        own, inner = frames[depth], frames[:depth]
        called = list(itertools.takewhile(lambda one: one.f_code not in self._loop, frames))
        if any(in_torch(one.f_code.co_filename, "distributed") for one in inner):
            kind = "collective"
        elif called and len(called) < len(frames) and _yields_data(called[-1].f_code):
            kind = "data"
        elif own.f_lineno in self._loop.get(own.f_code, ()) or is_ours(frames[0]):
            kind = "loop"  # Such as trainer.train(), which says nothing of what takes the time.
        else:
            kind = "code"
        return own.f_code.co_filename, own.f_lineno, own.f_code.co_name, kind

    def _count_native_work(self, seconds: float) -> None:
        if self._clock.phase != OUTSIDE or not other_thread.look(self._clock.thread, _calls_torch):
            return
        self._native_s += seconds
        if self.cpu_tensor_s:
            self.cpu_tensor_s = self._native_s
        elif self._native_s >= self._search_at_s:
            self._search_at_s *= 2  # The search takes some 20 ms.
            if other_thread.without_collections(self._has_a_large_tensor):
                self.cpu_tensor_s = self._native_s

    def _has_a_large_tensor(self) -> bool:
        kind = self._torch.Tensor
        return any(
            one.device.type == "cpu"
            and one.is_floating_point()
            and one.numel() * one.element_size() >= LARGE_TENSOR_BYTES
            for one in gc.get_referrers(kind)
            if type(one) is kind
        )


def _yields_data(code: CodeType) -> bool:
    is_a_generator = bool(code.co_flags & IS_A_GENERATOR) and code.co_name != "<genexpr>"
    return is_a_generator or code.co_name == "__next__"


def _calls_torch(frames: list[FrameType]) -> bool:
    """As far as a stack can tell: an operator has no frame. An import or another library has."""
    if not frames or any(one.f_code.co_filename.startswith("<frozen importlib") for one in frames):
        return False
    path = frames[0].f_code.co_filename
    return is_own(path) or in_torch(path)
