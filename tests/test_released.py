"""What the first release made public is still there."""

import inspect
import json

import pytest

import kernodeck
from kernodeck._rules.cause import CAUSES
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
