"""The interpreter that has the real GPU, and programs that occupy that GPU."""

import os
import subprocess
from contextlib import contextmanager

from tests.support import TORCH_PYTHON

PYTHON = os.environ.get("GPU_PYTHON") or (
    TORCH_PYTHON if os.path.exists(TORCH_PYTHON) else "python3"
)
FILL = """
import sys, torch
held, size = [], 1 << 36
while size >= 1 << 20:
    try:
        held.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
    except RuntimeError:
        size //= 2
print("ready", flush=True)
sys.stdin.read()
"""
WORK = """
import torch
a = torch.ones(4096, 4096, device="cuda")
print("ready", flush=True)
for _ in range(100_000):
    (a @ a).sum().item()
"""


@contextmanager
def beside(program):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([PYTHON, "-c", program], **pipes) as process:
        try:
            assert process.stdout.readline().strip() == b"ready"
            yield process
        finally:
            process.kill()
