"""`kernodeck run` on real NCCL jobs of two ranks, and --locate on a real GPU."""

import os
import re
import subprocess

import pytest

from tests.gpu.machine import PYTHON
from tests.support import PROGRAMS, watch

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("nvidia")]
TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
LOOPBACK = {"NCCL_SOCKET_IFNAME": "lo", "GLOO_SOCKET_IFNAME": "lo"}
BAD_LABEL = """import torch
table = torch.nn.Sequential(torch.nn.Embedding(4, 2)).cuda()
rows = table(torch.tensor([9], device="cuda"))
print(rows.sum().item())
"""
ONE_READS_ITS_LOSS = """import os, torch
torch.cuda.set_device(rank := int(os.environ["LOCAL_RANK"]))
torch.distributed.init_process_group("nccl")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4096, 4096).cuda())
optimizer, inputs = torch.optim.SGD(model.parameters(), lr=1e-6), torch.randn(32768, 4096).cuda()
for _ in range(100):
    optimizer.zero_grad()
    (loss := model(inputs).mean()).backward()
    optimizer.step()
    if rank == 0:
        loss.item()
torch.distributed.destroy_process_group()
"""
BOTH_ON_THE_FIRST_GPU = """import torch
torch.distributed.init_process_group("nccl")
ones = torch.ones(1, device="cuda:0")
torch.distributed.all_reduce(ones)
print(ones.item())
"""


@pytest.fixture(scope="module")
def two_gpus():
    count = "import torch; print(torch.cuda.device_count())"
    if int(subprocess.check_output([PYTHON, "-c", count], timeout=300)) < 2:
        pytest.skip("NCCL needs a GPU for each rank")


@pytest.mark.usefixtures("two_gpus")
@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ([], None),
        (["--fault=raise"], "program_failed"),
        (["--fault=nan"], "non_finite_loss"),
        (["--fault=killed"], "program_crash"),
        (["--fault=hang"], "program_stalled"),
        (["--fault=hang", "--timeout=10"], "collective_timeout"),
        (["--fault=slow", "--steps=16"], "straggler"),
    ],
)
def test_a_fault_is_found_in_its_rank(arguments, code):
    argv = [*TORCHRUN, PROGRAMS / "ranks.py", "--backend=nccl", *arguments]
    stall_s = 30 if code == "program_stalled" else 200
    report = watch(*argv, options=["--stall", stall_s, "--sync"], python=PYTHON, timeout=600)
    expected = [(code, 1)] if code else []
    slow_line = [("slow_step", 1)] if code == "straggler" else []
    assert [(f["code"], f["rank"]) for f in report["findings"]] == slow_line + expected


@pytest.mark.usefixtures("two_gpus")
def test_no_other_rank_holds_gpu_0_after_a_long_barrier():
    """While rank 1 waits, kernodeck's thread reads its unfinished collective, and so queries CUDA."""
    argv = [*TORCHRUN, PROGRAMS / "which_gpus.py", "long_barrier"]
    env = {**os.environ, **LOOPBACK, "TORCH_NCCL_TRACE_BUFFER_SIZE": "2000"}  # Once 0 by default.
    plain = subprocess.check_output([PYTHON, *argv], env=env, text=True, timeout=300)
    report = watch(*argv, options=["--details"], python=PYTHON, env=env, timeout=300)
    held, held_unwatched = (
        dict(re.findall(r"rank (\d) holds (.*)", text)) for text in (report["output"], plain)
    )
    assert (report["code"], held) == ("program_ok", held_unwatched)
    if held_unwatched["1"] != "[1]":
        pytest.skip(f"even unwatched, rank 1 has contexts on {held_unwatched['1']}")
    if not any(process["groups"] for process in report["details"]["job"]["processes"]):
        pytest.skip("this torch has no flight recorder that kernodeck reads")


@pytest.mark.usefixtures("two_gpus")
def test_the_rank_that_reads_its_loss_is_no_straggler(tmp_path):
    (tmp_path / "a.py").write_text(ONE_READS_ITS_LOSS)
    assert watch(*TORCHRUN, tmp_path / "a.py", python=PYTHON, env=LOOPBACK)["codes"] == []


def test_two_ranks_on_one_gpu(tmp_path, keep):
    """The one NCCL job of two ranks that a machine with a single GPU can run."""
    (tmp_path / "a.py").write_text(BOTH_ON_THE_FIRST_GPU)
    report = watch(*TORCHRUN, tmp_path / "a.py", python=PYTHON, env=LOOPBACK)
    keep("run two ranks on one gpu", run=report)
    assert (report["code"], report["blame"]) == ("duplicate_gpu", "program")


def test_locate_names_the_operator_of_a_device_side_assert(tmp_path):
    (tmp_path / "a.py").write_text(BAD_LABEL)
    first = watch(tmp_path / "a.py", python=PYTHON)
    assert (first["code"], first["blame"]) == ("index_out_of_range", "program")
    assert "--locate" in first["findings"][0]["fix"]
    again = watch(tmp_path / "a.py", options=["--locate", "--details"], python=PYTHON)
    summary = again["details"]["findings"][0]["summary"]
    assert all(words in summary for words in ("aten.embedding", "(Embedding)", "line 3"))
