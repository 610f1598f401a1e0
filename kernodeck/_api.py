"""The Python API."""

import os
import sys
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any, Literal

import orjson

from kernodeck import _check
from kernodeck._check.targets import default_python, split_wrapper
from kernodeck._model.plan import DEFAULT_TIMEOUT_S, Plan, Target
from kernodeck._model.report import Report


def check(
    python: str | os.PathLike[str] | None = None,
    *,
    device: Literal["gpu", "cuda", "rocm", "mps", "xpu", "cpu"] = "gpu",
    device_index: int = 0,
    timeout: float | None = None,
    host_check: bool = False,
    env: Mapping[str, str] | None = None,
    via: str | Sequence[str] | None = None,
    cwd: str | os.PathLike[str] | None = None,
) -> Report:
    """Check an interpreter, by default this one, in a process of its own.

    It returns within `timeout` (default 30) and two more seconds, and a fault of the target is a
    report, never an exception. Bad arguments raise ValueError before anything runs. Any thread may
    call it, also one that runs an event loop, as in a notebook.
    """
    wrapper = split_wrapper(via) if isinstance(via, str) else tuple(map(os.fspath, via or ()))
    if python is None:
        path, origin = default_python(bool(wrapper), as_module=bool(sys.executable))
    else:
        path, origin = os.fspath(python), Target.origin
    target = Target(path, wrapper, dict(env or {}), None if cwd is None else os.fspath(cwd), origin)
    seconds = DEFAULT_TIMEOUT_S if timeout is None else timeout
    return _check.check(target, Plan(device, device_index, seconds, host_check))


def report_schema() -> dict[str, Any]:
    """The JSON Schema of `Report.to_dict()` and of the JSON that the commands print."""
    schema: dict[str, Any] = orjson.loads((files("kernodeck") / "report.schema.json").read_bytes())
    return schema
