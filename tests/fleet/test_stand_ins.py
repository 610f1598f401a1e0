"""What is hard to make a real sshd or Slurm do. Scripts take the engines' places."""

import json
import os

import pytest

from fixtures import simgpu
from tests.support import ROOT, run, script, simulator

pytestmark = simulator


def over_ssh(tmp_path, prelude, *options):
    """`prelude` runs on each node, whose name is in $node."""
    script(tmp_path / "ssh", f'shift $(($# - 2)); node=$1\n{prelude}\nexec sh -c "$2"')
    env = simgpu.variables("healthy-4", COMPUTE_MODE=3)
    env["PATH"] = f"{tmp_path}:{env['PATH']}"
    return run("fleet", "--quick", "--python", ROOT / ".targets/cuda", *options, env=env).stdout


def test_each_node_has_its_own_failed_gpus_named(tmp_path):
    faults = "case $node in a) f=alloc@1=214;; b) f=context@0=46,alloc@2=214;; esac"
    text = over_ssh(tmp_path, f"{faults}; export SIMGPU_FAULT=$f", "--all-devices", "--nodes=a,b,c")
    lines = [line.strip() for line in text.splitlines()]
    assert [line[2:] for line in lines[:2]] == ["a,b: ecc_error", "c: quick_ok"]
    assert {"a: GPU 1 ecc_error", "b: GPU 0 device_busy, GPU 2 ecc_error"} <= set(lines)


@pytest.mark.parametrize(
    ("words", "code"),
    [("Connection to a closed by remote host.", "node_unreachable"), ("", "_crash")],
)
def test_a_broken_connection_is_not_blamed_on_the_driver(words, code, tmp_path):
    drop = f'SIMGPU_FAULT=init=hang timeout -s KILL 3 sh -c "exec $2"; echo {words} >&2; exit 255'
    (report,) = json.loads(over_ssh(tmp_path, drop, "--nodes=a", "--json"))["reports"]
    assert report["code"].endswith(code)
    assert report["findings"][0]["fix"].startswith("Check again.")


@pytest.mark.parametrize(
    ("state", "code", "words"),
    [
        ("idle~", "not_checked", "powered off"),
        ("idle*", "node_unreachable", "not responding"),
        ("allocated+", "not_checked", "other jobs"),
        ("drained", "node_unreachable", "as drained."),
    ],
)
def test_slurms_states(state, code, words, tmp_path):
    script(tmp_path / "sinfo", f"echo 'n1 {state}'")
    result = run("fleet", "--slurm", "--json", env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    (finding,) = json.loads(result.stdout)["reports"][0]["findings"]
    assert (finding["code"], words in finding["summary"]) == (code, True)
