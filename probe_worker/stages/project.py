"""What the project at hand asks for, in its requirements.txt or pyproject.toml.

Only names, versions and markers are kept. An address can hold a password.
"""

from __future__ import annotations

import os
import re
import sys

from probe_worker import files
from probe_worker.stages.requirements import normalized

MAX_FILES = 20
ARCHIVES = (".whl", ".tar.gz", ".zip")
REQUIREMENT = re.compile(
    r"[A-Za-z][\w.-]* *(\[[\w ,.-]*\])?[ (]*([<>=!~][\w .*+,<>=!~)-]*)?(;[^@:]*)?"
)
INCLUDE = re.compile(r"(?:-r|--requirement)[ =]*(.+)")
INCLUDE_OR_CONSTRAIN = re.compile(r"(?:-[rc]|--requirement|--constraint)[ =]*(.+)")
FIRST_WORD = re.compile(r"([\w.-]*)")
# Python has no TOML reader before 3.11. Each of these finds a part of what the one before it found.
TABLE = re.compile(r"^\[project\](.*?)(?:^\[|\Z)", re.M | re.S)
ARRAY = re.compile(
    r"""^ *dependencies *= *\[((?:"(?:[^"\\]|\\.)*"|'[^']*'|#.*|[^]"'#])*)\]""", re.M
)
ITEM = re.compile(r"""#.*|"((?:[^"\\]|\\.)*)"|'([^']*)'""")
OWN_SOURCE_OPTION = re.compile(r"(?:^|\s)(?:-[if]|--(?:(?:extra-)?index-url|find-links|no-index))")
OWN_SOURCE_TABLE = re.compile(r"^\[+tool\.(?:uv\.(?:sources|index)|poetry\.source)\b", re.M)
NAME = re.compile(r"""^ *name *= *["']([\w.-]+)""", re.M)


def read(prefix: str | None = None) -> dict[str, object]:
    """The project of the current folder, unless the environment lies in another one."""
    is_virtual = files.exists(prefix, "pyvenv.cfg") if prefix else sys.prefix != sys.base_prefix
    here, beside = os.getcwd(), os.path.dirname(prefix or sys.prefix)
    is_around = os.path.join(here, "").startswith(os.path.join(beside, ""))
    in_a_project = is_virtual and beside != os.path.expanduser("~")
    folders = [here] if not in_a_project else [here, beside] if is_around else [beside, here]
    return next(filter(None, map(_project_in, folders)), {})


def _project_in(folder: str) -> dict[str, object]:
    settings = files.read(folder, "pyproject.toml") or ""
    table = _part(TABLE, settings)
    declared = ["".join(item).replace('\\"', '"') for item in ITEM.findall(_part(ARRAY, table))]
    file = os.path.join(folder, "requirements.txt")
    lines = _lines_of(file, INCLUDE)
    wanted = requirements_in(lines)
    if wanted:  # A constraint bounds a package, and does not ask for it. Others bring torch.
        names = {"torch", *map(_name_in, wanted)}
        bounded = requirements_in(_lines_of(file, INCLUDE_OR_CONSTRAIN))
        wanted = [line for line in bounded if _name_in(line) in names]
    elif any(declared) or not lines:  # The other file may say no more than `-e .`.
        file, wanted = os.path.join(folder, "pyproject.toml"), requirements_in(declared)
    if not (table or lines):
        return {}
    return {
        "file": file,
        "name": _part(NAME, table) or None,
        "requirements": wanted,
        "has_own_sources": bool(
            OWN_SOURCE_TABLE.search(settings) or any(map(OWN_SOURCE_OPTION.search, lines))
        ),
    }


def requirements_in(lines: list[str]) -> list[str]:
    plain = (line.partition(" --")[0].strip() for line in lines if not line.endswith(ARCHIVES))
    return list(filter(REQUIREMENT.fullmatch, plain))


def lines_by_file(first: str, follows: re.Pattern[str]) -> dict[str, list[str]]:
    """The lines of a requirements file and of those that it names, without comments."""
    paths, found = [first], {}
    for path in paths:
        lines = re.sub(r"\\\r?\n", " ", files.read(path) or "").splitlines()
        found[path] = [" ".join(re.sub(r"(^|\s)#.*", "", line).split()) for line in lines]
        for named in filter(None, map(follows.match, found[path])):
            if len(paths) < MAX_FILES:
                paths.append(os.path.join(os.path.dirname(path), named.group(1).strip("\"'")))
    return found


def _lines_of(first: str, follows: re.Pattern[str]) -> list[str]:
    lines = (line for some in lines_by_file(first, follows).values() for line in some)
    return list(filter(None, dict.fromkeys(lines)))


def _name_in(requirement: str) -> str:
    return normalized(_part(FIRST_WORD, requirement))


def _part(pattern: re.Pattern[str], text: str) -> str:
    found = pattern.search(text)
    return found.group(1) if found else ""
