"""The verdict on a job, from recorded facts: which rank, which cause, and in which words."""

import json
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from kernodeck._formats import job_documents, job_text
from kernodeck._formats.text import Style
from kernodeck._jobs.verdict import judge_job, report_on
from kernodeck._model.facts import Torch
from kernodeck._model.job import Job, JobEvidence
from kernodeck._model.process import Collective, Identity, Observed, Process, ProcessGroup, Raised
from kernodeck._model.run import Error, Frame, Link
from kernodeck._model.training import GpuUse, Holding, Phase, Program, Shape
from kernodeck._ranks.roles import with_roles
from kernodeck._reports.nodes import report_on_trials
from kernodeck._reports.trial_folder import Folder
from kernodeck._support.errors import UsageError
from tests.support import valid

PEER_LOST = "Connection closed by peer [127.0.0.1]:4"
GLOO = "[/pytorch/third_party/gloo/gloo/transport/tcp/pair.cc:544] "
WATCHDOG = (
    "[rank0]:[E ProcessGroupNCCL.cpp:616] [Rank 0] Watchdog caught collective operation timeout: "
    "WorkNCCL(SeqNum=9, OpType=ALLREDUCE, NumelIn=5, NumelOut=5, Timeout(ms)=600000) ran for "
    "600010 milliseconds before timing out."
)
PHASES = (Phase("import", 1, 1, 2.0, 2.0), Phase("forward", 4, 3, 0.03, 0.01))


def raised(kind, message, at, phase="forward"):
    frame = Frame("/home/Canary/train.py", 40, "step")
    trace = (
        "Traceback (most recent call last):",
        f'  File "{frame.file}", line 40, in step',
        f"{kind}: {message}",
    )
    error = Error(kind, f"{kind}: {message}", frames=(frame,))
    return Raised(error, (Link(error),), trace, phase, at, kind)


def calls(*names, begun_at=()):
    made = tuple(Collective(number, name, "Float [5]") for number, name in enumerate(names, 1))
    return {"groups": (ProcessGroup("nccl:0", made, begun_at),), "groups_are_current": True}


def rank(number, *, size=4, status=None, signal=None, ended_at=None, seen=None, own=None, **more):
    exiting_at = ended_at if status is not None else None
    identity = Identity(100 + number, 1, joined_as=number, world_size=size, exiting_at=exiting_at)
    program = Program(status, signal, phases=PHASES, steps=3, first_step_s=0.5, steady_step_s=0.1)
    return Process(
        identity=identity,
        program=replace(program, **(own or {})),
        observed=Observed(**(seen or {})),
        ended_at=ended_at,
        torch=Torch(imported=True, version="2.14.1"),
        **more,
    )


def failed(number, kind, message, at, **more):
    return rank(
        number, status=1, ended_at=at + 1, seen={"raised": raised(kind, message, at)}, **more
    )


def finished(number, **more):
    return rank(number, status=0, ended_at=9.0, **more)


def report_of(*processes, log="", **job):
    job.setdefault("exit_status", None if "stalled_after_s" in job else 1)
    evidence = JobEvidence(log=log, job=Job(tuple(with_roles(processes)), **job))
    report = report_on(judge_job(evidence))
    assert "Canary" not in json.dumps(valid(report.to_dict(), "run"))
    return report


def verdict(report):
    return [(finding.code, finding.severity, finding.rank) for finding in report.findings]


BROKEN = (
    *(failed(number, "RuntimeError", GLOO + PEER_LOST, 5.0) for number in (0, 1, 3)),
    failed(2, "ValueError", "Canary's batch is empty", 6.0),
)


def test_the_text_of_a_broken_job(snapshot):
    assert job_text.render(report_of(*BROKEN), Style(width=100)) == snapshot


def test_the_text_of_a_healthy_job(snapshot):
    report = report_of(*map(finished, range(4)), exit_status=0)
    assert job_text.render(report, Style(width=100)) == snapshot


def test_the_text_of_a_stalled_job(snapshot):
    line = Frame("/home/Canary/train.py", 40, "step")
    inside = Frame("/env/site-packages/torch/distributed/distributed_c10d.py", 9, "barrier")
    waiting = (rank(n, frames=(inside, line), **calls("all_reduce", "barrier")) for n in (0, 1, 3))
    absent = rank(2, frames=(replace(line, line=12, function="save"),), **calls("all_reduce"))
    report = report_of(*waiting, absent, stalled_after_s=60)
    assert job_text.render(report, Style(width=100)) == snapshot


