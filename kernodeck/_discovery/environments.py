"""Puts the places and the kernels together into one list, each environment once."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from kernodeck._discovery import downloads, jupyter, places, trust
from kernodeck._discovery.places import prefix_of
from kernodeck._model.facts import Torch
from kernodeck._model.loading import load
from kernodeck._model.plan import KERNEL_ORIGIN, Target
from kernodeck._supervise.bounded import bounded
from kernodeck._supervise.launch import IN_ENVIRONMENT, interpreter_in
from probe_worker import files
from probe_worker.stages.package import read_build

PROBLEMS = {
    "untrusted": "it may not be your own",
    "bad_kernel": "its kernel.json is not usable",
    "wrapped_kernel": "it starts through a wrapper",
    "serverless_kernel": "it uses the Jupyter server's Python, which was not found",
}


@dataclass
class Found:
    target: Target
    name: str
    python_version: str | None = None
    torch: Torch = field(default_factory=Torch)  # As its files say.
    is_shells: bool = False
    kernels: list[str] = field(default_factory=list)
    obstacle: str | None = None  # What its files show to be in the way of running it.

    @property
    def problem(self) -> str | None:
        """Why it cannot be run, in shareable words."""
        return PROBLEMS.get(next(iter(self.target.refusal), ""), self.obstacle)


class Discovery:
    def __init__(self) -> None:
        self._found: dict[object, Found] = {}

    def within(self, seconds: float, steps: Iterator[object]) -> tuple[list[Found], bool]:
        """What `steps` finds in time, and whether that is all. A dead mount blocks for good."""
        stop = complete = False
        with suppress(TimeoutError):
            complete = bounded(lambda: all(not stop for _ in steps), seconds)
        stop = True
        return list(self._found.values()), complete

    def everything(
        self, folders: Sequence[str], named: Sequence[str], only: bool
    ) -> Iterator[object]:
        """`named` interpreters are trusted. So is the owner of each of `folders` itself."""
        named = [
            os.path.expanduser(n) if os.path.exists(os.path.expanduser(n)) else shutil.which(n) or n
            for n in named
        ]
        yield from (self.add(path, "named by you", any_owner=True) for path in named)
        for folder in filter(places.is_environment, folders):
            yield self.add(folder, "named by you", any_owner=True, in_project=True)
        if not only:
            yield from (self.add(*place) for place in places.active())
        projects = places.in_projects(folders or ["."], depth=4 if folders else 2)
        yield from (self.add(*place, in_project=True) for place in projects)
        if not only:
            yield from (self.add(*place) for place in places.of_tools())
        if (shells := places.shell_python()) and (key := identity(shells)) in self._found:
            self._found[key].is_shells = True
        yield from self._kernels(only)

    def add(
        self, path: str, origin: str, any_owner: bool = False, in_project: bool = False
    ) -> Found:
        python = _interpreter(path)
        key, prefix = identity(python), prefix_of(python)
        # With "." on PATH, as on Windows, the current folder's python is found first.
        in_project = in_project or (origin in ("PATH", "kernel") and not os.path.isabs(path))
        is_new_in_project = in_project and key not in self._found
        foreign = downloads.why_not_ours(python, prefix) if is_new_in_project else None
        if foreign:  # Its python may be a link to one that deserves a row of its own.
            key = os.path.realpath(prefix)
        if key not in self._found:
            sites = places.site_folders(prefix)
            decisive = [python, os.path.join(prefix, "pyvenv.cfg"), *sites]
            why = (None if any_owner else trust.why_untrusted(decisive)) or foreign
            builds = (read_build(os.path.join(site, "torch")) for site in sites)
            self._found[key] = Found(
                Target(python, origin=origin, refusal=("untrusted", why) if why else ()),
                short_name(python),
                _python_version(prefix, sites),
                load(Torch, next(filter(None, builds), {})),
                obstacle=_obstacle(python),
            )
        return self._found[key]

    def _kernels(self, only: bool) -> Iterator[object]:
        homes = [
            (os.path.join(prefix_of(one.python), "share", "jupyter"), one.python, one.refusal)
            for one in (found.target for found in self._found.values())
        ]
        server = jupyter.server_on_path()
        common = [] if only else [(folder, server, ()) for folder in places.kernel_folders()]
        seen = set()
        for folder, python, refusal in [*homes, *common]:
            folder = places.absolute(folder)
            if os.path.realpath(folder) not in seen:
                seen.add(os.path.realpath(folder))
                for kernel in jupyter.kernels_in(folder, python):
                    self._add_kernel(kernel, refusal)
                    yield kernel

    def _add_kernel(self, kernel: jupyter.Kernel, refusal_of_its_home: tuple[str, ...]) -> None:
        # A kernel's file chooses the program and its variables, so it must be trustworthy too.
        why = trust.why_untrusted([kernel.spec])
        refusal = ("untrusted", why) if why else refusal_of_its_home or kernel.refusal
        if refusal or kernel.python is None:
            own = Found(Target(kernel.spec, origin="kernel", refusal=refusal), "")
        else:
            base = self.add(kernel.python, "kernel")
            if not kernel.env:
                base.kernels.append(kernel.name)
                return
            own = replace(
                base, target=replace(base.target, env=kernel.env, origin=KERNEL_ORIGIN + base.name)
            )
        self._found[kernel.spec] = replace(
            own, name=kernel.name, is_shells=False, kernels=[kernel.name]
        )


def _obstacle(python: str) -> str | None:
    try:
        os.stat(python)
    except PermissionError:
        return "this user may not reach its interpreter"
    except OSError:
        return "its interpreter is gone"
    return None


def _interpreter(path: str) -> str:
    if os.path.isdir(path):
        return places.absolute(interpreter_in(path) or os.path.join(path, IN_ENVIRONMENT[0]))
    return places.absolute(_behind_shim(path) or path)


def _behind_shim(path: str) -> str | None:
    """The interpreter that one of pyenv's shims would run from this folder."""
    shims = os.path.dirname(path)
    if os.path.basename(shims) != "shims":
        return None
    root, folder = os.path.dirname(shims), places.absolute(".")
    chosen = os.environ.get("PYENV_VERSION")
    while not chosen and folder != os.path.dirname(folder):
        chosen, folder = files.read(folder, ".python-version"), os.path.dirname(folder)
    name = re.split(r"[:\s]", chosen or files.read(root, "version") or "system")[0]
    # A project's .python-version may name one of pyenv's versions, and no folder of its own.
    is_a_version = not os.path.isabs(name) and os.pardir not in re.split(r"[\\/]", name)
    return interpreter_in(os.path.join(root, "versions", name)) if is_a_version else None


