"""Starts real distributed jobs under `kernodeck run`, where no other machine can reach them."""

import functools
import json
import subprocess

import pytest

from fixtures.environments import python_of
from tests.support import KERNODECK, PROGRAMS, valid

RANKS = PROGRAMS / "ranks.py"
TORCHRUN = ("torchrun", "--nproc-per-node=2", "--master-addr=127.0.0.1")
# torch's store listens on every address, so the job gets a network that has only loopback.
LOOPBACK_ONLY = ("unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")


@functools.cache
def _can_isolate():
    try:
        return subprocess.run([*LOOPBACK_ONLY, "true"], capture_output=True).returncode == 0
    except OSError:
        return False


def isolated(*command, **options):
    if not _can_isolate():
        pytest.skip("this needs unshare, ip, and the right to make a network namespace")
    argv = [*LOOPBACK_ONLY, "env", "GLOO_SOCKET_IFNAME=lo", *map(str, command)]
    return subprocess.run(argv, capture_output=True, text=True, timeout=600, **options)


def run_job(*argv, environment="cuda", options=(), **more):
    """The JSON report with details, and the codes of its findings."""
    python = ("--python", python_of(environment))
    result = isolated(
        KERNODECK, "run", *python, "--json", "--details", *options, "--", *argv, **more
    )
    report = valid(json.loads(result.stdout), "run")
    assert result.returncode == report["exit_code"]
    return {**report, "output": result.stderr, "codes": [f["code"] for f in report["findings"]]}


def summary(report):
    """The first finding as the terminal words it."""
    return report["details"]["findings"][0]["summary"]
