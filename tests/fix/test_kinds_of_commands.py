"""Commands whose failure is not simply an exception at the top, and projects of several files."""

import os
import shutil
import subprocess
import sysconfig

import pytest

from tests.fix.support import App

pytestmark = pytest.mark.rig
BOTH = {"hub": "1.1", "util": "1.0"}


@pytest.fixture
def app(make_venv, tmp_path, dated, pip):
    return App(make_venv(), tmp_path, dated, pip)


READS = "import sys, mixed\nfor line in sys.stdin: mixed.fit()"


def test_each_trial_reads_the_input_file_again(app):
    (app.home / "input").write_text("a line\n")
    with (app.home / "input").open() as app.stdin:
        result = app.has("mixed==1.0", script=READS).mend()
    assert (result["outcome"], result["new"]) == ("fixed", BOTH)


def test_it_says_that_no_trial_got_the_piped_input(app):
    app.stdin = subprocess.PIPE
    said = app.has("mixed==1.0", script=READS).mend()["said"]
    assert "Input from a pipe cannot be given again" in said.partition("Saving")[0]
    assert "It was tried without input" in said.partition("Fixed")[2]


@pytest.mark.parametrize("kind", ["threading.Thread", "multiprocessing.Process"])
@pytest.mark.parametrize("first", ["import mixed", "pass"])
def test_a_part_that_dies_of_its_packages_is_mended_though_the_status_is_0(app, kind, first):
    script = (
        f"import threading, multiprocessing; {first}\n"
        "def work():\n    import mixed\n    mixed.fit()\n"
        f"part = {kind}(target=work); part.start(); part.join()"
    )
    result = app.has("mixed==1.0", script=script).mend()
    assert (result["outcome"], result["new"], result["after"]["findings"]) == ("fixed", BOTH, [])


@pytest.mark.parametrize(
    "tests",
    [
        "import mixed\ndef test_it(): mixed.fit()",
        "def test_it():\n    import mixed\n    mixed.fit()",
    ],
    ids=["while collecting", "inside a test"],
)
@pytest.mark.parametrize("runner", ["pytest", "unittest"])
def test_a_test_runner_only_prints_the_exceptions(app, runner, tests):
    for name in ("pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments", "py.py"):
        source = os.path.join(sysconfig.get_path("purelib"), name)
        (shutil.copytree if os.path.isdir(source) else shutil.copy)(source, app.site / name)
    if runner == "unittest":
        tests += "\nimport unittest\nclass T(unittest.TestCase):\n    def test(self): test_it()"
    (app.home / "test_app.py").write_text(tests)
    result = app.has("mixed==1.0", script="").mend(command=("-m", runner, "-q", "test_app.py"))
    assert (result["outcome"], result["new"]) == ("fixed", BOTH), result["said"]


def test_a_server_may_indent_what_it_says(app):
    script = "import late, time\nlate.fit(); print(' * Serving'); time.sleep(600)"
    assert app.has("late==1.0", script=script).mend("--run-for=3")["outcome"] == "fixed"


def test_a_constraint_is_a_pin_of_the_project(app):
    (app.home / "requirements.txt").write_text("-c limits.txt\nmodel\n")
    (app.home / "limits.txt").write_text("hub>=2\n")
    assert app.has("model==1.0", script="import model").mend()["new"] == {"model": "2.0"}


def test_a_checkout_that_bars_the_way_is_named(app):
    app.add("mine", "1.0", {"mine.py": "import model"}, ["model==1.0", "hub>=2"])
    url = '{"url": "file:///mine", "dir_info": {"editable": true}}'
    (app.site / "mine-1.0.dist-info/direct_url.json").write_text(url)
    result = app.has("model==1.0", script="import mine").mend()
    assert "your mine needs model==1.0: relax that" in result["said"]
    assert app.is_unchanged


def test_a_command_that_uses_up_its_bad_input_proves_nothing(app):
    for name in ("a", "b"):
        (app.home / f"{name}.job").touch()
    script = "import glob, os, late\nfor job in glob.glob('*.job')[:1]: os.remove(job); late.fit()"
    result = app.has("late==1.0", script=script).mend()
    assert (result["outcome"], app.is_unchanged) == ("failed", True)
    assert "did not fail a second time" in result["said"]


def test_a_file_that_torch_refuses_is_never_a_reason_to_go_back(app):
    refuses = (
        "import pickle; raise pickle.UnpicklingError('Weights only load failed: weights_only')"
    )
    app.add("model", "1.0", {"model/__init__.py": f"def fit(): {refuses}"}, ["hub"])
    result = app.has(script="import model\nmodel.fit()").mend()
    assert (result["new"], {kind for kind, _ in result["trials"]}) == (
        {"model": "2.0"},
        {"forward"},
    )


def test_the_environment_does_not_seem_unpacked_afterwards(app):
    record = app.prefix / "bin/activate"
    app.has("legacy==1.0", script="import legacy")
    before = record.stat().st_ctime_ns
    assert app.mend()["outcome"] == "fixed"
    assert record.stat().st_ctime_ns == before


def test_of_two_changes_that_reach_the_programs_own_bug_it_keeps_the_pin(app):
    (app.home / "requirements.txt").write_text("model==1.0\n")
    result = app.has("model==1.0", script="import model\nmodel.fit(1)").mend()
    assert ("forward", "later") in result["trials"] or ("known", "later") in result["trials"]
    assert (result["outcome"], list(result["new"])) == ("next_fault", ["hub"])
