"""The worked examples of docs/architecture.md, added to a copy of the source and run."""

import json
import re
import shutil
import subprocess
import sys

from tests.support import ROOT, fake

FILES = (
    "kernodeck/_knowledge/signs/solver.toml",
    "probe_worker/checks/clock.py",
    "kernodeck/_check/optional/clock.py",
)


def test_a_sign_takes_one_file_and_an_optional_check_two(tmp_path):
    for package in ("kernodeck", "probe_worker"):
        shutil.copytree(ROOT / package, tmp_path / package)
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```(?:toml|python)\n(.*?)```", page, re.S)
    for file, code in zip(FILES, blocks, strict=True):
        (tmp_path / file).write_text(code)

    def answer(*arguments, **options):
        command = [
            sys.executable,
            "-c",
            "from kernodeck._cli import main; main()",
            *arguments,
            "--json",
        ]
        return json.loads(subprocess.check_output(command, cwd=tmp_path, timeout=120, **options))

    explained = answer("explain", "-", input=b"RuntimeError: licence expired 12 days ago")
    assert explained["findings"][0]["summary"] == "The solver's licence expired 12 days ago."
    stage = answer("--device", "cpu", "--with", "clock", env=fake())["stages"][-1]
    assert (stage["name"], stage["status"], stage["measured"]) == ("clock", "ok", {"drift_ms": 3})