def test_an_error_that_every_rank_raises_is_no_one_ranks():
    alike = [failed(n, "FileNotFoundError", f"no shard-{n}.tar", 5.0 + n) for n in range(4)]
    report = report_of(*alike)
    assert verdict(report) == [("program_failed", "error", None)]
    assert report.findings[0].summary.endswith("Every rank raised this error.")
    report = report_of(*alike[2:], *BROKEN[:2])
    assert [row.state for row in report.ranks] == ["victim", "victim", "at_fault", "at_fault"]
    assert "Rank 3 raised this error too. Ranks 0 and 1 failed" in report.findings[0].summary


def test_the_ranks_that_lose_a_finished_rank_are_victims():
    report = report_of(*BROKEN[:3], finished(2))
    assert verdict(report) == [("collective_mismatch", "error", 2)]


def test_markdown_and_junit_name_the_rank_and_nothing_private():
    report = report_of(*BROKEN)
    markdown, junit = job_documents.as_markdown(report), job_documents.as_junit(report)
    assert "| 2 | at fault | 3 | forward | ValueError |" in markdown
    cases = {
        case.get("name"): [c.tag for c in case] for case in ElementTree.XML(junit).iter("testcase")
    }
    assert (cases["job"], cases["rank 2"], cases["rank 0"]) == (
        ["failure"],
        ["failure"],
        ["skipped"],
    )
    assert "Canary" not in markdown + junit


def test_a_rank_that_was_killed_comes_before_those_that_noticed():
    victim = failed(0, "RuntimeError", GLOO + PEER_LOST, 5.0, size=2)
    report = report_of(victim, rank(1, size=2, signal="SIGKILL", ended_at=5.1))
    assert verdict(report) == [("program_crash", "error", 1)]


@pytest.mark.parametrize(("oom_kills", "code"), [(0, "program_crash"), (1, "host_out_of_memory")])
def test_a_kill_is_for_lack_of_ram_only_if_the_kernel_counted_one(oom_kills, code):
    killed, log = rank(0, size=1, signal="SIGKILL", ended_at=5.0), "  exitcode  : -9 (pid: 100)"
    assert verdict(report_of(killed, log=log, oom_kills=oom_kills)) == [(code, "error", 0)]


def test_ranks_that_nccls_watchdog_aborts_are_victims():
    waiting = rank(0, size=2, signal="SIGABRT", ended_at=600.0, **calls("all_reduce", "all_reduce"))
    absent = rank(1, size=2, signal="SIGKILL", ended_at=631.0, **calls("all_reduce"))
    assert verdict(report_of(waiting, absent, log=WATCHDOG)) == [("collective_timeout", "error", 1)]


@pytest.mark.parametrize(
    ("made", "code", "at_fault"),
    [
        (["ab", "ab", "a", "ab"], "program_stalled", 2),
        (["ab", "aa", "ab", "ab"], "collective_mismatch", 1),
        (["aa", "ab"], "collective_mismatch", 1),  # Its call is the one that was not made before.
        (["a", "b"], "collective_mismatch", None),
        (["ab", "ab"], "program_stalled", None),
    ],
)
def test_a_stall_by_the_flight_recorder(made, code, at_fault):
    names = {"a": "all_reduce", "b": "broadcast"}
    ranks = [rank(n, size=len(made), **calls(*map(names.get, one))) for n, one in enumerate(made)]
    assert verdict(report_of(*ranks, stalled_after_s=60)) == [(code, "error", at_fault)]


def test_a_rank_that_waits_to_receive_is_held_up_by_the_one_that_does_not_send():
    line = Frame("/home/Canary/train.py", 40, "step")
    receiving = Frame("/env/site-packages/torch/distributed/distributed_c10d.py", 9, "recv")
    report = report_of(
        rank(0, size=3, frames=(receiving, line), **calls("all_reduce")),
        rank(1, size=3, frames=(line,), library="libcublas.so.13", **calls("all_reduce")),
        rank(2, size=3, **calls("all_reduce", "all_reduce")),
        stalled_after_s=60,
    )
    assert verdict(report) == [("program_stalled", "error", 1)]
    assert "libcublas" not in report.findings[0].summary


def test_a_stale_record_accuses_nobody():
    behind = replace(rank(1, size=2, **calls("all_reduce")), groups_are_current=False)
    report = report_of(rank(0, size=2, **calls("all_reduce", "barrier")), behind, stalled_after_s=9)
    assert verdict(report) == [("program_stalled", "error", None)]


