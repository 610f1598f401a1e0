"""Real processes that hang, crash and make noise."""

import json
import os
import signal
import subprocess
import sys
import time
from functools import partial

import psutil
import pytest

from tests.support import (
    KERNODECK,
    ROOT,
    alive,
    check,
    check_fake,
    eventually,
    fake,
    linux,
    script,
    valid,
)

HOLD_GIL = "ctypes.PyDLL(None).sleep(60)"
BLOCK_SIGNALS = "signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals());"
STOP = "os.kill(os.getpid(), signal.SIGSTOP)"


def within_the_promise(timeout, action):
    started = time.monotonic()
    report = action(timeout=timeout)
    assert time.monotonic() - started < timeout + 2
    return report


@pytest.mark.parametrize("hang", ["time.sleep(60)", BLOCK_SIGNALS + HOLD_GIL, STOP])
def test_a_stuck_import_is_named_with_its_frame(hang, short_limits):
    report = within_the_promise(short_limits, partial(check_fake, import_=hang))
    assert (report.code, report.stage, report.exit_code) == ("import_timeout", "import", 7)
    failure = report.failure
    assert (failure.kind, failure.call, failure.advancing) == ("timeout", "import torch", False)
    assert failure.frame.endswith(" in _at")
    assert (failure.signal, failure.unkillable) == (None, False)
    assert report.runtime.python == "{}.{}.{}".format(*sys.version_info)
    assert ("stopped" if hang == STOP else "stuck") in report.findings[0].summary


def test_a_slow_import_is_told_from_a_stuck_one(short_limits):
    report = check_fake(timeout=short_limits, import_="while True: sum(range(1000))")
    assert (report.code, report.failure.advancing) == ("import_timeout", True)
    assert report.findings[0].fix == "Check again with --timeout 30."


@linux
def test_the_library_of_a_spinning_thread_is_named(tmp_path, short_limits):
    (tmp_path / "spin.c").write_text("void spin(void) { for (;;) {} }")
    library = tmp_path / "libspin.so.2"
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", library, tmp_path / "spin.c"], check=True)
    report = check_fake(
        "xpu", timeout=short_limits, synchronize=f"ctypes.PyDLL('{library}').spin()"
    )
    assert (report.code, report.failure.library) == ("compute_timeout", "libspin.so.2")
    assert report.execution.gradient_verified


def test_a_hang_before_the_hello(tmp_path, short_limits):
    python = script(tmp_path / "python", "trap '' TERM INT; sleep 60")
    report = within_the_promise(1, partial(check, python))
    assert (report.code, report.stage) == ("startup_timeout", "interpreter")


@linux
def test_a_process_that_survives_sigkill_is_abandoned(tmp_path, short_limits):
    tracer = tmp_path / "tracer"
    pin = f"{sys.executable} {ROOT}/fixtures/pin_process.py %d 30 > {tracer}"
    allow = "ctypes.CDLL(None).prctl(0x59616d61, ctypes.c_ulong(-1), 0, 0, 0)"  # PR_SET_PTRACER
    code = f"{allow}; os.system({pin!r} % os.getpid()); time.sleep(60)"
    try:
        report = within_the_promise(short_limits, partial(check_fake, "xpu", init=code))
    finally:
        if pid := int(tracer.read_text()):
            os.kill(pid, signal.SIGKILL)
    if not pid:
        pytest.skip("ptrace is not allowed here")
    assert (report.code, report.failure.unkillable) == ("driver_timeout", True)
    assert report.findings[0].action == "reboot"


@pytest.mark.parametrize(
    ("point", "death", "code", "name"),
    [
        ("import_", "ctypes.string_at(0)", "import_crash", "SIGSEGV"),
        ("import_", "os._exit(0)", "import_crash", None),
        ("import_", "sys.exit()", "import_crash", None),
        ("import_", "os.kill(os.getpid(), signal.SIGILL)", "cpu_unsupported", "SIGILL"),
        ("init", "os.abort()", "driver_crash", "SIGABRT"),
        ("matmul", "os.kill(os.getpid(), signal.SIGKILL)", "compute_crash", "SIGKILL"),
        ("synchronize", "os._exit(0)", "compute_crash", None),
    ],
)
def test_a_death_is_a_crash_of_its_stage(point, death, code, name):
    report = check_fake("xpu", **{point: death})
    assert (report.code, report.failure.kind, report.failure.signal) == (code, "crash", name)
    assert report.failure.library is None


def test_a_crash_before_the_hello(tmp_path):
    report = check(script(tmp_path / "python", "kill -SEGV $$"))
    assert (report.code, report.failure.signal) == ("startup_crash", "SIGSEGV")


