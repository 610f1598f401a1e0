"""Looks among the job's processes for those that the hooks have not reached."""

import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Literal

import psutil

from kernodeck._model.job import Unwatched
from probe_worker.files import read

PYTHON = re.compile(r"(?i)(python|pypy)[\d.]*t?(\.exe)?$")
REMOTE_TOOLS = ("ssh", "pdsh", "srun", "docker", "podman", "kubectl")
# -I and -E make Python pass over PYTHONPATH, and -S over sitecustomize.
BLINDING_FLAG = re.compile(r"-[bBdiOPqRsuvx]*[IES]")
# torch.compile starts these with a PYTHONPATH of its own. None of the job's code runs in them.
COMPILER_HELPER = re.compile(
    r"_inductor[\\/](?:compile_worker|__autotune_main__)|from ctypes import cdll\s+(?:try:\s+)?cdll\.Load"
)

Reason = Literal["flag", "variable"]


class UnwatchedSearch:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._found: dict[int, tuple[Reason | None, bool]] = {}  # And whether it has loaded torch.
        self._watched_commands: set[tuple[str, ...]] = set()
        self._remote_tools: set[str] = set()

    def look(
        self,
        processes: Iterable[psutil.Process],
        watched_pids: Collection[int],
        torch_is_watched: bool = False,
    ) -> bool:
        """Returns whether one of them may be doing the job's work unseen.

        Beside a watched process with torch, only another with torch counts. A process that lives
        for less than the time between two looks may be missed.
        """
        has_any = has_torch = False
        for process in sorted(processes, key=lambda process: process.pid not in watched_pids):
            with suppress(psutil.Error, OSError):
                name, arguments = process.name(), tuple(process.cmdline()[1:])
                if process.pid in watched_pids:
                    self._watched_commands.add(arguments)
                elif name in REMOTE_TOOLS:
                    self._remote_tools.add(name)
                    has_any = True
                elif any(map(COMPILER_HELPER.search, arguments)):
                    continue
                # A fork has its parent's arguments, as has the python.exe of a Windows venv.
                elif _is_python(process) and arguments not in self._watched_commands:
                    has_any, has_torch = True, self._note(process, arguments) or has_torch
        return has_torch if torch_is_watched else has_any

    def forget(self, watched_pids: Iterable[int]) -> None:
        """A process is seen before its hooks have started."""
        for pid in watched_pids:
            self._found.pop(pid, None)

    def _note(self, process: psutil.Process, arguments: tuple[str, ...]) -> bool:
        """Returns whether it has loaded torch."""
        has_torch = "libtorch" in (read(f"/proc/{process.pid}/maps") or "")
        options = []
        for word in arguments:
            if not word.startswith("-") or word in ("-c", "-m"):
                break
            options.append(word)
        if any(map(BLINDING_FLAG.match, options)):
            self._found[process.pid] = ("flag", has_torch)
        elif (env := process.environ()) and self._folder not in env.get("PYTHONPATH", ""):
            self._found[process.pid] = ("variable", has_torch)
        elif has_torch:  # Such as behind another sitecustomize.py on PYTHONPATH.
            self._found[process.pid] = (None, has_torch)
        return has_torch

    def result(self) -> Unwatched:
        found = sorted(self._found.values(), key=lambda one: not one[1])
        return Unwatched(
            pythons=len(found),
            pythons_with_torch=sum(has_torch for _, has_torch in found),
            reason=found[0][0] if found else None,
            remote_tools=tuple(sorted(self._remote_tools)),
        )


def _is_python(process: psutil.Process) -> bool:
    """A console script's process is named after the script."""
    return bool(PYTHON.match(os.path.basename(process.exe())))
