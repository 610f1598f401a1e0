import subprocess
import sys
import tempfile
from pathlib import Path

from tests.bench.timing import BEFORE, ONE_LINER, compare, timed
from tests.explain.support import OOM, PEER, SITE, of_rank, traceback, uncaught
from tests.support import KERNODECK

STEP = "2026-12-25 05:32:55 INFO [rank0] step {0} loss 0.{0} lr 3e-4 on cuda:0\n"
SURVIVED = (
    traceback("ModuleNotFoundError: No module named 'apex'"),
    traceback("TimeoutError: timed out", f"{SITE}/requests/adapters.py"),
    "UserWarning: CUDA initialization: CUDA unknown error\n",
    traceback(OOM, f"{SITE}/torch/nn/modules/linear.py"),
)
PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], capture_output=True, check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6)"
)


def steps(size):
    return "".join(map(STEP.format, range(size // 70))).encode()[:size].rpartition(b"\n")[0] + b"\n"


def explaining(path):
    return timed([KERNODECK, "explain", path])


def explain():
    for measure in (_small_logs, _large_logs, _many_ranks):
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder))


def _small_logs(folder):
    short, mixed = folder / "short.log", folder / "mixed.log"
    short.write_text(traceback("ModuleNotFoundError: No module named 'cv2'"))
    errors = (*SURVIVED, uncaught("KeyError: 'labels'"))
    mixed.write_bytes(b"".join(steps(100_000) + error.encode() for error in errors))
    one_liner = timed(ONE_LINER)
    compare("explain: a short log / the one-liner", explaining(short), one_liner, 0.15)
    compare("explain: 500 KB with five errors / the one-liner", explaining(mixed), one_liner, 0.2)


def _large_logs(folder):
    megabyte = steps(1_000_000)
    for size in (100, 1000):
        with (folder / f"{size}.log").open("wb") as file:
            file.writelines([megabyte] * size)
    large = explaining(folder / "1000.log")
    compare("explain: 1 GB of log / 100 MB", large, explaining(folder / "100.log"), 11, pairs=3)
    if BEFORE:
        earlier = timed([BEFORE, "explain", folder / "1000.log"])
        compare("explain: 1 GB / the earlier release", large, earlier, 1, pairs=3)


def _many_ranks(folder):
    work = steps(20_000)
    for count in (100, 1000):
        (folder / str(count)).mkdir()
        for rank in range(count):
            error = of_rank(rank, uncaught(OOM if rank == 7 else PEER))
            (folder / str(count) / f"rank{rank}.log").write_bytes(work + error.encode())
    few, many = (explaining(folder / name) for name in ("100", "1000"))
    compare("explain: 1,000 rank logs / 100", many, few, 11, pairs=3)
    command = [sys.executable, "-c", PEAK, KERNODECK, "explain", folder / "1000"]
    peak = float(subprocess.check_output(command, timeout=900))
    verdict = "met" if peak <= 200 else "MISSED"
    print(f"explain: memory with 1,000 rank logs: {peak:.0f} MB  target 200 MB: {verdict}")
