"""What differs between two reports or trials."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from kernodeck._check import optional
from kernodeck._model.plan import STAGES
from kernodeck._reports import saved, untrusted
from kernodeck._reports.burn_changes import burn_changes
from kernodeck._reports.training_changes import training_changes
from kernodeck._reports.trial_folder import READABLE_VERSIONS, TRIAL, TRIAL_VERSION
from kernodeck._rules.cause import CAUSES
from kernodeck._support import decoding
from kernodeck._support.errors import UsageError

# What was set up, by the name of the one thing that changing it amounts to.
SETUP = {
    "Python": ("runtime.python",),
    "system": ("runtime.system", "runtime.machine"),
    "PyTorch": ("pytorch.version", "pytorch.cuda", "pytorch.hip", "pytorch.backend"),
    "driver": ("host.driver_version",),
}
PRIVATE_SETUP = {
    "interpreter": "details.python",
    "script": "details.script_sha256",
    "--sync": "details.sync",
}
OUTCOMES = (
    "code",
    "stage",
    "execution.device",
    "pytorch.visible_device_count",
    "program.exit_status",
    "program.failed_in",
    "program.steps",
)
MEASURES = ("program.steady_step_s", "program.peak_allocated_mib", "program.peak_process_mib")
NOISE = 0.1
# The texts that kernodeck itself writes for the settings and outcomes that are shared.
_USUAL = re.compile(
    r"\d[\d.]*((a|b|rc|\.?dev|\.?post)\d+)*(\+(cpu|xpu|cu\d+|rocm[\d.]+|(git)?[0-9a-f]{7,12}))?"
    r"|Linux|Windows|Darwin|x86_64|AMD64|aarch64|arm64|ARM64|ppc64le"
    r"|(cpu|cuda|rocm|mps|xpu)(:\d+)?|b?float\d+|passed|did not pass"
    r"|complete|program|burn|links|forward|backward|optimizer_step|load_weights|to_device|load_data",
    re.ASCII,
)


@dataclass(frozen=True)
class Change:
    name: str
    before: object
    after: object
    private: bool = False

    @property
    def is_shareable(self) -> bool:
        """A file may be a stranger's, and hold any text where a version or a code belongs."""
        return not self.private and _is_usual(self.before) and _is_usual(self.after)


def _is_usual(value: object) -> bool:
    if isinstance(value, list):  # Only the GPUs' names come as a list.
        return all(isinstance(name, str) and untrusted.is_gpu_name(name) for name in value)
    if isinstance(value, str):
        is_a_name = value in CAUSES or value in STAGES or value in optional.names()
        return is_a_name or bool(_USUAL.fullmatch(value))
    return not isinstance(value, dict)


def read(path: str) -> dict[str, Any]:
    file_path = os.path.join(path, TRIAL) if os.path.isdir(path) else path
    try:
        with open(file_path, "rb") as file:
            _, report = saved.read_report(decoding.text_chunks(file), salvage=False)
        if report is None or "reports" in report:
            raise UsageError("it is not a trial, or the report of one target")
        saved.findings_in(report)
    except OSError as error:
        raise UsageError(f"{file_path!r} cannot be read: {error.strerror}") from None
    except UsageError as error:
        raise UsageError(f"{path!r}: {error}") from None
    if report.get("trial_version", TRIAL_VERSION) not in READABLE_VERSIONS:
        raise UsageError(f"{path!r} is a trial of another format. A newer kernodeck may read it")
    return report


def _at(data: Any, path: str) -> Any:
    for key in path.split("."):
        data = data.get(key) if isinstance(data, dict) else None
    return data


def setup_changes(a: dict[str, Any], b: dict[str, Any]) -> Iterator[Change]:
    """Only what both state: a report without details says nothing about its variables."""
    for name, paths in SETUP.items():
        pairs = [(_at(a, path), _at(b, path)) for path in paths]
        if differing := [
            pair for pair in pairs if pair[0] != pair[1] and (None not in pair or name == "PyTorch")
        ]:
            yield Change(name, *differing[0])
    gpus = [[_at(gpu, "name") for gpu in _listed(report.get("devices"))] for report in (a, b)]
    if all(gpus) and gpus[0] != gpus[1]:
        yield Change("GPUs", gpus[0], gpus[1])
    if not (_at(a, "details") and _at(b, "details")):
        return
    for name, path in PRIVATE_SETUP.items():
        before, after = _at(a, path), _at(b, path)
        if before != after and None not in (before, after):
            yield Change(name, before, after, private=True)
    yield from _arguments(*(list(map(str, _listed(_at(r, "details.command")))) for r in (a, b)))
    for kind, other in (("variables", "python.variables"), ("packages", "environment.packages")):
        old, new = (
            _at(r, f"details.{kind}") or _at(r, f"details.evidence.{other}") or {} for r in (a, b)
        )
        if isinstance(old, dict) and isinstance(new, dict):
            # PyTorch and the wheels that come with it are one change, and counted above.
            names = (
                n
                for n in {**old, **new}
                if n not in ("torch", "triton", "pip", "SLURM_JOB_ID")
                and not n.startswith("nvidia-")
            )
            for name in names:
                if old.get(name) != new.get(name):
                    is_a_name = re.fullmatch(r"[\w-]{1,64}", name, re.ASCII)
                    label = name if is_a_name else kind.removesuffix("s")
                    yield Change(label, old.get(name), new.get(name), private=True)


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else []


def _arguments(old: list[str], new: list[str]) -> Iterator[Change]:
    """Options are matched by name, and the other words by their place."""
    before, after = _by_name(old), _by_name(new)
    for name in {**before, **after} if old and new else ():
        if before.get(name) != after.get(name):
            yield Change("argument", before.get(name), after.get(name), private=True)


def _by_name(words: list[str]) -> dict[str, str]:
    """An option with the words after it, a NAME=VALUE, or any other word."""
    found: dict[str, str] = {}
    option, place = None, 0
    for word in words:
        is_option = re.match(r"--?[A-Za-z]", word)
        if is_option or "=" in word:
            name = word.partition("=")[0]
            option = name if is_option and "=" not in word else None
        elif option:
            name = option
        else:
            place += 1
            name = str(place)
        found[name] = f"{found.get(name, '')} {word}".lstrip()
    return found


def outcome_changes(a: dict[str, Any], b: dict[str, Any]) -> Iterator[Change]:
    for path in (*OUTCOMES, *MEASURES):
        before, after = _at(a, path), _at(b, path)
        if path in MEASURES and isinstance(before, float | int) and isinstance(after, float | int):
            differs = abs(after - before) > NOISE * max(before, after)
        else:
            differs = before != after
        if differs:
            yield Change(path.rpartition(".")[2], before, after)
    yield from (Change(*change) for change in training_changes(a, b))
    yield from (Change(*change) for change in burn_changes(a, b))
    errors = [next(reversed(_listed(_at(r, "details.trace"))), None) for r in (a, b)]
    if errors[0] != errors[1] and _at(a, "details") and _at(b, "details"):
        yield Change("error", errors[0], errors[1], private=True)
