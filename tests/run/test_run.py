"""Real programs under `kernodeck run`."""

import json
import os
import subprocess
import sys

import pytest

from fixtures import simgpu
from fixtures.environments import python_of
from tests.support import PROGRAMS, TORCH_PYTHON, run, simulator, watch
from tests.terminal import on_a_terminal

TRAIN = PROGRAMS / "train.py"


def on_gpu(*argv, options=(), **settings):
    return watch(
        TRAIN,
        "--device",
        "cuda",
        *argv,
        options=options,
        env=simgpu.variables("healthy", **settings),
    )


def phases(report):
    return {phase["name"]: phase["finished"] for phase in report["program"]["phases"]}


def test_a_healthy_program_earns_nothing_and_computes_the_same(tmp_path):
    plain = subprocess.check_output([TORCH_PYTHON, TRAIN], text=True, timeout=120)
    report = watch(TRAIN, "--save", tmp_path / "weights")
    assert (report["code"], report["codes"], report["output"]) == ("program_ok", [], plain)
    steps = dict.fromkeys(("range:prepare", "forward", "backward", "optimizer_step"), 24)
    assert phases(report) == {"import": 1, "to_device": 1, "save": 1, **steps}
    assert report["program"]["inputs"] == [{"shape": [4, 8], "dtype": "float32", "device": "cpu"}]


@pytest.mark.rig
@pytest.mark.parametrize(
    ("fault", "code", "finding", "status", "inside"),
    [
        ("dtype", "dtype_mismatch", None, 1, "forward"),
        ("nan", "non_finite_loss", None, 0, None),
        ("crash", "program_crash", None, None, "range:prepare"),
        ("stall", "program_stalled", None, None, "range:prepare"),
        ("leak", "program_ok", "memory_growth", 0, None),
        ("no-step", "program_ok", "parameters_not_updated", 0, None),
    ],
)
def test_a_fault_on_the_cpu(fault, code, finding, status, inside):
    report = watch(TRAIN, "--fault", fault, options=["--stall", 10, "--details"])
    program = report["program"]
    assert (report["code"], report["codes"]) == (code, [finding or code])
    assert (program["exit_status"], program["failed_in"]) == (status, inside)
    if status is None:
        assert (program["last_finished"], program["steps"], phases(report)["forward"]) == (
            "optimizer_step",
            3,
            3,
        )
        assert str(TRAIN) in [frame["file"] for frame in report["details"]["stack"]]


@pytest.mark.parametrize(
    ("sparse", "row", "rate", "codes"),
    [(False, 99, 0.1, []), (True, 99, 0.1, []), (False, 0, 0, ["parameters_not_updated"])],
)
@pytest.mark.rig
@pytest.mark.long
def test_an_embeddings_unused_rows_prove_nothing(sparse, row, rate, codes, tmp_path):
    (tmp_path / "a.py").write_text(
        f"import torch\ntable = torch.nn.Embedding(100, 16, sparse={sparse})\n"
        f"optimizer = torch.optim.SGD(table.parameters(), lr={rate})\n"
        f"for _ in range(3): table(torch.tensor([{row}])).sum().backward(); optimizer.step()"
    )
    assert watch(tmp_path / "a.py")["codes"] == codes


@simulator
@pytest.mark.rig
def test_a_healthy_program_on_the_gpu():
    report = on_gpu(options=["--sync"])
    assert (report["codes"], report["program"]["synchronized"]) == ([], True)
    assert report["program"]["memory"][-1]["reserved_mib"] > 0


@simulator
@pytest.mark.parametrize(
    ("arguments", "memory_mib", "code", "words"),
    [
        (["--fault", "device"], 999, "device_mismatch", "inputs were float32 on cpu"),
        (["--fault", "late-mask"], 999, "mask_set_too_late", "had no effect"),
        (["--fault", "fork"], 999, "fork_after_cuda", "forked"),
        (["--fault", "leak"], 999, "memory_growth", "Allocated GPU memory"),
        (["--fault", "leak"], 100, "out_of_memory", "after growing"),
    ],
)
@pytest.mark.rig
def test_a_fault_on_the_gpu(arguments, memory_mib, code, words):
    finding = on_gpu(*arguments, MEM_MIB=memory_mib)["findings"][0]
    assert finding["code"] == code
    assert words in finding["summary"]


@pytest.mark.rig
@simulator
def test_a_fault_below_the_program_is_settled_by_a_check():
    report = watch(TRAIN, "--device", "cuda", env=simgpu.variables("old-driver"))
    assert (report["code"], report["program"]["exit_status"]) == ("driver_too_old", 1)
    assert "+cu126" in report["findings"][0]["fix"]


