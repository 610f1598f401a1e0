"""The flight recorder's dumps: composed ones in NCCL's form, and those of a real gloo job."""

import gzip
import json
import pickle

import pytest

from tests.explain.support import OOM, of_rank, uncaught
from tests.run.jobs import isolated
from tests.support import TORCH_PYTHON, run, valid

GLOO_JOB = """
import os, sys, threading, torch, torch.distributed as dist
def work(rank):
    dist.init_process_group("gloo", "file://store", rank=rank, world_size=3)
    dist.all_reduce(torch.ones(2))
    if rank != 1:
        dist.all_reduce(torch.ones(2), async_op=True)
    with open(f"dumps/trace_rank_{rank}", "wb") as file:
        file.write(torch._C._distributed_c10d._dump_fr_trace_json(True, False))
    while len(os.listdir("dumps")) < 3 or not all(f.stat().st_size for f in os.scandir("dumps")):
        threading.Event().wait(0.05)
    os._exit(0)
torch.multiprocessing.start_processes(work, nprocs=3, start_method="fork")
"""


def dump(calls, finished, size=4):
    """`calls` has a letter for each collective of the default group."""
    names = {"a": "nccl:all_reduce", "b": "nccl:broadcast"}
    entries = [
        {
            "process_group": ["0", "default_pg"],
            "collective_seq_id": number,
            "profiling_name": names[letter],
            "time_created_ns": number * 10**9,
            "input_sizes": [[8]],
            "input_dtypes": ["Float"],
            "retired": finished or number < len(calls),
            "is_p2p": False,
        }
        for number, letter in enumerate(calls, 1)
    ]
    return json.dumps({"pg_config": {"0": {"ranks": str(list(range(size)))}}, "entries": entries})


def write(folder, calls, finished=False):
    for rank, own in enumerate(calls):
        if own is not None:
            (folder / f"rank{rank}.json").write_text(dump(own, finished, len(calls)))


def findings(*paths):
    data = valid(json.loads(run("explain", *paths, "--json").stdout), "explanation")
    return [(one["code"], one["severity"], one["rank"]) for one in data["findings"]]


@pytest.mark.parametrize(
    ("calls", "finished", "found"),
    [
        (["aaa", "aaa", "aa", "aaa"], False, [("collective_timeout", "error", 2)]),
        (["aaa", "", "aaa", "aaa"], False, [("collective_timeout", "error", 1)]),
        (["aaa", "aab", "aaa", "aaa"], False, [("collective_mismatch", "error", 1)]),
        (["aaa", "aaa", "aaa", None], False, [("collective_timeout", "error", None)]),
        (["aaa", "aaa", "aaa", "aaa"], False, [("collective_timeout", "warning", None)]),
        (["aaa", "aaa", "aa", "aaa"], True, []),
    ],
)
def test_the_rank_that_the_others_wait_for(calls, finished, found, tmp_path):
    write(tmp_path, calls, finished)
    (tmp_path / "metrics_rank0.json").write_text(json.dumps({"last": OOM}))
    assert findings(tmp_path) == found


def test_a_ranks_own_error_comes_before_the_wait_for_it(tmp_path):
    write(tmp_path, ["aaa", "aa", "aaa"])
    (tmp_path / "job.log").write_text(of_rank(1, uncaught(OOM)))
    assert findings(tmp_path) == [
        ("out_of_memory", "error", 1),
        ("collective_timeout", "warning", 1),
    ]


def test_a_dump_as_people_save_it(tmp_path):
    (tmp_path / "rank0.json").write_text(
        json.dumps(json.loads(dump("aa", False)), indent=2), "utf-16"
    )
    (tmp_path / "rank1.json.gz").write_bytes(gzip.compress(dump("a", False).encode()))
    assert findings(tmp_path) == [("collective_timeout", "error", 1)]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (dump("aa", False)[:-30].encode(), "damaged or cut short"),
        (b'{"pg_config": {}, "entries": [{"profiling_name": 3}]}', "damaged or cut short"),
        (pickle.dumps({"pg_config": {}, "entries": []}), "never opened"),
    ],
)
def test_a_dump_that_cannot_be_read(content, words, tmp_path):
    (tmp_path / "comm_lib_trace_rank_0").write_bytes(content)
    result = run("explain", tmp_path)
    assert (result.returncode, words in " ".join(result.stderr.split())) == (2, True)


@pytest.mark.rig
def test_the_dumps_of_a_real_job(tmp_path):
    (tmp_path / "dumps").mkdir()
    isolated(TORCH_PYTHON, "-c", GLOO_JOB.replace("file://", f"file://{tmp_path}/"), cwd=tmp_path)
    assert findings(tmp_path / "dumps") == [("collective_timeout", "error", 1)]
