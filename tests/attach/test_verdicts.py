"""The roles and verdicts of `attach`, on facts that were made up for each case."""

from dataclasses import replace

import pytest

from kernodeck._commands.attach import render
from kernodeck._formats.text import Style
from kernodeck._jobs.attaching import identities as roles
from kernodeck._jobs.attaching.report import report_on
from kernodeck._model.job import Job
from kernodeck._model.live_job import Activity, HeldGpu, Thread, Visit
from kernodeck._model.process import Identity, Process
from kernodeck._model.run import Frame
from kernodeck._support.errors import UsageError

TORCH = "/env/lib/python3.11/site-packages/torch"
AT_ITEM = (Frame("/job/train.py", 40, "<module>"),)
SAVING = (Frame("/job/train.py", 9, "save"),)
BARRIER = (Frame(f"{TORCH}/distributed/distributed_c10d.py", 1, "barrier"), *AT_ITEM)
STARTING = (Frame(f"{TORCH}/cuda/__init__.py", 1, "_lazy_init"), *AT_ITEM)
SPINNING = {"cpu_percent": 100, "opened_gpu": True}
STUCK = {"status": "uninterruptible"}


def process(frames=AT_ITEM, rank=None, *, pid=None, parent=1, role=None, library=None, **facts):
    threads = (Thread("MainThread", frames),) if frames else ()
    return Process(
        role or ("program" if rank is None else "rank"),
        rank,
        identity=Identity(pid or 100 + (rank or 0), parent),
        frames=frames,
        library=library,
        activity=Activity(**{"threads": threads, "cpu_percent": 0, **facts}),
    )


def visited(seconds, processes, world_size=None, **facts):
    sized = (replace(p, identity=replace(p.identity, world_size=world_size)) for p in processes)
    return Job(tuple(sized), visit=Visit(seconds, **facts))


def verdict(*processes, **job):
    first = report_on(visited(3, processes, **job)).findings[0]
    return first.code, first.rank


@pytest.mark.parametrize(
    ("one", "code"),
    [
        (process(**SPINNING), "program_stalled"),
        (process(**SPINNING, main_moved=True), "program_running"),
        (process(cpu_percent=100), "program_running"),
        (process(others_moved=True), "program_running"),
        (process(BARRIER, others_moved=True, did_io=True, cpu_percent=100), "program_stalled"),
        (process(library="libcuda.so.1"), "program_stalled"),
        (process(STARTING), "driver_timeout"),
        (process(STARTING, main_moved=True), "program_running"),
        (process(**STUCK, calls_gpu_device=True), "driver_timeout"),
        (process(**STUCK, kernel_function="os_acquire_rwlock_write"), "driver_timeout"),
        (
            process(**STUCK, kernel_function="rpc_wait_bit_killable", opened_gpu=True),
            "program_stalled",
        ),
        (process(**STUCK, did_io=True), "program_running"),
    ],
)
def test_one_process(one, code):
    assert verdict(one) == (code, None)


def test_ranks_that_spin_as_under_nccl_wait_for_the_one_that_does_not():
    ranks = (process(rank=0, **SPINNING), process(SAVING, rank=1, opened_gpu=True))
    assert verdict(*ranks, world_size=2) == ("program_stalled", 1)


def test_ranks_in_different_collectives_get_the_code_that_run_gives():
    reducing = (replace(BARRIER[0], function="all_reduce"), *AT_ITEM)
    ranks = (process(BARRIER, rank=0), process(reducing, rank=1), process(BARRIER, rank=2))
    assert verdict(*ranks, world_size=3) == ("collective_mismatch", 1)


def test_the_rank_in_the_driver_is_named():
    ranks = (process(BARRIER, rank=0), process(rank=1, **STUCK, calls_gpu_device=True))
    assert verdict(*ranks, world_size=2) == ("driver_timeout", 1)


def test_a_rank_that_has_exited_is_blamed_only_if_the_others_wait_for_it():
    job = {"world_size": 2, "exited_ranks": (1,)}
    assert verdict(process(BARRIER, rank=0), **job) == ("program_stalled", 1)
    assert verdict(process(SAVING, rank=0), **job) == ("program_stalled", None)


