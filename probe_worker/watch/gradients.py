"""Finds an optimizer whose gradients are never zeroed, so that each step adds to all before it."""

from __future__ import annotations

import weakref

from probe_worker.watch.account import parameters_of
from probe_worker.watch.values import Values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

WATCHED_STEPS = 16


class Zeroing:
    """Follows one gradient from the first step on, and stops once it has been seen to be zero.

    Accumulation and a GAN's second loss also start backward() on old gradients, but not every time.
    """

    def __init__(self, optimizer: Any, torch: Any, values: Values) -> None:
        self._optimizer, self._torch, self._values = weakref.ref(optimizer), torch, values
        self._was_zeroed = False
        self._steps = self._added_to = self._non_zero = 0
        self._before: tuple[int, int] | None = None  # The gradient's id and its count of changes.

    @property
    def unzeroed_steps(self) -> int:
        """Those in which backward() added to the gradient of an earlier step."""
        return 0 if self._was_zeroed else min(self._steps - 1, self._added_to, self._non_zero)

    @property
    def is_open(self) -> bool:
        return not self._was_zeroed and self._steps <= WATCHED_STEPS

    def stepped(self) -> None:
        self._steps += self.is_open

    def before_backward(self) -> None:
        if not (self._steps and self.is_open):
            return
        self._values.collect()
        gradient = self._gradient()
        if gradient is None:
            self._was_zeroed = True
        else:
            self._before = id(gradient), gradient._version
            self._values.read([gradient], self._judge)

    def after_backward(self) -> None:
        before, self._before = self._before, None
        gradient = self._gradient() if before else None
        if before and gradient is not None:
            self._added_to += id(gradient) == before[0] and gradient._version > before[1]

    def _judge(self, values: list[list[Any]]) -> None:
        self._non_zero += 1
        self._was_zeroed = self._was_zeroed or not any(values[0])

    def _gradient(self) -> Any:
        """Of the last parameter. Reading a subclass, such as a sharded tensor, can wait for ranks."""
        optimizer = self._optimizer()
        trained = [p for p in parameters_of(optimizer) if p.requires_grad] if optimizer else []
        gradient = trained[-1].grad if trained else None
        is_plain = type(gradient) is self._torch.Tensor and not trained[-1].grad.is_sparse
        return gradient if is_plain else None
