"""Optional check: an all-reduce between two ranks on loopback, a peer copy, and /dev/shm."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
import threading
import time
import traceback
from datetime import timedelta

from probe_worker.session import Session
from probe_worker.stages.backends import MIB, device_type

ELEMENTS = 1 << 18


def probe(session: Session) -> None:
    if sys.platform == "win32":
        session.skip("no_fork")
        return
    torch = session.torch
    if not torch.distributed.is_available():
        session.skip("no_distributed")
        return
    if os.path.isdir("/dev/shm"):
        session.measured(shm_free_mib=shutil.disk_usage("/dev/shm").free // MIB)
    # The count comes with the job: asking the driver now would make the fork useless.
    index, count = session.job.device_index, session.job["device_count"]
    two_gpus = device_type(session.backend) == "cuda" and count > 1
    gpus = [f"cuda:{index}", f"cuda:{(index + 1) % count}"] if two_gpus else []
    backend = "nccl" if gpus and torch.distributed.is_nccl_available() else "gloo"
    session.measured(backend=backend)
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
    # The ranks meet through a file: a TCP store would listen on every interface.
    with tempfile.TemporaryDirectory(prefix="kernodeck-", dir=session.job["folder"]) as folder:
        session.calling("torch.distributed.all_reduce")
        _two_ranks(session, backend, gpus if backend == "nccl" else ["cpu"] * 2, folder)
    if gpus and os.environ.get("NCCL_P2P_DISABLE") != "1":
        session.calling("peer_copy")
        values = torch.arange(ELEMENTS, dtype=torch.float32, device="cpu")
        session.measured(peer_copy=bool(torch.equal(values.to(gpus[0]).to(gpus[1]).cpu(), values)))


def _two_ranks(session: Session, backend: str, devices: list[str], folder: str) -> None:
    if sys.platform == "win32":
        raise NotImplementedError
    second = os.fork()
    if not second:
        try:
            os._exit(0 if _rank(session, backend, 1, devices[1], folder) else 3)
        except BaseException:
            traceback.print_exc()
            sys.stderr.flush()
        os._exit(1)

    def watch() -> None:
        status = os.waitpid(second, 0)[1]
        if status and os.WEXITSTATUS(status) != 3:  # It is dead: this rank would wait for good.
            time.sleep(0.5)  # If this rank raises too, that says more.
            shutil.rmtree(folder, ignore_errors=True)
            os._exit(1)
        agreed.append(status == 0)

    agreed: list[bool] = []
    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    ours = _rank(session, backend, 0, devices[0], folder)
    watcher.join()
    session.measured(all_reduce=ours and agreed == [True])


def _rank(session: Session, backend: str, rank: int, device: str, folder: str) -> bool:
    torch = session.torch
    if device != "cpu":
        torch.cuda.set_device(device)
    store = torch.distributed.FileStore(os.path.join(folder, "store"), 2)
    torch.distributed.init_process_group(
        backend, store=store, rank=rank, world_size=2, timeout=timedelta(seconds=300)
    )
    values = torch.full((ELEMENTS,), rank + 1.0, dtype=torch.float32, device="cpu").to(device)
    torch.distributed.all_reduce(values)
    right = bool((values.cpu() == 3).all())
    # Neither leaves while the other still reads from it.
    store.set(f"done{rank}", "")
    store.wait([f"done{1 - rank}"])
    return right
