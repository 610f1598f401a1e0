"""Finding the root in a log. The logs are composed for these tests, and model-labelled."""

import html
import textwrap

import pytest

from kernodeck._logs.tracebacks import tracebacks_in
from kernodeck._text.lines import lines_of
from tests.explain.logs import KINDS, NO_DRIVER
from tests.explain.support import (
    OOM,
    PEER,
    SITE,
    XID_79,
    codes_in,
    explain,
    first,
    of_rank,
    traceback,
    uncaught,
)

CAUSE = "\nThe above exception was the direct cause of the following exception:\n\n"
CONTEXT = "\nDuring handling of the above exception, another exception occurred:\n\n"


@pytest.mark.parametrize(
    "frames",
    [
        f'Traceback (most recent call last):\n  File "{SITE}/peft/a.py", line 9, in load\n    x\n',
        f"KeyError     Traceback (most recent call last)\nFile {SITE}/peft/a.py:9, in "
        "load(x)\n---> 9 x\n\n",
        f"{SITE}/peft/a.py:9: in load\n    x\nE   ",
        f"╭─ Traceback (most recent call last) ─╮\n│ {SITE}/peft/a.py:9 in load │\n│ ❱ 9 x │\n╰──╯\n",
    ],
    ids=["python", "ipython", "pytest", "rich"],
)
def test_each_style_of_traceback(frames):
    said = first(frames + "KeyError: 'a'")._local.summary
    assert f"KeyError: 'a'. It was raised in peft, at {SITE}/peft/a.py line 9" in said


def test_the_lines_of_two_ranks_are_told_apart():
    zero, one = of_rank(0, traceback(PEER, "/a.py")), of_rank(1, traceback("KeyError: 1", "/b.py"))
    mixed = "".join(a + b for a, b in zip(zero.splitlines(True), one.splitlines(True), strict=True))
    found = [
        (t.rank, t.chain[0].type, t.chain[0].frames[0].file) for t in tracebacks_in(lines_of(mixed))
    ]
    assert found == [(0, "RuntimeError", "/a.py"), (1, "KeyError", "/b.py")]


def test_the_rank_that_failed_comes_before_its_victims_and_the_launcher():
    launcher = traceback(
        "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ",
        f"{SITE}/torch/run.py",
    )
    log = of_rank(0, traceback(PEER)) + of_rank(3, traceback("ValueError: bad row")) + launcher
    assert (first(log).code, first(log).rank) == ("program_failed", 3)
    assert "ValueError" in first(log).summary


def test_what_another_rank_raises_later_is_not_the_root():
    log = of_rank(2, traceback("ValueError: bad row")) + of_rank(0, traceback(OOM))
    assert (first(log).code, first(log).rank) == ("program_failed", 2)


@pytest.mark.parametrize(
    "log",
    [
        traceback(OOM) + CAUSE + traceback("RuntimeError: the request failed"),
        traceback(OOM) + CONTEXT + traceback("RuntimeError: the clean-up failed"),
        traceback("KeyError: 'cached'") + CONTEXT + traceback(OOM),
        traceback("RuntimeError: Caught OutOfMemoryError in replica 0 on device 0.")
        + "Original "
        + traceback(OOM),
        traceback(OOM) + traceback("RuntimeError: Engine core initialization failed. See above."),
        "WARNING xFormers can't load C++/CUDA extensions.\n" + traceback(OOM),
        traceback("ModuleNotFoundError: No module named 'cv2'")
        + "Cannot import /c/x module for custom nodes: x\n"
        + traceback(OOM),
        "Exception ignored in: <function close>\n"
        + traceback("AttributeError: x")
        + traceback(OOM),
        traceback("ImportError: No module named 'triton'")
        + "INFO step loss 1\n" * 20
        + traceback(OOM),
    ],
)
def test_the_root_among_wrappers_warnings_and_errors_that_were_got_over(log):
    assert first(log).code == "out_of_memory"


