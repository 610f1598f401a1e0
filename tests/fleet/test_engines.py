"""A real sshd and a real Slurm, with healthy, faulty, hung and unreachable nodes mixed."""

import json
import signal
import socket
import subprocess

import psutil
import pytest

from fixtures import clusters, simgpu
from tests.fleet.support import fleet, verdicts
from tests.support import KERNODECK, alive, eventually, simulator

pytestmark = [pytest.mark.rig, simulator]


def by_address(path, **nodes):
    cases = {f"*\\ 127.0.0.{name[1:]}\\ ?????": node for name, node in nodes.items()}
    return clusters.node_python(path / "it's python", "$SSH_CONNECTION", cases)


def test_ssh_with_real_torch(ssh, tmp_path):
    python = by_address(
        tmp_path,
        n3=simgpu.variables("wrong-gradient"),
        n4=simgpu.variables("sync-hang-hard"),
        n5=simgpu.variables("gemm-segv"),
        n6="exit 127",
    )
    text = fleet("--nodes", "127.0.0.[2-6,10]", "--python", python, "--timeout", 25, "--json", *ssh)
    expected = (
        "ok wrong_result compute_timeout compute_crash interpreter_not_found node_unreachable"
    )
    assert list(verdicts(text).values()) == expected.split()
    hung = json.loads(text)["reports"][2]["failure"]
    assert (hung["call"], hung["frame"].split()[-1]) == ("torch.cuda.synchronize", "synchronize")


def test_ssh_groups_and_odd_ones_out(ssh, tmp_path):
    bad = simgpu.variables("healthy", FAULT="alloc=214")
    odd = simgpu.variables("healthy", DRIVER="590.44.01", COUNT=2)
    python = by_address(
        tmp_path, n3=bad, n7=bad, n4=odd, n5=simgpu.variables("init-hang"), n9="sleep 40"
    )
    options = ("--python", python, "--quick", "--all-devices", "--timeout", 5, "--jobs", 3)
    port = int(ssh[0].split("=")[-1])
    with socket.create_server(("127.0.0.11", port)):  # It accepts, and never speaks.
        text = fleet("--nodes", "127.0.0.[2-11]", *options, *ssh)
    for line in (
        "127.0.0.[3,7]: ecc_error",
        "127.0.0.5: driver_timeout",
        "127.0.0.[2,4,6,8]: quick_ok",
        "127.0.0.[10-11]: node_unreachable",
        "127.0.0.9: node_unreachable",
        "127.0.0.4: the driver is 590.44.01. On most nodes it is 580.95.05.",
        "127.0.0.4: the number of GPUs is 2. On most nodes it is 1.",
        "4 of 10 nodes passed.",
    ):
        assert line in text


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_no_worker_stays_on_a_node(number, ssh, tmp_path):
    hang = "export " + " ".join(f"{k}='{v}'" for k, v in simgpu.variables("sync-hang-hard").items())
    python = by_address(tmp_path, n2=f"echo $$ > {tmp_path}/pid; {hang}")
    options = [
        "--nodes",
        "127.0.0.[2-3]",
        "--jobs",
        "1",
        "--python",
        python,
        "--quick",
        "--timeout",
        "10",
    ]
    parent = subprocess.Popen(
        [KERNODECK, "fleet", *options, "--json", *ssh], stdout=subprocess.PIPE
    )
    worker = int(eventually(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text()))
    assert eventually(lambda: "libcuda" in str(psutil.Process(worker).memory_maps()))
    parent.send_signal(number)
    output, _ = parent.communicate(timeout=30)
    assert eventually(lambda: not alive(worker), 5)
    if number == signal.SIGTERM:
        assert (list(verdicts(output).values()), parent.returncode) == (["interrupted"] * 2, 130)


def idle(slurm, count):
    command = [*slurm, "sinfo", "-hNt", "idle", "-o", "%T"]
    return eventually(
        lambda: subprocess.check_output(command, timeout=60).split().count(b"idle") == count, 60
    )


def test_slurm_with_real_torch(slurm, tmp_path):
    nodes = {"n2": simgpu.variables("oom"), "n3": simgpu.variables("init-hang"), "n4": "exit 127"}
    python = clusters.node_python(tmp_path / "python", "$SLURMD_NODENAME", nodes)
    text = fleet("--slurm", "--python", python, "--timeout", 20, "--json", enter=slurm)
    assert verdicts(text) == {
        "n1": "ok",
        "n2": "out_of_memory",
        "n3": "driver_timeout",
        "n4": "interpreter_not_found",
    }
    assert idle(slurm, 4)


def test_slurm_lists_the_nodes_that_it_cannot_have(slurm, tmp_path):
    nodes = {"n1": simgpu.variables("one-bad-of-4", COUNT=16), "n4": "sleep 100"}
    options = (
        "--slurm",
        "--python",
        clusters.node_python(tmp_path / "python", "$SLURMD_NODENAME", nodes),
    )
    options += ("--quick", "--all-devices", "--timeout", 8, "--json")
    refused = fleet(*options, "--srun-option=--gres=gpu:99", enter=slurm)
    assert set(verdicts(refused).values()) == {"not_checked"}
    subprocess.run(
        [*slurm, "scontrol", "update", "NodeName=n2", "State=DRAIN", "Reason=x"],
        check=True,
        timeout=60,
    )
    with clusters.daemon(*slurm, "srun", "-w", "n3", "-c4", "sleep", "100", log=tmp_path / "job"):
        assert idle(slurm, 2)
        text = fleet("--nodes", "n[1-5]", *options, enter=slurm)
    assert list(verdicts(text).values()) == [
        "ecc_error",
        "node_unreachable",
        "not_checked",
        "node_unreachable",
        "node_unreachable",
    ]
    assert len(json.loads(text)["reports"][0]["devices"]) == 16
    assert idle(slurm, 3)


def test_slurm_gives_the_cpus_and_the_nodes_of_a_reservation(slurm, tmp_path):
    note = f"echo $SLURM_CPUS_ON_NODE > {tmp_path}/$SLURMD_NODENAME; exit 127"
    python = clusters.node_python(tmp_path / "python", "x", {"x": note})
    options = ("--slurm", "--nodes=n[1,3-4]", "--python", python, "--all-devices", "--json")
    reached = "interpreter_not_found"
    create = "create reservation ReservationName=ours StartTime=now Duration=10 Users=root"
    subprocess.run([*slurm, "scontrol", *create.split(), "Nodes=n[3-4]", "Flags=maint"], check=True)
    theirs = create.replace("ours", "theirs")
    subprocess.run([*slurm, "scontrol", *theirs.split(), "Nodes=n1"], check=True)
    try:
        in_another = verdicts(fleet(*options, "--srun-option=--reservation=ours", enter=slurm))
        subprocess.run([*slurm, "scontrol", "delete", "ReservationName=theirs"], timeout=60)
        outside = verdicts(fleet(*options, enter=slurm))
        inside = verdicts(fleet(*options, "--srun-option=--reservation=ours", enter=slurm))
    finally:
        subprocess.run([*slurm, "scontrol", "delete", "ReservationName=ours"], timeout=60)
    assert outside == {"n1": reached, "n3": "not_checked", "n4": "not_checked"}
    assert inside == in_another == {"n1": "not_checked", "n3": reached, "n4": reached}
    assert (tmp_path / "n3").read_text() == "4\n"
    in_a_job = fleet(
        *options, enter=[*slurm, "salloc", "--quiet", "--nodelist=n[3-4]", "-N2", "-c3"]
    )
    assert verdicts(in_a_job) == inside
    assert (tmp_path / "n3").read_text() == "3\n"
