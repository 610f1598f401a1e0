"""Trial folders, and `kernodeck diff`."""

import json
import signal
import subprocess
import sys

import pytest

from tests.support import KERNODECK, PROGRAMS, ROOT, alive, eventually, run, valid, watch

TRAIN = PROGRAMS / "train.py"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_trial_is_readable_after_the_end_of_kernodeck(number, tmp_path):
    (tmp_path / "a.py").write_text(
        "import os, time\ntry:\n    print(os.getpid()); time.sleep(100)\nfinally: open('saved', 'w')"
    )
    parent = subprocess.Popen(
        [KERNODECK, "run", "--python", sys.executable, "--trial", "trial", "--", "a.py"],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    pid = int(parent.stdout.readline())
    assert eventually(lambda: str(pid) in (tmp_path / "trial/log.txt").read_text())
    parent.send_signal(number)
    parent.communicate(timeout=60)
    assert eventually(lambda: not alive(pid))
    trial = json.loads((tmp_path / "trial/trial.json").read_text())
    assert (trial["code"], trial["finished"]) == ("interrupted", number == signal.SIGINT)
    assert (tmp_path / "saved").exists() == (number == signal.SIGINT)


@pytest.mark.rig
def test_trials_and_their_difference(tmp_path):
    def trial(name, *arguments):
        return watch(
            TRAIN, "--api-key", "hunter2-secret", *arguments, options=["--trial", tmp_path / name]
        )

    def difference(*names):
        return valid(
            json.loads(run("diff", *(tmp_path / name for name in names), "--json").stdout),
            "difference",
        )

    trial("a", "--batch", 4)
    trial("b", "--batch", 4, "--fault", "dtype")
    trial("c", "--batch", 8, "--fault", "dtype")
    kept = json.loads((tmp_path / "b/trial.json").read_text())
    assert kept["details"]["command"][1:3] == ["--api-key", "***"]
    assert kept["details"]["trace"][0] == "Traceback (most recent call last):"
    assert not any("hunter2" in path.read_text() for path in tmp_path.glob("*/*"))
    assert str(ROOT) not in (tmp_path / "b/report.json").read_text()
    one = difference("a", "b")
    assert (len(one["changes"]), one["more_than_one_change"]) == (1, False)
    assert one["outcome"][0] == {"name": "code", "before": "program_ok", "after": "dtype_mismatch"}
    assert "More than one thing changed (2)" in run("diff", tmp_path / "a", tmp_path / "c").stdout
    assert "[dtype_mismatch]" in run("explain", tmp_path / "b").stdout
    again = run("run", "--trial", tmp_path / "a", "--", TRAIN)
    assert (again.returncode, "exists" in again.stderr) == (2, True)


def test_what_counts_as_a_change(tmp_path):
    def trial(name, source, options, arguments):
        (tmp_path / "job.py").write_text(source)
        options = ["--trial", name, *options.split()]
        watch("-m", "job", *arguments.split(), options=options, python=sys.executable, cwd=tmp_path)

    trial("a", "", "--env BATCH=8", "--lr 1 --eos-token a --same -1")
    trial("b", "1 / 0", "--env BATCH=64 --sync", "--same -1 --eos-token b --lr 1")
    found = json.loads(run("diff", "a", "b", "--json", "--details", cwd=tmp_path).stdout)
    assert [change["name"] for change in found["changes"]] == [
        "script",
        "--sync",
        "argument",
        "BATCH",
    ]
    assert found["changes"][2]["after"] == "--eos-token b"
    assert found["outcome"][-1]["after"] == "ZeroDivisionError: division by zero"


def test_a_trial_of_every_released_format_opens():
    for folder in (ROOT / "fixtures/reports").glob("trial-*"):
        assert "dtype_mismatch" in run("diff", folder, ROOT / "fixtures/reports/v1.json").stdout
        assert "[dtype_mismatch]" in run("explain", folder).stdout
    assert folder.name == "trial-v1"
