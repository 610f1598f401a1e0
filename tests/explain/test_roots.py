"""What ended the job comes first, and is named second. The logs are composed, and model-labelled."""

import subprocess
import sys

import pytest

from tests.explain.support import (
    OOM,
    PEER,
    SITE,
    XID_79,
    explain,
    first,
    of_rank,
    steps,
    traceback,
    uncaught,
)
from tests.support import run

BUG = uncaught("NameError: name 'batch' is not defined")
TIMEOUT = (
    "[rank0]:[E1231 10:30:00.1 ProcessGroupNCCL.cpp:616] [Rank 0] Watchdog caught collective "
    "operation timeout: WorkNCCL(SeqNum=9, OpType=ALLREDUCE, Timeout(ms)=600000)\n"
)
CANCELLED = "slurmstepd: error: *** JOB 1 ON n1 CANCELLED AT 2026-01-01T00:00:00 {}***\n"
HEARTBEATS = "".join(f"NCCL INFO heartbeat {n}\n" for n in range(60_000))
RETRIED = "WARNING retrying upload\n" + traceback("TimeoutError: timed out") + "INFO retrying\n"


def errors_in(log):
    return [finding.code for finding in explain(log).findings if finding.severity == "error"]


@pytest.mark.parametrize(
    "before",
    [
        "No module named 'torchaudio'\n",
        "batch 64: CUDA out of memory, halving the batch\n" + steps(50),
        traceback("ModuleNotFoundError: No module named 'apex'"),
        uncaught(OOM) + steps(50),
        f"{XID_79}\n" + steps(50),
        "UserWarning: CUDA initialization: CUDA unknown error - this may be due to\n",
    ],
)
def test_what_the_program_survived_does_not_displace_its_end(before):
    assert errors_in(before + BUG) == ["program_failed"]


@pytest.mark.parametrize("echo", ["Job finished at 10:00", "Training completed", "Done."])
def test_a_scripts_last_words_excuse_nothing(echo):
    assert errors_in(f"{steps(9)}{BUG}\n{echo}\n") == ["program_failed"]


@pytest.mark.parametrize("error", [BUG, traceback(OOM), "CUDA out of memory.\n", "Killed\n"])
def test_a_log_that_goes_on_working_has_a_warning_at_most(error):
    found = explain(error + steps(10)).findings
    assert [finding.severity for finding in found] == ["warning"]


def test_a_progress_bar_that_is_drawn_once_more_is_no_work():
    bar = " 40%|####      | 4/10 [00:04<00:06,  1.00it/s]\n"
    assert errors_in(bar + traceback(OOM) + bar * 8) == ["out_of_memory"]
    assert errors_in(bar + traceback(OOM, *["/app/a.py"] * 9) + bar) == ["out_of_memory"]


@pytest.mark.parametrize(
    ("earlier", "fatal", "code"),
    [
        (XID_79, "RuntimeError: CUDA error: unspecified launch failure", "gpu_lost"),
        (XID_79, OOM, "out_of_memory"),
        (
            "Loss.cu:1: block: [0,0,0] Assertion `t >= 0 && t < n_classes` failed.",
            "RuntimeError: CUDA error: CUBLAS_STATUS_EXECUTION_FAILED",
            "index_out_of_range",
        ),
        (
            "n1:7:7 [0] alloc.h:1 NCCL WARN Cuda failure 'out of memory'",
            "RuntimeError: NCCL Error 1: unhandled cuda error",
            "out_of_memory",
        ),
    ],
)
def test_a_survived_line_is_the_cause_only_through_a_link(earlier, fatal, code):
    assert first(f"{earlier}\n{steps(30)}{uncaught(fatal)}").code == code