@simulator
@pytest.mark.rig
def test_watching_starts_no_cuda(tmp_path):
    (tmp_path / "a.py").write_text(
        "import os, torch\nos.environ['CUDA_VISIBLE_DEVICES'] = ''\ntorch.nn.Linear(1, 1)(torch.ones(1))"
    )
    report = watch(tmp_path / "a.py", options=["--sync"], env=simgpu.variables("healthy", TRACE=1))
    assert ("[simgpu]" in report["output"], report["program"]["synchronized"]) == (False, False)
    assert report["codes"] == [
        "gpu_unused",
        "inference_in_training_mode",
        "inference_with_gradients",
    ]


@pytest.mark.rig
@pytest.mark.parametrize(
    ("content", "words"), [(None, "Correct the path"), ("version https://git-lfs", "git lfs pull")]
)
def test_weights_that_cannot_be_read(content, words, tmp_path):
    if content:
        (tmp_path / "Canary.pt").write_text(content)
    report = watch(TRAIN, "--weights", tmp_path / "Canary.pt")
    assert (report["code"], words in report["findings"][0]["fix"]) == ("weights_unreadable", True)
    assert "Canary" not in json.dumps({**report, "output": ""})


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ("raise RuntimeError('unable to write to file </torch_1_2>')", "shm_too_small"),
        ("raise RuntimeError('operator torchvision::nms does not exist')", "extension_mismatch"),
        ("print('cuda available: False'); raise KeyError('lr')", "program_failed"),
        ("import torch", "torch_missing"),
        ("def broken(:", "program_failed"),
    ],
)
def test_other_errors(source, code, tmp_path):
    (tmp_path / "a.py").write_text(source)
    assert watch(tmp_path / "a.py", python=sys.executable)["code"] == code


SCRIPTED = """
class Model(torch.nn.Module):
    def forward(self, a):
        with torch.autograd.profiler.record_function("own"):
            torch.autograd.backward([a.sum()])
            return a + 1
torch.jit.script(Model())(torch.ones(1, requires_grad=True))
"""
TWO_OPTIMIZERS = """
a, b = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)
optimizers = [torch.optim.SGD(part.parameters(), lr=0.1) for part in (a, b)]
for _ in range(4):
    b(a(torch.ones(2)){}).sum().backward()
    [(optimizer.step(), optimizer.zero_grad()) for optimizer in optimizers]
"""
HANDLED = "try: torch.load('none.pt')\nexcept OSError: pass\nopen('data.csv')"
THREAD = "import threading\nthreading.Thread(target=lambda: torch.eye(2) @ torch.eye(2).double()).start()"
SCALED = """
model, scaler = torch.nn.Linear(2, 1), torch.amp.GradScaler("cpu")
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(9):
    optimizer.zero_grad()
    scaler.scale(model(torch.ones(2)).sum() / (step != 2)).backward()
    scaler.step(optimizer); scaler.update()
"""
OTHER_SHAPE = "torch.nn.Linear(1, 1).load_state_dict(torch.nn.Linear(2, 2).state_dict())"
WHOLE_MODEL = "torch.save(torch.nn.Linear(1, 1), 'm.pt'); torch.load('m.pt')"


@pytest.mark.parametrize(
    ("source", "code", "findings", "advice"),
    [
        (SCRIPTED, "program_ok", [], ""),
        (TWO_OPTIMIZERS.format(""), "program_ok", [], ""),
        (TWO_OPTIMIZERS.format(".detach()"), "program_ok", ["parameters_not_updated"], ""),
        (SCALED, "program_ok", ["non_finite_loss"], "--locate"),
        (HANDLED, "program_failed", ["program_failed"], ""),
        (THREAD, "program_ok", ["dtype_mismatch"], ""),
        (OTHER_SHAPE, "weights_unreadable", ["weights_unreadable"], "Build the model"),
        (WHOLE_MODEL, "weights_unreadable", ["weights_unreadable"], "state_dict"),
    ],
    ids=[
        "scripted",
        "gan",
        "idle half",
        "scaled",
        "handled",
        "thread",
        "other shape",
        "whole model",
    ],
)
@pytest.mark.rig
@pytest.mark.long
def test_everyday_programs(source, code, findings, advice, tmp_path):
    (tmp_path / "a.py").write_text(f"import torch\n{source}")
    report = watch("a.py", cwd=tmp_path)
    assert (report["code"], report["codes"]) == (code, findings)
    assert all(advice in finding["fix"] for finding in report["findings"])


