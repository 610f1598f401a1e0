"""What is hard to make a real sshd or Slurm do. Scripts take the engines' places."""

import json
import os
import resource
import sys

import pytest

from fixtures import simgpu
from tests.fleet.support import over_ssh
from tests.support import ROOT, TORCH_PYTHON, fake, run, script, simulator

pytestmark = simulator


def test_each_node_has_its_own_failed_gpus_named(tmp_path):
    faults = "case $node in a) f=alloc@1=214;; b) f=context@0=46,alloc@2=214;; esac"
    text = over_ssh(tmp_path, f"{faults}; export SIMGPU_FAULT=$f", "--all-devices", "--nodes=a,b,c")
    lines = [line.strip() for line in text.splitlines()]
    assert [line[2:] for line in lines[:2]] == ["a,b: ecc_error", "c: quick_ok"]
    assert {"a: GPU 1 ecc_error", "b: GPU 0 device_busy, GPU 2 ecc_error"} <= set(lines)


def test_a_healthy_node_that_cannot_fork_passes(tmp_path):
    script(tmp_path / "ssh", 'shift $(($# - 1)); exec sh -c "$1"')
    env = fake("rocm", import_="torch.cuda._is_in_bad_fork = lambda: True")
    env |= {"FAKE_COUNT": "3", "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    options = ("--nodes=a", "--all-devices", "--json", "--python", sys.executable)
    (report,) = json.loads(run("fleet", *options, env=env).stdout)["reports"]
    assert [device["code"] for device in report["devices"]] == ["ok"] * 3


def test_few_descriptors_only_narrow_the_fan_out(tmp_path):
    script(tmp_path / "ssh", "sleep 0.2; exit 255")
    result = run(
        "fleet",
        "--nodes=n[1-40]",
        "--json",
        env={"PATH": f"{tmp_path}:{os.environ['PATH']}"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40)),
    )
    codes = [report["code"] for report in json.loads(result.stdout)["reports"]]
    assert (codes, result.stderr) == (["node_unreachable"] * 40, "")


def test_the_help_gives_the_real_fan_out():
    assert "with --slurm. Default: 32." in " ".join(run("fleet", "--help").stdout.split())


@pytest.mark.parametrize(
    ("words", "code"),
    [("Connection to a closed by remote host.", "node_unreachable"), ("", "_crash")],
)
def test_a_broken_connection_is_not_blamed_on_the_driver(words, code, tmp_path):
    drop = f'SIMGPU_FAULT=init=hang timeout -s KILL 2 sh -c "exec $2"; echo {words} >&2; exit 255'
    (report,) = json.loads(over_ssh(tmp_path, drop, "--nodes=a", "--json", "--no-hardware"))[
        "reports"
    ]
    assert report["code"].endswith(code)
    assert report["findings"][0]["fix"].startswith("Check again.")


@pytest.mark.parametrize(
    "options",
    [
        ("--quick", "--all-devices", "--env=SIMGPU_FAULT=alloc=hang"),
        pytest.param(("--burn", "--size=64", "--env=SIMGPU_FAULT=d2d=hang"), marks=pytest.mark.rig),
    ],
)
def test_a_broken_connection_is_not_blamed_on_the_gpus(options, tmp_path):
    """The node's worker is killed when both GPUs have reached the call that hangs."""
    point = options[-1].split("=")[2]
    node = f"""shift $(($# - 1)); exec 3<&0
        SIMGPU_TRACE=1 setsid sh -c "exec $1" <&3 2>{tmp_path}/trace &
        until [ "$(grep -c '] {point} ' {tmp_path}/trace)" = 2 ]; do sleep 0.1; done 2>/dev/null
        kill -s KILL -- -$!; echo Connection to a closed by remote host. >&2; exit 255"""
    script(tmp_path / "ssh", node)
    env = simgpu.variables("healthy", COUNT=2, MEM_MIB=48)
    env["PATH"] = f"{tmp_path}:{env['PATH']}"
    seconds = ["--seconds=1"] if "--burn" in options else []
    result = run("fleet", "--nodes=a", "--python", TORCH_PYTHON, *options, *seconds, env=env)
    assert "a: node_unreachable" in result.stdout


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


def test_the_page_shows_real_output(tmp_path):
    nodes = """case $node in
        gpu3) export SIMGPU_HEALTH=uncorrected@1=2;;
        gpu5) export SIMGPU_DRIVER=590.44.01;;
        gpu6) export SIMGPU_HEALTH=temperature@2=91,clock-limits@2=0x40,clock@2=700;;
    esac"""
    text = over_ssh(tmp_path, nodes, "--nodes=gpu[1-8]", "--all-devices")
    page = (ROOT / "docs/fleets.md").read_text(encoding="utf-8")
    assert f"--all-devices\n{text}```" in page
