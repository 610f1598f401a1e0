"""The running processes that use an environment, and that a change of it could break."""

import os
import shutil
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass

import psutil

from kernodeck._fix import tree

TIMEOUT_S = 15  # Reading about a process that is stuck in a driver can block.


@dataclass(frozen=True)
class Users:
    names: dict[int, str]  # By process id.
    complete: bool = True


def using(prefix: str) -> Users:
    names: dict[int, str] = {}
    search = threading.Thread(target=_search, args=(prefix, names), daemon=True)
    search.start()
    search.join(TIMEOUT_S)
    return Users(names.copy(), complete=not search.is_alive())


def _search(prefix: str, names: dict[int, str]) -> None:
    me = psutil.Process()
    ours = {me.pid}
    with suppress(psutil.Error):  # On Windows, launchers from the environment start kernodeck.
        tail = sys.argv[1:]
        ours |= {p.pid for p in me.parents()[:2] if tail and p.cmdline()[-len(tail) :] == tail}
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            words = process.cmdline()
            if words and process.pid not in ours and _uses(process, words, prefix):
                # The arguments may hold secrets, so only a script's name is shown.
                scripts = [word for word in words[1:] if word.endswith(".py") and "=" not in word]
                names[process.pid] = " ".join(map(os.path.basename, [process.name(), *scripts[:1]]))


def _uses(process: psutil.Process, words: list[str], prefix: str) -> bool:
    """Whether it was started from the environment, or has loaded one of its libraries."""
    # The interpreter of a virtual environment is a link, so only the way to it shows whose it is.
    program: str | None = words[0]
    if not os.path.dirname(words[0]):
        program = shutil.which(words[0], path=process.environ().get("PATH", ""))
    if program and not os.path.isabs(program):
        program = os.path.join(process.cwd(), program)
    if program and _is_in_a_folder_of(prefix, program):
        return True
    loaded = [process.exe()]
    if sys.platform != "darwin":
        loaded += (region.path for region in process.memory_maps())
    home = os.path.join(os.path.realpath(prefix), "")
    return any(_is_in_a_folder_of(prefix, path) for path in loaded if path.startswith(home))


def _is_in_a_folder_of(prefix: str, path: str) -> bool:
    """conda's base environment holds the others, in `envs`."""
    folder = os.path.dirname(path)
    others = os.path.join(prefix, "envs")
    return tree.is_inside(folder, prefix) and not tree.is_inside(folder, others)
