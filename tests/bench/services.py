import http.client
import os
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

from fixtures import clusters
from tests.bench.timing import ONE_LINER, PYTHON, compare, timed
from tests.health.serving import serving
from tests.support import KERNODECK

CLIENTS, SECONDS = 8, 12  # Long enough to span two checks that hang.


def health():
    command, one_liner = [KERNODECK, "health", "--quick", "--python", PYTHON], timed(ONE_LINER)
    compare("health --quick, hardware included / the one-liner", timed(command), one_liner, 0.15)
    without = timed([*command, "--no-hardware"], "healthy-4")
    compare("health --quick on 4 GPUs / with --no-hardware", timed(command, "healthy-4"), without)


def _latencies(port):
    connection, times = http.client.HTTPConnection("127.0.0.1", port, timeout=10), []
    end = time.monotonic() + SECONDS
    while time.monotonic() < end:
        started = time.perf_counter()
        connection.request("GET", "/readyz")
        response = connection.getresponse()
        response.read()
        times.append(time.perf_counter() - started)
        assert response.status == 503
    return times


def readyz():
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(Path(folder), "--timeout", 5, "--interval", 0.1, fault="init=hang-hard") as server,
        ProcessPoolExecutor(CLIENTS) as pool,
    ):
        times = sorted(
            t for client in pool.map(_latencies, [server.port] * CLIENTS) for t in client
        )
    p99 = times[len(times) * 99 // 100] * 1000
    verdict = "met" if p99 < 10 else "MISSED"
    print(
        f"/readyz, {CLIENTS} clients, driver hung: p99 {p99:.1f} ms of {len(times)}  target 10 ms: {verdict}"
    )


def fleet():
    if reason := clusters.lacking("sshd", "ssh"):
        print(f"fleet: skipped, as {reason}")
        return
    with tempfile.TemporaryDirectory() as folder, clusters.sshd(Path(folder)) as options:
        python = clusters.node_python(Path(folder, "python"), "", {})
        command = [
            KERNODECK,
            "fleet",
            "--quick",
            "--python",
            python,
            "--ssh-option=HostName=127.0.0.1",
        ]
        command += [f"--ssh-option={option}" for option in options]
        (small_s, small_mb), (large_s, large_mb) = (
            _measured([*command, f"--nodes=gpu[1-{count}]"]) for count in (20, 200)
        )
    times = f"{large_s:.1f} s against {small_s:.1f} s"
    memory = f"{large_mb:.0f} MB against {small_mb:.0f} MB"
    print(f"fleet over ssh: 200 nodes / 20: {large_s / small_s:.2f}x  ({times}; {memory})")


def _measured(command):
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(command, env=os.environ, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, process.memory_info().rss)
        time.sleep(0.05)
    assert process.returncode == 0
    return time.perf_counter() - started, peak / 1e6