def identity(path: str) -> str:
    """The same for aliases. Two venvs differ even though their `python` is one file."""
    python = _interpreter(path)
    prefix = prefix_of(python)
    return os.path.realpath(prefix if files.exists(prefix, "pyvenv.cfg") else python)


def short_name(python: str) -> str:
    """The environment's folder, or the project's for a `.venv`. It is shared, so never a home's."""
    path = places.absolute(os.path.expanduser(python))
    is_file = os.path.basename(path).lower().startswith(("python", "pypy"))
    is_file = is_file and not os.path.isdir(path)
    parts = (prefix_of(path) if is_file else path).split(os.sep)
    if os.sep not in python and "/" not in python and not os.path.isdir(path):
        return python
    if parts[-3:-1] == [".pixi", "envs"]:
        project, label = parts[:-3], f"pixi {parts[-1]}"
    elif parts[-1] in (".venv", "venv", "env", ".env"):
        project, label = parts[:-1], parts[-1]
    elif _is_home(parts):
        return "home"
    else:
        return "system" if parts[-1] in ("", "usr", "local") else parts[-1]
    return label if _is_home(project) or not project[-1] else f"{project[-1]} ({label})"


def _is_home(parts: list[str]) -> bool:
    """Or a folder with the user's name, such as /scratch/NAME."""
    own = (os.path.basename(os.path.expanduser("~")), *map(os.environ.get, ("USER", "USERNAME")))
    return parts[-1] in filter(None, own) or parts[-2:-1] in (["home"], ["Users"])


def _python_version(prefix: str, sites: list[str]) -> str | None:
    settings = files.read(prefix, "pyvenv.cfg") or ""
    found = re.search(r"^version(?:_info)? *= *(\d+\.\d+(?:\.\d+)?)", settings, re.M)
    found = found or re.search(
        r"python(\d\.\d+)[a-z]?[\\/]\w+-packages$", sites[-1] if sites else ""
    )
    return found[1] if found else None


def distinct(names: Sequence[str]) -> list[str]:
    """The names, with a number after each repeat."""
    taken: dict[str, None] = {}
    counts: dict[str, int] = {}
    for name in names:
        label = name
        while label in taken:
            counts[name] = counts.get(name, 1) + 1
            label = f"{name} #{counts[name]}"
        taken[label] = None
    return list(taken)
