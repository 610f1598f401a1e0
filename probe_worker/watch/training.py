"""The hooks on backward() and on optimizers: the loss, the gradients and the updates."""

from __future__ import annotations

import functools
import sys
import time
import weakref

from probe_worker.watch.account import parameters_of
from probe_worker.watch.gradients import Zeroing
from probe_worker.watch.guard import if_possible, safely
from probe_worker.watch.identity import release_of
from probe_worker.watch.imports import ImportWatcher, replace_function
from probe_worker.watch.phases import Phases
from probe_worker.watch.values import MAX_VALUES, Values
from probe_worker.watch.weights import Weights

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

SAMPLED_PARAMETERS, MAX_OPTIMIZERS = 16, 8
FIRST_BACKWARDS = 8  # Their stacks show all the ways through the training loop.


class _Sample:
    """The first values of some of an optimizer's parameters, from before its step.

    It keeps only their places. If the step raises, the program may drop the model.
    """

    def __init__(self, optimizer: Any, torch: Any, values: Values) -> None:
        self._values, given = values, parameters_of(optimizer)
        # Reading a subclass, such as a sharded tensor, can wait for the other ranks.
        plain = [n for n, p in enumerate(given) if type(p) in (torch.nn.Parameter, torch.Tensor)]
        with_gradients = [n for n in plain if given[n].grad is not None]
        self._places = (with_gradients or plain)[-SAMPLED_PARAMETERS:]
        self._before: list[list[Any]] = []
        values.read([given[n] for n in self._places], self._before.extend)

    def compare(self, optimizer: Any, tell: Callable[[bool | None], object]) -> None:
        """Tells whether they changed. None if they had no reason to, like an embedding's unused rows."""
        given = parameters_of(optimizer)
        chosen = [given[n] for n in self._places]
        before, count = self._before, len(chosen)
        dense = [p.grad for p in chosen if p.grad is not None and not p.grad.is_sparse]
        large = [grad for grad in dense if grad.numel() > MAX_VALUES]
        must_change = len(large) < len(dense) or all(p.grad is None for p in given)

        def judge(values: list[list[Any]]) -> None:
            after, gradients = values[:count], values[count:]
            if len(before) != count:
                tell(None)
            elif after != before:
                tell(True)
            else:
                tell(False if must_change or any(map(any, gradients)) else None)

        self._values.read([*chosen, *([] if must_change else large)], judge)


class _Updates:
    """Whether one optimizer's steps change anything. On a GPU, each answer comes some steps late."""

    def __init__(self, optimizer: object, zeroing: Zeroing) -> None:
        self.optimizer, self.zeroing = weakref.ref(optimizer), zeroing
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
            judged = functools.partial(self._judged, self._steps)
            if_possible(sample.compare, self.optimizer(), judged)

    def _judged(self, step: int, updated: bool | None) -> None:
        self.updated, self._last_judged = self.updated or updated, step


