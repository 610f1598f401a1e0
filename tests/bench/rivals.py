"""kernodeck against the tools that people use today."""

import os
import re
import signal
import subprocess
import time
from pathlib import Path

from fixtures import environments
from tests.bench.timing import ONE_LINER, OURS, PYTHON, compare, machine, timed
from tests.support import KERNODECK

LIMIT_S = 20
COLLECT_ENV = [PYTHON, "-m", "torch.utils.collect_env"]
# A tool names the cause if these words are anywhere in its output, even in a warning of torch's
# that it merely lets through.
FAULTS = {
    "no-libcuda": r"libcuda(\.so\S*)? (is|was) (not found|missing)|(no|missing) libcuda",
    "old-driver": r"too.old|below the documented",
    "module-not-loaded": r"module is not loaded|communicate with the NVIDIA driver|talk to the driver",
    "init-unknown": r"nvidia.uvm",
    "fabric-not-ready": r"fabric.?manager|system not yet initialized",
    "driver-mismatch": r"version mismatch|different versions|unsupported display driver",
    "forward-compat": r"forward.compatibility",
    "stub-library": r"stub library|toolkit's stub",
    "arch-too-old": r"no kernels|not compatible with the current",
    "oom-context": r"out.of.memory",
    "busy": r"busy|exclusive mode",
    "ecc": r"\bECC (could|error)",
    "wrong-matmul": r"wrong.result",
    "wrong-gradient": r"wrong.result",
    "init-segv": r"SIGSEGV|Segmentation fault",
    "init-hang": r"stuck in|timed out",
    "sync-hang": r"stuck in|timed out",
}


def _doctor():
    """It imports torch in its own process, so its environment is given the same torch."""
    environments.build("rival")
    (ours,), (theirs,) = (
        environments.HOME.glob(f"{n}/lib/python*/site-packages") for n in ("cuda", "rival")
    )
    (theirs / "torch.pth").write_text(str(ours))
    return [environments.HOME / "rival/bin/cuda-doctor", "diagnose"]


def tools():
    ours = timed(OURS)
    compare("Full check / collect_env", ours, timed(COLLECT_ENV), pairs=3)
    compare("Full check / cuda-doctor", ours, timed(_doctor(), exits=(0, 1)), pairs=3)


def startup():
    one_liner, env = timed(ONE_LINER), machine()

    def first_line():
        started = time.perf_counter()
        with subprocess.Popen(OURS, env=env, stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            seconds = time.perf_counter() - started
            process.terminate()
            process.stdout.read()
        return seconds

    compare("--quick / the one-liner", timed([*OURS, "--quick"]), one_liner, 0.12, pairs=15)
    missing = timed([KERNODECK, "--python", Path(KERNODECK).with_name("python")], exits=(4,))
    compare("A missing torch / the one-liner", missing, one_liner)
    compare("The first line / the one-liner", first_line, one_liner, 0.1, pairs=3)
    peak_mb = 0
    with subprocess.Popen(OURS, env=env, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak_mb = int(found[1]) / 1000 if found else peak_mb
            time.sleep(0.005)
    print(
        f"The parent's peak memory: {peak_mb:.0f} MB  target 50 MB: {'met' if peak_mb <= 50 else 'MISSED'}"
    )


def _outcome(command, scenario):
    env = {**machine(scenario), "COLUMNS": "1000"}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=env, start_new_session=True, **options) as process:
        try:
            output = process.communicate(timeout=LIMIT_S)[0]
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            return "hung"
    if process.returncode < 0:
        return "crashed"
    return "named" if re.search(FAULTS[scenario], output, re.I) else "missed"


def faults():
    commands = ([*OURS, "--timeout", "10"], COLLECT_ENV, _doctor())
    print("| Simulated fault | kernodeck | collect_env | cuda-doctor 0.2.0 |\n|---|---|---|---|")
    for scenario in FAULTS:
        print(f"| {scenario} | {' | '.join(_outcome(c, scenario) for c in commands)} |", flush=True)
