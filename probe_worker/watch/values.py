"""Reads a few values of tensors as they are now, without waiting for the GPU.

.item() would wait for all the work that the program has queued. So the values are copied to pinned
memory behind that work, and are read once an event says that they have arrived.
"""

from __future__ import annotations

import _thread
import sys
import time
from collections import deque

from probe_worker.watch.gpus import KINDS, Gpus
from probe_worker.watch.guard import if_possible, safely

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    Receiver = Callable[["list[list[Any]]"], object]

MAX_VALUES = 256  # Of each tensor, the first so many are read.
MAX_PENDING, SLOTS_AT_ONCE = 1024, 64
POLL_S = 0.005


class _Slot:
    """Pinned memory for one copy at a time, from one GPU and of one type."""

    def __init__(self, gpu: Any, index: int, memory: Any, free: list[_Slot]) -> None:
        self._gpu, self._index, self._memory, self._free = gpu, index, memory, free
        self._event, self._filled = gpu.Event(), memory

    def fill(self, values: Any) -> _Slot:
        self._filled = self._memory[: len(values)]
        self._filled.copy_(values, non_blocking=True)
        self._event.record(self._gpu.current_stream(self._index))
        return self

    def has_arrived(self) -> bool:
        with self._gpu.device(self._index):  # torch queries an event on the thread's own device.
            return bool(self._event.query())

    def take(self) -> list[Any]:
        values: list[Any] = self._filled.tolist()
        self._free.append(self)
        return values


class _Clone:
    """For the CPU, and for a device without pinned memory, such as Apple's, where take() waits."""

    def __init__(self, values: Any) -> None:
        self.take = values.clone().tolist

    def has_arrived(self) -> bool:
        return True


class Values:
    def __init__(self, gpus: Gpus) -> None:
        self._gpus = gpus
        self.may_wait = False  # For --locate, which waits for every operator anyway.
        self._free: dict[tuple[object, object], list[_Slot]] = {}  # By device and type.
        self.forget()

    def forget(self) -> None:
        """For a new process. A fork cannot query its parent's events."""
        self._pending: deque[tuple[list[_Slot | _Clone], Receiver]] = deque()
        self._collecting = _thread.allocate_lock()

    def read(self, tensors: list[Any], receive: Receiver) -> bool:
        """`receive` gets a list of values for each tensor: now, or in `collect`. If they cannot be
        read, it is never called. Returns False if they have no values yet, as in a capture."""
        if any(tensor.is_meta for tensor in tensors) or self._gpus.capturing():
            return False
        if self.may_wait or all(tensor.device.type == "cpu" for tensor in tensors):
            _deliver(lambda: [_start_of(tensor).tolist() for tensor in tensors], receive)
        elif len(self._pending) < MAX_PENDING:
            copies = if_possible(lambda: [self._copy(tensor) for tensor in tensors])
            if copies is not None:
                self._pending.append((copies, receive))
        return True

    def collect(self) -> None:
        """Hand over what has arrived, in the order in which it was asked for."""
        if not self._pending or self._gpus.capturing() or not self._collecting.acquire(False):
            return
        try:
            while self._pending and self._collect_the_oldest():
                pass
        finally:
            self._collecting.release()

    def collect_the_rest(self, limit_s: float) -> None:
        """For the program's end, when no work of its own is left to hold up."""
        deadline = time.monotonic() + limit_s
        self.collect()
        while self._pending and time.monotonic() < deadline:
            time.sleep(POLL_S)
            self.collect()

    def _collect_the_oldest(self) -> bool:
        copies, receive = self._pending[0]
        arrived = if_possible(lambda: all(copy.has_arrived() for copy in copies))
        if arrived is False:
            return False
        self._pending.popleft()
        if arrived:  # Otherwise the query raised, because the GPU has failed.
            _deliver(lambda: [copy.take() for copy in copies], receive)
        return True

    def _copy(self, tensor: Any) -> _Slot | _Clone:
        device, values = tensor.device, _start_of(tensor)
        if device.type not in KINDS:
            return _Clone(values)
        free = self._free.setdefault((device, values.dtype), [])
        if not free:
            self._add_slots(device, values.dtype, free)
        return free.pop().fill(values)

    def _add_slots(self, device: Any, dtype: object, free: list[_Slot]) -> None:
        torch = self._gpus.torch
        gpu = getattr(torch, device.type)
        with torch.inference_mode(False), gpu.device(device.index):
            rows = torch.empty(
                SLOTS_AT_ONCE, MAX_VALUES, dtype=dtype, device="cpu", pin_memory=True
            )
            slots = [_Slot(gpu, device.index, row, free) for row in rows]
        # Freeing pinned memory calls CUDA, and aborts the process in a fork or after a GPU's error.
        ctypes = sys.modules["ctypes"]  # torch has imported it.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(slots))
        free.extend(slots)


def _deliver(read: Callable[[], list[list[Any]]], receive: Receiver) -> None:
    values = if_possible(read)
    if values is not None:
        safely(receive, values)


def _start_of(tensor: Any) -> Any:
    values = tensor.detach()
    while values.dim() > 1 and values.numel() > MAX_VALUES and not values.is_contiguous():
        values = values[0]  # reshape() would copy it whole.
    values = values.reshape(-1)
    return values if len(values) <= MAX_VALUES else values[:MAX_VALUES]


def is_finite(value: complex) -> bool:
    return value - value == 0
