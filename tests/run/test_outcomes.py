"""Whether a job really worked, and where its time and memory went. Each fault has a healthy twin."""

import json
import re
from xml.etree import ElementTree

import pytest

from fixtures import simgpu
from tests.support import PROGRAMS, TORCH_PYTHON, run, simulator, watch

rig = pytest.mark.rig
OUTCOMES, TRAIN = PROGRAMS / "outcomes.py", PROGRAMS / "train.py"


def slow(*values):
    return pytest.param(*values, marks=rig)


def outcome(command, tmp_path, **more):
    return watch(OUTCOMES, *command.split(), options=["--details"], cwd=tmp_path, **more)


def summary(report):
    return " ".join(finding["summary"] for finding in report["details"]["findings"])


def line_with(words):
    lines = OUTCOMES.read_text().splitlines()
    return f"outcomes.py line {next(n for n, line in enumerate(lines, 1) if words in line)}"


@pytest.mark.parametrize(
    ("command", "codes", "words"),
    [
        ("catches 20", ["no_training"], f"The first, at {line_with('model(inputs)')}"),
        slow("catches 12", [], ""),
        slow("catches_in_its_head", ["no_training"], "20 of 40 forward passes"),
        slow("skips_with_a_frozen_start", ["non_finite_loss"], "no backward()"),
        slow("searches weights", [], ""),
        slow("drops_a_model_whose_step_raised", [], ""),
        slow("slow_closure", ["slow_step"], line_with("The metric's line")),
        slow("drops_the_last_batch 256", ["no_training"], "gave no batch"),
        slow("drops_the_last_batch 64", [], ""),
        slow("only_evaluates", [], ""),
        slow("at_rate 0.5", ["loss_diverged"], "in 20 batches"),
        slow("spikes_in_warm_up", [], ""),
        slow("zeroes never", ["gradients_not_zeroed"], "In 16 steps"),
        slow("zeroes in_place", [], ""),
        slow("zeroes after_four", [], ""),
        slow("gan", [], ""),
        slow("reinforce", [], ""),
        ("last_gradient 0 weights", ["non_finite_weights"], "saved a file after step 21"),
        slow("last_gradient 0", ["non_finite_weights"], "ended after step 21"),
        slow("last_gradient 1 weights", [], ""),
        slow("has_an_infinite_mask", [], ""),
        slow("saves_in_the_background weights", [], ""),
        slow("takes 50 5 0 0 -", ["input_bound"], line_with("The generator's line")),
        slow("takes 0 5 0 50 -", ["slow_step"], line_with("The metric's line")),
        slow("takes 0 5 50 0 weights", ["slow_step"], "saving"),
    ],
)
@pytest.mark.long
def test_what_became_of_the_training(command, codes, words, tmp_path):
    report = outcome(command, tmp_path)
    assert report["codes"] == codes
    assert report["exit_code"] == (9 if "non_finite" in "".join(codes) else 0)
    assert words in summary(report)


@rig
@pytest.mark.parametrize("optimizer", ["fused", "plain"])
def test_a_handled_overflow_is_a_warning_and_the_loss_is_unscaled(optimizer, tmp_path):
    report = outcome(f"overflows_once {optimizer}", tmp_path)
    assert (report["code"], report["codes"]) == ("program_ok", ["non_finite_loss"])
    assert f"last loss {report['program']['losses'][0]['last']}" in report["output"]


SHARDED_SCALER = """
import torch
from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler
scaler, weight = ShardedGradScaler("cpu"), torch.ones(1, requires_grad=True)
scaler.scale(3 * weight.sum()).backward()
scaler.scale(outputs=2 * weight.sum()).backward()
assert weight.grad.item() == 5 * scaler.get_scale() > 5
"""


@rig
def test_the_loss_is_from_before_fsdps_scaler():
    report = watch("-c", SHARDED_SCALER)
    assert report["codes"] == []
    assert [curve["last"] for curve in report["program"]["losses"]] == [3, 2]


