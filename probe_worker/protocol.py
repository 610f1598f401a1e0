"""What the parent and a worker say to each other. Both sides import this module.

The parent starts the target with BOOTSTRAP and writes three JSON lines to its stdin: the source of
`boot.version_gate`; the run's marker with the source of the worker's modules; and a `Job` with its
`Timing`.

The worker answers on stdout. A message is a newline, the marker, an ASCII JSON object and a
newline. The object's `event` is one of `Event`.

A worker may hand work to processes of its own: one for each GPU, or one for each group of the
machine's probes. Such a process speaks as a worker does. Each message about it carries `part`: the
GPU's index, or the group's name.

These are plain classes, because importing `dataclasses` or `typing` would slow every worker.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Final, Literal, Mapping, Sequence

    EventName = Literal[
        "hello", "begin", "call", "facts", "progress", "native", "end", "done", "exit"
    ]

# Only -c puts the current folder on sys.path as the user's own `python -c` does.
BOOTSTRAP = "import sys;exec(eval(getattr(sys.stdin,'buffer',sys.stdin).readline()))#kernodeck"
GATE = "probe_worker.boot.version_gate"
CONTINUED = b"\x1f"  # Ends each piece of a message that was cut to `Job.max_line`.
PART = "part"


class Event:
    """The kinds of message, each with its further keys."""

    HELLO: Final = "hello"  # pid
    BEGIN: Final = "begin"  # stage
    CALL: Final = "call"  # call: sent before each call that may hang or crash.
    FACTS: Final = "facts"  # section, data: merged into that section of the evidence.
    PROGRESS: Final = "progress"  # An import is still advancing.
    NATIVE: Final = "native"  # libraries: the native stack of a crash, innermost first.
    END: Final = "end"  # stage, error: the error is null if the probe ran to its end.
    DONE: Final = "done"  # The last message.
    EXIT: Final = "exit"  # status, dump: a part has ended. With no status, it ran out of time.


class Section:
    """The sections of facts that are not fields of the parent's `Evidence`, as the others are."""

    CHECK: Final = "check"  # values, skipped: what an optional check saw.
    SAMPLES: Final = "samples"  # By number: a burn's speed and sensors at one moment.
    ISOLATION: Final = "isolation"  # count: how many GPUs get a process of their own.


# The probe of each stage that several commands share, as a path below `probe_worker`.
PROBES = {
    "interpreter": "stages.interpreter.describe",
    "environment": "stages.environment.describe",
    "stack": "stages.stack.describe",
    "package": "stages.package.locate",
    "import": "stages.importing.import_torch",
    "build": "stages.backends.describe_build",
    "driver": "stages.backends.start_driver",
    "devices": "stages.backends.list_devices",
    "allocate": "stages.compute.allocate",
    "matmul": "stages.compute.multiply",
    "gradient": "stages.compute.differentiate",
    "synchronize": "stages.compute.synchronize",
    "isolate": "stages.per_gpu.isolate",
    "survey": "machine.inline_survey.survey",
    "host": "machine.host.describe",
    "kernel": "machine.linux_kernel.describe",
    "libcuda": "machine.libcuda.describe",
    "nvml": "machine.nvml.describe",
    "smi": "machine.smi.query",
}
QUICK_STAGES = ("build", "driver", "devices", "allocate", "synchronize")


class Job:
    """What one worker is to do: its stages, in order, until one fails."""

    def __init__(
        self,
        stages: Sequence[str],
        options: Mapping[str, Any] | None = None,
        dispensable: Sequence[str] = (),
        autopsy: bool = False,
        files: Sequence[int] = (),
        *,
        probes: Mapping[str, str] | None = None,
        device: str = "gpu",
        device_index: int = 0,
        quick: bool = False,
        elsewhere: bool = False,
        per_gpu_stages: Sequence[str] = (),
        survey: Mapping[str, Sequence[str]] | None = None,
        max_line: int | None = None,
        part: int | None = None,
        silence_s: float | None = None,
        takes_orders: bool = False,
    ) -> None:
        self.stages = tuple(stages)
        self.options = dict(options or {})  # For one command's own probes: `job[name]`.
        self.dispensable = tuple(dispensable)  # Stages whose failure does not stop the rest.
        self.autopsy = autopsy  # Whether a hang is worth half a second to explain.
        self.files = tuple(files)  # Descriptors to hand over. The worker gets `job["handles"]`.
        self.probes = dict(probes or {})  # The probe of each stage that PROBES lacks.
        self.device, self.device_index = device, device_index
        self.quick = quick  # Use NVIDIA's driver API in place of torch.
        self.elsewhere = elsewhere  # Search for modules as if started in an empty folder.
        self.per_gpu_stages = tuple(per_gpu_stages)  # What `isolate` runs on each GPU.
        self.survey = dict(survey or {})  # The groups of stages that `survey` runs, by name.
        self.max_line = max_line  # The longest line that the connection carries whole.
        self.part = part  # The GPU that this worker checks for another worker.
        self.silence_s = silence_s  # In a long job, how long one call may take before it is a hang.
        self.takes_orders = takes_orders  # What follows on stdin is read from `session.orders`.

    def __getitem__(self, name: str) -> Any:
        return self.options[name]

    def replace(self, **changes: Any) -> Job:
        return Job(**{**vars(self), **changes})

    def probe_of(self, stage: str) -> str:
        if stage in self.probes:
            return self.probes[stage]
        return "stages.quick." + stage if self.quick and stage in QUICK_STAGES else PROBES[stage]

    def as_sent(
        self, limit_s: float | None, sent_at: float | None, sentinel: bool
    ) -> dict[str, Any]:
        """The third line. The arguments are those of `Timing`."""
        return {"job": vars(self), "timing": vars(Timing(limit_s, sent_at, sentinel))}


class Timing:
    """When a worker must end."""

    def __init__(self, limit_s: float | None, sent_at: float | None, sentinel: bool) -> None:
        self.limit_s = None if limit_s == float("inf") else limit_s  # None: no limit.
        self.sent_at = sent_at  # Lets a worker on this machine take its start-up off the limit.
        self.sentinel = sentinel  # Whether it must see to its own end, should the parent die.


def received(line: Mapping[str, Any]) -> tuple[Job, Timing]:
    return Job(**line["job"]), Timing(**line["timing"])
