"""The hooks on backward() and on optimizers: the loss, and whether parameters change."""

from __future__ import annotations

import functools
import sys
import weakref

from probe_worker.watch.guard import if_possible, safely
from probe_worker.watch.phases import Phases
from probe_worker.watch.values import MAX_VALUES, Values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

SAMPLED_PARAMETERS, MAX_OPTIMIZERS = 16, 8


class _Sample:
    """The first values of some of an optimizer's parameters, from before its step."""

    def __init__(self, optimizer: Any, torch: Any, values: Values) -> None:
        self._values = values
        self._given = [p for group in optimizer.param_groups for p in group["params"]]
        # Reading a subclass, such as a sharded tensor, can wait for the other ranks.
        plain = [p for p in self._given if type(p) in (torch.nn.Parameter, torch.Tensor)]
        self._chosen = ([p for p in plain if p.grad is not None] or plain)[-SAMPLED_PARAMETERS:]
        self._before: list[list[Any]] = []
        values.read(self._chosen, self._before.extend)

    def compare(self, tell: Callable[[bool | None], object]) -> None:
        """Tells whether they changed. None if they had no reason to, like an embedding's unused rows."""
        before, count = self._before, len(self._chosen)
        dense = [p.grad for p in self._chosen if p.grad is not None and not p.grad.is_sparse]
        large = [grad for grad in dense if grad.numel() > MAX_VALUES]
        must_change = len(large) < len(dense) or all(p.grad is None for p in self._given)

        def judge(values: list[list[Any]]) -> None:
            after, gradients = values[:count], values[count:]
            if len(before) != count:
                tell(None)
            elif after != before:
                tell(True)
            else:
                tell(False if must_change or any(map(any, gradients)) else None)

        self._values.read([*self._chosen, *([] if must_change else large)], judge)


class _Updates:
    """Whether one optimizer's steps change anything. On a GPU, each answer comes some steps late."""

    def __init__(self, optimizer: object, on_change: Callable[[], object]) -> None:
        self.optimizer, self._on_change = weakref.ref(optimizer), on_change
        self.updated: bool | None = None
        self.sample: _Sample | None = None
        self._steps = self._last_sampled = self._last_judged = 0

    @property
    def idle_steps(self) -> int:
        known = self._steps if self._last_judged == self._last_sampled else self._last_judged
        return known if self.updated is False else 0

    def is_due(self) -> bool:
        """Until a change is seen: a warm-up may start with a rate of 0."""
        return not self.updated and (self._steps < 8 or self._steps & (self._steps - 1) == 0)

    def stepped(self) -> None:
        self._steps += 1
        if self.sample:
            sample, self.sample, self._last_sampled = self.sample, None, self._steps
            if_possible(sample.compare, functools.partial(self._judged, self._steps))
        self._on_change()

    def _judged(self, step: int, updated: bool | None) -> None:
        self.updated, self._last_judged = self.updated or updated, step
        self._on_change()


def watch_training(phases: Phases, torch: Any) -> None:
    recorder, timed, compiling = phases.recorder, phases.timed, phases.compiling
    seen = recorder.seen
    watched: list[_Updates] = []
    wrapped: set[type] = set()
    # Before 2.3, torch.compile takes torch's own step hooks off again. Before 2.0 there are none.
    has_hooks = tuple(map(int, torch.__version__.split(".")[:2])) >= (2, 3)

    def note_loss(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
        loss: Any = arguments[0] if arguments else None
        recorder.wake()
        if recorder.active and type(loss) is torch.Tensor and loss.numel() == 1:
            recorder.loss(loss)
        return True

    def updates_of(optimizer: object) -> _Updates | None:
        return next((one for one in watched if one.optimizer() is optimizer), None)

    def count_idle_steps() -> None:
        seen["idle_steps"] = max(one.idle_steps for one in watched)

    def step_begins(optimizer: Any, *_: object) -> None:
        if not compiling():
            safely(begin_step, optimizer)

    def step_ends(optimizer: Any, *_: object) -> None:
        if not compiling() and "optimizer_step" in recorder.open:
            safely(end_step, optimizer)

    def begin_step(optimizer: Any) -> None:
        if phases.tracing():
            return
        recorder.open.pop("optimizer_step", None)  # One that raised has no end.
        updates = updates_of(optimizer)
        if not updates and len(watched) < MAX_OPTIMIZERS:
            updates = _Updates(optimizer, count_idle_steps)
            watched.append(updates)
        if updates and updates.is_due():
            recorder.values.collect()  # An earlier sample may have settled it.
        if updates and updates.is_due() and not recorder.gpus.capturing():
            updates.sample = if_possible(_Sample, optimizer, torch, recorder.values)
        recorder.begin("optimizer_step")

    def end_step(optimizer: Any) -> None:
        updates = updates_of(optimizer)
        if updates and not updates.updated:
            updates.stepped()
        recorder.end("optimizer_step")

    def with_hooks(step: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(step)
        def hooked(optimizer: Any, *arguments: Any, **keywords: Any) -> Any:
            step_begins(optimizer)
            result = step(optimizer, *arguments, **keywords)
            step_ends(optimizer)
            return result

        return hooked

    def created(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
        seen["has_optimizer"], kind = True, type(arguments[0])
        if not has_hooks and kind not in wrapped:
            wrapped.add(kind)
            kind.step = with_hooks(kind.step)
        return False

    torch.autograd.backward = timed("backward", torch.autograd.backward, note_loss)
    optimizers = sys.modules["torch.optim.optimizer"]
    optimizers.Optimizer.__init__ = timed("", optimizers.Optimizer.__init__, created)
    if has_hooks:
        optimizers.register_optimizer_step_pre_hook(step_begins)
        optimizers.register_optimizer_step_post_hook(step_ends)
