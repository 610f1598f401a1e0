"""The files of an environment. Every path here is relative to the environment's folder."""

import hashlib
import os
import stat
from collections.abc import Iterable, Iterator, Mapping

FOLDER = "folder"
# What installers write to. A virtual environment's folder may hold the user's project too.
VENV_FOLDERS = ("bin", "scripts", "lib", "lib64", "library", "include", "share", "etc", "man")
NOT_OF_A_CONDA_ENVIRONMENT = ("envs", "pkgs", "var")


def scan(prefix: str, also: Iterable[str] = ()) -> dict[str, str]:
    """Each path with its signature. `also` names files that count wherever they are.

    No link is followed, so nothing that is listed lies outside the environment.
    """
    by_conda = os.path.isdir(os.path.join(prefix, "conda-meta"))

    def belongs(path: str) -> bool:
        top = path.partition(os.sep)[0]
        if by_conda:
            return top not in NOT_OF_A_CONDA_ENVIRONMENT and not top.startswith(".")
        return top.lower() in VENV_FOLDERS

    strays = with_parents(path for path in also if not belongs(path))
    found, waiting = {}, [""]
    while waiting:
        folder = waiting.pop()
        with os.scandir(os.path.join(prefix, folder)) as entries:
            for entry in entries:
                path = os.path.join(folder, entry.name)
                if not (belongs(path) or path in strays):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(path)
                    found[path] = FOLDER
                elif present := signature(entry.path):
                    found[path] = present
    return found


def signature(path: str) -> str | None:
    """What tells whether a file was replaced or written to. The last word is its identity."""
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISLNK(status.st_mode):
        return f"link to {os.readlink(path)} 0"
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ino}"


def changed(before: Mapping[str, str], now: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(path for path in {**before, **now} if before.get(path) != now.get(path))


def is_alike(one: str | None, other: str | None) -> bool:
    """Whether two signatures are of one file, or of a file and its copy."""
    if one is None or other is None:
        return False
    return one.rsplit(" ", 1)[0] == other.rsplit(" ", 1)[0]


def digest(path: str) -> str | None:
    """The SHA-256 of a file's content, or a link's target. None if it cannot be read."""
    try:
        if os.path.islink(path):
            return f"link to {os.readlink(path)}"
        if not os.path.isfile(path):
            return None
        content = hashlib.sha256()
        with open(path, "rb") as file:
            while block := file.read(1 << 20):
                content.update(block)
        return content.hexdigest()
    except OSError:
        return None


def parents(path: str) -> Iterator[str]:
    """The nearest first."""
    while path := os.path.dirname(path):
        yield path


def with_parents(paths: Iterable[str]) -> set[str]:
    found = set(paths)
    return found.union(*map(parents, {os.path.join(os.path.dirname(p), "") for p in found}))


def is_bytecode(path: str) -> bool:
    """Python writes these whenever it imports, and makes them again if they are gone."""
    folder, name = os.path.split(path)
    return name == "__pycache__" or (folder.endswith("__pycache__") and name.endswith(".pyc"))


def is_in_site_packages(path: str) -> bool:
    return f"site-packages{os.sep}" in path


def is_inside(path: str, prefix: str) -> bool:
    """Both are absolute, and links are followed."""
    real, home = (os.path.normcase(os.path.realpath(one)) for one in (path, prefix))
    return os.path.join(real, "").startswith(os.path.join(home, ""))
