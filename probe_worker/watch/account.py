"""What the program's models and optimizers hold in memory. Only sizes are read, never values."""

from __future__ import annotations

import weakref
from collections import defaultdict

from probe_worker.watch.guard import if_possible
from probe_worker.watch.steps import MIB

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterable

MAX_OWNERS = 512
# For each parameter, how many tensors of its size torch's optimizers make in their first step.
STATE_COPIES = {
    **dict.fromkeys(("Adam", "AdamW", "Adamax", "Adadelta", "NAdam", "RAdam", "Rprop"), 2),
    **dict.fromkeys(("Adagrad", "ASGD", "Muon", "RMSprop"), 1),
    "SGD": 0,
}


class Account:
    def __init__(self) -> None:
        self.models: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self.optimizers: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._parts: dict[str, list[dict[str, object]]] = {}
        self._due: dict[str, float | None] = {}

    def note_model(self, module: object) -> None:
        if id(module) not in self.models and len(self.models) < MAX_OWNERS:
            self.models[id(module)] = module

    def note_optimizer(self, optimizer: object) -> None:
        if len(self.optimizers) < MAX_OWNERS:
            self.optimizers[id(optimizer)] = optimizer

    def take(self, torch: Any) -> None:
        """A part that is absent just now, as gradients often are, keeps its earlier figures."""
        models = list(self.models.values())
        optimizers = [one for one in self.optimizers.values() if hasattr(one, "param_groups")]
        trained = [p for optimizer in optimizers for p in parameters_of(optimizer)]
        parameters = [*(p for model in models for p in model.parameters()), *trained]
        states = (state for one in optimizers for state in list(one.state.values()))
        parts = {
            "weights": [*parameters, *(b for model in models for b in model.buffers())],
            "gradients": [p.grad for p in parameters if p.is_leaf],
            "optimizer_state": [
                value
                for state in states
                for value in (state.values() if isinstance(state, dict) else ())
                if isinstance(value, torch.Tensor) and value.dim()  # Not the count of steps.
            ],
        }
        for part, tensors in parts.items():
            sizes = _mib_by_kind(tensors, torch).items()
            found = [{"part": part, "dtype": d, "on_gpu": g, "mib": mib} for (d, g), mib in sizes]
            self._parts[part] = found or self._parts.get(part, [])
        if optimizers:
            sizes_due = (_trained_mib(parameters_of(one), torch) for one in optimizers)
            due = list(zip(map(_state_copies, optimizers), sizes_due))
            known = [copies * mib for copies, mib in due if copies is not None]
            self._due = {
                "gradients_due_mib": _trained_mib(trained, torch),
                "state_due_mib": sum(known) if len(known) == len(due) else None,
            }

    def facts(self) -> dict[str, object]:
        return {"account": [one for part in self._parts.values() for one in part], **self._due}


def parameters_of(optimizer: Any) -> list[Any]:
    return [p for group in optimizer.param_groups for p in group["params"]]


def local_tensors(tensor: Any, torch: Any) -> list[Any]:
    """The ordinary tensors that hold its values here: for a sharded tensor, this rank's part."""
    if hasattr(tensor, "__tensor_flatten__"):
        inner = (getattr(tensor, name) for name in tensor.__tensor_flatten__()[0])
        tensors = (one for one in inner if isinstance(one, torch.Tensor))
        return [local for one in tensors for local in local_tensors(one, torch)]
    is_lazy = isinstance(tensor, torch.nn.parameter.UninitializedTensorMixin)
    return [] if is_lazy or tensor.is_meta or tensor.layout != torch.strided else [tensor]


def _mib_by_kind(tensors: Iterable[Any], torch: Any) -> dict[tuple[str, bool], float]:
    """By type, and by whether they are on a GPU. Tied weights count once."""
    sizes: dict[tuple[str, bool], float] = defaultdict(float)
    for tensor in {id(one): one for one in tensors if one is not None}.values():
        for local in if_possible(local_tensors, tensor, torch) or ():
            kind = str(local.dtype).rpartition(".")[2], local.device.type != "cpu"
            sizes[kind] += local.numel() * local.element_size() / MIB
    return sizes


def _trained_mib(parameters: list[Any], torch: Any) -> float:
    trained = (p for p in parameters if p.requires_grad)
    return sum(_mib_by_kind(trained, torch).values())


def _state_copies(optimizer: Any) -> int | None:
    kind, settings = type(optimizer), optimizer.defaults
    if not kind.__module__.startswith("torch.optim") or kind.__name__ not in STATE_COPIES:
        return None
    has_momentum = kind.__name__ in ("SGD", "RMSprop") and bool(settings.get("momentum"))
    extras = (has_momentum, settings.get("amsgrad"), settings.get("centered"))
    return STATE_COPIES[kind.__name__] + sum(map(bool, extras))
