"""Suggests the command to someone who gave only what it is to work on: `kernodeck train.py`."""

import os
import re
import shlex
import subprocess

from kernodeck._model.text import printable

_PROGRAM = re.compile(
    r"(?i).*\.(?:py|sh)|(?:python[\d.]*|torchrun|accelerate|deepspeed|bash)(?:\.exe)?"
)
_LOG = re.compile(r"(?i).*\.(?:log|out|err|txt|json|ipynb)(?:\.(?:gz|bz2|xz|zst))?")


def hint_for(args: list[str]) -> str | None:
    name = os.path.basename(args[0])
    given = printable(subprocess.list2cmdline(args) if os.name == "nt" else shlex.join(args))
    if _PROGRAM.fullmatch(name):
        if name.lower().startswith("python") and len(args) == 1:
            return f"To check that interpreter: kernodeck --python {given}"
        return f"To watch that program: kernodeck run -- {given}"
    if os.path.isfile(os.path.join(args[0], "pyvenv.cfg")):
        return f"To check that environment: kernodeck --python {given}"
    if _LOG.fullmatch(name) or os.path.exists(args[0]):
        return f"To find the cause in that log: kernodeck explain {given}"
    return None
