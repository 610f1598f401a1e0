"""The course of each loss, kept in bounded space. A GAN has two losses, from two lines."""

from __future__ import annotations

import functools
from collections import deque

from probe_worker.watch.own_code import calling_line
from probe_worker.watch.values import Values, is_finite

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

MAX_CURVES, MAX_POINTS, RECENT = 4, 64, 8


class _Curve:
    """A point is the mean of one loss, then of two, and so on."""

    def __init__(self, first: float) -> None:
        self._first, self._count, self._stride, self._mean = first, 0, 1, 0.0
        self._points: list[float] = []
        self._recent: deque[float] = deque(maxlen=RECENT)

    def add(self, value: float) -> None:
        self._count += 1
        self._mean += value / self._stride
        self._recent.append(value)
        if self._count % self._stride == 0:
            self._points.append(self._mean)
            self._mean = 0.0
            if len(self._points) == MAX_POINTS:
                pairs = zip(self._points[::2], self._points[1::2])
                self._points, self._stride = [a / 2 + b / 2 for a, b in pairs], 2 * self._stride

    def facts(self) -> dict[str, object]:
        recent = list(self._recent)
        ends = {"first": self._first, "last": recent[-1]}
        return {**ends, "count": self._count, "points": self._points, "recent": recent}


class Losses:
    def __init__(self, values: Values, on_first_non_finite: Callable[[], object]) -> None:
        self._values, self._on_first_non_finite = values, on_first_non_finite
        self._curves: dict[object, _Curve] = {}  # By the line that calls backward().
        self._non_finite_step: int | None = None
        self._non_finite = self._finite_since = 0
        self.unread = 0

    def read(self, loss: Any, step: int) -> bool:
        """True if it is the first that is not finite. On a GPU, that is known only later."""
        was_finite = not self._non_finite_step
        if self._values.read([loss], functools.partial(self._add, calling_line(), step)):
            self.unread += 1
        return was_finite and bool(self._non_finite_step)

    def _add(self, line: object, step: int, values: list[list[Any]]) -> None:
        self.unread -= 1
        value = values[0][0]
        if not is_finite(value):
            self._non_finite, self._finite_since = self._non_finite + 1, 0
            if not self._non_finite_step:
                self._non_finite_step = step
                self._on_first_non_finite()
            return
        self._finite_since += bool(self._non_finite_step)
        if line not in self._curves and len(self._curves) < MAX_CURVES:
            self._curves[line] = _Curve(value.real)
        if line in self._curves:
            self._curves[line].add(value.real)

    def facts(self) -> dict[str, object]:
        return {
            "losses": [curve.facts() for curve in list(self._curves.values())],
            "non_finite_step": self._non_finite_step,
            "non_finite_losses": self._non_finite,
            "finite_since": self._finite_since,
        }
