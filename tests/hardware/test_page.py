"""docs/hardware.md shows real output."""

import re

import pytest

from fixtures import simgpu
from tests.support import ROOT, TORCH_PYTHON, run, simulator

PAGE = (ROOT / "docs/hardware.md").read_text(encoding="utf-8")
# tests/burn holds the sample of a burn against real output.
SAMPLES = re.findall(r"```text\n\$ kernodeck (?!burn)(.*?)\n(.*?)```", PAGE, re.S)


@simulator
@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample[0])
def test_a_sample_is_real_output(sample):
    command, shown = sample
    env = {**simgpu.variables("one-hot-of-4"), "PYTHONUTF8": "1"}
    real = run(*command.split(), "--python", TORCH_PYTHON, env=env)
    assert [part for part in shown.split("...\n") if part not in real.stdout] == []
