"""Finds weights that training has made NaN or infinite: after a save, and when they are let go.

A sum is finite only if all its terms are, so one number on each device tells of all the weights.
"""

from __future__ import annotations

import time
from _thread import get_ident

from probe_worker.watch.account import local_tensors, parameters_of
from probe_worker.watch.guard import if_possible, safely
from probe_worker.watch.phases import Phases
from probe_worker.watch.values import is_finite

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

FINITE, INFINITE, NAN = range(3)
MAX_FIRST_LOOKS = 256
# So many passes after an update show a NaN in the loss, unless a search has moved on to another model.
LATER_PASSES = 3
TIME_SHARE = 0.01  # A program that saves in every step spends at most this much on our looks.


class Weights:
    """An owner is an optimizer or, in a program that has none, a model."""

    def __init__(self, phases: Phases, torch: Any) -> None:
        self._phases, self._recorder, self._torch = phases, phases.recorder, torch
        # By the owner's id. A mask may be a parameter that is infinite from the start.
        self._at_first: dict[int, int] = {}
        self._updated_at: dict[int, int] = {}  # Of an optimizer: the backward passes until then.
        self._first_looks, self._next_look_at = 0, 0.0
        self._recorder.after_a_save.append(self._saved)
        self._recorder.at_the_end.append(lambda: self._look_at_all("end"))

    def before_an_update(self, owner: Any) -> None:
        key = id(owner)
        if key not in self._at_first and self._first_looks < MAX_FIRST_LOOKS:
            self._first_looks += 1
            self._at_first[key] = NAN  # Until the answer is in, nothing is worse than that.
            self._look(owner, lambda state: self._at_first.update({key: state}))
        if key in self._at_first and key in self._recorder.account.optimizers:
            self._updated_at[key] = self._recorder.timeline.count("backward")

    def watch_optimizers_go(self, kind: Any) -> None:
        """A program's main() frees its weights before Python's exit handlers run."""
        recorder, compiling = self._recorder, self._phases.compiling

        def goes(optimizer: Any) -> None:
            if recorder.is_sound and get_ident() == recorder.timeline.clock.thread:
                self._compare(optimizer, "end")
            self._at_first.pop(id(optimizer), None)
            self._updated_at.pop(id(optimizer), None)

        def __del__(optimizer: Any) -> None:
            if not compiling():
                safely(goes, optimizer)

        kind.__del__ = __del__

    def _saved(self) -> None:
        began_at = time.perf_counter()
        if began_at >= self._next_look_at and get_ident() == self._recorder.timeline.clock.thread:
            self._look_at_all("save")
            self._next_look_at = began_at + (time.perf_counter() - began_at) / TIME_SHARE

    def _look_at_all(self, moment: str) -> None:
        account = self._recorder.account
        for owner in [*account.optimizers.values(), *account.models.values()]:
            self._compare(owner, moment)

    def _compare(self, owner: Any, moment: str) -> None:
        recorder, key = self._recorder, id(owner)
        backwards = recorder.timeline.count("backward")
        is_set_aside = backwards - self._updated_at.get(key, backwards) >= LATER_PASSES
        if key not in self._at_first or is_set_aside:
            return
        facts = {"moment": moment, "step": recorder.timeline.steps, "backwards": backwards}
        recorder.values.collect()
        at_first = self._at_first[key]

        def judge(state: int) -> None:
            earlier = recorder.seen.get("non_finite_weights", {})
            if state > self._at_first.get(key, at_first) and earlier.get("moment") != "save":
                recorder.seen["non_finite_weights"] = facts
                recorder.send()

        self._look(owner, judge)

    def _look(self, owner: Any, tell: Callable[[int], object]) -> None:
        if self._recorder.gpus.capturing() or self._phases.tracing():
            return
        sums = if_possible(self._sums, owner)
        if sums:
            self._recorder.values.read(sums, lambda values: tell(max(map(_state_of, values))))

    def _sums(self, owner: Any) -> list[Any]:
        torch, sums = self._torch, {}  # type: ignore[var-annotated]
        given = parameters_of(owner) if hasattr(owner, "param_groups") else owner.parameters()
        tensors = (local for p in given if p.requires_grad for local in local_tensors(p, torch))
        for tensor in filter(self._is_readable, tensors):
            # A sum of half precision would overflow. bfloat16 has the range of float32.
            wide = {"dtype": torch.float32} if tensor.dtype == torch.float16 else {}
            part, device = tensor.detach().sum(**wide), tensor.device
            sums[device] = sums[device] + part if device in sums else part
        return list(sums.values())

    def _is_readable(self, tensor: Any) -> bool:
        """FSDP and DeepSpeed free the storage below a parameter that keeps its shape."""
        is_plain = type(tensor) in (self._torch.Tensor, self._torch.nn.Parameter)
        if not is_plain or tensor.element_size() < 2:
            return False
        storage = getattr(tensor, "untyped_storage", tensor.storage)()
        return bool(storage.size())


def _state_of(values: list[Any]) -> int:
    (value,) = values
    return FINITE if is_finite(value) else INFINITE if value == value else NAN