@pytest.mark.parametrize(
    "log",
    [
        textwrap.indent(traceback(OOM), "WARNING 12-25 10:00:00 [a.py:1] "),
        traceback(OOM) + "\nFalling back to a smaller batch\n",
        traceback(OOM) + "\nepoch 2\nTraining completed\n",
        "Exception ignored in: <function close>\n" + traceback("AttributeError: x"),
        "No fused kernel (No module named 'fused'), falling back to Python.\nLoading weights",
        "/Users/u/a.py\nWarning: caught exception 'Torch not compiled with CUDA enabled'\nReady",
        "INFO platform is not available because: No module named 'libtpu'\nINFO ready",
    ],
)
def test_no_error_where_the_program_recovered(log):
    assert "error" not in [finding.severity for finding in explain(log).findings]


def test_a_warning_is_not_blamed_for_an_error_that_has_nothing_to_do_with_it():
    log = "torch 2.5.1+cpu\nWARNING xFormers can't load C++/CUDA extensions.\n" + traceback(
        "KeyError: 1"
    )
    assert [f.code for f in explain(log).findings if f.severity == "error"] == ["program_failed"]


def test_a_source_line_is_no_message():
    log = (
        'Traceback (most recent call last):\n  File "/a.py", line 1, in f\n    log("CUDA out of '
        'memory")\nNameError: log'
    )
    assert first(log).code == "program_failed"


def test_a_plain_bug_is_called_that_and_an_unknown_error_is_placed():
    bug = first(traceback("NameError: name 'secret' is not defined"))
    assert bug.summary == "This is a bug in the program's own code, at line 7: NameError."
    unknown = first(traceback("peft.Odd_Error: secret", "/app/train.py", f"{SITE}/peft/a.py"))
    assert unknown.confidence == "unknown"
    assert "raised in peft" in unknown.summary
    assert "secret" not in unknown.summary
    assert "/app/train.py line 7" in unknown._local.next_step


@pytest.mark.parametrize(
    ("log", "absent"),
    [
        ("Using device: cuda\nOut of memory: Killed process 12 (python)", "out_of_memory"),
        (
            "01:00.0 VGA compatible controller: NVIDIA Corporation GA104 [GeForce RTX 3070] (rev a1)\n"
            "02:00.0 Unassigned class: Realtek Card Reader (rev ff)",
            "gpu_lost",
        ),
    ],
)
def test_neighbouring_lines_are_not_one_message(log, absent):
    assert absent not in codes_in(log)


def test_a_message_wrapped_between_words_is_one():
    assert codes_in(textwrap.fill(KINDS["device_busy"][0], 45)) == ["device_busy"]


@pytest.mark.parametrize(
    ("other", "code"),
    [
        ("AssertionError: Torch not compiled with CUDA enabled", "cpu_build"),
        ("Failed to initialize NVML: Driver/library version mismatch", "driver_mismatch"),
    ],
)
def test_two_faults_are_both_shown(other, code):
    assert set(codes_in(f"{XID_79}\n{other}")) == {"gpu_lost", code}


@pytest.mark.parametrize(
    "paste",
    [
        lambda log: textwrap.indent(log, "2026-12-25T05:32:55+0000 node7 python[812]: "),
        lambda log: textwrap.indent(log, "[1,3]<stderr>:"),
        lambda log: textwrap.indent(
            log, "test (3.12)\tRun the tests\t2026-12-25T05:32:55.0704816Z "
        ),
        html.escape,
    ],
    ids=["journalctl", "mpirun", "gh", "html"],
)
def test_prefixes_and_escapes_change_no_verdict(paste):
    harmless = KINDS["stdlib_shadowed"][1]
    logs = [harmless, KINDS["stdlib_shadowed"][0], KINDS["torch_missing"][0], NO_DRIVER]
    assert [codes_in(paste(log)) for log in logs] == [codes_in(log) for log in logs]


def test_a_question_at_a_prompt_goes_with_its_answer():
    assert "cpu_build" in codes_in(">>> torch.cuda.is_available()\nFalse")
    assert codes_in(">>> torch.cuda.is_available()\nTrue") == []


