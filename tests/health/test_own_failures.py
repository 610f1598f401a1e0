"""What kernodeck itself lacks is no fault of the node, and gives no traceback."""

import os
import socket
import subprocess
from contextlib import ExitStack

import pytest

from fixtures import simgpu
from tests.health.serving import serving
from tests.support import KERNODECK, PROGRAMS, TORCH_PYTHON, eventually, script, simulator

pytestmark = simulator
SLURM = ("health", "--quick", "--python", TORCH_PYTHON, "--convention", "slurm")
# A thread's stack is then larger than the address space. `ulimit -u` does not bind root.
NO_THREADS = "ulimit -s 4000000; ulimit -v 3000000"


def limited(limits, *arguments, **variables):
    return subprocess.run(
        ["bash", "-c", f'{limits}; exec "$@"', "-", KERNODECK, *arguments],
        env={**os.environ, **simgpu.variables("healthy"), **variables},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=60,
    )


@pytest.mark.parametrize(
    ("limits", "code"),
    [
        (NO_THREADS, "internal_error"),
        ("ulimit -n 8", None),
        ("ulimit -f 0", "quick_ok"),
        ("export PYTHONINSPECT=1", "quick_ok"),
    ],
)
def test_health_answers_in_one_line(limits, code):
    result = limited(limits, *SLURM)
    assert (result.returncode, result.stdout.count("\n")) == (0, 1)
    assert code in (None, result.stdout.split()[0])
    assert "Traceback" not in result.stderr


def test_a_daemon_that_ignores_its_children_is_no_fault_of_the_gpus():
    result = limited("trap '' CHLD", *SLURM, "--all-devices", SIMGPU_COUNT="2")
    assert (result.returncode, result.stdout.split()[0]) == (0, "quick_ok")


def test_a_full_standard_error_does_not_change_the_exit_code():
    assert limited("exec 2>/dev/full", *SLURM, "--timeout", "1").returncode == 0


def test_without_a_lock_the_check_still_runs(tmp_path):
    limited("true", *SLURM)
    (state,) = (p for p in (tmp_path / "run").glob("*/*") if p.suffix != ".lock")
    state.with_suffix(".lock").unlink(missing_ok=True)
    state.with_suffix(".lock").mkdir()
    result = limited("true", *SLURM)
    assert (result.returncode, result.stdout.split()[0], result.stderr) == (0, "quick_ok", "")


@pytest.mark.parametrize(
    "command", [("serve", "--port", "0"), ("envs",), ("run", "--", PROGRAMS / "train.py")]
)
def test_no_command_gives_a_traceback_for_lack_of_threads(command):
    result = limited(NO_THREADS, *command)
    assert (result.returncode, "Traceback" in result.stderr + result.stdout) == (1, False)


def test_serve_goes_on_with_more_idle_clients_than_it_has_files(tmp_path):
    with serving(tmp_path, "--interval", 0.05, open_files=256) as server, ExitStack() as clients:
        assert server.becomes(200, "quick_ok")
        for _ in range(300):
            clients.enter_context(socket.create_connection(("127.0.0.1", server.port), 10))
        before = server.checks()["quick_ok"]
        assert eventually(lambda: server.checks()["quick_ok"] > before + 1)
        assert list(server.checks()) == ["quick_ok"]
    assert (server.process.returncode, len(server.log.read_text().splitlines())) == (0, 3)


@pytest.mark.rig
def test_a_slow_start_drains_no_node(tmp_path):
    python = script(tmp_path / "python", f'sleep 3.4; exec {TORCH_PYTHON} "$@"')
    arguments = ("health", "--quick", "--python", python, "--convention", "slurm", "--timeout", "5")
    result = limited("true", *arguments, SIMGPU_FAULT="init=sleep:2.5")
    assert (result.returncode, result.stdout.split()[0].endswith("_timeout")) == (0, True)
