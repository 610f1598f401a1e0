"""Who ends a job and how, and what becomes of its processes."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.run.live_run import RUN, ended, started
from tests.support import alive, eventually, linux, watch

rig = pytest.mark.rig
# The daemon ends with its stdin, which is kernodeck's.
STARTS_A_DAEMON = """
import os, subprocess, time
daemon = f"echo {os.getpid()}; read word <&3; echo $word"
subprocess.run(["sh", "-c", f"exec 3<&0; setsid sh -c '{daemon}' &"])
time.sleep(1000)
"""
SAVES_WHEN_ASKED = """
import signal, time
def save(*_):
    print("saving")
    with open("last.pt", "wb", buffering=0) as file:
        for _ in range({pieces}): file.write(b"x"); time.sleep(0.5)
    print("saved"); raise SystemExit
signal.signal(signal.SIGTERM, save)
time.sleep(1000)
"""
GOES_ON = "print('ready'); input(); print('more' * 50000); open('saved', 'w')"


def stalled(*argv, folder):
    return watch(*argv, options=["--stall=1"], python=sys.executable, cwd=folder)


@rig
@pytest.mark.parametrize(
    ("command", "pieces"), [("python a.py", 2), ("python a.py | cat", 8), ("python a.py", 70)]
)
def test_a_stalled_job_is_asked_and_may_save(command, pieces, tmp_path):
    (tmp_path / "a.py").write_text(SAVES_WHEN_ASKED.format(pieces=pieces))
    report = stalled("sh", "-c", command, folder=tmp_path)
    assert (report["codes"], report["output"]) == (["program_stalled"], "saving\nsaved\n")
    assert "kernodeck ended the job with SIGTERM" in report["findings"][0]["summary"]
    assert (tmp_path / "last.pt").stat().st_size == pieces


@rig
@pytest.mark.long
def test_a_stalled_job_that_does_nothing_when_asked_is_killed(tmp_path):
    report = stalled("sh", "-c", "trap '' TERM; exec sleep 1000", folder=tmp_path)
    assert report["code"] == "program_stalled"
    assert "kernodeck ended the job with SIGKILL" in report["findings"][0]["summary"]


@rig
@pytest.mark.parametrize(
    "write",
    [
        "kept.write(b'x')",
        pytest.param("open('/dev/null', 'wb').write(bytes(1 << 20))", marks=linux),
    ],
    ids=["a trickle", "an upload"],
)
def test_a_job_that_writes_has_not_stalled(write, tmp_path):
    (tmp_path / "a.py").write_text(
        "import time\nkept = open('last.pt', 'wb', buffering=0)\n"
        f"for _ in range(30): {write}; time.sleep(0.1)"
    )
    assert stalled("a.py", folder=tmp_path)["codes"] == []


@rig
def test_a_python_out_of_sight_is_not_taken_for_stalled(tmp_path):
    line = "python -I -c 'import time; time.sleep(3)'; sleep 0.2"
    report = stalled("sh", "-c", line, folder=tmp_path)
    assert (report["codes"], report["program"]["exit_status"]) == (["not_watched"], 0)
    assert "--stall does not end" in report["findings"][0]["summary"]


def test_a_programs_own_sigurg_handler_gets_no_request_of_ours(tmp_path):
    (tmp_path / "a.py").write_text(
        "import signal, time\nsignal.signal(signal.SIGURG, lambda *_: print('urgent'))\n"
        "def fetch(): time.sleep(1000)\nfetch()"
    )
    report = stalled("a.py", folder=tmp_path)
    assert (report["codes"], report["output"]) == (["program_stalled"], "")


@linux
@pytest.mark.parametrize("how", ["stall", "kill", "kill the group"])
def test_the_command_ends_and_its_daemon_stays(how, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    parent = started(STARTS_A_DAEMON, tmp_path, *(["--stall", "2"] if how == "stall" else []))
    command = int(parent.stderr.readline())
    if how != "stall":
        (os.kill if how == "kill" else os.killpg)(parent.pid, signal.SIGKILL)
    parent.wait(120)
    assert eventually(lambda: not alive(command))
    report, rest = parent.communicate("still-here\n", timeout=60)
    assert (rest, "are still running" in report) == ("still-here\n", how == "stall")
    assert eventually(lambda: not list(tmp_path.glob("kernodeck-*/*")))


@linux
def test_a_kill_leaves_no_folder_and_no_helper(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    parent = started("import time; print(); time.sleep(1000)", tmp_path)
    parent.stderr.readline()
    family = psutil.Process(parent.pid).children(recursive=True)
    parent.kill()
    parent.communicate(timeout=60)
    assert eventually(lambda: not any(alive(one.pid) for one in family))
    assert os.listdir(tmp_path) == ["a.py"]


def test_a_crash_of_kernodeck_does_not_cost_the_job(tmp_path):
    parent = started(GOES_ON, tmp_path, prefix=["sh", "-c", 'ulimit -c 0; exec "$@"', "sh"])
    parent.stderr.readline()
    parent.send_signal(signal.SIGSEGV)
    parent.wait(60)
    rest = parent.communicate("\n", timeout=60)[1]
    assert (rest.count("more" * 50000), "kernodeck crashed" in rest) == (1, True)
    assert (tmp_path / "saved").exists()


def test_an_exception_in_kernodeck_does_not_cost_the_job(tmp_path):
    faulty = (
        "import sys, kernodeck._cli as cli, kernodeck._jobs.watching.watchdog as module\n"
        "module.Watchdog.tick = lambda _: 1 / 0; del sys.argv[1]; cli.main()"
    )
    parent = started(GOES_ON, tmp_path, prefix=[sys.executable, "-c", faulty])
    assert "ZeroDivisionError" in parent.stderr.readline() + parent.stderr.readline()
    parent.stdin.write("\n")
    report, _ = ended(parent)
    assert (report["code"], (tmp_path / "saved").exists()) == ("not_watched", True)


@pytest.mark.parametrize("output", ["| cat > log", "> log"])
def test_a_background_process_outlives_a_job_that_succeeds(output, tmp_path):
    os.mkfifo(tmp_path / "go")
    script = "(read word < go; echo $word) &"
    around = ["sh", "-c", f'("$@"; echo > ended) {output}', "sh"]
    with subprocess.Popen([*around, *RUN, "--", "sh", "-c", script], cwd=tmp_path):
        assert eventually((tmp_path / "ended").exists, 120)
        fifo = os.open(tmp_path / "go", os.O_WRONLY | os.O_NONBLOCK)  # It fails if nobody reads.
        os.write(fifo, b"still-here\n")
        os.close(fifo)
    assert eventually(lambda: "still-here" in (tmp_path / "log").read_text())


@rig
def test_a_resume_check_ends_a_monitor_that_would_log_for_ever(tmp_path):
    (tmp_path / "a.py").write_text(
        "import os, time\nis_first = not os.path.exists('out')\n"
        "print('{\"id\": %d}' % (1 if is_first else 2), file=open('out', 'a'), flush=True)\n"
        "if is_first: time.sleep(1000)"
    )
    line = "while true; do echo load; sleep 0.2; done & python a.py; kill $!"
    options = ["--outputs=out", "--resume-check"]
    report = watch("sh", "-c", line, options=options, python=sys.executable, cwd=tmp_path)
    assert (report["codes"], report["outputs"]["resumed_at"]) == ([], 1)


def test_the_job_outlives_a_kill_of_its_parent_alone(tmp_path):
    parent = started("import os; print(os.getppid()); " + GOES_ON, tmp_path)
    os.kill(int(parent.stderr.readline()), signal.SIGKILL)
    report, rest = parent.communicate("\n", timeout=60)
    assert ("more" * 50000 in rest, (tmp_path / "saved").exists()) == (True, True)
    assert (report, "parent was killed" in rest) == ("", True)
