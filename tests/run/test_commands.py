"""What `run` starts, what it says of the parts that it cannot watch, and faults that raise nothing."""

import json
import os
import py_compile
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from fixtures import simgpu
from tests.support import (
    KERNODECK,
    PROGRAMS,
    TORCH_PYTHON,
    eventually,
    run,
    script,
    simulator,
    watch,
)

rig = pytest.mark.rig
MISTAKES, TRAIN = PROGRAMS / "mistakes.py", PROGRAMS / "train.py"
ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
PRINTS_AND_EXITS = "import sys\ntry: {}[1]\nexcept KeyError as error: print(error); sys.exit(1)"
CARELESS_LAUNCHER = """
import os, subprocess, sys
for rank, source in enumerate(["", "1 / 0"]):
    variables = {**os.environ, "RANK": str(rank), "WORLD_SIZE": "2"}
    subprocess.run([sys.executable, "-c", source], env=variables)
"""


def light(*argv, options=(), **more):
    return watch(*argv, options=["--details", *options], python=sys.executable, **more)


def summary(report):
    return report["details"]["findings"][0]["summary"]


@rig
@pytest.mark.parametrize(
    "argv",
    [
        ["python", "a.py"],
        [sys.executable, "a.py"],
        ["a.pyc"],
        ["./job.sh"],
        ["sh", "job.sh"],
        ["tool"],
    ],
    ids=lambda argv: os.path.basename(argv[0]),
)
def test_any_command_is_watched(argv, tmp_path):
    (tmp_path / "a.py").write_text("raise KeyError('lr')")
    py_compile.compile(tmp_path / "a.py", tmp_path / "a.pyc")
    script(tmp_path / "job.sh", "python a.py")
    script(tmp_path / "tool", "exec python a.py")
    report = light(*argv, cwd=tmp_path)
    assert (report["codes"], report["program"]["error_type"]) == (["program_failed"], "KeyError")


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("python a.py | cat", "program_failed", "KeyError"),
        (f"python -c '{PRINTS_AND_EXITS}' | cat; python -c ''", "program_ok", None),
        ("python exits.py | cat", "program_failed", "KeyError"),
        ("python launcher.py", "program_failed", "Rank 1 failed"),
        ("python -c ''; true", "program_ok", None),
        ("python -c 'import apex'; python -c ''", "program_ok", None),
        ("python -c 'import apex'; python -c ''; exit 5", "program_failed", "status 5"),
        ("python -I -c 'import time; time.sleep(1.5)'", "not_watched", "-I"),
        ("PYTHONPATH=. python -c 'import time; time.sleep(1.5)'", "not_watched", "PYTHONPATH"),
        (f"python -c \"import os; os.system('echo {ECC}'); 1 / 0\"", "program_failed", "Zero"),
        (
            f"echo '{ECC}'; python -c 'raise RuntimeError(\"CUDA error: unknown error\")'",
            "ecc_error",
            "",
        ),
    ],
    ids=[
        "hidden by a pipe",
        "a test",
        "printed and hidden",
        "a careless launcher",
        "no torch",
        "a trial import",
        "its own status",
        "-I",
        "no path",
        "a survived line",
        "a linked line",
    ],
)
def test_a_shell_script(line, code, words, tmp_path):
    (tmp_path / "a.py").write_text("raise KeyError('lr')")
    (tmp_path / "exits.py").write_text(PRINTS_AND_EXITS)
    (tmp_path / "launcher.py").write_text(CARELESS_LAUNCHER)
    report = light("sh", "-c", line, cwd=tmp_path)
    assert report["code"] == code
    assert report["codes"] == [] if words is None else words in summary(report)


@pytest.mark.parametrize(("asked", "status"), [(-1, 255), (-9, 247), (256, 0)])
def test_a_hidden_exit_status_is_the_one_that_the_system_gives(asked, status, tmp_path):
    (tmp_path / "a.py").write_text(PRINTS_AND_EXITS.replace("exit(1)", f"exit({asked})"))
    report = light("sh", "-c", "python a.py | cat", cwd=tmp_path)
    assert report["codes"] == (["program_failed"] if status else [])
    for process in report["details"]["job"]["processes"]:
        assert (process["program"]["exit_status"], process["program"]["signal"]) == (status, None)


def test_a_worker_of_torch_compile_is_not_missed():
    worker = "torch/_inductor/compile_worker/__main__.py"
    line = f"python -c ''; PYTHONPATH=. python -c 'import time; time.sleep(1.5)' {worker}"
    assert light("sh", "-c", line)["codes"] == []


def test_the_exit_status_can_be_kept():
    assert run("run", "--keep-exit-status", "--", "sh", "-c", "exit 42").returncode == 42


def test_a_missing_python_is_the_interpreters_fault():
    assert watch(TRAIN, python="/no/such/python")["exit_code"] == 3


def test_no_temporary_folder_is_a_clear_error():
    code = "import tempfile, kernodeck._cli as cli; tempfile.tempdir = '/no/such'; cli.main()"
    argv = [sys.executable, "-c", code, "run", "--", "true"]
    result = subprocess.run(argv, capture_output=True, text=True, timeout=60)
    assert (result.returncode, "Set TMPDIR" in result.stderr) == (2, True)


def test_a_sweep_shares_only_numbers():
    report = watch("true", "{k}", options=["--sweep", "k=1e-3,Canary"], python=sys.executable)
    assert [row["value"] for row in report["sweep"]] == ["1e-3", None]


