"""The interpreter to check when none is named, and wrappers given as text."""

import os
import shlex
import sys
from dataclasses import replace

from kernodeck._model.plan import Target
from kernodeck._supervise.launch import interpreter_in
from kernodeck._support.errors import UsageError


def default_target(wrapped: bool, as_module: bool) -> Target:
    """The interpreter that the user's project would run, and why."""
    if wrapped:
        return Target("python3", origin="the default behind --via")
    if as_module:
        return Target(sys.executable, origin="the interpreter that runs kernodeck")
    # Jupyter sets the first variable and the kernel the second, so no other start pays for a search.
    if "JPY_PARENT_PID" in os.environ or "matplotlib_inline" in os.environ.get("MPLBACKEND", ""):
        return _notebooks_python()
    return _shells_python()


def _notebooks_python() -> Target:
    from kernodeck._discovery import notebook

    kernel = notebook.find_kernel()
    if kernel and notebook.activated_since(kernel):
        return _shells_python()
    if kernel and (python := notebook.python_of(kernel)):
        return Target(python, origin="this notebook's kernel")
    target, doubt = _shells_python(), "kernodeck could not tell which Python this notebook runs"
    return replace(target, origin=f"{target.origin}; {doubt}")


def _shells_python() -> Target:
    if active := os.environ.get("VIRTUAL_ENV"):
        # A broken active environment is the finding, not something to pass over.
        return Target(interpreter_in(active) or active, origin="the active virtualenv")
    if _has_torch():
        return Target(sys.executable, origin="kernodeck's own interpreter, which has torch")
    if project := interpreter_in(".venv"):
        return _of_this_folder(project, "the .venv in this folder")
    return outside_the_project()


def outside_the_project() -> Target:
    if conda := os.environ.get("CONDA_PREFIX"):
        return Target(interpreter_in(conda) or conda, origin="the active conda environment")
    import shutil

    python = shutil.which("python") or shutil.which("python3") or "python"
    # Windows looks in the current folder first, and so does a PATH with "." in it.
    if not os.path.isabs(python) and os.path.lexists(python):
        return _of_this_folder(interpreter_in(python) or python, "found in this folder")
    return Target(python, origin="found on PATH")


def _of_this_folder(python: str, origin: str) -> Target:
    """It is not to be run if it may have come with a download."""
    from kernodeck._discovery import downloads, places

    why = downloads.why_not_ours(python, places.prefix_of(places.absolute(python)))
    return Target(python, origin=origin, refusal=("untrusted", why) if why else ())


def _has_torch() -> bool:
    """Only what is installed counts: PYTHONPATH would give torch to any interpreter."""
    entries = (entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages")))
    return any(os.path.isfile(os.path.join(entry, "torch", "__init__.py")) for entry in entries)


def split_wrapper(command: str) -> tuple[str, ...]:
    """Split as a shell would. No shell runs, so nothing is expanded."""
    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if os.name == "nt":
        lexer.escape = ""  # A backslash separates folders there.
    try:
        words = tuple(lexer)
    except ValueError as error:
        raise UsageError(f"the wrapper {command!r} cannot be read: {error}") from None
    if not words:
        raise UsageError("the wrapper is empty")
    return words