@pytest.mark.parametrize(
    ("log", "code"),
    [
        (steps(9) + CANCELLED.format(""), "job_cancelled"),
        (steps(9) + CANCELLED.format("DUE TO PREEMPTION "), "job_cancelled"),
        (steps(9) + uncaught("KeyboardInterrupt"), "job_cancelled"),
        (CANCELLED.format("DUE TO TIME LIMIT ") + of_rank(1, uncaught(PEER)), "job_time_limit"),
        (BUG + CANCELLED.format("DUE TO TIME LIMIT "), "program_failed"),
        ("CommandNotFoundError: conda\n" + "\nhelp\n" * 9 + CANCELLED.format(""), "job_cancelled"),
        (TIMEOUT + CANCELLED.format(""), "collective_timeout"),
        (uncaught("OSError: You are trying to access a gated repo."), "download_failed"),
    ],
)
def test_ends_from_outside(log, code):
    assert errors_in(log)[0] == code


@pytest.mark.parametrize(
    "log",
    [
        steps(40_000) + RETRIED + steps(40_000) + traceback("ValueError: empty") + HEARTBEATS,
        RETRIED + steps(40_000) + of_rank(1, traceback("ValueError: empty")) + HEARTBEATS + TIMEOUT,
        of_rank(1, traceback("ValueError: empty")) + steps(40_000) + TIMEOUT,
        steps(40_000) + traceback("ValueError: empty", *["/app/a.py"] * 120) + HEARTBEATS,
        (traceback(OOM) + steps(20)) * 2000 + uncaught("ValueError: empty") + HEARTBEATS,
    ],
    ids=["after a retry", "before a timeout", "others work on", "deep", "after many"],
)
def test_no_fatal_error_is_lost_in_the_middle_of_a_long_log(log):
    found = first(log)
    assert (found.severity, "ValueError" in found.summary) == ("error", True)
    assert log.splitlines()[found.line - 1].endswith("ValueError: empty")


def test_the_answer_says_when_errors_were_skipped():
    words = [f"{a}{b}" for a in "abcdefgh" for b in "ijklmnop"]
    log = "".join(traceback(f"ValueError: {word}") + steps(5) for word in words)
    assert "were skipped" in " ".join(run("explain", "-", input=log).stdout.split())
    assert explain(BUG).job.errors_skipped == 0


def test_an_own_bug_is_the_exception_the_place_and_that_line(tmp_path):
    (tmp_path / "a.py").write_text("def mean(rows):\n    return total / len(rows)\nmean([])\n")
    with open(tmp_path / "a.log", "w") as log:
        log.write("loading\r50%\r100%\n")
        log.flush()
        subprocess.run([sys.executable, "a.py"], cwd=tmp_path, stderr=log, timeout=60)
    text = run("explain", "a.log", cwd=tmp_path).stdout
    lines = (tmp_path / "a.log").read_bytes().decode().split("\n")
    for words in ("in mean", "return total / len(rows)", "NameError"):
        number = next(n for n, line in enumerate(lines, 1) if words in line)
        assert f"  a.log:{number}: {lines[number - 1].strip()}\n" in text
    assert "issues" not in text


@pytest.mark.parametrize(
    ("error", "file"),
    [
        ("TypeError: resample() missing 1 required positional argument: 'rate'", "/app/a.py"),
        (
            "TypeError: Trainer.__init__() got an unexpected keyword argument 'tokenizer'",
            "/app/a.py",
        ),
        ("TypeError: AcmeLR.__init__() got an unexpected keyword argument 'verbose'", "/app/a.py"),
        ("AttributeError: 'DataPipeline' object has no attribute 'size'", "/app/a.py"),
        ("AttributeError: 'Rows' object has no attribute 'size'", "/app/src/datasets/coco.py"),
        ("TypeError: unhashable type: 'dict'", "/app/a.py"),
        ("ValueError: Expected 3 dimensions in the YAML grid spec, but got 2", "/app/a.py"),
    ],
)
def test_a_name_or_a_word_gives_no_other_code_and_no_command(error, file):
    found = first("Requirement already satisfied: gradio\n" + uncaught(error, file))
    assert (found.code, found._local.command) == ("program_failed", None)
    assert "own code" in found.summary
    assert "Acme" not in found.summary + found.fix


def test_a_functions_name_gives_no_cause():
    log = uncaught("ZeroDivisionError: division by zero", "/app/a.py", "/app/b.py")
    assert first(log.replace("in work", "in load_checkpoint")).code == "program_failed"