def test_a_task_whose_failure_is_logged_last_as_a_warning_is_named():
    found = first("WARNING " + traceback(OOM))
    assert (found.code, found.severity) == ("out_of_memory", "warning")


def test_a_death_is_the_cause_only_before_an_exception():
    assert first("Killed\n" + traceback("ValueError: odd")).code == "host_out_of_memory"
    assert codes_in(traceback("ValueError: odd") + "\nKilled\n") == ["program_failed"]


def test_a_traceback_that_was_cut_off_is_not_passed_over():
    found = first(traceback("", f"{SITE}/peft/a.py"))
    assert (found.confidence, "cut off" in found.summary, "peft" in found.summary) == (
        "unknown",
        True,
        True,
    )


def test_a_message_that_stands_before_its_frames():
    frames = f'File "{SITE}/peft/a.py", line 7, in work\ngo()\n'
    log = (
        f"Error occurred when executing Node:\n\n'Gizmo' object has no attribute 'size'\n\n{frames}"
    )
    assert (
        "'Gizmo' object has no attribute 'size'. It was raised in peft" in first(log)._local.summary
    )


@pytest.mark.parametrize(
    ("frames", "code"),
    [
        ([("/app/a.py", "<module>"), (f"{SITE}/peft/a.py", "<module>")], "package_conflict"),
        ([("<frozen runpy>", "_run_code"), (f"{SITE}/peft/a.py", "<module>")], "program_failed"),
        ([("/app/a.py", "<module>"), (f"{SITE}/peft/a.py", "work")], "program_failed"),
        ([(f"{SITE}/torch/serialization.py", "load")], "program_failed"),
    ],
)
def test_where_unknown_words_were_raised(frames, code):
    log = "".join(f'  File "{file}", line 1, in {function}\n' for file, function in frames)
    assert first(f"{log}ValueError: something odd").code == code


def test_what_a_program_does_without_is_no_error():
    log = "Plotting the network:\nNo module named 'plotter'\nEpoch 0\nloss 0.3\nEpoch 1\n"
    assert first(log).severity == "warning"
    ignored = "[W CUDAAllocatorConfig.h:28] Warning: expandable_segments is not for this platform"
    assert codes_in(ignored) == []


NO_FILE = "FileNotFoundError: [Errno 2] No such file or directory: '{}'"
STARTING = '  File "/usr/lib/python3.12/subprocess.py", line 9, in _execute_child\n'


