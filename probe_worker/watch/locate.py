"""--locate: looks at every operator, to name the source of a NaN, of an error, or of the memory.

A NaN need not matter: torch.where() may drop it again. So each tensor that is not finite is marked
with the operator that it stems from, and the mark that reaches the loss is the answer.
"""

from __future__ import annotations

import atexit
import re
import sys

from probe_worker.watch.forward import tensors_in
from probe_worker.watch.guard import hide_this_frame, if_possible, safely
from probe_worker.watch.other_thread import outward_from
from probe_worker.watch.own_code import in_torch, is_own
from probe_worker.watch.recorder import Recorder
from probe_worker.watch.steps import MIB

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterable

MAX_MARKS, MAX_TENSORS, MAX_HOLDERS = 20_000, 4096, 5
# These return memory as they find it. A collective writes its result later, in another thread.
UNSET_RESULT = re.compile(r"aten\.(new_)?empty|aten\.resize|aten\.set_|_?c10d")
TRACEBACK_LINE = re.compile(r'File "(.+)", line (\d+), in (.+)')


class Locator:
    def __init__(self, recorder: Recorder, torch: Any) -> None:
        self._recorder, self._torch = recorder, torch
        self._marks: dict[tuple[object, int], dict[str, object]] = {}  # By device and address.

    def start(self) -> None:
        torch, run = self._torch, self._run
        modes = __import__("torch.utils._python_dispatch", fromlist=["TorchDispatchMode"])

        def dispatch(_: object, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            return run(op, args, kwargs or {})

        mode = type("Locate", (modes.TorchDispatchMode,), {})
        # Set afterwards, because torch would wrap it and so import all of its compiler.
        mode.__torch_dispatch__ = dispatch  # type: ignore[attr-defined]
        mode.supports_higher_order_operators = True  # type: ignore[attr-defined]
        entered = mode().__enter__()
        atexit.register(if_possible, entered.__exit__, None, None, None)
        # With this, each node of a backward pass knows the line of its forward pass.
        if_possible(torch.set_anomaly_enabled, True, False)
        torch.cuda._lazy_call(lambda: if_possible(self._record_allocations))
        self._recorder.on_non_finite.append(self._blame)
        self._recorder.values.may_wait = True
        self._recorder.seen["located"] = True

    def _record_allocations(self) -> None:
        memory = self._torch.cuda.memory
        memory._record_memory_history("state", context="state", stacks="python")

    def _run(self, op: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
        try:
            result = op(*arguments, **keywords)
        except Exception as error:
            if self._recorder.active:
                safely(self._failed, op, error)
            hide_this_frame(error)
            raise
        is_unset = getattr(op, "is_view", False) or UNSET_RESULT.match(str(op))
        if self._recorder.active and not is_unset and not self._recorder.gpus.capturing():
            if_possible(self._examine, op, [arguments, keywords], result)
        return result

    def _examine(self, op: Any, arguments: Any, result: Any) -> None:
        if "nan_origin" in self._recorder.seen:
            return
        # An optimizer's operators change lists of tensors in place, and return nothing.
        outputs = self._floats_in(arguments[0][:1] if result is None else result)
        bad = [tensor for tensor in outputs if not is_finite(tensor)]
        origin = self._origin(op, arguments, bad) if bad else None
        for tensor in outputs:
            if origin and any(tensor is one for one in bad):
                self._marks[_key(tensor)] = origin
            elif tensor._base is None:  # A view's memory may hold a NaN outside the view.
                self._marks.pop(_key(tensor), None)
        while len(self._marks) > MAX_MARKS:
            del self._marks[next(iter(self._marks))]

    def _origin(self, op: Any, arguments: Any, bad: list[Any]) -> dict[str, object] | None:
        """Where these results stem from. None for an infinity that is meant, as in a mask."""
        given = [tensor for tensor in self._floats_in(arguments) if not is_finite(tensor)]
        for tensor in given:
            if _key(tensor) in self._marks:
                return self._marks[_key(tensor)]
        # An operator that works in place has overwritten that input.
        given = [tensor for tensor in given if not any(tensor is one for one in bad)]
        numbers = [n for n in (*arguments[0], *arguments[1].values()) if isinstance(n, float)]
        if any(map(holds_nan, bad)):
            came_in = any(map(holds_nan, given))
            return dict(self._place(op), value="nan", came_in=came_in)
        if given or any(number - number != 0 for number in numbers):
            return None
        return dict(self._place(op), value="inf")

    def _floats_in(self, value: Any) -> list[Any]:
        """A subclass, such as a sharded tensor, could wait for other ranks when it is read."""
        torch = self._torch
        return [
            tensor
            for tensor in tensors_in(value, torch.Tensor, MAX_TENSORS)
            if type(tensor) in (torch.Tensor, torch.nn.Parameter)
            and tensor.is_floating_point()
            and tensor.layout == torch.strided
            and tensor.device.type != "meta"
        ]

    def _blame(self, loss: Any) -> None:
        origin = self._marks.get(_key(loss))
        if origin:
            self._recorder.seen.setdefault("nan_origin", origin)

    def _failed(self, op: Any, error: Exception) -> None:
        seen = self._recorder.seen
        first_line = str(error).partition("\n")[0][:200]
        # After a kernel has failed, every later operator fails with the same words.
        if seen.get("failed_operator", {}).get("message") != first_line:
            seen["failed_operator"] = dict(self._place(op), message=first_line)
            if type(error).__name__ == "OutOfMemoryError":
                seen["memory_holders"] = if_possible(self._memory_holders)

    def _place(self, op: Any) -> dict[str, object]:
        frames, modules = [], []
        for frame in outward_from(sys._getframe(1)):
            code = frame.f_code
            frames.append((code.co_filename, frame.f_lineno, code.co_name))
            if code.co_name == "_call_impl":
                modules.append(frame.f_locals.get("self"))
        place = {"operator": str(op), "step": self._recorder.timeline.training_steps + 1}
        node = if_possible(lambda: self._torch._C._current_autograd_node())
        if node is not None:
            lines = TRACEBACK_LINE.findall("".join(node.metadata.get("traceback_", ())))
            frames = [(file, int(line), name) for file, line, name in reversed(lines)] + frames
            place["backward_of"] = node.name()
        return dict(place, frame=_own_frame(frames), module=if_possible(_module_name, modules))

    def _memory_holders(self) -> list[dict[str, object]]:
        """The lines whose tensors are alive now, before the stack unwinds."""
        by_line: dict[str, dict[str, Any]] = {}
        for segment in self._torch.cuda.memory._snapshot()["segments"]:
            for block in segment["blocks"]:
                if block["state"] == "active_allocated":
                    stack = ((f["filename"], f["line"], f["name"]) for f in block.get("frames", ()))
                    frame = _own_frame(stack)
                    held = by_line.setdefault(str(frame), {"frame": frame, "mib": 0, "tensors": 0})
                    held["mib"] += block["size"] / MIB
                    held["tensors"] += 1
        return sorted(by_line.values(), key=lambda held: -held["mib"])[:MAX_HOLDERS]


def _own_frame(frames: Iterable[tuple[str, int, str]]) -> dict[str, object] | None:
    """The innermost frame of the user's own code, or else of a library other than torch."""
    known = [frame for frame in frames if not (frame[0].startswith("<") or in_torch(frame[0]))]
    chosen = next((frame for frame in known if is_own(frame[0])), known[0] if known else None)
    return dict(zip(("file", "line", "function"), chosen)) if chosen else None


def is_finite(tensor: Any) -> bool:
    """Zero times a value is zero, unless the value is NaN or infinite."""
    return bool((tensor.detach() * 0).sum().item() == 0)


def holds_nan(tensor: Any) -> bool:
    return not is_finite(tensor) and bool(tensor.detach().cpu().isnan().any())


def _module_name(modules: list[Any]) -> str | None:
    """Such as "encoder.layers.0 (Linear)". `modules` are those that run, innermost first."""
    if not modules:
        return None
    kind = type(modules[0]).__name__
    names = (name for name, module in modules[-1].named_modules() if module is modules[0])
    path = next(names, "")
    return f"{path} ({kind})" if path else kind


def _key(tensor: Any) -> tuple[object, int]:
    """Views of one tensor share it."""
    return tensor.device, tensor.data_ptr() - tensor.storage_offset() * tensor.element_size()
