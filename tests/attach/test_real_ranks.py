"""`attach` on real torch: gloo ranks under each launcher, and the simulator's driver."""

import re
import socket

import pytest

from fixtures import simgpu
from fixtures.environments import python_of
from tests.attach.jobs import HANGING_RANKS, attach, hanging_ranks, settle, started
from tests.support import ROOT, TORCH_PYTHON, eventually, linux, run, simulator

pytestmark = [pytest.mark.rig, linux]
BOTH = ("ready-0", "ready-1")


def verdict(report):
    return report["code"], report["findings"][0]["rank"]


def finishes(job, folder):
    (folder / "go").touch()
    assert job.wait(120) == 0, (folder / "job.log").read_text()
    return (folder / "done").exists()


def without_numbers(text):
    """Process ids and the lines of torch's files are not the same in each run, nor the columns."""
    text = re.sub(r"\S*(hanging_ranks\.py)", r"\1", text)
    return [re.sub(r"\d{3,}|(?<=\.py:)\d+", "N", line).split() for line in text.splitlines()]


def test_it_names_the_absent_rank_and_the_job_is_unharmed(tmp_path):
    with started([*hanging_ranks(3), "absent"], tmp_path, (*BOTH, "ready-2")) as job:
        settle(job)
        shown = run("attach", job.pid)
        page = (ROOT / "docs/attach.md").read_text(encoding="utf-8")
        sample = re.search(r"```text\n\$ .*\n((?s:.*?))```", page)[1]
        assert (shown.returncode, without_numbers(shown.stdout)) == (7, without_numbers(sample))
        assert finishes(job, tmp_path)


@pytest.mark.parametrize(
    "command",
    [
        lambda: [*hanging_ranks(python=python_of("numpy2")), "absent"],
        lambda: [*hanging_ranks(python=python_of("newest")), "absent"],
        lambda: [TORCH_PYTHON, HANGING_RANKS, "absent", "spawn"],
        lambda: [python_of("models"), HANGING_RANKS, "absent", "lightning"],
    ],
    ids=["torch 2.2", "the newest torch", "mp.spawn", "Lightning"],
)
@pytest.mark.long
def test_the_absent_rank_however_it_was_started(command, tmp_path):
    with started(command(), tmp_path, BOTH) as job:
        settle(job)
        report = attach(job.pid)
        assert verdict(report) == ("program_stalled", 1)
        assert "Rank 1 has not joined" in report["findings"][0]["summary"]


def test_a_rank_that_waits_for_its_loader(tmp_path):
    with started([*hanging_ranks(), "loader"], tmp_path, BOTH) as job:
        settle(job)
        shown = run("attach", job.pid, "--seconds", 1).stdout
        assert "Rank 1 is waiting for its DataLoader" in shown
        assert re.search(r"DataLoader worker of rank 1 +waiting .*in wait_for_checkpoint", shown)


def test_a_rank_that_works_while_the_others_wait_is_no_stall(tmp_path):
    with started([*hanging_ranks(), "evaluating"], tmp_path, BOTH) as job:
        report = attach(job.pid)
        assert verdict(report) == ("program_running", None)
        assert finishes(job, tmp_path)


def test_ranks_in_different_collectives(tmp_path):
    with started([*hanging_ranks(), "mismatch"], tmp_path, BOTH) as job:
        settle(job)
        report = attach(job.pid)
        assert report["code"] == "collective_mismatch"
        assert "called different collectives" in report["findings"][0]["summary"]
        assert {one["collective"] for one in report["processes"]} == {
            None,
            "all_reduce",
            "broadcast",
        }


def test_a_launcher_that_waits_for_a_second_node(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        meeting = ("--rdzv-backend=c10d", f"--rdzv-endpoint=127.0.0.1:{free.getsockname()[1]}")
    launcher = [TORCH_PYTHON, "-m", "torch.distributed.run", "--nnodes=2", "--local-addr=127.0.0.1"]
    with started([*launcher, *meeting, HANGING_RANKS], tmp_path, ready=()) as job:
        assert eventually(job.net_connections, 240)
        settle(job)
        report = attach(job.pid, "--seconds", 3)
    assert report["code"] == "program_stalled"
    assert "waiting for the other nodes to join" in report["findings"][0]["summary"]


@simulator
@pytest.mark.parametrize(
    ("fault", "code", "state"),
    [
        ("init=hang", "driver_timeout", "in_driver"),
        ("sync=hang", "program_stalled", "waiting_for_gpu"),
    ],
)
def test_a_process_in_the_driver(fault, code, state, tmp_path):
    source = (
        "import torch; open('ready', 'w'); torch.ones(1, device='cuda'); torch.cuda.synchronize()"
    )
    (tmp_path / "state").mkdir()
    machine = simgpu.variables("healthy", STATE=tmp_path / "state")
    with started(
        [TORCH_PYTHON, "-c", source], tmp_path, env={**machine, "SIMGPU_FAULT": fault}
    ) as job:
        settle(job)
        report = attach(job.pid, env=machine)
    (process,) = report["processes"]
    assert (report["code"], process["state"]) == (code, state)
    if state == "waiting_for_gpu":
        assert [gpu["index"] for gpu in process["gpus"]] == [0]
