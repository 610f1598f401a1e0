"""Real gloo jobs of two ranks, under each launcher. Rank 1 has the fault.

Each launcher meets a sample of the faults. With EVERY_FAULT=1 it meets them all, which takes long.
"""

import json
import os

import pytest

from fixtures.environments import python_of
from tests.run.jobs import RANKS, TORCHRUN, isolated, run_job, summary
from tests.support import KERNODECK, PROGRAMS, alive, run, valid

pytestmark = pytest.mark.rig

STALL = ("--stall", 8)
ACCELERATE = ("accelerate", "launch", "--multi_gpu", "--num_processes=2", RANKS, "--accelerate")
SILENT = "nan,slow-data"  # Faults that end nothing, and so can share a job.
# Each fault's findings, and words of the first.
FAULTS = {
    "": ([], None),
    "raise": (["program_failed"], "ValueError: the batch is empty"),
    "hang": (["program_stalled"], "in wait_for_ever"),
    "other-collective": (["collective_mismatch"], "broadcast"),
    SILENT: (["non_finite_loss", "input_bound", "straggler"], "step 4"),
    "raise-and-linger": (["program_failed"], "ValueError: the batch is empty"),
    "killed": (["program_crash"], "SIGKILL"),
    "exit": (["program_failed"], "status 3"),
    "uneven": (["collective_mismatch"], "10 steps"),
}
UNDER_ANY_LAUNCHER = list(FAULTS)[:5]
# Each launcher's environment, command and sample.
LAUNCHERS = {
    "torchrun": ("cuda", (*TORCHRUN, RANKS), ("", "raise-and-linger", "hang")),
    "accelerate": ("models", ACCELERATE, ("", SILENT)),
    "lightning": ("models", (RANKS, "--lightning"), ("", "raise")),
    "spawn": ("cuda", (RANKS, "--spawn=spawn"), (SILENT,)),
    "fork": ("cuda", (RANKS, "--spawn=fork"), ("killed", "exit", "uneven")),
    "torchrun 2.2": ("numpy2", (*TORCHRUN, RANKS), ("", "hang")),
    "torchrun 2.16": ("newest", (*TORCHRUN, RANKS), ("", "other-collective")),
}


def cases():
    more = UNDER_ANY_LAUNCHER if os.environ.get("EVERY_FAULT") else []
    for launcher, (_, _, sample) in LAUNCHERS.items():
        for fault in dict.fromkeys([*sample, *more]):
            yield pytest.param(launcher, fault, id=f"{launcher}-{fault or 'healthy'}")


def launch(launcher, *arguments, **more):
    environment, argv, _ = LAUNCHERS[launcher]
    return run_job(*argv, *arguments, environment=environment, **more)


@pytest.mark.parametrize(("launcher", "fault"), list(cases()))
@pytest.mark.long
def test_a_fault_is_found_in_its_rank(launcher, fault, tmp_path):
    codes, words = FAULTS[fault]
    options = STALL if fault in ("hang", "other-collective") else ("--stall", 60)
    report = launch(launcher, f"--fault={fault}", options=options, cwd=tmp_path)
    found = [(finding["code"], finding["rank"]) for finding in report["findings"]]
    if (launcher, fault) == ("torchrun 2.2", "other-collective"):
        # Without a flight recorder, nothing says which of two different calls is the wrong one.
        assert found == [("collective_mismatch", None)]
        return
    assert found == [(code, 1) for code in codes]
    rows = [(row["rank"], row["state"], row["steps"]) for row in report["ranks"]]
    if fault:
        assert words in summary(report)
        assert [row[:2] for row in rows][1:] == [(1, "at_fault")]
    else:
        assert rows == [(0, "finished", 12), (1, "finished", 12)]
    pids = [process["identity"]["pid"] for process in report["details"]["job"]["processes"]]
    assert not any(map(alive, pids))


def test_slow_silent_ranks_have_not_stalled():
    report = launch("fork", "--pause=1", options=STALL)
    assert (report["code"], report["codes"]) == ("program_ok", ["slow_step"])


def test_sharded_ranks_are_quiet_and_each_holds_its_half(tmp_path):
    report = run_job(*TORCHRUN, PROGRAMS / "sharded.py", "all_save", cwd=tmp_path)
    assert (report["code"], report["codes"]) == ("program_ok", [])
    for row in report["ranks"]:
        sizes = {one["part"]: one["mib"] for one in row["account"]}
        assert sizes == {"weights": 4, "gradients": 4, "optimizer_state": 8}


@pytest.mark.parametrize(
    ("ending", "words"), [("one_saves", "full_tensor()"), ("one_evaluates", "model.eval()")]
)
@pytest.mark.long
def test_rank_0_calls_a_collective_alone(ending, words, tmp_path):
    program = PROGRAMS / "sharded.py"
    line = next(n for n, text in enumerate(program.read_text().splitlines(), 1) if words in text)
    report = run_job(*TORCHRUN, program, ending, options=("--stall", 15), cwd=tmp_path)
    assert (report["codes"], report["rank"]) == (["collective_mismatch"], 0)
    assert f"Rank 0 called a collective alone, at sharded.py line {line}" in summary(report)


def test_the_flight_recorder_is_turned_on_where_it_is_off():
    program = (
        "import os, torch.distributed as dist\n"
        "dist.init_process_group('gloo', store=dist.HashStore(), rank=0, world_size=1)\n"
        "print('size', os.environ.get('TORCH_NCCL_TRACE_BUFFER_SIZE'))"
    )
    outputs = [run_job("-c", program, environment=name)["output"] for name in ("numpy2", "cuda")]
    assert ("size 2000" in outputs[0], "size None" in outputs[1]) == (True, True)


def test_a_timeout_names_the_absent_rank_and_not_the_one_that_raised():
    report = launch("fork", "--fault=hang", "--timeout=8")
    assert (report["codes"], report["rank"]) == (["collective_timeout"], 1)
    assert "in wait_for_ever" in summary(report)
    assert [row["state"] for row in report["ranks"]] == ["victim", "at_fault"]


TWO_NODES = """
node() {{
    {kernodeck} run --python {python} --trial node$1 -- \\
        torchrun --nnodes=2 --node-rank=$1 --master-addr=127.0.0.1 {script} --fault=raise
}}
node 0 & node 1; wait
"""


def test_the_trials_of_two_nodes_give_one_verdict(tmp_path):
    script = TWO_NODES.format(kernodeck=KERNODECK, python=python_of("cuda"), script=RANKS)
    isolated("sh", "-c", script, cwd=tmp_path)
    alone = valid(json.loads((tmp_path / "node0/report.json").read_text()), "run")
    assert (alone["rank"], alone["findings"][-1]["code"]) == (None, "not_watched")
    together = json.loads(run("explain", "node0", "node1", "--json", cwd=tmp_path).stdout)
    assert [(f["code"], f["rank"]) for f in together["findings"]] == [("program_failed", 1)]
    assert "the batch is empty" in run("explain", "node1", "node0", cwd=tmp_path).stdout
