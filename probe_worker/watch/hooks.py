"""Says which calls mark a program's phases, and wraps them once the program has imported them."""

from __future__ import annotations

import functools
import os
import sys

from probe_worker.errors import describe
from probe_worker.files import LIBCUDA
from probe_worker.stages.backends import build_facts
from probe_worker.watch.forward import watch_forward
from probe_worker.watch.gpus import KINDS, Gpus
from probe_worker.watch.guard import hide_this_frame, if_possible, safely
from probe_worker.watch.imports import ImportWatcher, replace_function
from probe_worker.watch.locate import Locator
from probe_worker.watch.phases import Phases
from probe_worker.watch.ranks import Rank
from probe_worker.watch.recorder import Recorder
from probe_worker.watch.training import watch_training

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

MASKS = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
CALLS = {
    "torch": {"load": "load_weights", "save": "save", "nn.Module.load_state_dict": "load_weights"},
    "safetensors.torch": {"load_file": "load_weights", "save_file": "save"},
    "transformers.modeling_utils": {
        "PreTrainedModel.from_pretrained": "load_weights",
        "PreTrainedModel.save_pretrained": "save",
    },
}


def install(imports: ImportWatcher, recorder: Recorder, rank: Rank, locate: bool) -> None:
    phases = Phases(recorder)

    def wrap_calls(name: str, module: Any) -> None:
        for path, phase in CALLS[name].items():
            if_possible(replace_function, module, path, functools.partial(phases.timed, phase))

    def watch_torch(torch: Any) -> None:
        if recorder.torch is torch:
            return  # It was reloaded.
        recorder.torch, recorder.torch_facts = torch, if_possible(build_facts, torch) or {}
        recorder.gpus.torch = torch
        recorder.imported_torch()
        phases.learn_from(torch)
        if_possible(watch_forward, phases, torch)
        if_possible(_watch_ranges, phases, torch)
        if_possible(watch_training, phases, imports, torch)
        if_possible(_watch_moves, phases, torch)
        if_possible(_watch_loaders, phases, torch)
        if_possible(_watch_captures, recorder.gpus, rank, torch)
        wrap_calls("torch", torch)
        if locate:
            Locator(recorder, torch).start()

    watch_groups = functools.partial(_watch_process_groups, phases, rank)
    imports.after("torch.distributed.distributed_c10d", watch_groups)
    imports.after("torch", watch_torch, around=functools.partial(phases.timed, "import"))
    for name in CALLS.keys() - {"torch"}:
        imports.after(name, functools.partial(wrap_calls, name))
    imports.after("threading", functools.partial(if_possible, _watch_threads, recorder))
    _watch_masks(recorder)