@pytest.mark.parametrize(
    ("log", "code", "confidence", "words"),
    [
        (traceback(NO_FILE.format("data/a.csv")), "program_failed", "likely", "data/a.csv, which"),
        (
            traceback("NotADirectoryError: [Errno 20] Not a directory: 'a.wav'"),
            "program_failed",
            "likely",
            "needs a folder",
        ),
        (
            traceback(NO_FILE.format("/root/.triton/cache/a.json")),
            "program_failed",
            "unknown",
            "FileNotFoundError",
        ),
        (
            traceback(STARTING + NO_FILE.format("sox")),
            "system_library_missing",
            "likely",
            "runs sox",
        ),
        (
            traceback("ImportError: cannot import name 'Net' from 'nets' (/app/nets.py)"),
            "program_failed",
            "likely",
            "/app/nets.py does not define",
        ),
        (
            traceback("ImportError: cannot import name 'ops' from 'gsplat'", f"{SITE}/gsplat/a.py")
            + CONTEXT
            + traceback("RuntimeError: Error building extension 'ops'", f"{SITE}/torch/build.py"),
            "compile_failed",
            "likely",
            "Compiling",
        ),
        (
            traceback(
                "OSError: [WinError 126] No module.", r"C:\v\site-packages\came_pytorch\__init__.py"
            ),
            "extension_mismatch",
            "likely",
            "came_pytorch",
        ),
        (
            "Error \"addmm\" not implemented for 'Half'\nIf you see CUDA out of memory, use tiles.",
            "dtype_unsupported",
            "likely",
            "",
        ),
        (
            traceback("ImportError: libtorch_cuda.so: undefined symbol: ncclCommSplit"),
            "mixed_nvidia_wheels",
            "likely",
            "another version",
        ),
        (
            "/usr/bin/ld: cannot find -lcuda\ncollect2: error: ld returned 1 exit status",
            "toolkit_missing",
            "likely",
            "libcuda.so",
        ),
        (
            traceback(
                "ImportError: cannot import name 'load' from 'evaluate' (/app/evaluate.py)",
                f"{SITE}/trl/a.py",
            ),
            "module_shadowed",
            "likely",
            "/app/evaluate.py is imported in place",
        ),
        (
            traceback(
                "ImportError: cannot import name 'load' from 'peft' (/app/peft/src/peft/__init__.py)",
                f"{SITE}/trl/a.py",
            ),
            "package_conflict",
            "likely",
            "trl expects peft.load",
        ),
        (
            traceback("ImportError: cannot import name 'Net' from 'nets.all' (unknown location)"),
            "program_failed",
            "likely",
            "no __init__.py",
        ),
        (
            traceback(
                "TypeError: _unsloth_step() takes 2 positional arguments but 3 were given",
                f"{SITE}/transformers/trainer.py",
                "<string>",
            ),
            "program_failed",
            "unknown",
            "raised in transformers",
        ),
        (
            traceback("KeyError: 'a'", f"/tmp/pip-install-x1/flash-attn_{'0' * 32}/setup.py"),
            "program_failed",
            "unknown",
            "raised in flash_attn",
        ),
        (
            "WARNING: Retrying (Retry(total=0, connect=None)) after connection broken by 'ProxyError'\n"
            "ERROR: Could not find a version that satisfies the requirement torch (from versions: none)",
            "package_missing",
            "likely",
            "could not read its package index",
        ),
        (
            "ImportError: DLL load failed while importing _C: The specified procedure could not be found.",
            "extension_mismatch",
            "likely",
            "another PyTorch",
        ),
        (
            traceback(
                "ImportError: libroctracer64.so.4: cannot open shared object file",
                f"{SITE}/torch/a.py",
            ),
            "system_library_missing",
            "confirmed",
            "libroctracer64.so.4",
        ),
        (
            traceback(
                "ModuleNotFoundError: No module named 'pyannote.metrics'",
                f"{SITE}/pyannote/audio/a.py",
            ),
            "package_missing",
            "confirmed",
            "pyannote.metrics",
        ),
        (
            "- **Exception Type:** IndexError\n- **Exception Message:** out of range\n\n## Stack Trace\n"
            '  File "/ComfyUI/execution.py", line 7, in execute\n    go()',
            "program_failed",
            "unknown",
            "raised in ComfyUI",
        ),
        (
            "- **Exception Type:** ValueError\n- **Exception Message:** no such node\n",
            "program_failed",
            "unknown",
            "no such node",
        ),
        (
            "job.sh: line 4:  77 Killed  apptainer exec a.sif ./train",
            "host_out_of_memory",
            "likely",
            "killed",
        ),
        (
            "app: kernels.cu:9: void launch(int): Assertion `n > 0' failed.",
            "program_failed",
            "unknown",
            "n > 0",
        ),
        (
            f'  File "{SITE}/torch/_ops.py", line 7, in load_library\n    go()\n'
            "OSError: libtorch_cuda.so: cannot open shared object file",
            "extension_mismatch",
            "likely",
            "libtorch_cuda.so",
        ),
    ],
)
def test_what_is_absent_and_whose_it_is(log, code, confidence, words):
    finding = first(log)
    assert (finding.code, finding.confidence) == (code, confidence)
    assert words in finding._local.summary


def test_an_error_that_a_fallback_follows_is_only_a_warning():
    error = "Error no file named model.safetensors found in directory vae.\n"
    assert first(error).severity == "error"
    assert first(error + "Defaulting to the other format.").severity == "warning"


@pytest.mark.parametrize(("newest", "is_a_mac"), [("2.2.2", True), ("2.4.1", False)])
def test_a_list_of_versions_that_ends_where_intel_macs_do(newest, is_a_mac):
    log = (
        "ERROR: Could not find a version that satisfies the requirement torch==2.6.0 "
        f"(from versions: 2.2.0, {newest})"
    )
    assert ("Intel Mac" in first(log).next_step) == is_a_mac