@rig
def test_a_fault_in_a_hook_does_not_reach_the_program(tmp_path):
    (tmp_path / "a.py").write_text(
        "import torch\nclass Odd(torch.nn.Linear):\n"
        "    def parameters(self): return iter([object()])\nprint(Odd(1, 3)(torch.ones(1)).shape)"
    )
    report = watch(tmp_path / "a.py")
    assert (report["output"], report["codes"]) == ("torch.Size([3])\n", ["not_watched"])


@rig
@pytest.mark.parametrize(
    ("mistake", "options", "codes", "words"),
    [
        ("two-passes", [], [], []),
        ("skips", [], ["non_finite_loss"], ["34 of its 40"]),
        ("slow-data", [], ["input_bound"], ["DataLoader"]),
        ("log", ["--locate"], ["non_finite_loss"], ["aten.log", "1 (Logarithm)", "line 18"]),
        ("root", ["--locate"], ["non_finite_loss"], ["SqrtBackward", "line 40"]),
    ],
)
def test_a_mistake_that_raises_nothing(mistake, options, codes, words):
    report = watch(MISTAKES, mistake, options=["--details", *options])
    assert report["codes"] == codes
    assert all(word in summary(report) for word in words)
    if mistake == "skips":
        command = report["details"]["findings"][0]["command"]
        assert command == f"kernodeck run --locate --python {TORCH_PYTHON} -- {MISTAKES} skips"


@rig
def test_a_hung_main_thread_behind_a_thread_that_logs(tmp_path):
    (tmp_path / "a.py").write_text(
        "import sys, threading, time, torch\n"
        "def log():\n    while True: print('alive'); time.sleep(0.2)\n"
        "threading.Thread(target=log, daemon=True).start()\n"
        "with torch.no_grad(): torch.nn.Linear(1, 1).eval()(torch.ones(1))\nsys.stdin.read()"
    )
    argv = [KERNODECK, "run", "--python", TORCH_PYTHON, "--json", "--stall=3", "--", "a.py"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(argv, cwd=tmp_path, text=True, **pipes) as parent:
        warning = next(
            line
            for _, line in zip(range(2000), parent.stderr, strict=False)
            if "kernodeck:" in line
        )
        report = json.loads(parent.communicate(timeout=120)[0])
    assert "a.py line 6" in warning
    assert [(f["code"], f["severity"]) for f in report["findings"]] == [
        ("program_stalled", "warning")
    ]


@simulator
@rig
@pytest.mark.parametrize(
    ("scenario", "options", "exit_code", "codes", "words"),
    [
        ("healthy", [], 0, ["gpu_unused"], "own choice"),
        ("old-driver", ["--require-gpu"], 9, ["gpu_unused", "driver_too_old"], "driver"),
    ],
)
def test_a_gpu_that_was_not_used(scenario, options, exit_code, codes, words):
    report = watch(TRAIN, options=["--details", *options], env=simgpu.variables(scenario))
    assert (report["exit_code"], report["codes"]) == (exit_code, codes)
    assert words in summary(report)


@simulator
@rig
def test_a_gpu_that_others_have_filled_is_not_the_programs_fault(tmp_path):
    (tmp_path / "a.py").write_text("import torch; torch.nn.Linear(2, 2).to('cuda')")
    report = watch(tmp_path / "a.py", env=simgpu.variables("oom-context"))
    assert (report["code"], report["blame"]) == ("out_of_memory", "host")
    assert "MiB are free" in report["findings"][0]["summary"]


@simulator
@rig
def test_locate_names_the_line_that_holds_the_memory():
    argv, env = (TRAIN, "--device=cuda", "--fault=leak"), simgpu.variables("healthy", MEM_MIB=100)
    report = watch(*argv, options=["--locate", "--details"], env=env)
    assert (report["code"], report["blame"]) == ("out_of_memory", "program")
    assert "68 MiB in 17 tensors from train.py line 67" in summary(report)


@simulator
@rig
@pytest.mark.parametrize(("fault", "blame"), [("", "program"), ("gemm=nan", "hardware")])
def test_a_nan_is_the_programs_or_the_cards(fault, blame):
    argv = (TRAIN, "--device=cuda", "--fault=" if fault else "--fault=nan")
    report = watch(*argv, env=simgpu.variables("healthy", FAULT=fault))
    assert (report["blame"], "non_finite_loss" in report["codes"]) == (blame, True)


@simulator
@rig
def test_the_follow_up_check_can_be_interrupted(tmp_path):
    (tmp_path / "a.py").write_text("import torch; torch.nn.Linear(1, 1)(torch.ones(1))")
    env = {**os.environ, **simgpu.variables("healthy", FAULT="init=hang")}
    argv = [KERNODECK, "run", "--python", TORCH_PYTHON, "--json", "--", tmp_path / "a.py"]
    parent = psutil.Popen(argv, env=env, stdout=subprocess.PIPE)

    def is_a_check(child):
        with suppress(psutil.Error):  # The job's own processes have ended by then.
            return "-c" in child.cmdline()[1:2] and "python" in child.name()

    assert eventually(lambda: any(map(is_a_check, parent.children())), 120)
    parent.send_signal(signal.SIGTERM)
    assert json.loads(parent.communicate(timeout=20)[0])["code"] == "interrupted"


@pytest.mark.rig
def test_a_missing_main_guard_is_not_a_lack_of_ram(tmp_path):
    (tmp_path / "t.py").write_text(
        "import torch\n"
        "list(torch.utils.data.DataLoader(range(4), num_workers=1, multiprocessing_context='spawn'))\n"
    )
    assert watch(tmp_path / "t.py")["code"] == "spawn_failed"
