"""`explain` names the errors that real torch raises, in the words of several of its releases."""

import json
import subprocess
import sys

import pytest

from fixtures.environments import python_of
from tests.explain.support import explain
from tests.support import PROGRAMS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")


def named(log):
    findings = explain(log).findings
    if findings and findings[0].severity == "error" and findings[0].confidence != "unknown":
        return findings[0].code
    return None


@pytest.mark.parametrize(
    "target",
    ["cuda", *(pytest.param(name, marks=pytest.mark.rig) for name in ("oldest", "models"))],
)
def test_errors_that_torch_raises_are_named(target, tmp_path):
    command = [python_of(target), PROGRAMS / "raise_errors.py", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True)
    raised = json.loads(done.stdout)
    assert len(raised) > 100
    assert [(code, named(log), log) for code, log in raised if named(log) != code] == []


@pytest.mark.rig
def test_a_script_without_a_main_guard_is_named(tmp_path):
    script = tmp_path / "unguarded.py"
    script.write_text(
        "from torch.utils.data import DataLoader\n"
        "list(DataLoader([1], num_workers=1, multiprocessing_context='spawn'))\n"
    )
    done = subprocess.run([python_of("cuda"), script], capture_output=True, text=True, timeout=300)
    assert named(done.stderr) == "spawn_failed"