@rig
def test_planted_shares_of_time_are_found_within_5_points(tmp_path):
    report = outcome("takes 20 100 50 30 weights", tmp_path)
    shares = {one["phase"]: one["share"] for one in report["program"]["time_shares"]}
    planted = {"forward": 0.5, "save": 0.25, "other": 0.25, "backward": 0, "optimizer_step": 0}
    assert shares == pytest.approx(planted, abs=0.05)
    assert report["codes"] == []


@rig
def test_the_account_is_that_of_the_arithmetic(tmp_path):
    command = ["run", "--python", TORCH_PYTHON, "--output", tmp_path / "report"]
    text = run(*command, "--", OUTCOMES, "of_known_size").stdout
    program = json.loads((tmp_path / "report").read_text())["program"]
    assert {(one["part"], one["dtype"]): one["mib"] for one in program["account"]} == {
        ("weights", "float32"): 4,
        ("weights", "bfloat16"): 8,
        ("gradients", "float32"): 4,
        ("optimizer_state", "float32"): 8,
    }
    assert "training will need at least 24 MiB. That leaves out" in text
    assert re.search(r"Loss +\S{3}  first [\d.]+, last", text)


@rig
@simulator
@pytest.mark.parametrize(
    ("command", "codes"),
    [("multiplies 4", ["gpu_unused"]), ("multiplies 0.3", []), ("counts_beside_a_tensor", [])],
)
@pytest.mark.long
def test_heavy_tensor_work_with_no_model(command, codes, tmp_path):
    assert outcome(command, tmp_path, env=simgpu.variables("healthy"))["codes"] == codes


@rig
@simulator
@pytest.mark.parametrize(("percent", "codes"), [(10, ["slow_step"]), (65, [])])
@pytest.mark.long
def test_the_host_may_only_be_waiting_for_a_busy_gpu(percent, codes, tmp_path):
    env = simgpu.variables("healthy", HEALTH=f"utilization={percent}", STATE=tmp_path)
    report = watch(TRAIN, "--device", "cuda", "--pause", 0.2, env=env)
    assert report["codes"] == codes
    use = {"total_mib": 24576, "others_mib": 0, "utilization_percent": percent}
    assert report["program"]["gpu"] == use


@rig
@simulator
@pytest.mark.parametrize(
    ("arguments", "seen", "step"),
    [
        (["--width", 4_000_000], "The weights take 153 MiB, and the GPU has 100 MiB", "bfloat16"),
        (["--width", 1_400_000], "Training needs 107 MiB before any batch", "bfloat16"),
        (["--batch", 1_000_000], "in the first step", "smaller batch"),
    ],
)
def test_the_step_after_a_lack_of_memory_follows_from_the_account(arguments, seen, step):
    env = simgpu.variables("healthy", MEM_MIB=100)
    (finding,) = watch(TRAIN, "--device", "cuda", *arguments, env=env)["findings"]
    assert finding["code"] == "out_of_memory"
    assert seen in finding["summary"]
    assert step in finding["next_step"]


@rig
@simulator
@pytest.mark.long
def test_a_sweep_gives_the_memory_of_a_sample(tmp_path):
    (tmp_path / "a.py").write_text(
        "import sys, torch\nmodel = torch.nn.Linear(1 << 16, 1, bias=False).cuda()\n"
        "with torch.no_grad(): model.eval()(torch.ones(int(sys.argv[1]), 1 << 16).cuda())"
    )
    options, env = ["--sweep", "n=8,40"], simgpu.variables("healthy")
    sweep = watch(tmp_path / "a.py", "{n}", options=options, env=env)["sweep"]
    assert [row["sample_mib"] for row in sweep] == [None, pytest.approx(0.25, rel=0.02)]


@rig
@pytest.mark.long
def test_diff_compares_the_loss_and_the_time(tmp_path):
    for name, command in {"a": "takes 0 30 0 0 -", "b": "takes 0 30 30 0 weights"}.items():
        watch(OUTCOMES, *command.split(), options=["--trial", name], cwd=tmp_path)
    watch(OUTCOMES, "of_known_size", options=["--trial", "c"], cwd=tmp_path)

    def changed(*trials):
        changes = json.loads(run("diff", *trials, "--json", cwd=tmp_path).stdout)["outcome"]
        return {change["name"] for change in changes}

    assert {"mean_period_s", "forward_percent", "save_percent"} <= changed("a", "b")
    assert not {"last_loss", "weights_mib"} & changed("a", "b")
    assert {"first_loss", "last_loss", "weights_mib", "optimizer_state_mib"} <= changed("a", "c")
    assert "Share of saving" in run("diff", "a", "b", cwd=tmp_path).stdout


