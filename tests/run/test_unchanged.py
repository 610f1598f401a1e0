"""A job does the same under `kernodeck run` as without it."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.run.ordinary_programs import PLAIN, TORCH_PRELUDE, WITH_TORCH, Ordinary
from tests.support import KERNODECK, TORCH_PYTHON

REPORT = b"\nkernodeck\n"


def outcome(program, folder, python, prefix=()):
    """Its status, both outputs, and every file that is in its folder afterwards."""
    shutil.rmtree(folder, ignore_errors=True)
    for name, text in (("a.py", program.source), ("stdin", "typed\n"), *program.files):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    with open(folder / "stdin") as stdin:
        result = subprocess.run(
            [
                "sh",
                "-c",
                program.around,
                "sh",
                *prefix,
                *(word.replace("{python}", python) for word in program.command),
            ],
            cwd=folder,
            env={
                **os.environ,
                "PYTHONDONTWRITEBYTECODE": "1",
                **({} if prefix else dict(program.env)),
            },
            stdin=stdin,
            capture_output=True,
            timeout=600,
        )
    status = 128 - result.returncode if result.returncode < 0 else result.returncode
    files = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    stdout = result.stdout.partition(REPORT)[0]
    return status, stdout, result.stderr, files


def both_ways(program, folder, python):
    variables = [f"--env={name}={value}" for name, value in program.env]
    prefix = (KERNODECK, "run", "--keep-exit-status", *variables, "--")
    watched = outcome(program, folder, python, prefix)
    return watched, outcome(program, folder, python)


@pytest.mark.rig
@pytest.mark.parametrize("name", PLAIN)
def test_a_program_without_torch(name, tmp_path):
    watched, unwatched = both_ways(PLAIN[name], tmp_path / "job", sys.executable)
    assert watched == unwatched


@pytest.mark.rig
def test_programs_with_torch(tmp_path):
    parts = (f"print('== {name}')\n{source}\n" for name, source in WITH_TORCH.items())
    program = Ordinary(TORCH_PRELUDE + "".join(parts))
    watched, unwatched = both_ways(program, tmp_path / "job", TORCH_PYTHON)
    assert (unwatched[0], unwatched[1].count(b"== ")) == (0, len(WITH_TORCH)), unwatched[2]
    assert watched[1].decode() == unwatched[1].decode()
    assert watched[2].decode() == unwatched[2].decode()
    assert watched == unwatched


DUMPS_AND_GOES_ON = """
import faulthandler, os, signal, torch.multiprocessing
faulthandler.register(signal.SIGTERM, open(os.devnull, "w"))
def main(rank):
    os.kill(os.getpid(), signal.SIGTERM)
    print("went on")
if __name__ == "__main__": torch.multiprocessing.spawn(main)
"""


@pytest.mark.rig
def test_a_rank_keeps_its_own_faulthandler_for_sigterm(tmp_path):
    watched, unwatched = both_ways(Ordinary(DUMPS_AND_GOES_ON), tmp_path / "job", TORCH_PYTHON)
    assert watched[:2] == unwatched[:2] == (0, b"went on\n")