@pytest.mark.parametrize(
    ("at_exit", "warning"), [("os.abort", "program_crash"), ("time.sleep, 100", "program_stalled")]
)
@pytest.mark.rig
def test_a_bad_shutdown_does_not_hide_the_first_error(at_exit, warning, tmp_path):
    (tmp_path / "a.py").write_text(
        f"import atexit, os, time, torch\natexit.register({at_exit})\n"
        "torch.nn.Linear(2, 2)(torch.eye(2).double())"
    )
    report = watch(tmp_path / "a.py", options=["--stall", 5])
    assert (report["code"], report["program"]["failed_in"]) == ("dtype_mismatch", "forward")
    assert [(f["code"], f["severity"]) for f in report["findings"][1:]] == [(warning, "warning")]


def test_an_error_that_is_only_in_the_output_is_not_certain(tmp_path):
    (tmp_path / "a.py").write_text("print('CUDA out of memory.'); exit('too inaccurate')")
    (finding,) = watch(tmp_path / "a.py", python=sys.executable)["findings"]
    assert (finding["confidence"], "weights" in finding["summary"]) == ("likely", False)


@pytest.mark.rig
def test_a_terminal_stays_a_terminal_and_output_is_progress(tmp_path):
    (tmp_path / "a.py").write_text(
        "import sys, time\nfor _ in range(8): print(sys.stdout.isatty()); time.sleep(0.4)"
    )
    screen = on_a_terminal("run", "--python", sys.executable, "--stall", 2, "--", tmp_path / "a.py")
    assert (screen.count("True\r\n"), "[program_ok]" in screen) == (8, True)


@pytest.mark.rig
def test_the_error_of_a_spawned_loader_worker_is_the_programs(tmp_path):
    (tmp_path / "a.py").write_text(
        "import torch\ndef collate(rows): open('image.jpg')\nif __name__ == '__main__':\n"
        "    how = dict(collate_fn=collate, num_workers=1, multiprocessing_context='spawn')\n"
        "    print(list(torch.utils.data.DataLoader(range(4), 2, **how)))"
    )
    report = watch(tmp_path / "a.py", options=["--details"])
    assert (report["codes"], report["ranks"]) == (["program_failed"], [])
    assert "image.jpg" in report["details"]["findings"][0]["summary"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["--", "missing.py"],
        ["--", "no-such-command"],
        ["--", PROGRAMS],
        ["--", "-m"],
        ["--stall", "0", "--", TRAIN],
        ["--dim", "3", "--", TRAIN],
        ["--sweep", "batch=1,2", "--", TRAIN],
        ["--sweep", "batch=1,2,...", "--", TRAIN, "{batch}"],
        ["--outputs", TRAIN, "--resume-check", "--", TRAIN],
        ["--outputs", "x", "--inputs", "missing", "--", TRAIN],
    ],
)
def test_bad_usage(arguments):
    result = run("run", *arguments)
    assert (result.returncode, result.stdout, "Error: " in result.stderr) == (2, "", True)


@pytest.mark.rig
@pytest.mark.parametrize(
    ("environment", "argv", "expected"),
    [
        ("cuda", ["compiled.py", "inductor"], {"backward": 6, "optimizer_step": 6}),
        ("numpy2", ["compiled.py", "aot_eager"], {"backward": 6, "optimizer_step": 6}),
        ("oldest", ["train.py"], {"forward": 24, "backward": 24, "optimizer_step": 24}),
        ("newest", ["train.py"], {"forward": 24, "backward": 24, "optimizer_step": 24}),
        ("models", ["hugging_face.py", "infer", "model"], {"load_weights": 1, "forward": 5}),
        (
            "models",
            ["hugging_face.py", "train", "model"],
            {"forward": 6, "backward": 6, "optimizer_step": 6},
        ),
        ("models", ["hugging_face.py", "lora", "model"], {"backward": 48, "optimizer_step": 24}),
    ],
)
@pytest.mark.long
def test_other_peoples_loops_run_unchanged(environment, argv, expected, tmp_path):
    python, argv = python_of(environment), [PROGRAMS / argv[0], *argv[1:]]
    options = {
        "cwd": tmp_path,
        "env": {**os.environ, "HF_HUB_OFFLINE": "1", "TMPDIR": str(tmp_path)},
        "timeout": 400,
    }
    report = watch(*argv, python=python, **options)
    plain = subprocess.check_output([python, *argv], text=True, **options)
    assert plain.splitlines()[-1] in report["output"].splitlines()
    assert (report["codes"], {name: phases(report).get(name) for name in expected}) == (
        [],
        expected,
    )
