"""python -m tests.bench [NAME...]"""

import compileall
import sys
import tempfile
from pathlib import Path

from tests.bench.timing import ONE_LINER, compare, timed
from tests.support import KERNODECK, ROOT, TORCH_PYTHON


def check():
    command = [KERNODECK, "--python", TORCH_PYTHON]
    compare("Full check / the one-liner", timed(command), timed(ONE_LINER), 0.85)
    on_cpu = timed([*command, "--device", "cpu"], "no-driver")
    compare("CPU check, no driver / the one-liner", on_cpu, timed(ONE_LINER, "no-driver"), 0.85)


def explain():
    with tempfile.TemporaryDirectory() as folder:
        line = "2026-12-25 05:32:55 INFO [rank0] step {0} loss 0.{0} lr 3e-4 on cuda:0\n"
        megabyte = "".join(map(line.format, range(14_000))).encode()[:1_000_000]
        logs = {size: Path(folder, f"{size}.log") for size in (100, 1000)}
        for size, path in logs.items():
            with path.open("wb") as file:
                file.writelines([megabyte] * size)
        large, small = (timed([KERNODECK, "explain", logs[size]]) for size in (1000, 100))
        compare("explain: 1 GB of log / 100 MB", large, small, 11, pairs=3)


BENCHMARKS = {function.__name__: function for function in (check, explain)}

for package in ("kernodeck", "probe_worker"):  # As an installation would have them.
    compileall.compile_dir(ROOT / package, quiet=1)
for name in sys.argv[1:] or BENCHMARKS:
    BENCHMARKS[name]()
