"""The small computation. The values go to the parent, which alone knows the right ones."""

from __future__ import annotations

from probe_worker.machine import libcuda
from probe_worker.session import Session, Stop, or_none
from probe_worker.stages.backends import MIB, device_type

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

INPUTS = {"a": [[1.0, 2.0], [3.0, 4.0]], "b": [[2.0, 0.0], [1.0, 2.0]]}


def device_name(session: Session) -> str:
    kind = device_type(session.backend)
    return kind if kind in ("cpu", "mps") else f"{kind}:{session.job.device_index}"


def name_of(tensor: Any) -> str:
    """Where a tensor really is, spelled as `device_name` does."""
    return str(tensor.device).replace("mps:0", "mps")


def spare_an_exclusive_gpu(session: Session) -> None:
    """While a periodic probe had the only context, a job that started would fail."""
    if session.backend == "cuda" and session.job.options.get("spare_exclusive"):
        session.calling("cuDeviceGetAttribute")
        if or_none(lambda: libcuda.is_exclusive(session.job.device_index)):
            session.facts("compute", spared=True)
            raise Stop


def allocate(session: Session) -> None:
    spare_an_exclusive_gpu(session)
    torch, device = session.torch, device_name(session)
    session.calling("torch.tensor")
    for name, rows in INPUTS.items():
        session.tensors[name] = torch.tensor(
            rows, dtype=torch.float32, device=device, requires_grad=True
        )
    _report(session, **session.tensors)
    if device.startswith("cuda"):
        session.calling("torch.cuda.mem_get_info")
        free = or_none(lambda: torch.cuda.mem_get_info(session.job.device_index)[0] // MIB)
        session.facts("compute", free_mib=free)


def multiply(session: Session) -> None:
    tensors = session.tensors
    session.calling("torch.matmul")
    with session.torch.enable_grad():
        tensors["c"] = tensors["a"] @ tensors["b"]
    session.facts("compute", device=name_of(tensors["c"]))
    _report(session, product=tensors["c"])


def differentiate(session: Session) -> None:
    torch, tensors = session.torch, session.tensors
    # Copies and a product launch none of torch's own kernels. This is the first that does.
    session.calling("Tensor.sum")
    with torch.enable_grad():
        loss = (tensors["c"] * tensors["c"]).sum()
    _report(session, loss=loss)
    # Keep backward() in this thread, where a stack dump shows what it waits for.
    or_none(lambda: torch.autograd.set_multithreading_enabled(False))
    session.calling("Tensor.backward")
    loss.backward()
    _report(session, grad_a=tensors["a"].grad, grad_b=tensors["b"].grad)


def synchronize(session: Session, announce: bool = True) -> None:
    kind = device_type(session.backend)
    module = getattr(session.torch, kind, None)
    if kind == "cpu" or module is None:  # torch.mps came with 2.0; reading values waited already.
        return
    if announce:
        session.calling(f"torch.{kind}.synchronize")
    module.synchronize(*(() if kind == "mps" else (session.job.device_index,)))


def _report(session: Session, **tensors: object) -> None:
    session.calling("Tensor.tolist")
    values = {name: t.tolist() if hasattr(t, "tolist") else None for name, t in tensors.items()}
    session.facts("compute", **values)
