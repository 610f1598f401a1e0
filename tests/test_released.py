"""What earlier releases made public is still there."""

import inspect
import json

import pytest

import kernodeck
from kernodeck._model.evidence import Evidence
from kernodeck._model.job import Job
from kernodeck._reports.migrations import details_of
from kernodeck._rules.cause import CAUSES
from tests.strict_facts import dropped
from tests.support import ROOT, check_fake, run

RELEASED = ROOT / "fixtures/reports"
LINES = (RELEASED / "interface-v1.txt").read_text().splitlines()[1:]
WORDS = {name: words.split() for name, words in (line.split(": ") for line in LINES)}


@pytest.mark.parametrize("command", [name for name in WORDS if not name.isdigit()])
def test_each_option(command):
    assert set(WORDS[command]) <= set(run(command, "--help").stdout.split())


def test_each_code_keeps_its_exit_code():
    released = {code: int(name) for name in WORDS if name.isdigit() for code in WORDS[name]}
    assert {code: CAUSES[code].exit_code for code in released} == released


def test_the_api():
    assert {"Finding", "Report", "__version__", "check", "report_schema"} <= set(kernodeck.__all__)
    arguments = "python device device_index timeout host_check all_devices quick checks imports env"
    assert {*arguments.split(), "via", "cwd"} <= set(inspect.signature(kernodeck.check).parameters)


def paths(data, prefix=""):
    """Every key, with those that lead to it."""
    if isinstance(data, list):
        return {path for item in data for path in paths(item, prefix)}
    if isinstance(data, dict):
        below = (paths(value, f"{prefix}{key}.") for key, value in data.items())
        return {f"{prefix}{key}" for key in data}.union(*below)
    return set()


def test_a_new_report_has_the_keys_of_a_released_one():
    released = json.loads((RELEASED / "v1.json").read_text())
    new = check_fake("xpu", matmul="raise RuntimeError").to_dict()
    assert paths(released) <= paths(new)


def test_the_released_trials_of_two_nodes_give_their_verdict():
    text = run("explain", *sorted((RELEASED / "ranks-v1").iterdir())).stdout
    assert "The job failed because of rank 1.  [program_failed]" in text
    assert "at train.py line 56, in loss_of, with ValueError: the batch is empty" in text


@pytest.mark.parametrize(
    ("file", "key", "model"),
    [
        ("v1-gpus-details.json", "evidence", Evidence),
        ("v1-burn-details.json", "evidence", Evidence),
        ("ranks-v1/node1/trial.json", "job", Job),
    ],
)
def test_no_value_of_a_released_file_is_lost(file, key, model):
    saved = details_of(json.loads((RELEASED / file).read_text()))[key]
    assert list(dropped(model, saved)) == []


def test_a_released_batch_gives_the_findings_of_each_target():
    file = RELEASED / "batch/v1-details.json"
    for report in json.loads(file.read_text())["reports"]:
        assert list(dropped(Evidence, details_of(report)["evidence"])) == []
    found = json.loads(run("explain", file, "--json").stdout)["findings"]
    assert [finding["code"] for finding in found] == ["driver_too_old", "torch_missing"]


def test_a_released_report_of_two_gpus_is_judged_again():
    text = run("explain", RELEASED / "v1-gpus-details.json").stdout
    assert "GPU 1 (0000:02:00.0): The product came back as [[5, 4], [10, 8]]" in text