def test_an_error_that_a_library_caught_is_not_the_cause():
    caught = "Error caught was: No module named 'triton'\n"
    assert all(finding.severity != "error" for finding in explain(caught).findings)
    assert first(caught + traceback("KeyError: 'a'")).code == "program_failed"


LONG_WARNING = (
    f"{SITE}/pyannote/a.py:4: UserWarning: \nNo decoder. The error was:\n\n"
    "Could not load libtorchcodec.\n"
)
NO_FFMPEG = traceback("OSError: libavutil.so.59: cannot open shared object file", f"{SITE}/av/a.py")
PROBED = traceback("ModuleNotFoundError: No module named 'triton'", f"{SITE}/xformers/a.py")


@pytest.mark.parametrize(
    ("harmless", "fatal"),
    [
        (LONG_WARNING, LONG_WARNING + "  warnings.warn(\nCould not load libtorchcodec."),
        (
            LONG_WARNING + NO_FFMPEG + "\n  warnings.warn(",
            LONG_WARNING + "  warnings.warn(\n" + NO_FFMPEG,
        ),
        (PROBED.replace("in work", "in _is_triton_available"), PROBED),
        (f"{OOM}\nIgnoring this choice.", OOM),
    ],
    ids=["long warning", "quoted traceback", "test for a package", "autotuning"],
)
def test_what_only_looks_like_a_failure(harmless, fatal):
    assert all(finding.severity != "error" for finding in explain(harmless).findings)
    assert first(fatal).severity == "error"


def test_torchs_warning_about_an_absent_numpy_is_no_conflict():
    failed = "numpy.core.multiarray failed to import"
    assert "package_conflict" not in codes_in(f"UserWarning: Failed to initialize NumPy: {failed}")
    assert "package_conflict" in codes_in(f"ImportError: {failed}")


@pytest.mark.parametrize("prefix", ["", "[rank1]: "])
@pytest.mark.parametrize(
    ("ending", "raised"),
    [
        ("bdb.BdbQuit", "BdbQuit"),
        ("click.exceptions.Abort", "Abort"),
        ("BadRecipe: no such stage", "BadRecipe"),
        ("Epoch: 3\nKeyError: 'a'", "KeyError"),
        ("    self.Model\nKeyError: 'a'", "KeyError"),
    ],
)
def test_an_exception_of_any_name_is_known_by_its_column(prefix, ending, raised):
    (found,) = tracebacks_in(lines_of(textwrap.indent(traceback(ending), prefix)))
    assert [(one.error.type, len(one.frames)) for one in found.chain] == [(raised, 1)]


def test_an_error_that_a_package_logs_as_it_is_imported_ends_nothing():
    printed = uncaught("TypeError: no version", f"{SITE}/gizmo/native.py", f"{SITE}/gizmo/probe.py")
    logged = f"Gizmo has no kernels: no version\n{printed}Generating\n"
    assert [finding.severity for finding in explain(logged).findings] == ["warning"]
    assert first(f"Starting\n{printed}Generating\n").severity == "error"
    assert first(logged.replace(SITE, "/app")).severity == "error"


@pytest.mark.parametrize("file", ["<template>", "<eval_with_key>.3"])
def test_generated_code_is_not_the_programs_own(file):
    log = uncaught("TypeError: bad operand", "/app/train.py", f"{SITE}/jinja2/environment.py", file)
    assert (first(log).confidence, "own code" in first(log).summary) == ("unknown", False)


def test_pytest_names_the_innermost_frame_after_the_message():
    log = """\
>       return table.column(name)
E       KeyError: 'price'

.venv/lib/python3.11/site-packages/pandas/core/frame.py:12: KeyError
other.py:3: TypeError"""
    (traceback,) = tracebacks_in(lines_of(log))
    assert [(frame.file[-8:], frame.line) for frame in traceback.chain[0].frames] == [
        ("frame.py", 12)
    ]
