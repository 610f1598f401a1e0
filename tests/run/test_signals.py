"""Signals and the terminal."""

import fcntl
import os
import pty
import random
import select
import signal
import struct
import subprocess
import sys
import termios
import time

import psutil
import pytest

from tests.run.live_run import RUN, ended, started
from tests.support import eventually, linux

NAMES = "USR1 USR2 HUP QUIT XCPU ALRM VTALRM PROF ABRT WINCH URG CONT TSTP INT TERM"
HANDLED = [getattr(signal, f"SIG{name}") for name in NAMES.split()]
HANDLED += [signal.SIGRTMIN + 2] if sys.platform == "linux" else []
COUNTS = f"""
import os, signal, sys
for number in {list(map(int, HANDLED))}:
    signal.signal(number, lambda number, _: os.write(1, b"%d\\n" % number))
print("ready")
sys.stdin.read()
"""
# It rewrites its checkpoint in place, so an end at the wrong moment loses the earlier one too.
SAVES = f"""
import os, select, signal, time
asked = []
for number in {list(map(int, HANDLED))}:
    signal.signal(number, lambda number, _: asked.append(number))
print("ready")
while True:
    is_last = select.select([0], [], [], 0)[0]
    with open("last.pt", "wb", buffering=0) as file:
        for _ in range(20): file.write(bytes(1000)); time.sleep(0.01)
    print(*asked, file=open("asked", "w"))
    if is_last: break
"""


def to_each_process(pid, number):
    """As systemd and Slurm do."""
    for process in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
        process.send_signal(number)


SENDERS = {"to kernodeck": os.kill, "to its group": os.killpg, "to each process": to_each_process}


@pytest.mark.parametrize("sender", SENDERS)
def test_each_signal_arrives_once(sender, tmp_path):
    parent = started(COUNTS, tmp_path)
    assert parent.stderr.readline() == "ready\n"
    for number in (*HANDLED, signal.SIGTERM, signal.SIGTERM):
        SENDERS[sender](parent.pid, number)
        assert parent.stderr.readline() == f"{number}\n"
    time.sleep(0.5)  # The time in which a copy of the last one would come.
    report, rest = ended(parent)
    assert (report["code"], report["program"]["exit_status"], rest) == ("interrupted", 0, "")
    assert "hang" not in report["findings"][0]["fix"]


@pytest.mark.parametrize("seed", range(3))
def test_random_signals_lose_no_checkpoint(seed, tmp_path):
    chance, sent = random.Random(seed), set()
    parent = started(SAVES, tmp_path)
    assert parent.stderr.readline() == "ready\n"
    # The kernel itself drops a pending SIGTSTP at a SIGCONT, and the other way round.
    numbers = [n for n in HANDLED if n != signal.SIGCONT] + [signal.SIGTERM, signal.SIGINT] * 4
    for _ in range(30):
        sent.add(number := chance.choice(numbers))
        chance.choice(list(SENDERS.values()))(parent.pid, number)
        time.sleep(chance.choice([0, 0.01, 0.2]) * chance.random())
    asked = tmp_path / "asked"
    assert eventually(lambda: asked.exists() and set(map(int, asked.read_text().split())) == sent)
    assert ended(parent)[0]["program"]["exit_status"] == 0
    assert (tmp_path / "last.pt").stat().st_size == 20_000


@pytest.mark.rig
@pytest.mark.long
def test_no_timer_follows_a_signal(tmp_path):
    """The program waits, as at a debugger's prompt, for longer than any of kernodeck's limits."""
    parent = started(COUNTS, tmp_path, "--stall=3")
    parent.stderr.readline()
    parent.send_signal(signal.SIGINT)
    with pytest.raises(subprocess.TimeoutExpired):
        parent.wait(36)
    assert ended(parent)[0]["program"]["exit_status"] == 0


def test_a_signal_that_was_ignored_still_reaches_a_handler(tmp_path):
    source = "import signal; print(signal.getsignal(signal.SIGHUP).name)" + COUNTS
    parent = started(source, tmp_path, prefix=["nohup"])
    assert [parent.stderr.readline() for _ in range(2)] == ["SIG_IGN\n", "ready\n"]
    parent.send_signal(signal.SIGHUP)
    assert select.select([parent.stderr], [], [], 20)[0]
    assert ended(parent)[1] == f"{signal.SIGHUP}\n"


@linux
@pytest.mark.parametrize("sender", ["to kernodeck", "to its group"])
def test_a_job_is_suspended_and_resumed(sender, tmp_path):
    parent = started("import os, sys; print(os.getpid()); sys.stdin.read()", tmp_path)
    both = [psutil.Process(int(parent.stderr.readline())), psutil.Process(parent.pid)]
    SENDERS[sender](parent.pid, signal.SIGTSTP)
    assert eventually(lambda: all(one.status() == psutil.STATUS_STOPPED for one in both))
    SENDERS[sender](parent.pid, signal.SIGCONT)
    assert ended(parent)[0]["code"] == "program_ok"


def test_sigterm_says_where_the_program_was_waiting(tmp_path):
    parent = started(
        "import time\ndef fetch(): print(); time.sleep(1000)\nfetch()", tmp_path, "--details"
    )
    parent.stderr.readline()
    parent.terminate()
    parent.wait(60)
    assert ended(parent)[0]["details"]["stack"][0]["function"] == "fetch"


def test_ctrl_c_says_where_the_program_was_waiting(tmp_path):
    source = "import time\ndef fetch():\n    print('ready'); time.sleep(1000)\nfetch()"
    parent = started(source, tmp_path, "--details")
    parent.stderr.readline()
    os.killpg(parent.pid, signal.SIGINT)
    report, _ = ended(parent)
    assert (report["code"], report["exit_code"]) == ("interrupted", 130)
    assert report["details"]["stack"][0]["function"] == "fetch"
    assert "a.py line 3, in fetch" in report["details"]["findings"][0]["summary"]


AT_A_TERMINAL = """
import curses, getpass, os, time
print("secret", getpass.getpass("password?"))
def ask(screen):
    screen.addstr("key?"); screen.refresh()
    return screen.getch()
print("key", curses.wrapper(ask), "resize?")
while os.get_terminal_size().columns == 80: time.sleep(0.02)
print("columns", os.get_terminal_size().columns, "interrupt?")
time.sleep(1000)
"""


def test_the_program_has_the_terminal(tmp_path):
    (tmp_path / "a.py").write_text(AT_A_TERMINAL)
    ours, theirs = pty.openpty()
    screen = bytearray()

    def resize(columns):
        fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))

    def shows(text):
        while text not in screen and select.select([ours], [], [], 60)[0]:
            screen.extend(os.read(ours, 4096))
        return text in screen

    def take_the_terminal():
        os.setsid()
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    resize(80)
    modes = termios.tcgetattr(theirs)
    parent = subprocess.Popen(
        [*RUN, "--", tmp_path / "a.py"],
        env={**os.environ, "TERM": "xterm"},
        preexec_fn=take_the_terminal,
        **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
    )
    try:
        for prompt, typed in ((b"password?", b"hunter\n"), (b"key?", b"k")):
            assert shows(prompt), screen
            os.write(ours, typed)
        assert shows(b"key 107 resize?"), screen
        resize(120)
        assert shows(b"columns 120 interrupt?"), screen
        os.write(ours, b"\x03")
        assert shows(b"[interrupted]"), screen
        assert (parent.wait(timeout=60), screen.count(b"hunter")) == (130, 1)
        assert termios.tcgetattr(theirs) == modes
    finally:
        parent.kill()
        os.close(ours)
        os.close(theirs)
