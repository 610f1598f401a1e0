"""The hook on calls of a model: its inputs, its device, and batches that it skips for a NaN."""

from __future__ import annotations

import gc

from probe_worker.watch.guard import if_possible
from probe_worker.watch.phases import Phases
from probe_worker.watch.recorder import Recorder
from probe_worker.watch.values import is_finite

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_INPUTS, MAX_SCALARS = 16, 32


def watch_forward(phases: Phases, torch: Any) -> None:
    recorder, seen = phases.recorder, phases.recorder.seen
    skipped = _SkippedBatches(recorder, torch)

    def is_a_model(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
        """Transforms and losses are modules too."""
        module = arguments[0]
        parameter = if_possible(next, if_possible(lambda: module.parameters()), None)
        if parameter is None:
            return False
        recorder.wake()
        recorder.note_device(parameter)
        recorder.account.note_model(module)
        if "inputs" not in seen:
            given = tensors_in([arguments[1:], keywords], torch.Tensor)
            seen["inputs"], seen["model"] = list(map(_described, given)), _described(parameter)
            for tensor in given:  # Offloaded parameters stay on the CPU while the GPU computes.
                recorder.note_device(tensor)
        seen["training_mode"] = module.training is True
        # With an adapter or a frozen backbone, it is other parameters that are trained.
        may_learn = parameter.requires_grad or "has_optimizer" in seen
        seen["gradients_on"] = torch.is_grad_enabled() and may_learn
        return True

    call = phases.timed("forward", torch.nn.Module.__call__, is_a_model, skipped.after_forward)
    torch.nn.Module.__call__ = call
    # Older releases would start compiling at our frame, where they pass over torch's own.
    if_possible(lambda: torch._C._dynamo.eval_frame.skip_code(call.__code__))


class _SkippedBatches:
    """Finds a loop that tests its loss for NaN, and then goes on without calling backward().

    Such a loss passes through no hook. But when more forward passes follow one another than ever
    did between two backward passes, it is worth looking for it among the live tensors.
    """

    def __init__(self, recorder: Recorder, torch: Any) -> None:
        self._recorder, self._torch = recorder, torch
        self._backwards = 0
        self._in_a_row = 0  # Forward passes since the last backward pass.
        self._usual = 1  # The most of those that a backward pass has followed.

    def after_forward(self, output: Any) -> None:
        recorder, seen = self._recorder, self._recorder.seen
        if not (seen["gradients_on"] and seen["training_mode"] and seen.get("has_optimizer")):
            return
        if "backward" in recorder.timeline.open:
            return  # Checkpointing runs parts of the forward pass again.
        seen["training_forwards"] = seen.get("training_forwards", 0) + 1
        if "skipped_at_step" in seen:
            return
        if recorder.timeline.count("backward") != self._backwards:
            self._usual = max(self._usual, self._in_a_row)
            self._backwards, self._in_a_row = recorder.timeline.count("backward"), 0
        self._in_a_row += 1
        extra = self._in_a_row - self._usual
        # The search takes some 20 ms, so it is made after 1, 2, 4, ... extra passes.
        if extra > 0 and extra & (extra - 1) == 0 and not recorder.gpus.capturing():
            self._look_for_a_nan(output)

    def _look_for_a_nan(self, output: Any) -> None:
        recorder, tensor_type = self._recorder, self._torch.Tensor
        live = [one for one in gc.get_referrers(tensor_type) if type(one) is tensor_type]
        losses = [one for one in live if one.grad_fn is not None and one.dim() == 0][-MAX_SCALARS:]
        outputs = [one for one in tensors_in(output, tensor_type) if type(one) is tensor_type]
        # The largest of a tensor's values is NaN if any of them is.
        largest = [if_possible(one.detach().max) for one in outputs if one.is_floating_point()]
        suspects = [*losses, *(one for one in largest if one is not None)]
        facts = {
            "skipped_at_step": recorder.timeline.training_steps + 1,
            "forwards_per_batch": self._usual,
        }
        loss_count = len(losses)  # `judge` runs later, and must not keep the tensors alive.
        bad: list[int] = []

        def judge(values: list[list[Any]]) -> None:
            for number, (value,) in enumerate(values):
                # An output may hold infinities on purpose, as a mask. A loss may not.
                if value != value or (number < loss_count and not is_finite(value)):
                    bad.append(number)
            if bad and "skipped_at_step" not in recorder.seen:
                recorder.seen.update(facts)
                recorder.send()

        recorder.values.read(suspects, judge)
        if bad:
            recorder.found_non_finite(suspects[bad[0]])


def tensors_in(value: Any, tensor_type: type, limit: int = MAX_INPUTS, depth: int = 4) -> list[Any]:
    """The first tensors in a call's arguments or result."""
    if isinstance(value, tensor_type):
        return [value]
    if isinstance(value, dict):
        value = list(value.values())
    if depth == 0 or not isinstance(value, (list, tuple)):
        return []
    found = (tensors_in(item, tensor_type, limit, depth - 1) for item in value[:limit])
    return [tensor for tensors in found for tensor in tensors][:limit]


def _described(tensor: Any) -> dict[str, object]:
    shape = if_possible(lambda: [size for size in tensor.shape if type(size) is int])
    dtype = str(tensor.dtype).rpartition(".")[2]
    return {"shape": shape, "dtype": dtype, "device": str(tensor.device)}
