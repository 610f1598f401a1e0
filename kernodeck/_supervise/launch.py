"""From a Target to a running interpreter that waits for the worker's source."""

import errno
import functools
import os
import shlex
from dataclasses import replace
from typing import Any, cast

import orjson

import probe_worker
from kernodeck._model.plan import Target
from kernodeck._model.run import LaunchProblem
from kernodeck._supervise.process import PLATFORM, Process
from probe_worker.protocol import BOOTSTRAP, GATE

# Sent only to a worker whose job names one of their probes, so that the rest fits in a pipe.
LARGE_PACKAGES = ("watch", "burn", "binaries", "network")
IN_FOLDER = 'p=$0; case $p in */*) [ -d "$p" ] && p=$p/bin/python;; esac; exec "$p" "$@"'
# `read` takes one line and no more, so the rest of stdin is left for Python.
READ_VARIABLES = 'IFS= read -r kernodeck_line; eval "$kernodeck_line"; exec "$0" "$@"'
IN_ENVIRONMENT = (
    (r"Scripts\python.exe", "python.exe") if os.name == "nt" else ("bin/python", "bin/python3")
)


class LaunchError(Exception):
    def __init__(self, problem: LaunchProblem, detail: str | None = None) -> None:
        self.problem, self.detail = problem, detail


def start(target: Target, files: tuple[int, ...] = ()) -> Process:
    """This touches the file system, and so can block. The caller bounds it."""
    if target.refusal:
        problem, detail = (*target.refusal, None)[:2]
        raise LaunchError(cast(LaunchProblem, problem), detail)
    env = dict(os.environ)
    if target.cwd and not os.path.isdir(target.cwd):
        raise LaunchError("no_folder", target.cwd)
    if target.via:
        argv = [*target.via, *far_side(target)]
    else:
        merged = {**env, **target.env}
        env = {name: value for name, value in merged.items() if value is not None}
        argv = [locate(target.python, env.get("PATH")), "-c", BOOTSTRAP]
    try:
        process = PLATFORM.spawn(argv, env, target.cwd, files)
    except OSError as error:
        if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EAGAIN):
            raise LaunchError("no_resources", error.strerror) from error
        if target.via:
            raise LaunchError("no_wrapper", error.strerror) from error
        problems: dict[int, LaunchProblem] = {
            errno.EACCES: "not_executable",
            errno.ENOENT: "no_loader",
        }
        raise LaunchError(problems.get(error.errno or 0, "not_a_program"), argv[0]) from error
    if target.via and (line := variables_line(target)):
        send = process.send  # It is called once, with the request: Windows allows no more.
        process.send = lambda data: send(line + data)  # type: ignore[method-assign]
    return process


def interpreter_in(folder: str) -> str | None:
    paths = (os.path.join(folder, name) for name in IN_ENVIRONMENT)
    return next(filter(os.path.lexists, paths), None)


def locate(python: str, search_path: str | None) -> str:
    """The file that a path, environment folder or command name stands for.

    Links stay as they are: resolving a venv's `python` would run the base interpreter.
    """
    path = os.path.expanduser(python)
    if not os.path.dirname(path) and not interpreter_in(path):
        import shutil

        path = shutil.which(path, path=search_path) or path
        if not os.path.lexists(path):
            raise LaunchError("not_on_path")
    if os.path.isdir(path):
        inside = interpreter_in(path)
        if inside is None:
            raise LaunchError("empty_folder")
        path = inside
    try:
        path = os.path.abspath(path)  # It raises if the current folder has been deleted.
        os.lstat(path)
    except PermissionError:
        raise LaunchError("no_access") from None
    except OSError:
        raise LaunchError("missing") from None
    if _out_of_reach(path):
        raise LaunchError("no_access", os.path.realpath(path))
    if not os.path.exists(path):
        raise LaunchError("base_gone" if _is_venv(path) else "dangling", os.path.realpath(path))
    return path