@pytest.mark.parametrize(
    ("body", "code"),
    [("print('done')", "not_watched"), ("raise KeyError('batch')", "program_failed")],
)
def test_a_python_that_was_not_watched_is_never_ok(body, code, tmp_path):
    (tmp_path / "a.py").write_text(body)
    command = ["bash", "-c", f"PYTHONPATH=src {TORCH_PYTHON} a.py 2>&1 | tee log"]
    assert watch(*command, cwd=tmp_path)["code"] == code
    junit = run("run", "--format", "junit", "--", *command, cwd=tmp_path).stdout
    marks = [mark.tag for case in ElementTree.XML(junit).iter("testcase") for mark in case]
    assert marks == ["skipped" if code == "not_watched" else "failure"]


@pytest.mark.parametrize("before", [[], ["env"]])
def test_a_pythonpath_on_the_command_line_is_kept_and_watched(before, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src" / "mine.py").write_text("")
    report = watch(*before, "PYTHONPATH=src", TORCH_PYTHON, "-c", "import mine", cwd=tmp_path)
    assert (report["code"], report["codes"]) == ("program_ok", [])


@pytest.mark.parametrize("before", [[], ["python3"]])
def test_a_notebook_is_refused(before, tmp_path):
    (tmp_path / "a.ipynb").write_text('{"cells": [], "metadata": null}')
    result = run("run", "--", *before, "a.ipynb", cwd=tmp_path)
    assert (result.returncode, "is a notebook" in result.stderr) == (2, True)


def test_markdown_has_the_environment():
    text = run("run", "--python", TORCH_PYTHON, "--format", "markdown", "--", "-c", "1/0").stdout
    assert "<summary>Environment</summary>" in text
    assert re.search(r"^torch==2\.", text, re.MULTILINE)


@pytest.mark.parametrize(
    ("name", "text", "rows", "words"),
    [
        ("a.jsonl", '{"id": 1, "error": "CUDA out of memory", "seconds": 0.1}', 1, "only an error"),
        ("a.jsonl", '{"id": 1, "answer": "yes", "error": null}\n{"id": 2, "answer": ""}', 2, None),
        ("a.jsonl", '{"id": 1, "error": 0.25}', 1, None),
        ("a.jsonl", '{"id": 1, "error": "KeyError", "label": "a bug"}', 1, None),
        ("a.csv", "id,a,error\n1,0.5,\n2,,out of memory", 2, "line 3 holds only an error"),
        ("a.csv", "id,a,error\n1,0.5,\n2,0.1,", 2, None),
        ("a.csv", "id,a,b\n1,.1,.2\n2,.3,.4\nTotal,.4,.6", 2, None),
        ("a.csv", "id,a\ntotal,.1\ncat,.3", 2, None),
        ("a.csv", "id,a\nTotal,0", 0, "no rows"),
    ],
)
def test_rows_that_are_no_results(name, text, rows, words, tmp_path):
    program = ["-c", f"open({name!r}, 'w').write({text!r})"]
    report = watch(*program, options=["--outputs", name], cwd=tmp_path)
    assert report["outputs"]["rows"] == rows
    assert report["codes"] == (["outputs_invalid"] if words else [])
    assert all(words in finding["summary"] for finding in report["findings"])


@pytest.mark.parametrize(("program", "code"), [("0", "outputs_invalid"), ("write()", "program_ok")])
def test_outputs_must_be_this_runs(program, code, tmp_path):
    (tmp_path / "a.csv").write_text("id,a\n1,.5")
    source = f"write = lambda: open('a.csv', 'w').write('id,a\\n1,.5')\n{program}"
    assert watch("-c", source, options=["--outputs", "a.csv"], cwd=tmp_path)["code"] == code
