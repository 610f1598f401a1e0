import subprocess
import tempfile
from pathlib import Path

from tests.bench.timing import compare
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


def _measured(prefix, *arguments):
    output = subprocess.check_output([*prefix, *map(str, arguments)], text=True, timeout=900)
    return list(map(float, output.partition("measured")[2].splitlines()[0].split()))


def run():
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
        _, early, late = _measured(watched, 2, 100_000)
        sizes = f"{late:.1f} MB against {early:.1f} MB"
        print(f"run: memory at step 100,000 / at step 10,000: {late / early:.3f}x  ({sizes})")
