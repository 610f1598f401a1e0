"""The hooks on backward() and on optimizers: the loss, and whether parameters change."""

from __future__ import annotations

import functools
import sys

from probe_worker.recorder import Recorder
from probe_worker.session import optional

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

SAMPLED_PARAMETERS, SAMPLED_VALUES = 16, 256


def watch_training(
    recorder: Recorder, timed: Callable[..., Any], compiling: Callable[[], bool], torch: Any
) -> None:
    seen = recorder.seen
    before: list[object] = []
    wrapped: set[type] = set()
    # Before 2.3, torch.compile takes torch's own step hooks off again. Before 2.0 there are none.
    has_hooks = tuple(map(int, torch.__version__.split(".")[:2])) >= (2, 3)

    def note_loss(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
        if (
            recorder.active
            and arguments
            and type(arguments[0]) is torch.Tensor
            and arguments[0].numel() == 1
        ):
            recorder.loss(arguments[0])
        return True

    def sample(optimizer: Any) -> list[object]:
        given = [p for group in optimizer.param_groups for p in group["params"]]
        chosen = [p for p in given if p.grad is not None][-SAMPLED_PARAMETERS:]
        return [p.detach().reshape(-1)[:SAMPLED_VALUES].tolist() for p in chosen]

    def step_begins(optimizer: Any, *_: object) -> None:
        if compiling():
            return
        recorder.open.pop("optimizer_step", None)  # One that raised has no end.
        # Until a change is seen: a warm-up may start with a rate of 0.
        due = recorder.steps < 8 or recorder.steps & (recorder.steps - 1) == 0
        before[:] = [optional(lambda: sample(optimizer))] if due and not seen.get("updated") else []
        recorder.begin("optimizer_step")

    def step_ends(optimizer: Any, *_: object) -> None:
        if compiling() or "optimizer_step" not in recorder.open:
            return
        if before and before[0] is not None:
            seen["updated"] = optional(lambda: sample(optimizer)) != before[0]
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
