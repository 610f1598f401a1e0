"""What the parent takes from the files of a watched process."""

import subprocess
import sys

from kernodeck._jobs.watching.watch_folder import WatchFolder

SETTINGS = {"sync": False, "locate": False, "stall": False, "stoppable": False, "stdout_pipe": None}


def test_a_process_that_unwinds_as_the_job_is_killed_has_not_finished():
    folder = WatchFolder(SETTINGS)
    argv = [sys.executable, "-c", "print(flush=True); input()"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    try:
        with subprocess.Popen(argv, env=folder.hooked({}), **pipes) as process:
            process.stdout.readline()
            folder.poll(process.pid)
            (files,) = folder.processes
            files.about_to_be_killed()
            process.communicate(b"\n", timeout=60)
        folder.poll(process.pid, everything=True)
        said = files.facts["process"]
        assert (said["pid"], "exiting_at" in said) == (process.pid, False)
    finally:
        folder.remove()
