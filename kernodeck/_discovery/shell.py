"""The shell that the user will paste a fix into."""

import os
import sys
from functools import cache

from kernodeck._model.evidence import Shell

SHELLS: dict[str, Shell] = {
    "fish": "fish",
    "csh": "csh",
    "tcsh": "csh",
    "pwsh": "powershell",
    "powershell": "powershell",
    "cmd": "cmd",
    "bash": "sh",
}


def current_shell() -> Shell:
    if sys.platform == "win32":
        return _ancestor() or "powershell"
    return SHELLS.get(os.path.basename(os.environ.get("SHELL", "")), "sh")


@cache
def _ancestor() -> Shell | None:
    import psutil

    try:
        names = [
            process.name().lower().removesuffix(".exe") for process in psutil.Process().parents()
        ]
    except psutil.Error:
        return None
    return next((SHELLS[name] for name in names if name in SHELLS), None)
