"""Which GPUs the program uses. Nothing here starts CUDA or opens a context.

torch's current device does not tell: .to("cuda:1") leaves it at 0, and each thread has its own. A
call that reaches CUDA opens a context on that device, which takes some 500 MiB of it.
"""

from __future__ import annotations

from probe_worker.watch.guard import if_possible

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

KINDS = ("cuda", "xpu")  # These have streams, events and pinned memory. ROCm is "cuda" too.


class Gpus:
    def __init__(self) -> None:
        self.torch: Any = None
        self.captures: set[int] = set()  # The ids of the graphs that any thread is capturing.
        self.asked_for: int | None = None  # Where a model was last sent. It may not have arrived.
        self._used: list[int] = []

    def started(self) -> Any:
        """torch.cuda or torch.xpu, if the program has started it in this process."""
        for kind in KINDS:
            module: Any = getattr(self.torch, kind, None)
            if getattr(module, "_initialized", False) and module.is_initialized():
                return module
        return None

    def note(self, device: Any) -> bool:
        """Note the device of a parameter, an input or a loss. True if it is a new GPU."""
        is_new = device.index not in self._used and device.type in KINDS
        if is_new:
            self._used.append(device.index)
        return is_new

    def in_use(self) -> list[int]:
        """The GPUs that were noted, and any other on which the program has made a tensor."""
        for index in self._with_a_context():
            if index not in self._used and self._has_allocated(index):
                self._used.append(index)
        return list(self._used) if self.started() else []

    def safe_to_select(self) -> int | None:
        """A GPU on which this process has a context already."""
        return next(iter(self.in_use() or self._with_a_context()), None)

    def to_check(self) -> list[int]:
        """The GPUs in use or, before the first tensor, the one that the program is about to use."""
        gpu, used = self.started(), self.in_use()
        if not gpu:
            return []
        refused = [i for i in range(gpu.device_count()) if i == self.asked_for and i not in used]
        if refused or used:
            return refused + used
        current, opened = gpu.current_device(), self._with_a_context()
        return [current] if current in opened or not opened else opened

    def cards(self, indices: list[int]) -> list[dict[str, object]]:
        """Asking for a device's properties opens no context on it. Older releases give no UUID."""
        found = map(self.started().get_device_properties, indices)
        return [
            {"uuid": str(getattr(one, "uuid", "")), "total_mib": one.total_memory >> 20}
            for one in found
        ]

    def _with_a_context(self) -> list[int]:
        """Intel's GPUs share one context."""
        gpu = self.started()
        indices = range(gpu.device_count() if gpu else 0)
        if gpu and gpu is self.torch.cuda:
            return [index for index in indices if self.torch._C._cuda_hasPrimaryContext(index)]
        return list(indices)

    def _has_allocated(self, index: int) -> bool:
        """An attempt that ran out of memory counts too."""
        stats = self._stats(index)
        return bool(stats and (stats["allocated_bytes"]["all"]["peak"] or stats.get("num_ooms")))

    def _stats(self, index: int) -> Any:
        """None with an allocator that keeps no statistics."""
        return if_possible(lambda: self.started().memory_stats_as_nested_dict(index))

    def memory_stats(self) -> list[Any]:
        return [stats for stats in map(self._stats, self.in_use()) if stats]

    def capturing(self) -> bool:
        """While a CUDA graph is captured, a query or a wait in any thread would ruin it."""
        gpu = self.started()
        # An extension can capture the current stream without torch.cuda.CUDAGraph.
        return bool(
            self.captures or (gpu and if_possible(lambda: gpu.is_current_stream_capturing()))
        )

    def synchronize(self) -> bool:
        """Wait for the GPUs in use. False if there was none to wait for."""
        used = [] if self.capturing() else self.in_use()
        for index in used:
            # A kernel's error stays, and meets the program's next call.
            if_possible(self.started().synchronize, index)
        return bool(used)
