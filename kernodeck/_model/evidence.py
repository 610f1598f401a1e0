"""Everything that the rules may look at. It survives a round trip through JSON.

Saved reports hold these fields. Renaming one takes a step in `_reports/migrations.py`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from kernodeck._model import facts
from kernodeck._model.binaries import Binaries
from kernodeck._model.description import Description
from kernodeck._model.network import Rdma
from kernodeck._model.plan import Plan, Target
from kernodeck._model.requirements import Limits, Requirements
from kernodeck._model.run import Run, Word

Shell = Literal["sh", "fish", "csh", "powershell", "cmd"]


if TYPE_CHECKING:
    from kernodeck._model.job import Job


@dataclass(frozen=True)
class Experiment:
    """A second probe with one setting changed."""

    kind: Literal["variable", "entry", "folder", "user_site"] = "variable"
    variable: Word | None = None
    entries: tuple[str, ...] = ()  # What was taken out of the variable, if not all of it.
    cured: bool | None = None  # None: it did not get far enough to tell.
    count: int | None = None  # The GPUs that it saw.


@dataclass(frozen=True)
class Part:
    """What one further process saw: of one GPU, of an optional check, or of a check on one GPU.

    A process that was given one GPU saw no other, and so called it 0.
    """

    gpu: int | None = None
    check: Word | None = None
    subject: str | None = None  # The extension or the module that the check was about.
    run: Run | None = None  # None: there was no time left for it, or nobody waited for it.
    libcuda: facts.Libcuda = field(default_factory=facts.Libcuda)
    torch: facts.Torch = field(default_factory=facts.Torch)
    compute: facts.Compute = field(default_factory=facts.Compute)
    measured: facts.Measurements = field(default_factory=facts.Measurements)
    cured_by_retry: bool | None = None
    experiments: tuple[Experiment, ...] = ()

    @property
    def stage(self) -> str | None:
        """The check's name in a report."""
        return f"import:{self.subject}" if self.check == "module" else self.check


@dataclass(frozen=True)
class Evidence:
    target: Target = field(default_factory=Target)
    plan: Plan = field(default_factory=Plan)
    shell: Shell = "sh"
    run: Run | None = None  # The torch worker's. None when the evidence was read from a log.
    log: str = ""  # The telling parts of that log.
    # How each probe of the machine ended. One that is absent was not attempted.
    probes: Mapping[Word, Literal["ok", "failed", "timeout"]] = field(default_factory=dict)
    experiments: tuple[Experiment, ...] = ()
    gpu_parts: tuple[Part, ...] = ()
    check_parts: tuple[Part, ...] = ()
    neighbours: tuple[facts.Neighbour, ...] = ()

    python: facts.Python = field(default_factory=facts.Python)
    package: facts.Package = field(default_factory=facts.Package)
    torch: facts.Torch = field(default_factory=facts.Torch)
    compute: facts.Compute = field(default_factory=facts.Compute)
    environment: facts.Environment = field(default_factory=facts.Environment)
    requirements: Requirements = field(default_factory=Requirements)
    limits: Limits = field(default_factory=Limits)
    host: facts.Host = field(default_factory=facts.Host)
    kernel: facts.Kernel = field(default_factory=facts.Kernel)
    libcuda: facts.Libcuda = field(default_factory=facts.Libcuda)
    nvml: facts.Nvml = field(default_factory=facts.Nvml)
    rdma: Rdma = field(default_factory=Rdma)
    smi: facts.Smi | None = None
    description: Description | None = None
    binaries: Binaries = field(default_factory=Binaries)

    @property
    def watched_job(self) -> "Job | None":
        """Only a `JobEvidence` has one."""
        return None
