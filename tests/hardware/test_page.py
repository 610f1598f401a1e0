"""docs/hardware.md shows real output, and the tables that the code has."""

import re

import pytest

from fixtures import simgpu
from kernodeck._gpu import xids
from tests.support import ROOT, TORCH_PYTHON, run, simulator

PAGE = (ROOT / "docs/hardware.md").read_text(encoding="utf-8")
SAMPLES = re.findall(r"```text\n\$ kernodeck (.*?)\n(.*?)```", PAGE, re.S)


def spans(numbers):
    """`1, 2, 4 to 6`."""
    runs = []
    for number in sorted(numbers):
        if runs and runs[-1][-1] == number - 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    return ", ".join(f"{r[0]} to {r[-1]}" if len(r) > 2 else ", ".join(map(str, r)) for r in runs)


def rows(table):
    numbers = {}
    for number, entry in table.items():
        numbers.setdefault(entry, []).append(number)
    ordered = sorted(numbers.items(), key=lambda item: min(item[1]))
    return "".join(
        f"| {spans(own)} | {e.meaning[0].upper()}{e.meaning[1:]} | {e.remedy.value} |\n"
        for e, own in ordered
    )


def test_the_tables_of_xids_are_current():
    assert rows(xids.table("xid")) in PAGE
    assert rows(xids.table("sxid")) in PAGE


@simulator
@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample[0])
def test_a_sample_is_real_output(sample):
    command, shown = sample
    env = {**simgpu.variables("one-hot-of-4"), "PYTHONUTF8": "1"}
    real = run(*command.split(), "--python", TORCH_PYTHON, env=env)
    assert [part for part in shown.split("...\n") if part not in real.stdout] == []