class _Training:
    def __init__(self, phases: Phases, torch: Any) -> None:
        self._phases, self._recorder, self._torch = phases, phases.recorder, torch
        self.weights = Weights(phases, torch)
        self._watched: list[_Updates] = []
        self._unscaled: Any = None  # The loss that a GradScaler has just multiplied.

    def scaling(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
        loss: Any = arguments[1] if len(arguments) > 1 else keywords.get("outputs")
        self._unscaled = loss.detach() if self._is_a_loss(loss) else None
        return False

    def before_backward(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
        recorder, unscaled, self._unscaled = self._recorder, self._unscaled, None
        recorder.wake()
        if not recorder.active:
            return True
        if arguments and self._is_a_loss(arguments[0]):
            loss = arguments[0] if unscaled is None else unscaled
            recorder.note_device(loss)
            if recorder.losses.read(loss, recorder.timeline.training_steps + 1):
                recorder.found_non_finite(loss)
        if recorder.timeline.count("backward") < FIRST_BACKWARDS:
            recorder.sampler.note_the_loop()
            if not recorder.seen.get("has_optimizer"):
                for model in list(recorder.account.models.values()):
                    self.weights.before_an_update(model)
        for updates in self._watched:
            if_possible(updates.zeroing.before_backward)
        return True

    def after_backward(self, _: object) -> None:
        if "optimizer_step" in self._recorder.timeline.open:
            self._recorder.timeline.clock.enter("optimizer_step", time.perf_counter())
        for updates in self._watched:
            if_possible(updates.zeroing.after_backward)

    def _is_a_loss(self, value: Any) -> bool:
        return type(value) is self._torch.Tensor and value.numel() == 1

    def begin_step(self, optimizer: Any, arguments: Any, keywords: dict[str, Any]) -> None:
        recorder = self._recorder
        if self._phases.tracing():
            return
        recorder.timeline.open.pop("optimizer_step", None)  # One that raised has no end.
        updates = self._updates_of(optimizer)
        if not updates and len(self._watched) < MAX_OPTIMIZERS:
            zeroing = Zeroing(optimizer, self._torch, recorder.values)
            updates = _Updates(optimizer, zeroing)
            self._watched.append(updates)
        if updates and updates.is_due():
            recorder.values.collect()  # An earlier sample may have settled it.
        if updates and updates.is_due() and not recorder.gpus.capturing():
            updates.sample = if_possible(_Sample, optimizer, self._torch, recorder.values)
        self.weights.before_an_update(optimizer)
        recorder.begin("optimizer_step")
        # A closure, as Lightning gives, is the program's own code until its backward() has run.
        if any(map(callable, (*arguments[1:], keywords.get("closure")))):
            recorder.timeline.clock.leave("optimizer_step", time.perf_counter())

    def end_step(self, optimizer: Any) -> None:
        updates = self._updates_of(optimizer)
        if updates and not updates.updated:
            updates.stepped()
        if updates:
            updates.zeroing.stepped()
        self._recorder.end("optimizer_step")

    def _updates_of(self, optimizer: object) -> _Updates | None:
        return next((one for one in self._watched if one.optimizer() is optimizer), None)

    def facts(self) -> dict[str, object]:
        watched = self._watched
        return {
            "idle_steps": max((one.idle_steps for one in watched), default=0),
            "unzeroed_steps": max((one.zeroing.unzeroed_steps for one in watched), default=0),
        }


def watch_training(phases: Phases, imports: ImportWatcher, torch: Any) -> None:
    recorder, timed, compiling = phases.recorder, phases.timed, phases.compiling
    training = _Training(phases, torch)
    recorder.further_facts.append(training.facts)
    wrapped: set[type] = set()
    # Before 2.3, torch.compile takes torch's own step hooks off again. Before 2.0 there are none.
    has_hooks = release_of(torch) >= (2, 3)

    def step_begins(optimizer: Any, arguments: Any, keywords: dict[str, Any]) -> None:
        if not compiling():
            safely(training.begin_step, optimizer, arguments, keywords)

    def step_ends(optimizer: Any, *_: object) -> None:
        if not compiling() and "optimizer_step" in recorder.timeline.open:
            safely(training.end_step, optimizer)

    def with_hooks(step: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(step)
        def hooked(optimizer: Any, *arguments: Any, **keywords: Any) -> Any:
            step_begins(optimizer, (optimizer, *arguments), keywords)
            result = step(optimizer, *arguments, **keywords)
            step_ends(optimizer)
            return result

        return hooked

    def created(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
        recorder.seen["has_optimizer"], kind = True, type(arguments[0])
        recorder.account.note_optimizer(arguments[0])
        if not has_hooks and kind not in wrapped:
            wrapped.add(kind)
            kind.step = with_hooks(kind.step)
        return False

    backward = torch.autograd.backward
    torch.autograd.backward = timed(
        "backward", backward, training.before_backward, training.after_backward
    )
    optimizers = sys.modules["torch.optim.optimizer"]
    optimizers.Optimizer.__init__ = timed("", optimizers.Optimizer.__init__, created)
    training.weights.watch_optimizers_go(optimizers.Optimizer)
    if has_hooks:
        optimizers.register_optimizer_step_pre_hook(step_begins)
        optimizers.register_optimizer_step_post_hook(step_ends)

    def watch_scaler(path: str, module: Any) -> None:
        replace_function(module, f"{path}.scale", lambda scale: timed("", scale, training.scaling))

    sharded = functools.partial(watch_scaler, "ShardedGradScaler")
    imports.after("torch.distributed.fsdp.sharded_grad_scaler", sharded)
    watch_scaler("amp.GradScaler" if release_of(torch) >= (2, 3) else "cuda.amp.GradScaler", torch)
