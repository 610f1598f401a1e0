"""Jupyter's kernel specifications."""

import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from string import Template

import orjson

from kernodeck._discovery.places import children, prefix_of
from probe_worker import files

PYTHON = re.compile(r"(python|pypy)[\d.]*[tw]?(\.exe)?", re.I)
SERVERS_OWN = ("python", "python3")


@dataclass(frozen=True)
class Kernel:
    name: str
    spec: str
    python: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    refusal: tuple[str, ...] = ()


def kernels_in(data_folder: str, server: str | None) -> Iterator[Kernel]:
    """`server` is the interpreter that a Jupyter which reads this folder would run under."""
    for folder in children(os.path.join(data_folder, "kernels")):
        path = os.path.join(folder, "kernel.json")
        if os.path.lexists(path) and (kernel := _read(os.path.basename(folder), path, server)):
            yield kernel


def _read(name: str, path: str, server: str | None) -> Kernel | None:
    def bad(why: str) -> Kernel:
        return Kernel(name, path, refusal=("bad_kernel", why))

    text = files.read(path)
    if text is None:
        return bad("cannot be read")
    try:
        spec = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        return bad(f"is not JSON (line {error.lineno})")
    argv, env = (spec.get("argv"), spec.get("env") or {}) if isinstance(spec, dict) else (None, {})
    if not (isinstance(argv, list) and argv and all(map(_is_text, argv)) and argv[0]):
        return bad("has no command in argv")
    if not (isinstance(env, dict) and all(_is_variable(*pair) for pair in env.items())):
        return bad("has an env that is not names and texts")
    if not PYTHON.fullmatch(os.path.basename(argv[0])):
        is_python = str(spec.get("language")).lower() == "python"
        return Kernel(name, path, refusal=("wrapped_kernel",)) if is_python else None
    if server is None and (argv[0] in SERVERS_OWN or "{prefix}" in argv[0]):
        return Kernel(name, path, refusal=("serverless_kernel",))
    expanded = {key: Template(value).safe_substitute(os.environ) for key, value in env.items()}
    command = argv[0].replace("{resource_dir}", os.path.dirname(path))
    python = _resolved(command, server, expanded.get("PATH"))
    if not (python and os.path.lexists(python)):
        return bad("names a Python that is gone")
    return Kernel(name, path, os.path.normpath(python), expanded)


def _resolved(command: str, server: str | None, search_path: str | None) -> str | None:
    """The program that Jupyter starts. It puts its own interpreter for the names that fit it."""
    if server:
        prefix = prefix_of(server)
        has_this_version = command in files.listing(prefix, "lib")  # As in lib/python3.12.
        if command in SERVERS_OWN or has_this_version:
            return server
        command = command.replace("{prefix}", prefix)
    return command if os.path.dirname(command) else shutil.which(command, path=search_path)


def _is_text(value: object) -> bool:
    return isinstance(value, str) and "\0" not in value


def _is_variable(name: str, value: object) -> bool:
    return bool(name) and "=" not in name and _is_text(name) and _is_text(value)


def server_on_path() -> str | None:
    """The interpreter of the `jupyter` that the shell would start."""
    jupyter = shutil.which("jupyter")
    if jupyter is None or not os.path.isabs(jupyter):  # That one is the current folder's.
        return None
    script = (files.read(jupyter) or "")[:2000]
    named = re.match(r"#!(/[^\n]*/python[\d.]*)\s", script)
    beside = os.path.join(os.path.dirname(os.path.realpath(jupyter)), "python")
    return named[1] if named else shutil.which(beside)
