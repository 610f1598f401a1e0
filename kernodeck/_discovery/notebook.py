"""The Python of the notebook that started us, as with `!kernodeck` in a cell.

It is often not the one on PATH: the kernel inherits the variables of the Jupyter server.
"""

import os
import re
import shutil
from contextlib import suppress

import psutil

from kernodeck._discovery.places import ACTIVATION

KERNEL_MODULE = re.compile(r"(ipykernel|colab_kernel|xpython)(_launcher)?")


def find_kernel() -> psutil.Process | None:
    """The nearest kernel among the processes above this one."""
    with suppress(psutil.Error):
        for process in psutil.Process().parents():
            argv = process.cmdline()
            if "-m" in argv[:-1] and KERNEL_MODULE.fullmatch(argv[argv.index("-m") + 1]):
                return process
    return None


def python_of(kernel: psutil.Process) -> str | None:
    """The path by which it was started. The file behind that path is a venv's base Python."""
    with suppress(psutil.Error):
        variables = kernel.environ()
        # On macOS, a framework build replaces its own command and leaves the first one here.
        named = variables.get("__PYVENV_LAUNCHER__") or kernel.cmdline()[0]
        if not os.path.dirname(named):
            named = shutil.which(named, path=variables.get("PATH", "")) or ""
        # A relative path counts from a folder that the notebook may have left since.
        if os.path.isabs(named) and os.path.isfile(named):
            return named
    return None


def activated_since(kernel: psutil.Process) -> bool:
    """Whether the cell chose an environment itself, as `!conda run -n other kernodeck` does."""
    with suppress(psutil.Error):
        inherited = kernel.environ()
        return any(os.environ.get(name) not in (None, inherited.get(name)) for name in ACTIVATION)
    return False
