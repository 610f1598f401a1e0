import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.bench.timing import compare
from tests.run.jobs import LOOPBACK_ONLY, TORCHRUN
from tests.support import KERNODECK, TORCH_PYTHON

# It times itself, so that starting up does not count.
LOOP = """
import statistics, sys, time, torch
torch.set_num_threads(1)
width, steps = map(int, sys.argv[1:])
layers = [part for _ in range(8) for part in (torch.nn.Linear(width, width), torch.nn.ReLU())]
model, inputs = torch.nn.Sequential(*layers[: 16 if width > 2 else 1]), torch.randn(64, width)
optimizer, times, resident = torch.optim.SGD(model.parameters(), lr=1e-6), [0.0] * steps, []
for step in range(steps):
    started = time.process_time()
    optimizer.zero_grad()
    model(inputs).sum().backward()
    optimizer.step()
    times[step] = time.process_time() - started if steps < 1000 else 0.0
    if step in (steps // 10, steps - 1):
        resident.append(int(open("/proc/self/statm").read().split()[1]) * 4096 / 1e6)
print("measured", statistics.fmean(times[20:]), *resident)
"""
# A step sleeps for most of its 10 ms, as a host does that waits for its GPU. The time is the wall
# clock's, so that waiting for the other rank and for the hooks' thread counts too.
TWO_RANKS = """
import os, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8))
optimizer, times = torch.optim.SGD(model.parameters(), lr=1e-6), []
for inputs in torch.utils.data.DataLoader(torch.randn(420, 8)):
    times.append(time.perf_counter())
    time.sleep(0.009)
    optimizer.zero_grad()
    model(inputs).sum().backward()
    optimizer.step()
if dist.get_rank() == 0:
    print("measured", (times[-1] - times[19]) / 400, flush=True)
dist.barrier()
os._exit(0)  # gloo's threads can abort a Python that is shutting down.
"""
# One import of torch, and 64 forks of it that each take steps for a few seconds.
MANY_RANKS = """
import sys, time, torch, torch._dynamo, torch.distributed as dist
def train(rank):
    dist.init_process_group("gloo", "file://" + sys.argv[1], world_size=64, rank=rank)
    model = torch.nn.Linear(2, 2)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(200):
        model(torch.ones(2)).sum().backward()
        dist.all_reduce(model.bias.grad)
        optimizer.step()
    dist.destroy_process_group()
torch.set_num_threads(1)
torch.multiprocessing.start_processes(train, nprocs=64, start_method="fork")
"""
ISOLATED = [*LOOPBACK_ONLY, "env", "GLOO_SOCKET_IFNAME=lo"]


def _measured(prefix, *arguments):
    output = subprocess.check_output([*prefix, *map(str, arguments)], text=True, timeout=900)
    return list(map(float, output.partition("measured")[2].splitlines()[0].split()))


def run():
    _one_process()
    with tempfile.TemporaryDirectory() as folder:
        _long_run(Path(folder))
        _two_ranks(Path(folder))
        _many_ranks(Path(folder))


def _two_ranks(folder):
    (folder / "two.py").write_text(TWO_RANKS)
    job = [TORCH_PYTHON, "-m", "torch.distributed.run", *TORCHRUN[1:], folder / "two.py"]
    sides = ([*ISOLATED, KERNODECK, "run", "--", *job], [*ISOLATED, *job])
    ours, theirs = (lambda side=side: _measured(side)[0] for side in sides)
    compare(
        "run: a step of 10 ms with two ranks / the same unwatched", ours, theirs, 1.03, pairs=15
    )


def _many_ranks(folder):
    (folder / "many.py").write_text(MANY_RANKS)
    options = ["--python", TORCH_PYTHON, "--trial", folder / "trial"]
    argv = [*ISOLATED, KERNODECK, "run", *options, "--", folder / "many.py", folder / "store"]
    parent, peak = psutil.Popen(argv, stdout=subprocess.PIPE, text=True), 0
    deadline = time.monotonic() + 900
    while parent.poll() is None and time.monotonic() < deadline:
        with suppress(psutil.Error):  # The keeper is a fork, so only its own pages count.
            helpers = sum(child.memory_full_info().uss for child in parent.children()[:2])
            peak = max(peak, parent.memory_info().rss + helpers)
        time.sleep(0.02)
    assert "0-63" in parent.communicate(timeout=1)[0]
    verdict = "met" if peak < 100e6 else "MISSED"
    print(f"run: the parent's memory with 64 ranks: {peak / 1e6:.0f} MB  target 100 MB: {verdict}")


def _one_process():
    with tempfile.TemporaryDirectory() as folder:
        loop = Path(folder, "loop.py")
        loop.write_text(LOOP)
        plain = [TORCH_PYTHON, loop]
        watched = [KERNODECK, "run", "--python", TORCH_PYTHON, "--", loop]
        # Find the width at which a step takes about 10 ms here.
        width = int(320 * (0.01 / _measured(plain, 320, 60)[0]) ** 0.5) // 16 * 16
        ours, theirs = (lambda p=prefix: _measured(p, width, 200)[0] for prefix in (watched, plain))
        compare("run: a step of about 10 ms / the same unwatched", ours, theirs, 1.03, pairs=7)
        # That ratio drowns in a machine's noise. On tiny layers the hooks' own time stands out.
        # Noise only adds time, so each side's fastest run counts.
        pairs = [[_measured(prefix, 4, 900)[0] for prefix in (watched, plain)] for _ in range(9)]
        with_hooks, without = map(min, zip(*pairs, strict=True))
        cost_s = with_hooks - without
        print(
            f"run: the hooks add {cost_s * 1e6:.0f} us to a step, or {cost_s / 0.01:.1%} of 10 ms"
        )


def _long_run(folder):
    (folder / "long.py").write_text(LOOP)
    watched = [KERNODECK, "run", "--python", TORCH_PYTHON, "--", folder / "long.py"]
    _, early, late = _measured(watched, 2, 100_000)
    sizes, verdict = (
        f"{late:.1f} against {early:.1f} MB",
        "met" if late < 1.01 * early else "MISSED",
    )
    print(
        f"run: memory at step 100,000 / at 10,000: {late / early:.3f}x ({sizes})  target 1.01x: {verdict}"
    )
