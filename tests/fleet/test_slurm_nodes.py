"""Which nodes are tried, and what is asked for on them."""

import pytest

from kernodeck._fleet.slurm_nodes import SlurmNode, chances, listed, resources
from kernodeck._model.plan import Plan
from tests.support import script

LARGE = SlurmNode("idle", cpus=112, memory_mib=2_000_000, gpus=8)
EVERY_GPU = Plan(all_devices=True)


def chance(state, *options, reservations=()):
    return chances({"n1": SlurmNode(state, reservations=reservations)}, options)["n1"].name


@pytest.mark.parametrize("state", ["mixed", "mixed-", "mixed+", "idle-", "planned", "completing"])
def test_planned_and_completing_nodes_are_tried(state):
    assert chance(state) == "DOUBTFUL"


@pytest.mark.parametrize("state", ["reserved", "maint", "idle$"])
def test_a_reserved_node_is_tried_with_its_reservation(state):
    assert chance(state) == "NONE"
    assert chance(state, "--reservation=ours", reservations=["ours"]) == "SURE"
    assert chance(state, "--reservation=ours", reservations=["theirs"]) == "ELSEWHERE"


@pytest.mark.parametrize("state", ["allocated+", "mixed-", "draining", "reserved", "maint"])
def test_the_nodes_of_our_own_job_are_tried_and_no_others(state, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setenv("SLURM_JOB_NODELIST", "n[1-2]")
    found = chances(dict.fromkeys(["n2", "n3"], SlurmNode(state)), [])
    assert [one.name for one in found.values()] == ["SURE", "ELSEWHERE"]


@pytest.mark.parametrize(
    ("nodes", "options", "expected"),
    [
        ([LARGE], [], "--cpus-per-task=16 --mem=65536M"),
        ([LARGE], ["--gres=gpu:h100:2"], "--cpus-per-task=4 --mem=16384M"),
        ([LARGE], ["--gpus-per-node=1", "--mem-per-cpu=4G"], "--cpus-per-task=2"),
        ([LARGE], ["--cpus-per-gpu=12", "--mem=0"], ""),
        ([LARGE, SlurmNode("idle", cpus=6, memory_mib=1)], [], "--cpus-per-task=6"),
    ],
)
def test_it_asks_for_what_a_process_on_each_gpu_needs(nodes, options, expected):
    assert " ".join(resources(nodes, EVERY_GPU, options)) == expected
    assert resources(nodes, Plan(), options) == []


def test_a_step_takes_the_cpus_that_its_job_has(monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setenv("SLURM_JOB_CPUS_PER_NODE", "72(x2),36")
    assert resources([LARGE], EVERY_GPU, []) == ["--cpus-per-task=36"]


def test_sinfos_columns(tmp_path, monkeypatch):
    rows = "a idle 64 512000 gpu:a100:4(S:0-1),gpu:3090:2,shard:16\nb maint 2 1 (null)\n\nodd"
    held = "fix    ACTIVE  2026-01-01T10:00:00  2026-01-01T10:10:00     00:10:00  b,c[1-2]"
    script(tmp_path / "sinfo", f"[ $2 = --reservation ] && echo '{held}' || echo '{rows}'")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert listed(None) == {
        "a": SlurmNode("idle", 64, 512000, 6),
        "b": SlurmNode("maint", 2, 1, 0, ("fix",)),
    }
