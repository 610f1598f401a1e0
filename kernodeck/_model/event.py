"""One thing that went wrong. Probes, a job's hooks and the reader of logs each make events."""

from dataclasses import dataclass, field
from typing import Literal

from kernodeck._model.report import Quote
from kernodeck._model.run import Error
from kernodeck._text.phrases import Text

Kind = Literal["error", "timeout", "crash", "wrong_result"]
# An echo follows from a failure elsewhere, as a lost peer does. A wrapper only says that a child
# process has failed.
Role = Literal["own", "echo", "wrapper"]


@dataclass(frozen=True)
class Event:
    kind: Kind = "error"
    stage: str | None = None  # The probe that failed. A program or a log has none.
    call: str | None = None  # The last risky call that the probe announced.
    error: Error | None = None  # The exception, with its frames, if there was one.
    chain: tuple[Error, ...] = ()  # All the exceptions of its traceback, the earliest first.
    text: Text = field(default_factory=lambda: Text(""))  # Its message.
    whole: Text | None = None  # Its message together with its traceback, if it has one.
    context: Text | None = None  # All that was printed around it.
    quote: Quote | None = None  # Where it stands in a log.

    time: float | None = None  # Only to compare with other events of the same job.
    node: str | None = None
    rank: int | None = None
    role: Role = "own"
    went_on: bool = False  # Whether the program carried on after it.
    was_final: bool = False  # Whether it is known to have ended its process.

    # Loose lines of output may show several faults. An exception has one cause.
    has_one_cause: bool = True
    # Whether the GPU may be what it is about. If not, the state of the GPU explains nothing.
    may_concern_gpu: bool = True
