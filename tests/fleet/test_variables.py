"""`--env NAME` through a real sshd and a real Slurm."""

import sys

import pytest

from tests.fleet.support import fleet, verdicts
from tests.support import fake

pytestmark = pytest.mark.rig
VALUE = "it's $(one)\nvalue"


@pytest.mark.parametrize("engine", ["ssh", "slurm"])
def test_every_node_gets_the_value(engine, request, monkeypatch):
    started = request.getfixturevalue(engine)
    variables = {**fake(import_=f"assert os.environ['PASSED'] == {VALUE!r}"), "PASSED": VALUE}
    options = ["--python", sys.executable, "--device", "cpu", "--json"]
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
        options += ["--env", name]
    if engine == "ssh":
        text = fleet("--nodes", "127.0.0.[1-2]", *started, *options)
    else:
        text = fleet("--slurm", "--srun-option=--export=PATH", *options, enter=started)
    assert set(verdicts(text).values()) == {"cpu_ok"}
