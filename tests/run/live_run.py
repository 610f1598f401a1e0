"""A `kernodeck run` that a test acts on while it runs."""

import json
import os
import signal
import subprocess
import sys

from tests.support import KERNODECK, valid

RUN = [KERNODECK, "run", "--python", sys.executable]


def started(source, folder, *options, command=("a.py",), prefix=()):
    """kernodeck, in a group of its own. With --json, the program's output is on stderr."""

    def as_from_a_shell():
        os.setpgrp()
        for number in (signal.SIGINT, signal.SIGHUP, signal.SIGTSTP):
            signal.signal(number, signal.SIG_DFL)

    (folder / "a.py").write_text(source)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    argv = [*prefix, *RUN, "--json", *options, "--", *command]
    return subprocess.Popen(argv, cwd=folder, text=True, preexec_fn=as_from_a_shell, **pipes)


def ended(parent):
    """Closes the program's stdin. Returns the report, and the rest of the program's output."""
    stdout, rest = parent.communicate(timeout=120)
    return valid(json.loads(stdout), "run"), rest
