"""Two ranks on this machine can all-reduce, and two GPUs can copy to each other."""

from dataclasses import dataclass
from typing import Literal

from kernodeck._check.optional._declaration import Check, Outcome, Retry, failed, passed
from kernodeck._model import limits
from kernodeck._model.run import Run
from kernodeck._packages.shell import Commands
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES
from kernodeck._rules.optional_checks import CHECK_FAILED, P2P_BROKEN

SHM_TOO_SMALL = CAUSES["shm_too_small"]

MIN_SHM_MIB = 16
DOCKERS_SHM_MIB = 64


@dataclass(frozen=True)
class Ranks:
    shm_free_mib: int | None = None
    backend: Literal["nccl", "gloo"] | None = None
    all_reduce: bool | None = None
    peer_copy: bool | None = None  # None: there is only one GPU.


def judge(seen: Ranks, case: Case) -> Outcome:
    free = seen.shm_free_mib
    if free is not None and free < MIN_SHM_MIB:
        return failed(SHM_TOO_SMALL.finding(f"Shared memory has {free} MiB free."))
    if seen.peer_copy is False:
        return failed(P2P_BROKEN.finding("A copy from one GPU to another gives wrong data."))
    if not seen.all_reduce:
        return failed(CHECK_FAILED.finding("An all-reduce between two ranks gave a wrong sum."))
    if free is not None and free <= DOCKERS_SHM_MIB:
        summary = f"Shared memory has {free} MiB free, too little for most real jobs."
        return passed(SHM_TOO_SMALL.finding(summary, confidence="likely", severity="warning"))
    return passed()


def unfinished(seen: Ranks, case: Case) -> Outcome | None:
    if seen.shm_free_mib is not None and seen.shm_free_mib < MIN_SHM_MIB:
        return judge(seen, case)
    if case.part and case.part.cured_by_retry:
        return failed(
            P2P_BROKEN.finding(
                "An all-reduce between two GPUs hangs, and passes with NCCL_P2P_DISABLE=1.",
                "Turn peer-to-peer transfers off for now.",
                Commands(case.evidence).export("NCCL_P2P_DISABLE", "1"),
                alternative="For full speed, have the IOMMU or PCIe ACS turned off on the host.",
            )
        )
    if (case.call, case.kind) == ("peer_copy", "timeout"):
        return failed(P2P_BROKEN.finding("A copy from one GPU to another hangs."))
    return None


def _nccl_hung(seen: Ranks, run: Run) -> bool:
    return run.ending == "timeout" and seen.backend == "nccl" and seen.all_reduce is None


def describe(seen: Ranks, case: Case) -> str:
    backend = "NCCL" if seen.backend == "nccl" else "gloo"
    parts = [f"an all-reduce between two ranks is right ({backend})"]
    if seen.peer_copy:
        parts.append("so is a copy between two GPUs")
    if seen.shm_free_mib is not None:
        parts.append(f"shared memory has {seen.shm_free_mib} MiB free")
    return "; ".join(parts)


CHECK = Check(
    name="distributed",
    position=80,
    probe="checks.distributed.probe",
    values=Ranks,
    judge=judge,
    describe=describe,
    unfinished=unfinished,
    retry=Retry(
        limit_s=lambda: limits.ALL_REDUCE_S,
        when=_nccl_hung,
        variables={"NCCL_P2P_DISABLE": "1"},
        cured=lambda seen: seen.all_reduce is True,
    ),
    skip_reasons={
        "no_fork": "it needs fork, which Windows lacks",
        "no_distributed": "this build has no torch.distributed",
    },
)
