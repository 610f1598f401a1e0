"""`attach` on real processes that need no torch."""

import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from kernodeck._commands.attach import render
from kernodeck._formats.text import Style
from kernodeck._jobs.attaching import py_spy, system
from kernodeck._jobs.attaching.report import report_on
from kernodeck._jobs.attaching.watch import watch
from tests.attach.jobs import attach, settle, started
from tests.support import KERNODECK, alive, eventually, linux, run, valid

pytestmark = linux
READY = "import os, time\nopen('ready', 'w')\n"
# A stand-in for torch's file of collectives, and for torchrun.
COLLECTIVES = "import time\ndef barrier():\n    time.sleep(600)\n"
RANK = """
import os, runpy, time
barrier = runpy.run_path("site-packages/torch/distributed/distributed_c10d.py")["barrier"]
rank = os.environ["RANK"]
open(f"ready-{rank}", "w")
if rank != "6":
    barrier()
"""
LAUNCHER = """
import os, subprocess, sys, time
sizes = {"WORLD_SIZE": "8", "LOCAL_WORLD_SIZE": "4"}
for local in range(4):
    env = {**os.environ, **sizes, "RANK": str(4 + local), "LOCAL_RANK": str(local)}
    subprocess.Popen([sys.executable, "secret_name.py"], env=env)
time.sleep(600)
"""


def program(source, folder):
    (folder / "job.py").write_text(source)
    return started([sys.executable, "job.py"], folder)


def look(job):
    """In this process, which spares the command's start."""
    report = report_on(watch(job.pid, 1))
    return valid(report.to_dict(details=True), "attach"), render.render(report, Style())


def test_a_loop_that_is_nearly_always_at_one_line_is_running(tmp_path):
    source = READY + "while True:\n    time.sleep(0.2)\n    time.sleep(0.05)"
    with program(source, tmp_path) as job:
        report, shown = look(job)
    assert (report["code"], report["exit_code"]) == ("program_running", 0)
    assert shown.partition("The job is running")[2] == (
        ".  [program_running]\n"
        f"Process {job.pid} advanced during the 1 s that it was watched. A loop that never ends "
        "looks the same.\n\n"
        "Next step: If its output has stopped all the same, look for a loop at the lines above.\n"
    )


def test_a_deadlock_shows_both_threads_and_no_signal_reaches_the_job(tmp_path):
    source = """
import signal, threading, time
for number in (signal.SIGCONT, signal.SIGABRT, signal.SIGUSR1, signal.SIGTRAP):
    signal.signal(number, lambda *_: open("signalled", "w"))
lock = threading.Lock()
def keep():
    open("ready", "w")
    time.sleep(600)
lock.acquire()
threading.Thread(target=keep).start()
lock.acquire()
"""
    with program(source, tmp_path) as job:
        settle(job)
        switches = job.num_ctx_switches()
        report, shown = look(job)
        assert job.num_ctx_switches() == switches  # To be stopped, it would have had to wake.
    assert (report["code"], (tmp_path / "signalled").exists()) == ("program_stalled", False)
    assert "job.py:11)\n  Another thread is at job.py line 8, in keep.\n" in shown


def test_a_program_that_waits_for_a_busy_child_is_running(tmp_path):
    with program(READY + "os.system('while :; do :; done')", tmp_path) as job:
        assert eventually(job.children)
        job.children()[0].nice(-10 if os.geteuid() == 0 else 0)  # The machine may be crowded.
        assert look(job)[0]["code"] == "program_running"


def test_a_stopped_process_stays_stopped(tmp_path):
    with program(READY + "time.sleep(600)", tmp_path) as job:
        job.send_signal(signal.SIGSTOP)
        assert eventually(lambda: job.status() == psutil.STATUS_STOPPED)
        report, shown = look(job)
        assert job.status() == psutil.STATUS_STOPPED
    assert (report["code"], report["findings"][0]["confidence"]) == ("program_stalled", "confirmed")
    assert f"\n  kill -CONT {job.pid}\n" in shown


def test_an_uninterruptible_call_is_not_blamed_on_the_driver(tmp_path):
    """posix_spawn keeps its caller in state D until the child has opened its files."""
    os.mkfifo(tmp_path / "pipe")
    opening = "[(os.POSIX_SPAWN_OPEN, 0, 'pipe', os.O_RDONLY, 0)]"
    source = READY + f"os.posix_spawn('/bin/true', ['true'], {{}}, file_actions={opening})"
    with program(source, tmp_path) as job:
        assert eventually(lambda: job.status() == psutil.STATUS_DISK_SLEEP and job.children())
        report, _ = look(job)
    assert (report["code"], report["processes"][0]["state"]) == (
        "program_stalled",
        "uninterruptible",
    )


