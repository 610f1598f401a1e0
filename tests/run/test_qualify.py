"""`--resume-check` and `--sweep`."""

import sys

import pytest

from fixtures import simgpu
from tests.support import PROGRAMS, simulator, watch


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        ("", "program_ok"),
        ("repeats", "outputs_invalid"),
        ("overwrites", "outputs_invalid"),
        ("skips", "outputs_invalid"),
    ],
)
@pytest.mark.rig
def test_resume_check(fault, code, tmp_path):
    report = watch(
        PROGRAMS / "embed.py",
        tmp_path / "out",
        fault,
        options=["--outputs", tmp_path / "out", "--dim", 3, "--resume-check"],
    )
    assert (report["code"], report["codes"]) == (code, [code] * bool(fault))
    assert 0 < report["outputs"]["resumed_at"] < 20


def test_a_sweep_verifies_each_values_own_outputs(tmp_path):
    (tmp_path / "a.py").write_text("import sys; open(sys.argv[1], 'w').write('id,a\\n1,0')")
    options = ["--sweep", "n=1,2", "--outputs", "{n}.csv"]
    report = watch("a.py", "{n}.csv", options=options, python=sys.executable, cwd=tmp_path)
    assert [row["code"] for row in report["sweep"]] == ["program_ok"] * 2


@simulator
@pytest.mark.rig
def test_a_sweep_ends_at_the_first_failure():
    report = watch(
        *[PROGRAMS / "train.py", "--device", "cuda", "--steps", 2, "--batch", "{batch}"],
        options=["--sweep", "batch=1,20000,2000000,4"],
        env=simgpu.variables("healthy", MEM_MIB=100),
    )
    assert [row["code"] for row in report["sweep"]] == ["program_ok", "program_ok", "out_of_memory"]
    assert report["sweep"][0]["peak_allocated_mib"] < report["sweep"][1]["peak_allocated_mib"]


WRITES_ONLY_WHEN_ENDED = """
import os, time
try:
    if not os.path.exists("out.csv"): time.sleep(60)
except KeyboardInterrupt: pass
with open("out.csv", "a") as file: file.write("2,0.5\\n" if file.tell() else "1,0.5\\n")
"""


@pytest.mark.rig
def test_a_stall_is_not_taken_for_the_stop_of_a_resume_check(tmp_path):
    options = ["--stall", 1, "--outputs", "out.csv", "--resume-check"]
    report = watch("-c", WRITES_ONLY_WHEN_ENDED, options=options, cwd=tmp_path)
    assert report["code"] == "program_stalled"
