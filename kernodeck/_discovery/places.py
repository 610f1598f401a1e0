"""Where each tool keeps its environments."""

import glob
import os
import shutil
import sys
from collections.abc import Iterator, Sequence

from kernodeck._supervise.launch import interpreter_in
from probe_worker import files

Place = tuple[str, str]  # An environment's folder or an interpreter, and what led to it.
ACTIVATION = {"VIRTUAL_ENV": "active virtualenv", "CONDA_PREFIX": "active conda"}
CONDA_ROOTS = ("miniconda3", "anaconda3", "miniforge3", "mambaforge", "micromamba", ".conda")
NEVER_PROJECTS = {"node_modules", "site-packages", "__pycache__", ".git", ".cache", "proc", "sys"}
MAX_FOLDERS = 20_000  # In one search.


def _variable(name: str, *default: str) -> str:
    return os.environ.get(name) or (
        os.path.expanduser(os.path.join("~", *default)) if default else ""
    )


def _data(*parts: str) -> str:
    return os.path.join(_variable("XDG_DATA_HOME", ".local", "share"), *parts)


def absolute(path: str) -> str:
    """As os.path.abspath, which raises once the current folder has been deleted."""
    try:
        return os.path.abspath(path)
    except OSError:
        former = os.path.join(os.sep, os.environ.get("PWD", ""))
        return os.path.normpath(os.path.join(former, path))


def children(folder: str) -> list[str]:
    return [os.path.join(folder, name) for name in files.listing(folder)] if folder else []


def shell_python() -> str | None:
    return shutil.which("python") or shutil.which("python3")


def prefix_of(python: str) -> str:
    folder = os.path.dirname(python)
    return os.path.dirname(folder) if os.path.basename(folder) in ("bin", "Scripts") else folder


def is_environment(folder: str) -> bool:
    return files.exists(folder, "pyvenv.cfg") or files.exists(folder, "conda-meta")


def active() -> Iterator[Place]:
    for variable, origin in ACTIVATION.items():
        if folder := _variable(variable):
            yield folder, origin


def in_projects(folders: Sequence[str], depth: int) -> Iterator[Place]:
    """Breadth first, so that the nearest are found before the limit is. Links are not followed."""
    level, budget = list(folders), MAX_FOLDERS
    for below in range(depth + 1):
        deeper: list[str] = []
        for folder in level[:budget]:
            budget -= 1
            if is_environment(folder):
                yield folder, "pixi" if f"{os.sep}.pixi{os.sep}" in folder else "project"
                deeper += children(os.path.join(folder, "envs"))  # A conda installation.
                continue
            yield from (
                (child, "pixi") for child in children(os.path.join(folder, ".pixi", "envs"))
            )
            if below < depth and not (below and os.path.islink(folder)):
                deeper += _subfolders(folder)
        level = deeper
    if moved := _variable("UV_PROJECT_ENVIRONMENT"):
        paths = (os.path.join(folder, moved) for folder in folders)
        yield from ((path, "uv") for path in paths if is_environment(path))


def _subfolders(folder: str) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            return sorted(e.path for e in entries if e.name not in NEVER_PROJECTS and e.is_dir())
    except OSError:
        return []


def of_tools() -> Iterator[Place]:
    windows = sys.platform == "win32"
    cache = _variable("XDG_CACHE_HOME", ".cache")
    poetry_cache = {
        "win32": os.path.join(_variable("LOCALAPPDATA"), "pypoetry", "Cache"),
        "darwin": os.path.expanduser("~/Library/Caches/pypoetry"),
    }.get(sys.platform, os.path.join(cache, "pypoetry"))
    pyenv = (".pyenv", "pyenv-win") if windows else (".pyenv",)
    uv_data = os.path.join(_variable("APPDATA"), "uv") if windows else _data("uv")
    homes = {
        "pyenv": [os.path.join(_variable("PYENV_ROOT", *pyenv), "versions")],
        "uv": [_variable("UV_PYTHON_INSTALL_DIR") or os.path.join(uv_data, "python")],
        "poetry": [
            _variable("POETRY_VIRTUALENVS_PATH"),
            os.path.join(_variable("POETRY_CACHE_DIR") or poetry_cache, "virtualenvs"),
        ],
        "virtualenvwrapper": [_variable("WORKON_HOME"), os.path.expanduser("~/.virtualenvs")],
        "pipenv": [_data("virtualenvs")],
    }
    # A conda environment need not have a Python in it, and a list may name one that is gone.
    yield from ((folder, "conda") for folder in _conda() if interpreter_in(folder))
    for origin, folders in homes.items():
        found = (child for folder in folders for child in children(folder))
        yield from ((child, origin) for child in found if interpreter_in(child))
    if python := shell_python():
        yield python, "PATH"


def _conda() -> Iterator[str]:
    listed = (files.read(os.path.expanduser("~/.conda/environments.txt")) or "").splitlines()
    yield from (line.strip() for line in listed if os.path.isabs(line.strip()))
    roots = [os.path.expanduser(os.path.join("~", name)) for name in CONDA_ROOTS]
    roots += ["/opt/conda", _variable("MAMBA_ROOT_PREFIX")]
    roots.append(os.path.dirname(os.path.dirname(_variable("CONDA_EXE"))))
    for root in filter(None, roots):
        yield from (root, *children(os.path.join(root, "envs")))
    for variable in ("CONDA_ENVS_PATH", "CONDA_ENVS_DIRS"):
        for folder in _variable(variable).split(os.pathsep):
            yield from children(folder)


def kernel_folders() -> list[str]:
    """Jupyter's data folders that belong to no environment."""
    user = {
        "win32": os.path.join(_variable("APPDATA"), "jupyter"),
        "darwin": os.path.expanduser("~/Library/Jupyter"),
    }.get(sys.platform, _data("jupyter"))
    system = ["/usr/local/share/jupyter", "/usr/share/jupyter"]
    if sys.platform == "win32":
        system = [os.path.join(_variable("PROGRAMDATA"), "jupyter")]
    given = filter(None, _variable("JUPYTER_PATH").split(os.pathsep))
    return [*given, _variable("JUPYTER_DATA_DIR") or user, *system]


def site_folders(prefix: str) -> list[str]:
    patterns = ("lib/python*/site-packages", "Lib/site-packages", "local/lib/python*/dist-packages")
    return [
        path for p in patterns for path in sorted(glob.glob(os.path.join(glob.escape(prefix), p)))
    ]