def _watch_process_groups(phases: Phases, rank: Rank, c10d: Any) -> None:
    def joining(*_: object) -> bool:
        rank.joining()
        return True

    def leaving(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
        group = arguments[0] if arguments else keywords.get("group")
        if group is None or group is c10d.GroupMember.WORLD:
            rank.leaving()
        return False

    def joined(_: object) -> None:
        rank.joined(c10d)

    hooks: dict[str, Any] = {
        "init_process_group": (joining, joined),
        "destroy_process_group": (leaving, None),
    }
    for name, (before, after) in hooks.items():
        original = getattr(c10d, name)
        wrapper = phases.timed(name, original, before, after)
        for module in (c10d, sys.modules["torch.distributed"]):
            if getattr(module, name, None) is original:
                setattr(module, name, wrapper)


def _watch_moves(phases: Phases, torch: Any) -> None:
    """A GPU that is full or busy refuses the context, and so leaves no other sign of being used."""

    def note_target(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
        target = arguments[1] if len(arguments) > 1 else keywords.get("device")
        if isinstance(target, (str, torch.device)):
            device: Any = if_possible(torch.device, target)
            target = device.index if device and device.type in KINDS else None
        if type(target) is int:
            phases.recorder.gpus.asked_for = target
        phases.recorder.account.note_model(arguments[0])  # It may not fit.
        return True

    for path in ("nn.Module.to", "nn.Module.cuda"):
        replace_function(torch, path, lambda move: phases.timed("to_device", move, note_target))


def _watch_loaders(phases: Phases, torch: Any) -> None:
    def asking(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
        phases.recorder.asks_for_a_first_batch = getattr(arguments[0], "_num_yielded", None) == 0
        return True

    path = "utils.data.dataloader._BaseDataLoaderIter.__next__"
    replace_function(torch, path, lambda fetch: phases.timed("load_data", fetch, asking))


def _watch_captures(gpus: Gpus, rank: Rank, torch: Any) -> None:
    """CUDA tells a thread only of its own capture, and a query in any thread would ruin one."""
    kind = torch.cuda.CUDAGraph
    begin, end = kind.capture_begin, kind.capture_end

    @functools.wraps(begin)
    def capture_begin(graph: Any, *arguments: Any, **keywords: Any) -> Any:
        try:
            gpus.captures.add(id(graph))
            rank.let_a_snapshot_finish()
            return begin(graph, *arguments, **keywords)
        except BaseException as error:
            gpus.captures.discard(id(graph))
            hide_this_frame(error)
            raise

    @functools.wraps(end)
    def capture_end(graph: Any, *arguments: Any, **keywords: Any) -> Any:
        try:
            return end(graph, *arguments, **keywords)
        except BaseException as error:
            hide_this_frame(error)
            raise
        finally:
            gpus.captures.discard(id(graph))

    kind.capture_begin, kind.capture_end = capture_begin, capture_end


def _watch_ranges(phases: Phases, torch: Any) -> None:
    recorder, compiling = phases.recorder, phases.compiling
    kind = torch.autograd.profiler.record_function
    enter, leave = kind.__enter__, kind.__exit__
    begun: dict[int, str] = {}

    def begin(self: Any, caller: FrameType) -> None:
        if not caller.f_globals.get("__name__", "").startswith("torch.") and not phases.tracing():
            name = "range:" + " ".join(str(self.name).split())[:60]
            if recorder.begin(name):
                begun[id(self)] = name

    @functools.wraps(enter)  # TorchScript compiles this class, and so finds the real source.
    def __enter__(self: Any) -> Any:
        if not compiling():
            safely(begin, self, sys._getframe(1))
        return enter(self)

    @functools.wraps(leave)
    def __exit__(self: Any, error_type: object, error: BaseException | None, trace: object) -> Any:
        if not compiling() and id(self) in begun:
            safely(recorder.end, begun.pop(id(self)), error)
        return leave(self, error_type, error, trace)

    kind.__enter__, kind.__exit__ = __enter__, __exit__


def _watch_threads(recorder: Recorder, threading: Any) -> None:
    """An exception in a thread leaves the exit status at 0."""
    show = threading.excepthook  # From Python 3.8 on.

    def note(error: object) -> None:
        if isinstance(error, Exception) and "thread_error" not in recorder.seen:
            recorder.seen["thread_error"] = describe(error)
            recorder.send()

    def excepthook(failure: Any) -> None:
        safely(note, failure.exc_value)
        show(failure)

    threading.excepthook = excepthook


def _watch_masks(recorder: Recorder) -> None:
    """The driver reads a mask once. Note a change that comes after that."""
    kind = type(os.environ)
    assign, read_as = kind.__setitem__, {}  # type: ignore[var-annotated]

    def note(name: str, value: str) -> None:
        if name in read_as or _driver_has_started(recorder):
            first = read_as.setdefault(name, os.environ.get(name))
            recorder.seen["late_mask"] = name if value != first else None
            recorder.send()

    @functools.wraps(assign)
    def __setitem__(self: Any, name: str, value: str) -> None:
        if name in MASKS:
            safely(note, name, value)
        assign(self, name, value)

    kind.__setitem__ = __setitem__  # type: ignore[method-assign]


def _driver_has_started(recorder: Recorder) -> bool:
    """is_available() starts it too, which torch does not record. Asking starts nothing."""
    if recorder.torch is None:
        return False
    if getattr(getattr(recorder.torch, "cuda", None), "_initialized", False):
        return True

    def ask() -> bool:
        ctypes = sys.modules["ctypes"]  # torch has imported it.
        driver = ctypes.CDLL(LIBCUDA, getattr(os, "RTLD_NOLOAD", 0))
        return bool(driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0)

    return bool(if_possible(ask))
