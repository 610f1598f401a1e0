"""Under `run`, the environment at hand turns a package's error into versions and one command."""

import json
import shlex

import pytest

from tests.support import run, watch

OLD_HUB = {"huggingface_hub-0.9.0": ("", "")}
WANTS_HUB = "huggingface-hub>=0.20"


def install(environment, packages):
    (site,) = environment.glob("lib/*/site-packages")
    for release, (source, requirement) in packages.items():
        name = release.partition("-")[0]
        (site / name).mkdir()
        (site / name / "__init__.py").write_text(source)
        (site / f"{release}.dist-info").mkdir()
        (site / f"{release}.dist-info/METADATA").write_text(f"Requires-Dist: {requirement}\n")


@pytest.fixture
def verdict(make_venv, tmp_path):
    def of(packages, source):
        environment = make_venv()
        install(environment, {"pip-24.0": ("", ""), **packages})
        (tmp_path / "a.py").write_text(source)
        report = watch(tmp_path / "a.py", python=environment, options=["--details"])
        local = report.pop("details")["findings"][0]
        assert "canary" not in json.dumps({**report, "output": ""})
        command = shlex.split(local["command"] or "")
        if command:
            assert command[:4] == [str(environment / "bin/python"), "-m", "pip", "install"]
        return report["code"], report["findings"][0]["confidence"], local["summary"], command[4:]

    return of


def test_a_missing_package(verdict):
    code, confidence, _, pins = verdict({}, "import cv2")
    assert (code, confidence, pins) == ("package_missing", "confirmed", ["opencv-python"])


NEW_HUB = {"huggingface_hub-0.30.1": ("", "")}
REMOVED = "from huggingface_hub import cached_download"


def test_a_part_that_a_known_release_removed(verdict):
    caller = {"diffusers-0.25.0": (REMOVED, WANTS_HUB)}
    code, confidence, summary, pins = verdict({**NEW_HUB, **caller}, "import diffusers")
    assert (code, confidence) == ("package_conflict", "confirmed")
    assert pins == ["huggingface-hub<0.26,>=0.20"]
    assert "0.30.1 is installed" in summary


@pytest.mark.parametrize("other", ["transformers-4.57.6", "canary_app-1.0"])
def test_no_package_goes_back_if_that_would_break_another(verdict, other):
    installed = {"diffusers-0.25.0": (REMOVED, WANTS_HUB), other: ("", "huggingface-hub>=0.30")}
    assert verdict({**NEW_HUB, **installed}, "import diffusers")[3] == ["diffusers>0.25.0"]


def test_a_line_of_ones_own_is_edited_and_nothing_is_installed(verdict):
    code, _, _, pins = verdict(NEW_HUB, REMOVED)
    assert (code, pins) == ("package_conflict", [])


def test_the_distribution_that_was_built_for_numpy_1_is_named(verdict):
    installed = {"cv2-0": ("raise ImportError('numpy.core.multiarray failed to import')", "")}
    installed["opencv_python_headless-4.8.1.78"] = ("", "")
    assert verdict(installed, "import cv2")[3] == ["opencv-python-headless>4.8.1.78"]


def test_a_requirement_that_the_caller_declares(verdict):
    caller = {"diffusers-0.31.0": ("from huggingface_hub import anything", WANTS_HUB)}
    code, confidence, summary, pins = verdict({**OLD_HUB, **caller}, "import diffusers")
    assert (code, confidence, pins) == ("package_conflict", "confirmed", [WANTS_HUB])
    assert summary.startswith(f"diffusers 0.31.0 needs {WANTS_HUB}, and huggingface-hub 0.9.0 is")


def test_a_requirement_that_holds_is_not_the_cause(verdict):
    caller = {"diffusers-0.31.0": ("from huggingface_hub import anything", "huggingface-hub>=0.5")}
    code, confidence, summary, pins = verdict({**OLD_HUB, **caller}, "import diffusers")
    assert (code, confidence, pins) == ("package_conflict", "likely", ["diffusers>0.31.0"])
    assert "diffusers 0.31.0" in summary
    assert "huggingface_hub 0.9.0" in summary


def test_a_private_package_gets_its_command_and_is_not_shared(verdict):
    caller = {"canary_app-1.0": ("import canary_core", "canary-core>=2")}
    code, confidence, _, pins = verdict(caller, "import canary_app")
    assert (code, confidence, pins) == ("package_missing", "confirmed", ["canary-core>=2"])


def test_fix_is_offered_for_the_same_command(make_venv, tmp_path):
    (tmp_path / "a.py").write_text("import cv2")
    python = make_venv()
    shown = run("run", "--python", python, "--", "a.py", "two words", cwd=tmp_path).stdout
    offered = shlex.split(shown.splitlines()[-1])
    assert offered[:3] + offered[4:] == ["kernodeck", "fix", "--python", "--", "a.py", "two words"]