def test_a_busy_helper_does_not_hide_a_stall_in_a_collective():
    uploader = process(pid=7, parent=100, role="helper", cpu_percent=80, main_moved=True)
    ranks = (process(BARRIER, rank=0), process(SAVING, rank=1))
    assert verdict(*ranks, uploader, world_size=2) == ("program_stalled", 1)


def test_ranks_that_wait_for_one_that_works_are_running():
    ranks = (process(BARRIER, rank=0), process(SAVING, rank=1, main_moved=True))
    (finding,) = report_on(visited(3, ranks, world_size=2)).findings
    assert (finding.code, "Rank 0 is waiting in barrier" in finding.summary) == (
        "program_running",
        True,
    )


def test_if_every_rank_here_waits_the_other_nodes_are_next():
    launcher = process(pid=1, parent=0, role="launcher")
    ranks = (process(BARRIER, rank=0), process(BARRIER, rank=1))
    (finding,) = report_on(visited(3, (launcher, *ranks), world_size=4)).findings
    assert (finding.rank, "other nodes" in finding.next_step) == (None, True)


@pytest.mark.parametrize("moves", [True, False], ids=["running", "stalled"])
def test_the_text(moves, snapshot):
    held = {"gpus": (HeldGpu(0, 20480),), "main_moved": moves}
    launcher = process(pid=1, parent=0, role="launcher", name="torchrun")
    ranks = [process(SAVING if n == 2 and not moves else BARRIER, rank=n, **held) for n in range(4)]
    report = report_on(visited(3, (launcher, *ranks), world_size=4))
    assert render.render(report, Style(width=100)) == snapshot


def test_a_busy_process_without_a_stack_is_not_called_healthy():
    busy = process((), no_stack="no_permission", **SPINNING)
    (finding,) = report_on(visited(3, (busy,))).findings
    assert (finding.code, finding.confidence) == ("program_running", "unknown")
    assert finding.fix.startswith("sudo ")


def identities(*rows):
    """Each row is the parent's position, the command and the variables."""
    return [
        roles.Outside(
            at + 1,
            parent + 1,
            argv.startswith("python"),
            argv.split(),
            dict(v.split("=") for v in env.split()),
        )
        for at, (parent, argv, env) in enumerate(rows)
    ]


LOCAL = "python t.py", "WORLD_SIZE=6 NODE_RANK=1 LOCAL_RANK="
NODE = "RANK=0 WORLD_SIZE=2"


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (  # Kubernetes gives the launcher a RANK of its own, and a rank's children inherit theirs.
            [
                (-1, "python /bin/torchrun t.py", NODE),
                (0, "python t.py", NODE),
                (1, "python t.py", NODE),
            ],
            "launcher 0 helper",
        ),
        (  # Lightning on the second of two nodes.
            [(-1, "python t.py", ""), (0, LOCAL[0], LOCAL[1] + "1"), (0, LOCAL[0], LOCAL[1] + "2")],
            "3 4 5",
        ),
        (
            [
                (-1, "mpirun", ""),
                (0, "python t.py", "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2"),
            ],
            "launcher 1",
        ),
        ([(-1, "python t.py", "RANK=0 WORLD_SIZE=1"), (0, "ninja", "")], "program helper"),
        ([(-1, "python t.py", "RANK=first WORLD_SIZE=2")], "program"),
        ([(-1, "bash", ""), (0, "python -m torch.distributed.run t.py", "")], "launcher program"),
    ],
)
def test_roles(rows, expected):
    job = roles.processes_of(identities(*rows))
    assert " ".join(one.role if one.rank is None else str(one.rank) for one in job) == expected


def test_two_jobs_under_one_shell_are_refused():
    launcher = (0, "python torchrun", "")
    job = identities((-1, "bash", ""), launcher, launcher, (1, "python", NODE), (2, "python", NODE))
    with pytest.raises(UsageError, match="process 2 or 3"):
        roles.processes_of(job)