def _out_of_reach(path: str) -> bool:
    """Whether the way to it leads through a folder that this user may not enter."""
    try:
        os.stat(path)
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


def missing_base(python: str) -> str | None:
    """The folder of a venv's base Python, if it is gone. A copied `python` still starts then."""
    from probe_worker.files import read

    settings = read(os.path.dirname(os.path.dirname(python)), "pyvenv.cfg") or ""
    pairs = (line.partition("=") for line in settings.splitlines())
    home = next((value.strip() for key, _, value in pairs if key.strip() == "home"), None)
    return home if home and not (os.path.isdir(home) or _out_of_reach(home)) else None


def _is_venv(python: str) -> bool:
    return os.path.exists(os.path.join(os.path.dirname(os.path.dirname(python)), "pyvenv.cfg"))


def is_shell_name(name: str) -> bool:
    return name.isascii() and name.isidentifier()


def inherited(target: Target) -> dict[str, str]:
    """Its variables that have our own values, as with `--env NAME`. No command line may show them."""
    return {
        name: value
        for name, value in target.env.items()
        if value is not None and value == os.environ.get(name) and is_shell_name(name)
    }


def without_inherited(target: Target) -> Target:
    passed_on = inherited(target)
    return replace(target, env={n: v for n, v in target.env.items() if n not in passed_on})


def variables_line(target: Target) -> bytes:
    """What the command of `far_side` reads from stdin before the request. It may be nothing."""
    pairs = [f"{name}={shlex.quote(value)}" for name, value in inherited(target).items()]
    if not pairs:
        return b""
    # It must stay one line. The shell would drop a newline at the end of printf's output.
    exports = " ".join(pairs).replace("\n", "'\"${kernodeck_break%.}\"'")
    return os.fsencode(f"kernodeck_break=$(printf '\\n.'); export {exports}\n")


def far_side(target: Target, shell: bool = False) -> list[str]:
    """The command for a wrapper to run. It sets the variables: docker and ssh do not pass ours on.

    Where there is sure to be a `shell`, the target may be an environment's folder.
    """
    argv = [target.python, "-c", BOOTSTRAP]
    if shell:
        argv = ["/bin/sh", "-c", IN_FOLDER, *argv]
    if inherited(target):
        argv = ["/bin/sh", "-c", READ_VARIABLES, *argv]
    if env := without_inherited(target).env:
        removed = [word for name, value in env.items() if value is None for word in ("-u", name)]
        assigned = [f"{name}={value}" for name, value in env.items() if value is not None]
        argv = ["env", *removed, *assigned, *argv]
    if target.reparsed:
        argv = [_quoted(word) for word in argv]
    return argv


def _quoted(word: str) -> str:
    return "~/" + shlex.quote(word[2:]) if word.startswith("~/") else shlex.quote(word)


def request(marker: str, job: dict[str, Any]) -> bytes:
    """The three lines that `probe_worker.protocol` describes. `job` is from `Job.as_sent`."""
    own_probes = job["job"]["probes"].values()
    used = {path.partition(".")[0] for path in own_probes}
    modules = sources(without=tuple(name for name in LARGE_PACKAGES if name not in used))
    lines = (modules[GATE], {"marker": marker, "sources": modules}, job)
    return b"".join(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE) for line in lines)


@functools.cache
def sources(without: tuple[str, ...] = ()) -> dict[str, str]:
    """The worker's modules by their full names. A package's own is NAME.__init__."""
    root, found = os.path.dirname(probe_worker.__file__), {}
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [name for name in subfolders if name not in ("__pycache__", *without)]
        package = "probe_worker" + folder.removeprefix(root).replace(os.sep, ".")
        for name in names:
            if name.endswith(".py"):
                with open(os.path.join(folder, name), encoding="ascii") as file:
                    found[f"{package}.{name.removesuffix('.py')}"] = file.read()
    return found