def test_ranks_under_a_shell_script_of_which_one_has_exited(tmp_path):
    (tmp_path / "site-packages/torch/distributed").mkdir(parents=True)
    (tmp_path / "site-packages/torch/distributed/distributed_c10d.py").write_text(COLLECTIVES)
    (tmp_path / "secret_name.py").write_text(RANK)
    (tmp_path / "torchrun").write_text(LAUNCHER)
    argv, ready = (
        ["sh", "-c", '"$0" torchrun; :', sys.executable],
        [f"ready-{n}" for n in range(4, 8)],
    )
    with started(
        argv, tmp_path, ready, env={"SLURM_PROCID": "1", "SLURM_STEP_NUM_TASKS": "2"}
    ) as job:
        settle(job)
        report = attach(job.pid)
        one_rank = next(one["pid"] for one in report["processes"] if one["rank"] == 5)
        _, of_one = look(psutil.Process(one_rank))
    assert [(one["role"], one["rank"]) for one in report["processes"]] == [
        *[("launcher", None)] * 2,
        *[("rank", rank) for rank in (4, 5, 7)],
    ]
    assert (report["world_size"], report["exited_ranks"], report["findings"][0]["rank"]) == (
        8,
        [6],
        6,
    )
    assert "secret_name" not in str(report)
    assert f"\n  kernodeck attach {report['processes'][1]['pid']}\n" in of_one


def test_without_py_spy_it_gives_the_state_and_says_how_to_get_the_rest(tmp_path, monkeypatch):
    monkeypatch.setattr(py_spy, "PROGRAM", None)
    with program(READY + "time.sleep(600)", tmp_path) as job:
        settle(job)
        report, shown = look(job)
    assert (report["code"], report["no_stacks"]) == ("program_stalled", "no_py_spy")
    assert "-m pip install py-spy\n" in shown


@pytest.mark.skipif(
    sys.platform != "linux" or os.geteuid() != 0 or not shutil.which("setpriv"),
    reason="giving up a capability needs root and setpriv",
)
def test_without_permission_it_gives_the_command_for_root(tmp_path):
    """Root without SYS_PTRACE, as in a container, may not read a process that has it."""
    with program(READY + "time.sleep(600)", tmp_path) as job:
        settle(job)
        command = [sys.executable, "-m", "kernodeck", "attach", str(job.pid), "--seconds=1"]
        limited = ["setpriv", "--bounding-set=-sys_ptrace", *command]
        done = subprocess.run(limited, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (7, "")
    assert ("SYS_PTRACE" in done.stdout, f"-m kernodeck attach {job.pid}\n" in done.stdout) == (
        True,
        True,
    )


def test_a_loop_that_polls_a_file_lock_is_stalled(tmp_path):
    source = (
        "import fcntl, filelock\nfcntl.flock(held := open('lock', 'w'), fcntl.LOCK_EX)\n" + READY
    )
    with program(source + "filelock.FileLock('lock').acquire(poll_interval=0.01)", tmp_path) as job:
        report, shown = look(job)
    assert (report["code"], "is waiting for a file lock at job.py line 5" in shown) == (
        "program_stalled",
        True,
    )


def test_a_signal_ends_the_watch_and_leaves_no_py_spy(tmp_path):
    with program(READY + "time.sleep(600)", tmp_path) as job:
        watcher = psutil.Popen([KERNODECK, "attach", str(job.pid), "--seconds=600"])

        def samplers():
            return [p for p in watcher.children() if "record" in (system.readable(p.cmdline) or ())]

        (sampler,) = eventually(samplers, 60)
        watcher.terminate()
        assert watcher.wait(60) == 130
        assert (eventually(lambda: not alive(sampler.pid)), alive(job.pid)) == (True, True)


def test_a_process_that_is_not_python_or_is_gone_is_refused(tmp_path):
    with started(["sh", "-c", "touch ready; exec sleep 600"], tmp_path) as job:
        assert eventually(lambda: job.name() == "sleep")
        other = run("attach", job.pid)
    gone = run("attach", job.pid)
    assert (other.returncode, "is 'sleep', not Python" in other.stderr) == (2, True)
    assert (gone.returncode, f"there is no process {job.pid}" in gone.stderr) == (2, True)
