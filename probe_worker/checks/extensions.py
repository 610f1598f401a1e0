"""Optional checks of the libraries above torch. Each runs in a worker of its own."""

from __future__ import annotations

import sys
from functools import reduce
from importlib import import_module

from probe_worker.session import Session, or_none
from probe_worker.stages.backends import device_type

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

LAZY_WRAPPERS = ("Failed to import ", "Could not import module ")


def module(session: Session) -> None:
    try:
        _import(session, session.job["subject"])
    except Exception as error:
        # A lazy package wraps what one of its parts raised, and only that has the telling frames.
        while error.__cause__ and str(error).startswith(LAZY_WRAPPERS):
            error = error.__cause__  # type: ignore[assignment]
        raise error


def _import(session: Session, name: str) -> None:
    session.calling("import " + name)
    imported = import_module(name)
    session.measured(version=getattr(imported, "__version__", None))
    offered = {*dir(imported), *getattr(imported, "__all__", ())}
    for path in session.job["lazy"]:  # Its parts load only when they are asked for.
        if path.partition(".")[0] in offered:
            reduce(getattr, path.split("."), imported)


def extension(session: Session) -> None:
    module(session)
    name = session.job["subject"]
    if name in NATIVE:
        session.calling(name + ".native")
        session.measured(**NATIVE[name](session, sys.modules[name]))


def _torchvision(session: Session, torchvision: Any) -> dict[str, object]:
    torch = session.torch
    boxes = torch.tensor([[0.0, 0, 10, 10], [1, 1, 10, 10], [20, 20, 30, 30]], device="cpu")
    kept = torchvision.ops.nms(boxes, torch.tensor([0.9, 0.8, 0.7], device="cpu"), 0.5)
    facts: dict[str, object] = {"native_op": kept.tolist() == [0, 2]}
    if device_type(session.backend) == "cuda":  # Its CPU build imports well beside a GPU torch.
        has_kernel = getattr(torch._C, "_dispatch_has_kernel_for_dispatch_key", None)
        if has_kernel:
            facts["gpu_kernels"] = or_none(lambda: has_kernel("torchvision::nms", "CUDA"))
    return facts


def _torchaudio(session: Session, torchaudio: Any) -> dict[str, object]:
    rows = ([0.25, 0.0, 0.0], [1.0, -0.5], [1.0, 0.0])
    filtered = torchaudio.functional.lfilter(*(session.torch.tensor(r, device="cpu") for r in rows))
    return {"native_op": filtered.tolist() == [0.25, 0.125, 0.0625]}


def _xformers(session: Session, xformers: Any) -> dict[str, object]:
    """It imports without its native part, and keeps the reason."""
    failure = getattr(getattr(xformers, "_cpp_lib", None), "_cpp_library_load_exception", None)
    if failure:
        raise failure
    return {}


NATIVE = {"torchvision": _torchvision, "torchaudio": _torchaudio, "xformers": _xformers}
