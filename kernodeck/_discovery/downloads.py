"""Whether an environment in a project's folder was made there, or may have come with the project.

Its contents cannot show that it is harmless: a genuine `python` runs any .pth file, and a check
imports whatever is named torch. So this asks where it came from. It only reads files.
"""

import os
import re
import shlex
import sys
from contextlib import suppress

from kernodeck._discovery import places, trust

MAX_BYTES = 256 << 20  # Git's index of a million files is about half of that.
CLOCK_SLACK_S = 2
# Where each tool writes down the folder in which it made an environment.
RECORDS = (
    ("bin/activate", r"^[ \t]*(?:export )?VIRTUAL_ENV=(['\"]?/.*)"),
    ("Scripts/activate.bat", r'(?:VIRTUAL_ENV=|in \(")((?:[A-Za-z]:|\\)\\[^"\r\n]*)'),
    ("conda-meta/pixi_env_prefix", r"(.+)[\\/]conda-meta"),
    ("lib/pkgconfig/python3.pc", r"^prefix=(.+)"),
)
# The files of an environment that decide what runs, in the spelling of Git's index.
DECISIVE = (
    rb"(?:pyvenv\.cfg|conda-meta/|(?:bin|Scripts)/py[tv]|share/jupyter/|[^\0]*site-packages/)"
)


def why_not_ours(python: str, prefix: str) -> str | None:
    """None if the user made the environment at `prefix` there, or has chosen it before."""
    prefix = os.path.realpath(prefix)
    why = _as_a_script(python, prefix) or _in_git(prefix) or _made_elsewhere(prefix)
    return None if why is None or _is_the_users_choice(prefix) else why


def _is_the_users_choice(prefix: str) -> bool:
    """It is running or active, is on PATH, or is kept by one of the user's tools."""
    chosen = [sys.prefix, *(path for path, _ in (*places.active(), *places.of_tools()))]
    folders = (path if os.path.isdir(path) else places.prefix_of(path) for path in chosen)
    return prefix in map(os.path.realpath, filter(os.path.isabs, folders))


def _as_a_script(python: str, prefix: str) -> str | None:
    is_inside = os.path.realpath(python).startswith(os.path.join(prefix, ""))
    start = _read(python, 256) if is_inside else b""
    is_script = start.startswith(b"#!") or (start and b"\0" not in start)
    return "its python is a script" if is_script else None


def _in_git(prefix: str) -> str | None:
    """Git itself is not asked: a downloaded repository's settings can make it run a program."""
    root = prefix
    while not os.path.exists(os.path.join(root, ".git")):
        if root == os.path.dirname(root):
            return None
        root = os.path.dirname(root)
    folder = os.path.join(root, ".git")
    if link := re.match(r"gitdir: (?![\\/]{2})([^\0\r\n]+)", _start_of(folder)):
        folder = os.path.join(root, link[1])  # A submodule or a worktree.
    index = _read(os.path.join(folder, "index"))
    inside = os.path.join(prefix, "")[len(os.path.join(root, "")) :].replace(os.sep, "/")
    names = re.finditer(re.escape(os.fsencode(inside)) + DECISIVE + rb"[^\0]*", index)
    # Each name follows its own length, which tells it from the end of a longer one.
    is_tracked = any(index[name.start() - 1] == len(name[0]) % 256 for name in names)
    return "it has files that are in the project's Git repository" if is_tracked else None


def _made_elsewhere(prefix: str) -> str | None:
    for name, pattern in RECORDS:
        record = os.path.join(prefix, name)
        if found := re.search(pattern, _start_of(record), re.MULTILINE):
            place = _unquoted(found[1]) if name == "bin/activate" else found[1]
            if not _is_the_same_folder(place, prefix):
                return "it was made in another folder, or on another machine"
            return "it was unpacked or copied here" if _was_unpacked(record) else None
    return "nothing shows that it was made in this folder"


def _unquoted(word: str) -> str:
    with suppress(ValueError):
        return shlex.split(word)[0]
    return word


def _is_the_same_folder(recorded: str, prefix: str) -> bool:
    if "\0" in recorded or not os.path.isabs(recorded):
        return False
    if sys.platform == "win32":  # To resolve a stranger's \\host\share would be to log in there.
        is_remote = recorded.replace("/", "\\").startswith("\\\\")
        has_drive = bool(os.path.splitdrive(recorded)[0])
        resolved = recorded if is_remote else os.path.realpath(recorded)
        return has_drive and os.path.normcase(resolved) == os.path.normcase(prefix)
    # /proc/self/cwd/.venv would be right on every machine.
    is_anywhere = ".." in recorded.split("/") or "/proc" in trust.parts(recorded)
    return not is_anywhere and os.path.realpath(recorded) == prefix


def _was_unpacked(path: str) -> bool:
    """A folder's name can be guessed. But an archive cannot set the time of a file's arrival.

    A container's image is unpacked too, before the container starts, and so does not count.
    """
    status = os.stat(path)
    if abs(status.st_ctime - status.st_mtime) < CLOCK_SLACK_S:
        return False
    import psutil

    try:
        started_at = psutil.Process(1).create_time()
    except psutil.Error:
        started_at = psutil.boot_time()
    return status.st_ctime > started_at


def _start_of(path: str) -> str:
    errors = "replace" if sys.platform == "win32" else "surrogateescape"
    return _read(path, 1 << 16).decode(sys.getfilesystemencoding(), errors)


def _read(path: str, limit: int = MAX_BYTES) -> bytes:
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(min(limit, os.path.getsize(path)))
    return b""
