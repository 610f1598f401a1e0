"""This machine's RDMA ports, for a job whose NCCL has chosen sockets here."""

import platform

from kernodeck._model import limits
from kernodeck._model.loading import load
from kernodeck._model.network import Rdma
from kernodeck._supervise.bounded import bounded
from probe_worker.network import rdma


def rdma_behind(log: str) -> Rdma:
    """Each of NCCL's lines names its host, which behind srun or ssh is another."""
    here = platform.node().partition(".")[0]
    chosen = (line for line in log.splitlines() if "NCCL INFO Using network Socket" in line)
    if not any(f"{here}:" in line for line in chosen):
        return Rdma()
    try:
        return load(Rdma, bounded(rdma.facts, limits.MACHINE_PROBE_S))
    except TimeoutError:
        return Rdma()
