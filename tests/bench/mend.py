"""`fix -- app.py` on really broken environments. OLD_PINS=60 takes all of them."""

import json
import os
import statistics
import subprocess
import time

from fixtures import old_pins
from tests.bench.timing import ONE_LINER, machine, timed
from tests.support import KERNODECK

TARGET = 30


def fix(folder, *words):
    command = [KERNODECK, "fix", "--python", ".venv", "--yes", "--json", "--details", *words]
    env = {name: value for name, value in machine().items() if name != "PYTHONDONTWRITEBYTECODE"}
    ended = subprocess.run(command, cwd=folder, env=env, capture_output=True, timeout=3600)
    return json.loads(ended.stdout)


def mend():
    pins = list(old_pins.PROGRAMS)[: int(os.environ.get("OLD_PINS", 5))]
    one_liner, ratios, sizes = timed(ONE_LINER), [], []
    for pin in pins:
        with old_pins.project(pin) as folder:
            fix(folder, "--", "app.py")  # It warms the caches of uv and pip.
            fix(folder, "--undo", "--quick")
            started = time.perf_counter()
            result = fix(folder, "--", "app.py")
            seconds = time.perf_counter() - started
        size = sum(len(change["packages"]) for change in result["changes"])
        print(f"  {pin:<28}{result['outcome']:<16}{size:>2} changed {seconds:6.1f} s", flush=True)
        if result["outcome"] == "fixed":
            ratios.append(seconds / min(one_liner(), one_liner()))
            sizes.append(size)
    ratio = statistics.median(ratios)
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}; {len(ratios)} of {len(pins)} mended"
    spread += f", with a median of {statistics.median(sizes):g} changed"
    verdict = f"target {TARGET}x: {'met' if ratio <= TARGET else 'MISSED'}"
    print(f"{'The median mend / the one-liner':<58} {ratio:5.2f}x  ({spread})  {verdict}")
