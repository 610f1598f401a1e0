"""python -m tests.bench [NAME...]"""

import compileall
import shutil
import sys
import tempfile
import venv
from pathlib import Path

from tests.bench.attach import attach
from tests.bench.logs import explain
from tests.bench.mend import mend
from tests.bench.network import network
from tests.bench.programs import run
from tests.bench.rivals import faults, startup, tools
from tests.bench.services import fleet, health, readyz
from tests.bench.timing import BEFORE, ONE_LINER, OURS, PYTHON, compare, timed
from tests.support import KERNODECK, ROOT

FLOOR = [PYTHON, "-c", "import gc, os; gc.disable(); import torch; os._exit(0)"]


def check():
    ours = timed(OURS)
    compare("Full check / the one-liner", ours, timed(ONE_LINER), 0.78, pairs=15)
    compare("Full check / the floor", ours, timed(FLOOR), pairs=15)
    if BEFORE:
        compare("Full check / the earlier release", ours, timed([BEFORE, *OURS[1:]]), 1, pairs=15)


def cpu():
    on_cpu = timed([*OURS, "--device", "cpu"], "no-driver")
    compare("CPU check, no driver / the one-liner", on_cpu, timed(ONE_LINER, "no-driver"), 0.8)


def envs():
    with tempfile.TemporaryDirectory() as folder:
        venv.create(Path(folder, "template"), symlinks=True)

        def many(count):
            for number in range(count):
                shutil.copytree(
                    Path(folder, "template"), Path(folder, str(count), f"e{number}"), True
                )
            return timed([KERNODECK, "envs", "--only", Path(folder, str(count))], exits=(4,))

        fifty = many(50)
        compare("50 environments without torch / the one-liner", fifty, timed(ONE_LINER), 1)
        compare("500 environments / 50", many(500), fifty, 11, pairs=3)
    loop = timed(["sh", "-ec", 'for n in 1 2 3 4 5 6; do "$@"; done', "-", *ONE_LINER])
    six = timed([KERNODECK, *["--python", PYTHON] * 6])
    compare("6 environments with torch / a shell loop", six, loop, 0.6, pairs=3)


def gpus():
    compare(
        "--all-devices on 4 GPUs / a check of one",
        timed([*OURS, "--all-devices"], "healthy-4"),
        timed(OURS),
        1.3,
    )


BENCHMARKS = {
    function.__name__: function
    for function in (
        check,
        cpu,
        startup,
        tools,
        envs,
        gpus,
        explain,
        health,
        readyz,
        fleet,
        network,
        run,
        attach,
        faults,
        mend,
    )
}

for package in ("kernodeck", "probe_worker"):  # As an installation would have them.
    compileall.compile_dir(ROOT / package, quiet=1)
if unknown := [name for name in sys.argv[1:] if name not in BENCHMARKS]:
    sys.exit(f"There is no benchmark {unknown[0]}. Choose from {', '.join(BENCHMARKS)}.")
for name in sys.argv[1:] or BENCHMARKS:
    BENCHMARKS[name]()
