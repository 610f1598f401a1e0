"""What the words after `--` start: a script for the chosen Python, or any other program."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile

from kernodeck._check.collect.targets import outside_the_project
from kernodeck._jobs.watching.unwatched import PYTHON
from kernodeck._model.plan import Target
from kernodeck._supervise.launch import LaunchError, locate
from kernodeck._support.errors import UsageError
from probe_worker.files import read

PYTHON_FILES = (".py", ".pyw", ".pyc", ".pyz", ".zip")
SHELL_FILES = (".sh", ".bash", ".sbatch", ".slurm")
WINDOWS_PROGRAMS = (".exe", ".bat", ".cmd", ".com")
ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=", re.ASCII)
A_PYTHON_COMMAND = re.compile(r"(?:\b(?:python[\d.]*|torchrun)|\.py)(?![\w./-])")


@dataclass(frozen=True)
class CommandLine:
    argv: tuple[str, ...]
    env: dict[str, str]
    starts_target: bool  # Whether argv[0] is the interpreter that --python names or implies.

    @property
    def names_python(self) -> bool:
        """Whether its words, or the text of its shell script, start a Python program."""
        scripts = (read(word) or "" for word in self.argv[:2] if word.endswith(SHELL_FILES))
        return self.starts_target or any(map(A_PYTHON_COMMAND.search, (*self.argv, *scripts)))


def resolve(words: Sequence[str], target: Target, python_was_named: bool) -> CommandLine:
    """Raises UsageError for a command that cannot run, and LaunchError for a missing Python."""
    assigned, words = _leading_variables(words)
    merged = {**os.environ, **target.env, **assigned}
    env = {name: value for name, value in merged.items() if value is not None}
    first, path = words[0], env.get("PATH", os.defpath)
    if list(words) == ["-m"]:
        raise UsageError("-m needs a module's name")
    if notebook := _notebook_in(words):
        example = f"jupyter execute {shlex.quote(notebook)}"
        raise UsageError(
            f"{notebook!r} is a notebook, which Python cannot run. To run it, give this command: "
            f"{example}. To read the error in its saved output, use kernodeck explain"
        )
    if first.startswith("-") or _is_for_python(first, path, python_was_named):
        return CommandLine((locate(target.python, path), *words), env, starts_target=True)
    if python_was_named:  # As if its environment were active.
        path = env["PATH"] = os.pathsep.join([*_program_folders(target, path), path])
    return CommandLine((*_program(first, target, path), *words[1:]), env, starts_target=False)


def target_for(target: Target, argv: Sequence[str]) -> Target:
    """An environment that kernodeck must not run is an obstacle only to a command that needs it."""
    if not target.refusal:
        return target
    other = replace(outside_the_project(), env=target.env)
    with suppress(LaunchError):
        line = resolve(argv, target, python_was_named=False)
        is_as_typed = os.path.normpath(line.argv[0]) == os.path.normpath(argv[0])
        is_its_own = os.path.dirname(line.argv[0]) == os.path.dirname(locate(target.python, None))
        if not line.starts_target and (is_as_typed or not is_its_own):
            return other
    raise UsageError(
        f"{target.python!r} was not run, as {target.refusal[1]}. "
        "It may have come with a download. If you trust it, name it with --python"
    )


def _leading_variables(words: Sequence[str]) -> tuple[dict[str, str], Sequence[str]]:
    """`NAME=value COMMAND`, also after `env`, which would take the hooks off PYTHONPATH."""
    rest = words[1:] if words[0] == "env" else words
    pairs = list(takewhile(lambda word: ASSIGNMENT.match(word) and not os.path.exists(word), rest))
    command = rest[len(pairs) :]
    if not pairs or not command or (words[0] == "env" and command[0].startswith("-")):
        return {}, words
    return dict(pair.split("=", 1) for pair in pairs), command


def _notebook_in(words: Sequence[str]) -> str | None:
    script = words[1:2] if PYTHON.match(os.path.basename(words[0])) else words[:1]
    return next((word for word in script if word.lower().endswith(".ipynb")), None)


def _is_for_python(word: str, path: str, python_was_named: bool) -> bool:
    if os.path.isdir(word):
        return os.path.exists(os.path.join(word, "__main__.py"))
    if not os.path.exists(word):
        return False
    if word.lower().endswith(PYTHON_FILES) or not os.path.isfile(word):  # Such as <(...).
        return True
    if word.lower().endswith(SHELL_FILES + WINDOWS_PROGRAMS) or _is_on_path(word, path):
        return False
    start = _first_line(word)
    if start.startswith(b"#!"):
        return b"python" in start and (python_was_named or not _is_executable(word))
    return b"\0" not in start  # A compiled program has NULs in its header.


def _program(word: str, target: Target, path: str) -> list[str]:
    if _is_on_path(word, path):
        # On POSIX the program sees the name as it was typed. Windows would search our own PATH.
        return [str(shutil.which(word, path=path)) if os.name == "nt" else word]
    if os.path.isdir(word):
        raise UsageError(f"{word!r} is a folder with no __main__.py")
    if os.path.exists(word):
        if os.name == "nt":
            return [os.path.abspath(word)]
        if not _is_executable(word):
            example = f"bash {shlex.quote(word)}"
            raise UsageError(
                f"{word!r} is not executable. Name its program first, as in: {example}"
            )
        needs_a_shell = word.endswith(SHELL_FILES) and not _first_line(word).startswith(b"#!")
        local = word if os.path.dirname(word) else os.path.join(os.curdir, word)
        return ["/bin/sh", local] if needs_a_shell else [local]
    try:  # A project's .venv need not be active for its torchrun to be meant.
        found = shutil.which(word, path=os.pathsep.join(_program_folders(target, path)))
    except LaunchError:
        found = None
    if found is None:
        kind = "script" if word.endswith(PYTHON_FILES) else "script or command"
        raise UsageError(f"there is no {kind} {word!r}")
    return [found]


def _program_folders(target: Target, path: str) -> list[str]:
    folder = os.path.dirname(locate(target.python, path))
    return [folder, os.path.join(folder, "Scripts")] if os.name == "nt" else [folder]


def _is_on_path(word: str, path: str) -> bool:
    return not os.path.dirname(word) and shutil.which(word, path=path) is not None


def _is_executable(path: str) -> bool:
    return os.name != "nt" and os.access(path, os.X_OK)


def _first_line(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            start = file.read(256)
    except OSError:
        return b"\0"  # A program may be executable and not readable.
    return start.partition(b"\n")[0] if start.startswith(b"#!") else start