@pytest.mark.parametrize(
    ("lateness", "found"),
    [
        (lambda rank, step: 0.4 if rank == 1 else 0, [("straggler", "warning", 1)]),
        (lambda rank, step: 0.05 if rank == 1 else 0, []),
        (lambda rank, step: 0.4 if rank == step % 2 else 0, []),
        (lambda rank, step: 0.9 if rank == 0 and step in (5, 15) else 0, []),
    ],
    ids=["always late", "a little late", "each in turn", "saves checkpoints"],
)
@pytest.mark.parametrize("synchronized", [True, False])
def test_a_straggler(lateness, found, synchronized):
    """Unless it waits for its GPU, a rank of NCCL is late only because it reads its loss."""

    def one(number):
        begun_at = tuple(step + lateness(number, step) for step in range(1, 21))
        made = calls(*["all_reduce"] * 20, begun_at=begun_at)
        return finished(number, size=2, own={"synchronized": synchronized}, **made)

    assert verdict(report_of(one(0), one(1), exit_status=0)) == (found if synchronized else [])


@pytest.mark.parametrize(
    ("wait_s", "period_s", "codes"),
    [(0.06, 0.1, ["input_bound"]), (0.06, 1, []), (0.002, 0.003, [])],
)
def test_waiting_for_data(wait_s, period_s, codes):
    own = {"data_wait_s": wait_s, "mean_period_s": period_s}
    report = report_of(finished(0, size=1, seen={"timed_steps": 200}, own=own), exit_status=0)
    assert [finding.code for finding in report.findings] == codes
    assert all("60% of each step" in finding.summary for finding in report.findings)


def test_a_failure_that_a_restart_got_over_is_a_warning():
    again = finished(0, size=1)
    again = replace(again, identity=replace(again.identity, pid=200, started_at=7.0))
    report = report_of(failed(0, "ValueError", "once", 5.0, size=1), again, exit_status=0)
    assert (report.code, verdict(report)) == ("program_ok", [("program_failed", "warning", 0)])


def test_a_model_on_the_cpu_is_to_be_moved_to_its_inputs():
    error = raised("RuntimeError", "Expected all tensors to be on the same device, but found", 1.0)
    seen = {"raised": error, "model": Shape((2,), "float32", "cpu")}
    own = {"inputs": (Shape((2,), "float32", "cuda:0"),)}
    (finding,) = report_of(rank(0, size=1, status=1, seen=seen, own=own)).findings
    assert (finding.code, finding.fix[:14]) == ("device_mismatch", "Move the model")


def kept(folder, *processes, **job):
    Folder(str(folder), []).write(report_of(*processes, **job), finished=True)
    return str(folder)


def test_the_nodes_trials_give_one_verdict(tmp_path):
    first = kept(tmp_path / "a", *BROKEN[:2])
    second = kept(tmp_path / "b", *BROKEN[2:], interrupted_by="SIGTERM")
    alone = report_of(*BROKEN[:2])
    assert (alone.rank, alone.findings[-1].code) == (None, "not_watched")
    together = report_on_trials([second, first])
    assert verdict(together) == [("program_failed", "error", 2)]
    assert [row.state for row in together.ranks] == ["victim", "victim", "at_fault", "victim"]


@pytest.mark.parametrize(
    ("other", "words"),
    [
        ("a", "both hold rank 0"),
        ("none", "not a trial"),
        ("a/log.txt", "damaged"),
        ("old", "alone"),
    ],
)
def test_trials_that_do_not_go_together(other, words, tmp_path):
    (tmp_path / "old").write_text('{"trial_version": 1, "details": {}}')
    with pytest.raises(UsageError, match=words):
        report_on_trials([kept(tmp_path / "a", *BROKEN[:2]), str(tmp_path / other)])


@pytest.mark.parametrize(
    ("weights_gib", "state_copies", "step"),
    [
        (7, 2, "8-bit state, such as bitsandbytes' AdamW8bit. That needs about 17.50 GiB."),
        (9, 2, "before it goes to the GPU. That needs about 18.00 GiB."),
        (14, 2, "Freeze the weights, and train only an adapter such as LoRA. That needs about 14"),
        (28, 2, "Load the weights in bfloat16, freeze them"),
        (56, 2, "Shard it over 12 such GPUs"),
        (7, 0, "Use a smaller batch"),
    ],
)
def test_the_mildest_change_that_makes_training_fit(weights_gib, state_copies, step):
    mib = weights_gib * 1024
    seen = {
        "raised": raised("OutOfMemoryError", "CUDA out of memory. Tried to allocate 2 MiB.", 1.0),
        "gradients_on": True,
        "gradients_due_mib": mib,
        "state_due_mib": state_copies * mib,
    }
    own = {
        "phases": (Phase("forward", 1, 0),),
        "account": (Holding("weights", "float32", True, mib),),
        "gpu": GpuUse(total_mib=24576),
        "peak_allocated_mib": 24000,
    }
    (finding,) = report_of(rank(0, size=1, status=1, seen=seen, own=own)).findings
    assert step in finding.next_step
    assert ("A smaller batch does not help" in finding.summary) == bool(state_copies)
