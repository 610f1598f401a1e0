"""The Python API."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.resources import files
from typing import Any, Literal

import orjson

from kernodeck._check import collect
from kernodeck._check.collect.targets import default_target, split_wrapper
from kernodeck._formats import card, text
from kernodeck._model import report
from kernodeck._model.plan import Plan, Target, default_timeout


class Report(report.Report):
    """The result of one check. Its attributes and `to_dict()` are safe to share."""

    def __str__(self) -> str:
        style = text.Style()
        return (text.header(self._evidence.target, style) + text.render(self, style)).rstrip()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        return card.report_card(self)


def check(
    python: str | os.PathLike[str] | None = None,
    *,
    device: Literal["gpu", "cuda", "rocm", "mps", "xpu", "cpu"] = "gpu",
    device_index: int = 0,
    timeout: float | None = None,
    host_check: bool = False,
    all_devices: bool = False,
    quick: bool = False,
    checks: Sequence[str] = (),
    imports: Sequence[str] = (),
    env: Mapping[str, str] | None = None,
    via: str | Sequence[str] | None = None,
    cwd: str | os.PathLike[str] | None = None,
) -> Report:
    """Check an interpreter, by default this one, in a process of its own.

    The arguments are the command's options; `checks` is --with. It returns within `timeout` and
    two more seconds, and a fault of the target is a report, never an exception. Bad arguments raise
    ValueError before anything runs. Any thread may call it, also one that runs an event loop.
    """
    wrapper = split_wrapper(via) if isinstance(via, str) else tuple(map(os.fspath, via or ()))
    if python is None:
        chosen = default_target(bool(wrapper), as_module=bool(sys.executable))
    else:
        chosen = Target(os.fspath(python))
    folder = None if cwd is None else os.fspath(cwd)
    target = replace(chosen, via=wrapper, env=dict(env or {}), cwd=folder)
    seconds = default_timeout(bool(checks or imports)) if timeout is None else timeout
    plan = Plan(
        device,
        device_index,
        seconds,
        host_check,
        all_devices,
        _names(checks),
        _names(imports),
        quick,
    )
    return Report(**vars(collect.check(target, plan)))


def _names(given: Sequence[str]) -> tuple[str, ...]:
    return tuple(given.split(",") if isinstance(given, str) else given)


def report_schema() -> dict[str, Any]:
    """The JSON Schema of `Report.to_dict()` and of the JSON that the commands print."""
    schema: dict[str, Any] = orjson.loads((files("kernodeck") / "report.schema.json").read_bytes())
    return schema