@pytest.mark.parametrize(
    "noise",
    [
        "print('banner', end='')",
        "ctypes.CDLL(None).printf(b'from C'); ctypes.CDLL(None).fflush(None)",
        r"os.write(1, b'\xff\xfe\0{'); os.write(2, b'\x80\n')",
        """print('{"event": "done"}')""",
        "os.closerange(3, 1024)",
        "os.closerange(3, 1024); torch.kept = [open(os.devnull, 'w') for _ in range(250)]",
        "os.fork()",
        "assert sys.stdin.read() == ''",
        "sys.stdout.close(); sys.stderr = None",
        "import atexit; atexit.register(os.abort)",
        "import threading; threading.Thread(target=time.sleep, args=[60]).start()",
    ],
)
def test_noise_does_not_change_the_report(noise):
    report = check_fake(import_=noise)
    assert (report.code, report.execution.loss) == ("cpu_ok", 196)


def test_a_fork_may_import_modules():
    code = (
        "pid = os.fork()\n"
        "if not pid: time.sleep(0.6); import colorsys; os._exit(7)\n"
        "assert os.WEXITSTATUS(os.waitpid(pid, 0)[1]) == 7"
    )
    assert check_fake(import_=code).code == "cpu_ok"


def test_a_banner_before_the_worker_starts(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(r"import os; os.write(1, b'\xff no newline')")
    path = f"{tmp_path}{os.pathsep}{fake()['PYTHONPATH']}"
    assert check_fake(env={"PYTHONPATH": path, "PYTHONIOENCODING": "utf-16"}).code == "cpu_ok"


@pytest.mark.parametrize(("ending", "code"), [("pass", "cpu_ok"), ("os._exit(3)", "import_crash")])
def test_a_grandchild_with_the_pipe_holds_nothing_up_and_is_killed(ending, code, tmp_path):
    note = tmp_path / "pid"
    fork = f"pid = os.fork()\nif not pid: time.sleep(100)\nopen('{note}', 'w').write(str(pid))\n"
    assert check_fake(timeout=120, import_=fork + ending).code == code
    assert eventually(lambda: not alive(int(note.read_text())), 5)


@linux
@pytest.mark.parametrize(
    ("ending", "wrapper"),
    [
        ("time.sleep(60)", None),
        ("pass", None),
        ("os.abort()", None),
        ("time.sleep(60)", "setsid -fw"),
    ],
)
def test_a_child_in_a_new_session_ends_with_the_check(ending, wrapper, tmp_path, short_limits):
    note = tmp_path / "pid"
    start = "import subprocess; child = subprocess.Popen(['sleep', '60'], start_new_session=True)"
    code = f"{start}; open('{note}', 'w').write(str(child.pid)); {ending}"
    check_fake(timeout=short_limits, via=wrapper, import_=code)
    assert eventually(lambda: not alive(int(note.read_text())), 5)


@linux
@pytest.mark.rig
def test_a_flood_of_one_gib_leaves_the_parent_small():
    flood = "for _ in range(1024): os.write(1, b'x' * 2**20)"
    measure = (
        "import atexit, sys; from kernodeck._cli import main; "
        "atexit.register(lambda: sys.stderr.write(open('/proc/self/status').read())); main(True)"
    )
    result = subprocess.run(
        [sys.executable, "-c", measure, "--device", "cpu", "--json", "--timeout", "120"],
        env={**os.environ, **fake(import_=flood)},
        capture_output=True,
        text=True,
        timeout=150,
    )
    assert valid(json.loads(result.stdout))["code"] == "cpu_ok"
    assert int(result.stderr.split("VmHWM:")[1].split()[0]) < 60_000


@pytest.mark.parametrize(
    ("number", "hang", "wrapper"),
    [
        (signal.SIGINT, HOLD_GIL, None),
        (signal.SIGTERM, HOLD_GIL, None),
        (signal.SIGKILL, BLOCK_SIGNALS + HOLD_GIL, None),
        (signal.SIGKILL, STOP, None),
        (signal.SIGKILL, "os.closerange(3, 1024);" + HOLD_GIL, None),
        (signal.SIGKILL, "os.fork();" + HOLD_GIL, None),
        # As behind ssh, the worker is out of reach of any signal from the parent's side.
        pytest.param(signal.SIGKILL, HOLD_GIL, "setsid --fork --wait", marks=linux),
    ],
)
def test_no_worker_outlives_the_parent(number, hang, wrapper, tmp_path):
    ready = tmp_path / "ready"
    *before, last = hang.split(";")
    hang = ";".join([*before, f"open('{ready}', 'w')", last])
    parent = subprocess.Popen(
        [KERNODECK, "--python", sys.executable, "--json", *(["--via", wrapper] if wrapper else [])],
        env={**os.environ, **fake(import_=hang)},
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert eventually(ready.exists)
    family = [child.pid for child in psutil.Process(parent.pid).children(recursive=True)]
    assert family
    parent.send_signal(number)
    output, _ = parent.communicate(timeout=20)
    assert eventually(lambda: not any(map(alive, family)), 5)
    if number != signal.SIGKILL:
        report = valid(json.loads(output))
        assert (report["code"], report["status"], parent.returncode) == (
            "interrupted",
            "error",
            130,
        )
