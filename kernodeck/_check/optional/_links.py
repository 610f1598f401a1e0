"""`kernodeck burn` between the GPUs: copies round the ring, and an all-reduce."""

from dataclasses import dataclass

from kernodeck._check.optional._declaration import Check, Outcome, failed, passed
from kernodeck._model.text import listed
from kernodeck._model.units import rate
from kernodeck._rules.case import Case
from kernodeck._rules.optional_checks import P2P_BROKEN, no_result


@dataclass(frozen=True)
class Copy:
    source: int = 0
    destination: int = 0
    gb_s: float = 0.0
    right: bool = False


@dataclass(frozen=True)
class Links:
    gpus: tuple[int, ...] = ()
    size_mib: int | None = None
    copies: tuple[Copy, ...] = ()
    has_nccl: bool | None = None
    all_reduce: bool | None = None
    all_reduce_gb_s: float | None = None


def judge(seen: Links, case: Case) -> Outcome:
    """Speeds are not judged: they depend on how the GPUs are wired."""
    if wrong := [f"from GPU {c.source} to GPU {c.destination}" for c in seen.copies if not c.right]:
        return failed(P2P_BROKEN.finding(f"A copy {listed(wrong)} gave wrong data."))
    if not seen.copies or seen.has_nccl is None:
        return failed(no_result(case))
    if seen.has_nccl and not seen.all_reduce:
        return failed(
            P2P_BROKEN.finding(f"An all-reduce over GPU {listed(seen.gpus)} gave a wrong sum.")
        )
    return passed()


def describe(seen: Links, case: Case) -> str:
    slowest = min(seen.copies, key=lambda copy: copy.gb_s)
    text = (
        f"copies between the GPUs are right, the slowest at {rate(slowest.gb_s * 1e9, 'B/s')} "
        f"(GPU {slowest.source} to GPU {slowest.destination})"
    )
    if not seen.has_nccl:
        return f"{text}; this build has no NCCL for an all-reduce"
    return f"{text}; an all-reduce is right, at {rate((seen.all_reduce_gb_s or 0) * 1e9, 'B/s')}"


CHECK = Check(
    name="links",
    position=120,
    probe="burn.links.probe",
    values=Links,
    judge=judge,
    describe=describe,
    skip_reasons={
        "one_gpu": "it needs two GPUs that have finished their own test",
        "no_cuda_backend": "only CUDA and ROCm GPUs are tested together",
    },
)
