"""Runs a package manager, and ends it on an interrupt."""

import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import psutil

from kernodeck._fix.snapshot import Unusable
from kernodeck._model.change import Arguments

TIMEOUT_S = 3 * 3600  # Enough for 5 GB at 4 Mbit/s.
GRACE_S = 5


def located(steps: Sequence[Arguments]) -> list[Arguments]:
    """The steps with each program's full path."""
    return [(_program(name), *rest) for name, *rest in steps]


def _program(name: str) -> str:
    # conda and mamba are often shell functions, which name the program behind them in a variable.
    named = (os.environ.get(variable, "") for variable in ("CONDA_EXE", "MAMBA_EXE"))
    behind = (path for path in named if os.path.basename(path).removesuffix(".exe") == name)
    path = shutil.which(next(behind, name))
    if path is None:
        raise Unusable(f"{name} manages this environment, but it is not on PATH.")
    if path.lower().endswith((".bat", ".cmd")):
        raise Unusable(f"{path} is a batch file, so a shell would interpret its arguments.")
    return path


def tool_of(step: Arguments) -> str:
    if "pip" in step[1:4] and "-m" in step[1:3]:
        return "pip"
    return os.path.basename(step[0]).lower().removesuffix(".exe")


def run(
    step: Arguments,
    env: dict[str, str],
    cancel: threading.Event,
    on_start: Callable[[int], None],
    to_stderr: bool,
) -> str | None:
    """Why the step failed, or None. It writes straight to the terminal, with its progress bars."""
    name = tool_of(step)
    output = sys.stderr if to_stderr else None
    try:
        process = subprocess.Popen(step, env=env, stdin=subprocess.DEVNULL, stdout=output)
    except OSError as error:
        return f"{name} could not be started: {error.strerror}."
    on_start(process.pid)
    deadline = time.monotonic() + TIMEOUT_S
    while process.poll() is None:
        if cancel.wait(0.05) or time.monotonic() > deadline:
            _stop(process.pid)
            process.poll()
            return f"{name} did not end within {TIMEOUT_S // 3600} hours."
    return f"{name} failed with exit status {process.returncode}." if process.returncode else None


def _stop(pid: int) -> None:
    """Nothing of the installer may still write while the files are put back."""
    tree = []
    with suppress(psutil.Error):
        tree = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for process in tree:
            with suppress(psutil.Error):
                end(process)
        _, tree = psutil.wait_procs(tree, GRACE_S)
