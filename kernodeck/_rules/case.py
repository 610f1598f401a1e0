"""Evidence with the conclusions that several rules share, each drawn once."""

import ntpath
import posixpath
import re
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from kernodeck._gpu import log_patterns, tables
from kernodeck._gpu.errors import NVML_WORDINGS, Cuda, Nvml, cuda_errors_in
from kernodeck._model.event import Event
from kernodeck._model.evidence import Evidence, Experiment, Part
from kernodeck._model.facts import Gpu, PciGpu
from kernodeck._model.report import Confidence
from kernodeck._model.run import Error, Run
from kernodeck._rules.first_failure import first_failure
from kernodeck._text.phrases import Text

if TYPE_CHECKING:
    from kernodeck._model.job import Job

BACKEND_OF_VENDOR = {"nvidia": "cuda", "amd": "rocm", "intel": "xpu", "apple": "mps"}
MASKS = {
    "cuda": ("CUDA_VISIBLE_DEVICES",),
    "rocm": ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"),
    "xpu": ("ZE_AFFINITY_MASK",),
}
STOP = "Stop"  # The type with which a probe stops when its facts say why. Nothing was raised.
ES1000 = 0x515E


class Case:
    """An event and the evidence around it. Unless one is given, it is the failure of `evidence.run`."""

    def __init__(
        self, evidence: Evidence, part: Part | None = None, *, event: Event | None = None
    ) -> None:
        self.evidence = evidence
        self.part = part  # The optional check that this case is about, if any.
        self.optional = part is not None
        self.subject = part.subject if part else None  # The module that it imported.
        self.run = (part and part.run) or evidence.run or Run()
        # Whether the machine was looked at, so that a fact which is absent means something.
        self.surveyed = bool(evidence.run and not event) or evidence.probes.get("host") == "ok"
        self._take(event or (_event_of_probe(evidence, part) if evidence.run else None))

    def with_event(self, event: Event | None) -> "Case":
        """The same case, after an optional check's judge has decided whether it failed."""
        case = Case(self.evidence, self.part)
        case._take(event)
        return case

    def _take(self, event: Event | None) -> None:
        self.event = event
        known = self.event or Event()
        self.kind = known.kind if self.event else None
        self.stage, self.call = known.stage, known.call
        self.has_exception = known.error is not None
        self.error = known.error or Error()  # Without an exception: no message, and no frames.
        self.may_concern_gpu = known.may_concern_gpu

    @property
    def job(self) -> "Job | None":
        """The job that `run` or `attach` has watched, if this case is about one."""
        return self.evidence.watched_job

    @property
    def from_message(self) -> Confidence:
        """How sure a rule is when a message names the cause and other facts could overturn it."""
        return "confirmed" if self.stage else "likely"

    @cached_property
    def text(self) -> Text:
        """What was said about this failure, or printed by a check that passed."""
        return self.event.text if self.event else Text(self.run.output)

    @property
    def whole(self) -> Text:
        """The same, together with the frames and the source lines of its traceback."""
        return (self.event and self.event.whole) or self.text

    def mentions(self, word: str) -> bool:
        """Whether this word, in lower case, stands anywhere in what was printed or raised."""
        frames = (f"{frame.file} {frame.function}" for frame in self.error.frames)
        raised = " ".join([self.error.type, self.error.message, *frames]).lower()
        return word in raised or self.whole.holds(word) or self.context.holds(word)

    @property
    def context(self) -> Text:
        """Everything that was printed. It may support a cause, but does not start one."""
        return (self.event and self.event.context) or self.text

    @cached_property
    def cuda_errors(self) -> list[int]:
        """CUDA's error numbers, the most direct first."""
        if self.error.code is not None:
            return [self.error.code]
        # What was raised outranks what was printed on the way.
        if found := cuda_errors_in(Text(self.error.message)) or cuda_errors_in(self.text):
            return found
        init = self.evidence.libcuda.init
        return [init] if init and self.stage == "driver" and self.backend == "cuda" else []

    def cuda_error(self, *numbers: int) -> bool:
        return any(number in self.cuda_errors for number in numbers)

    def nvml_error(self, *errors: Nvml) -> bool:
        text = self.context if self.cuda_errors or self.finds_no_driver else self.text
        said = any(text.has(NVML_WORDINGS.get(error, ())) for error in errors)
        return said or self.evidence.nvml.init in errors

    @property
    def finds_no_driver(self) -> bool:
        """torch says that there is no driver, in either of its two ways."""
        if self.text.has(log_patterns.NO_DRIVER):
            return True
        if self.stage:
            return self.evidence.libcuda.loaded is False
        return self.cuda_error(Cuda.INSUFFICIENT_DRIVER) and not self.driver_cuda

    @property
    def starting(self) -> bool:
        """Whether the failure came while the driver started, before any work."""
        if self.stage:
            return self.stage == "driver"
        return self.context.has(log_patterns.WHILE_STARTING)

    @property
    def backend(self) -> str | None:
        return self.evidence.torch.backend

    @property
    def variables(self) -> Mapping[str, str]:
        return self.evidence.python.variables

    @property
    def masks(self) -> list[str]:
        """The masks that are set and that this backend reads. Slurm sets the others too."""
        return [name for name in MASKS.get(self.backend or "cuda", ()) if name in self.variables]

    @property
    def torch_name(self) -> str:
        return (
            f"PyTorch {self.evidence.torch.version}"
            if self.evidence.torch.version
            else "This PyTorch"
        )

    @cached_property
    def vendors(self) -> list[str]:
        """The makers of the usable GPUs that any source shows, the likeliest choice first."""
        e, host = self.evidence, self.evidence.host
        on_bus = {gpu.vendor for gpu in host.pci or () if _can_compute(gpu)}
        # A kernel module of the wrong version lists no GPU, but it does not load without one.
        driven = e.libcuda.gpus or e.nvml.gpus or e.nvml.init == Nvml.VERSION_MISMATCH
        present = {
            "nvidia": driven or host.jetson or self.nodes(r"nvidia\d"),
            "amd": host.amd_gpus,
            "intel": self.backend == "xpu" and e.torch.gpus,
            "apple": e.python.system == "Darwin" and e.python.machine == "arm64",
        }
        return [vendor for vendor, seen in present.items() if seen or vendor in on_bus]

    @property
    def has_no_gpu(self) -> bool:
        """Positive evidence only: a bus that could be listed, or a driver that counts none."""
        if self.vendors or self.evidence.host.wsl:
            return False
        return self.evidence.host.pci is not None or (
            self.evidence.nvml.gpus == () and not self.evidence.host.container
        )

    def nodes(self, pattern: str) -> list[str]:
        return [
            n.path
            for n in self.evidence.host.nodes or ()
            if re.match(f"/dev/(?:{pattern})", n.path)
        ]

    @cached_property
    def gpus(self) -> tuple[Gpu, ...]:
        """The GPUs in torch's order, as far as any source knows it."""
        e = self.evidence
        if e.torch.gpus or self.backend in ("xpu", "mps"):
            return e.torch.gpus
        return e.host.amd_gpus if self.backend == "rocm" else e.libcuda.gpus or e.nvml.gpus or ()

    @property
    def gpu(self) -> Gpu | None:
        """The one that was to be checked."""
        index = self.evidence.plan.device_index
        return self.gpus[index] if index < len(self.gpus) else None

    @property
    def gpu_name(self) -> str:
        return (self.gpu and (self.gpu.name or self.gpu.gfx)) or "GPU"

    @property
    def managed_gpu(self) -> Gpu | None:
        """The same GPU as NVML sees it. The two number GPUs differently."""
        managed = self.evidence.nvml.gpus or ()
        if len(managed) == 1:
            return managed[0]
        return next((g for g in managed if g.uuid and self.gpu and g.uuid == self.gpu.uuid), None)

    @property
    def library_version(self) -> str | None:
        """The driver version of the libcuda that was loaded, from its file name."""
        found = re.search(r"\.so\.(\d{3}\.\d+(?:\.\d+)?)$", self.evidence.libcuda.path or "")
        return found[1] if found else None

    @property
    def driver_version(self) -> str | None:
        e = self.evidence
        return e.nvml.driver or e.host.module_version or (e.smi.driver_version if e.smi else None)

    @property
    def driver_cuda(self) -> str | None:
        """The newest CUDA that the driver supports."""
        if self.evidence.libcuda.cuda:
            return self.evidence.libcuda.cuda
        if found := self.context.value(log_patterns.OLD_DRIVER):
            return f"{int(found) // 1000}.{int(found) % 1000 // 10}"
        driver = self.driver_version
        return driver and tables.cuda_of_driver(driver, self.evidence.python.system)

    def experiments(self, kind: str, variable: str | None = None) -> list[Experiment]:
        return [
            x
            for x in self.evidence.experiments
            if x.kind == kind and variable in (None, x.variable)
        ]

    def cure(self, kind: str, variable: str | None = None) -> Experiment | None:
        """The smallest change of this kind that made the failure go."""
        cures = (x for x in self.experiments(kind, variable) if x.cured)
        return min(cures, key=lambda x: len(x.entries), default=None)


def paths_of(evidence: Evidence) -> Any:
    """The `os.path` of the target, which may be on another system than kernodeck."""
    return ntpath if evidence.python.system == "Windows" else posixpath


def _event_of_probe(evidence: Evidence, part: Part | None) -> Event | None:
    run, stop = part.run if part else evidence.run, first_failure(evidence, part)
    if run is None or stop is None:
        return None
    # An optional check's worker can also fail on the way to it.
    stage = run.stage(stop.stage) or (run.stages[-1] if part and run.stages else None)
    error = stage.error if stage else None
    if error and error.type == STOP:
        error = None
    text = Text(f"{error.message if error else ''}\n{run.output}")
    return Event(stop.kind, stop.stage, stage.call if stage else None, error, text=text)


def _can_compute(gpu: PciGpu) -> bool:
    """Not a server's display chip, nor graphics from before any of PyTorch's backends."""
    if gpu.vendor == "amd":
        return gpu.driver != "radeon" and gpu.device != ES1000
    return gpu.vendor != "intel" or tables.is_listed("intel_devices", gpu.device)