def test_the_traceback_can_show_that_a_common_name_is_a_packages():
    log = uncaught("TypeError: resample() takes 1 positional argument but 3 were given")
    assert first(log.replace("go()", "librosa.resample(y, 1, 2)")).fix.endswith("'librosa<0.10'")


def test_confidence_needs_the_frames_of_the_library_that_speaks():
    said = "RuntimeError: grad can be implicitly created only for scalar outputs"
    logs = (said, uncaught(said), uncaught(said, "/app/a.py", f"{SITE}/torch/autograd/a.py"))
    assert [first(log).confidence for log in logs] == ["likely", "likely", "confirmed"]


def test_a_capability_just_above_the_builds_range_is_harmless():
    log = (
        "a.py:283: UserWarning: \n    Found GPU0 NVIDIA GB10 which is of cuda capability 12.1.\n"
        "    Minimum and Maximum cuda capability supported by this version of PyTorch is\n"
        "    (8.0) - (12.0)\n"
    )
    assert explain(log).findings == ()
    assert errors_in(log.replace("(12.0)", "(9.0)")) == ["arch_unsupported"]


LAUNCHER = uncaught("torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ")
SETTINGS = "".join(f"setting_{a}{b} = on\n" for a in "abcdefghijklm" for b in "abcdefghijklm")
IN_A_LIBRARY = traceback("ConnectionError: refused", f"{SITE}/visdom/__init__.py")


@pytest.mark.parametrize(
    ("before", "code"),
    [
        (BUG + LAUNCHER + SETTINGS, "job_cancelled"),
        (BUG + LAUNCHER, "program_failed"),
        (BUG + SETTINGS, "program_failed"),
        (IN_A_LIBRARY, "job_cancelled"),
        (traceback("ConnectionError: refused"), "program_failed"),
        (traceback(OOM, f"{SITE}/ray/worker.py"), "out_of_memory"),
    ],
    ids=["a later run", "its launcher", "it hung", "caught", "its own", "a known cause"],
)
def test_a_cancellation_is_the_end_only_of_a_job_that_had_got_over_its_error(before, code):
    assert errors_in(before + CANCELLED.format("")) == [code]


@pytest.mark.parametrize(
    ("said", "errors"), [("received signal=SIGTERM", []), ("serving", ["program_failed"])]
)
def test_a_server_that_was_asked_to_stop_has_not_failed(said, errors):
    gone = traceback("EngineDeadError: the engine has gone", f"{SITE}/vllm/client.py")
    assert errors_in(f"INFO 01-01 10:00:00 [core.py:1] {said}\n{gone}") == errors


def test_an_application_that_lists_its_add_ons_has_got_over_their_errors():
    missing = traceback("ModuleNotFoundError: No module named 'cv2'", "/app/custom_nodes/a/a.py")
    assert errors_in(missing) == ["package_missing"]
    assert errors_in(f"{missing}\nImport times for custom nodes:\n") == []


def test_ctrl_c_is_not_the_exception_that_it_met():
    handling = "\nDuring handling of the above exception, another exception occurred:\n\n"
    log = traceback("queue.Empty: nothing") + handling + uncaught("KeyboardInterrupt")
    assert errors_in(log) == ["job_cancelled"]


def test_the_last_error_counts_though_it_first_came_among_many_others():
    names = [f"{a}{b}" for a in "abcde" for b in "abcdefgh"]
    runs = [uncaught(f"KeyError: '{name}'") + steps(9) for name in names]
    assert "'cd'" in first("".join(runs) + uncaught("KeyError: 'cd'"))._local.summary


@pytest.mark.parametrize(("gib", "words"), [("90000.00", "shapes"), ("30.00", "smaller batch")])
def test_an_absurd_allocation_is_a_wrong_size(gib, words):
    message = (
        f"torch.OutOfMemoryError: CUDA out of memory. Tried to allocate {gib} GiB. GPU 0 has a total "
        "capacity of 24.00 GiB of which 20.00 GiB is free. Including non-PyTorch memory, this "
        "process has 4.00 GiB memory in use."
    )
    assert words in first(uncaught(message)).next_step
