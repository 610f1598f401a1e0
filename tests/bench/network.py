"""The rounds and the time of `fleet --network`, with real gloo and in a simulation."""

import json
import subprocess
import tempfile
import time
from pathlib import Path

from fixtures import networks
from tests.bench.timing import PYTHON
from tests.fleet.simulation import large_fleet, searched
from tests.support import KERNODECK


def network():
    nodes, bad = large_fleet(seed=1, share=0.05)
    started = time.perf_counter()
    search = searched(nodes, bad)
    seconds = time.perf_counter() - started
    assert search.standing().at_fault == set(bad)
    verdict = "met" if seconds < 1 else "MISSED"
    what = f"{len(bad)} bad nodes of {len(nodes)}, simulated"
    print(
        f"fleet --network, {what}: {search.rounds} rounds, {seconds:.2f} s  target 1 s: {verdict}"
    )
    if reason := networks.unavailable():
        print(f"fleet --network between hosts: skipped, as {reason}")
        return
    rounds = {_sound_fleet(count) for count in (4, 8)}
    print(f"fleet --network  target the same rounds: {'met' if len(rounds) == 1 else 'MISSED'}")


def _sound_fleet(count):
    with tempfile.TemporaryDirectory() as folder, networks.network(Path(folder), count) as hosts:
        command = [KERNODECK, "fleet", f"--nodes=h[1-{count}]", f"--via={hosts.enter} {{node}}"]
        command += ["--python", PYTHON, "--device=cpu", "--quick", "--network", "--json"]
        started = time.perf_counter()
        rounds = json.loads(subprocess.check_output(command, timeout=900))["network"]["rounds"]
    print(f"fleet --network, {count} hosts: {rounds} rounds, {time.perf_counter() - started:.1f} s")
    return rounds
